//! Creating, resetting and destroying endpoints, and closing the domain.

use super::*;

#[test]
fn a_lane_has_one_endpoint_at_a_time() {
    let mut rig = Rig::new(MockLink::new(2), CONFIG);
    let old = rig.create(1).unwrap();
    assert!(old.lane() == 1 && rig.link().lanes[1].is_open && !rig.can_sleep());
    assert_eq!([1, 2].map(|lane| rig.create(lane)), [Err(Error::InUse), Err(Error::OutOfRange)]);
    rig.destroy(old, drop).unwrap();
    assert!(!rig.link().lanes[1].is_open && rig.link().lanes[1].resets == 1);
    let new = rig.create(1).unwrap();
    assert_eq!((rig.status(old), rig.status(new)), (Err(Error::Stale), Err(Error::NotConnected)));
    assert_eq!((rig.settle(), rig.status(new)), (vec![Event::Connected(new)], Ok(())));
}

#[test]
fn a_call_on_a_destroyed_endpoint_hands_its_buffer_back() {
    let (mut rig, peer) = Rig::connected();
    rig.destroy(peer, drop).unwrap();
    let buffer = rig.send_buffer(peer, 0, Bytes::zeroed(3), 0).unwrap_err().value;
    let buffer = rig.put_buffer(peer, KEY.at(0), buffer, 0).unwrap_err().value;
    let buffer = rig.get(peer, KEY.at(0), buffer, 0).unwrap_err().value;
    let buffer = rig.register_for(peer, buffer, Access::READ).unwrap_err().value;
    let returned = rig.lend(peer, buffer, 0).unwrap_err();
    assert_eq!((returned.error, returned.value.len()), (Error::Stale, 3));
}

#[test]
fn destroying_purges_what_is_unfinished_and_completes_what_had_arrived() {
    let (mut rig, peer) = Rig::connected();
    rig.send_tracked(peer, 0, BYTE, 1).unwrap();
    rig.send_tracked(peer, 0, BYTE, 2).unwrap();
    rig.lane().peer_consumed = 1;
    rig.queue_work(peer, 3).unwrap();
    rig.send(peer, 0, BYTE).unwrap();
    rig.lend(peer, Bytes::zeroed(1), 4).unwrap();
    let mut purged = Vec::new();
    rig.destroy(peer, |done| purged.push((done.context, done.result))).unwrap();
    assert_eq!(purged, [2, 3, 0, 4].map(|context| (context, Err(Error::Cancelled))));
    assert_eq!((rig.results(), rig.statistics().failed), (vec![(1, Ok(()))], 4));
}

#[test]
fn a_reset_fails_what_is_unfinished_and_connects_anew() {
    let (mut rig, peer) = Rig::connected();
    (1..=3).for_each(|context| _ = rig.send_tracked(peer, 0, BYTE, context));
    rig.lane().peer_consumed = 2;
    assert_eq!(rig.reset(peer), Ok(2));
    let error = Error::Reset(Reset::new(Cause::Local, 2));
    assert_eq!(rig.results(), [(1, Ok(())), (2, Ok(())), (3, Err(error))]);
    assert_eq!((rig.settle(), rig.statistics().resets), (vec![Event::Connected(peer)], 1));
}

#[test]
fn a_counter_counts_the_completions_of_its_own_endpoint() {
    let (mut rig, peer) = Rig::connected();
    let counter = &*leak(Counter::new());
    rig.bind(peer, counter).unwrap();
    (0..3).for_each(|_| _ = rig.send_tracked(peer, 0, BYTE, 0));
    rig.lane().peer_consumed = 2;
    rig.reset(peer).unwrap();
    rig.destroy(peer, drop).unwrap();
    let successor = rig.create(0).unwrap();
    rig.flush_tracked(successor, 0).unwrap();
    assert_eq!((counter.succeeded(), counter.failed()), (2, 1));
}

#[test]
fn the_link_says_whether_the_peer_is_gone() {
    let (mut rig, peer) = Rig::connected();
    let answers = [Presence::Unknown, Presence::Present, Presence::Gone].map(|presence| {
        rig.lane().presence = Ok(presence);
        rig.peer_is_gone(peer)
    });
    assert_eq!(answers, [None, Some(false), Some(true)]);
}

#[test]
fn an_endpoint_a_completion_or_a_region_keeps_the_domain_in_use() {
    let (mut rig, peer) = Rig::connected();
    assert!(rig.is_in_use());
    rig.flush_tracked(peer, 0).unwrap();
    rig.settle();
    rig.destroy(peer, drop).unwrap();
    assert!(rig.is_in_use());
    rig.take_completions();
    rig.register_pattern();
    let mut domain = rig.domain.close().unwrap_err();
    domain.deregister(KEY).unwrap();
    assert!(domain.close().is_ok());
}

#[test]
fn a_domain_that_hangs_up_cannot_close_while_its_link_lingers() {
    let mut rig = Rig::new(MockLink::new(1), CONFIG);
    rig.hang_up();
    assert!(rig.is_lingering() && !rig.can_sleep());
    assert!(rig.domain.close().is_err());
}
