//! Flushes, and whether everything has been delivered.

use super::*;

#[test]
fn a_flush_of_nothing_succeeds_even_without_a_peer() {
    let mut rig = Rig::new(MockLink::new(1), CONFIG);
    let peer = rig.create(0).unwrap();
    let mut flush = rig.flush(peer).unwrap();
    assert_eq!([(); 2].map(|()| rig.flushed(&mut flush)), [Ok(()); 2]);
    rig.flush_tracked(peer, 1).unwrap();
    assert_eq!((rig.results(), rig.statistics().flushed), (vec![(1, Ok(()))], 2));
}

#[test]
fn a_flush_waits_for_the_queue_and_then_for_the_peer() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().room = 0;
    rig.send(peer, 1, BYTE).unwrap();
    let mut flush = rig.flush(peer).unwrap();
    assert_eq!(rig.flushed(&mut flush), Err(Error::WouldBlock));
    rig.lane().room = 9;
    rig.settle();
    assert_eq!(rig.flushed(&mut flush), Err(Error::WouldBlock));
    rig.send(peer, 2, BYTE).unwrap();
    rig.settle();
    rig.lane().peer_consumed = 1;
    assert!(rig.poll_progresses(), "the caller must retry");
    assert_eq!(rig.flushed(&mut flush), Ok(()));
}

#[test]
fn the_link_is_asked_for_confirmations_only_while_something_waits_for_one() {
    let (mut rig, peer) = Rig::connected();
    rig.send(peer, 1, BYTE).unwrap();
    rig.lane().confirm_all();
    rig.run_checks(2);
    assert_eq!(rig.lane().confirmation_requests, 0);
    let mut flush = rig.flush(peer).unwrap();
    assert_eq!(rig.flushed(&mut flush), Ok(()), "it needs no poll");
}

#[test]
fn tracked_flushes_complete_in_order_with_the_messages() {
    let (mut rig, peer) = Rig::connected();
    rig.send(peer, 0, BYTE).unwrap();
    rig.flush_tracked(peer, 1).unwrap();
    rig.send_tracked(peer, 0, BYTE, 2).unwrap();
    rig.flush_tracked(peer, 3).unwrap();
    rig.settle();
    assert_eq!(rig.results(), []);
    rig.lane().confirm_all();
    rig.settle();
    assert_eq!(rig.results(), [(1, Ok(())), (2, Ok(())), (3, Ok(()))]);
    let statistics = rig.statistics();
    assert_eq!((statistics.sent, statistics.flushed, statistics.succeeded), (2, 2, 3));
}

#[test]
fn a_tracked_flush_waits_with_the_messages_of_a_connecting_endpoint() {
    let mut rig = Rig::new(MockLink::new(1), CONFIG);
    let peer = rig.create(0).unwrap();
    rig.send(peer, 0, BYTE).unwrap();
    rig.flush_tracked(peer, 1).unwrap();
    assert_eq!(rig.results(), []);
}

#[test]
fn a_flush_outlives_its_epoch_only_if_the_peer_took_everything() {
    for (taken, result) in [(1, Ok(())), (0, Err(Error::Closed))] {
        let (mut rig, peer) = Rig::connected();
        rig.send(peer, 1, BYTE).unwrap();
        let mut earlier = rig.flush(peer).unwrap();
        rig.lane().peer_consumed = taken;
        rig.lane().fail(Error::Closed);
        rig.settle();
        assert_eq!(rig.flushed(&mut earlier), result);
        assert_eq!(rig.flush(peer).and_then(|mut later| rig.flushed(&mut later)), result);
        assert_eq!(rig.statistics().flushed, 2 * taken);
    }
}

#[test]
fn the_next_epoch_s_confirmations_do_not_finish_an_old_flush() {
    let (mut rig, peer) = Rig::connected();
    rig.send(peer, 1, BYTE).unwrap();
    let mut flush = rig.flush(peer).unwrap();
    for _ in 0..2 {
        rig.reset(peer).unwrap();
        rig.settle();
        rig.send_tracked(peer, 1, BYTE, 0).unwrap();
        rig.lane().confirm_all();
        rig.settle();
        assert!(matches!(rig.flushed(&mut flush.clone()), Err(Error::Reset(_))));
    }
    rig.destroy(peer, drop).unwrap();
    assert_eq!(rig.flushed(&mut flush), Err(Error::Stale));
}

#[test]
fn a_flush_that_has_succeeded_stays_so_when_later_messages_are_lost() {
    let (mut rig, peer) = Rig::connected();
    let mut flush = rig.flush(peer).unwrap();
    assert_eq!(rig.flushed(&mut flush), Ok(()));
    rig.send(peer, 1, BYTE).unwrap();
    rig.reset(peer).unwrap();
    assert_eq!(rig.flushed(&mut flush), Ok(()));
}

#[test]
fn a_refused_access_fails_one_flush_of_either_kind() {
    let (mut rig, peer) = Rig::connected();
    rig.put(peer, KEY.at(0), BYTE, 1).unwrap();
    rig.flush_tracked(peer, 2).unwrap();
    let mut flush = rig.flush(peer).unwrap();
    rig.settle();
    rig.lane().confirm_all();
    assert_eq!(rig.flushed(&mut flush), Err(Error::WouldBlock), "the reply has not come");
    rig.lane().deliver(&[access_done(Err(Refusal::Key))]);
    rig.settle();
    let refused = Err(Refusal::Key.into());
    assert_eq!(
        (rig.results(), rig.flushed(&mut flush)),
        (vec![(1, refused), (2, refused)], refused)
    );
    let mut next = rig.flush(peer).unwrap();
    assert_eq!((rig.flushed(&mut next), rig.statistics().failed), (Ok(()), 2));
}

#[test]
fn the_end_of_the_epoch_does_not_hide_a_refusal_from_a_flush() {
    let (mut rig, peer) = Rig::connected();
    rig.put(peer, KEY.at(0), BYTE, 1).unwrap();
    rig.settle();
    rig.lane().deliver(&[access_done(Err(Refusal::Key))]);
    rig.lane().fail(Error::Closed);
    rig.settle();
    assert_eq!((rig.flush(peer).err(), rig.delivered()), (Some(Error::Closed), Ok(())));
}

#[test]
fn a_message_is_delivered_once_it_is_confirmed_or_the_link_says_so() {
    let (mut rig, peer) = Rig::connected();
    assert_eq!((rig.delivered(), rig.lane().confirmation_requests), (Ok(()), 0));
    rig.send(peer, 1, BYTE).unwrap();
    rig.lane().backlog = Backlog::Delivered;
    assert_eq!(rig.delivered(), Ok(()));
    assert!(rig.has_progressed(), "polls must begin to follow the confirmations");
    rig.settle();
    rig.lane().backlog = Backlog::InFlight;
    assert_eq!(rig.delivered(), Err(Error::WouldBlock));
    assert!(rig.can_sleep());
    rig.lane().confirm_all();
    assert_eq!(rig.delivered(), Ok(()));
    assert!(rig.has_progressed());
}

#[test]
fn queued_messages_and_unanswered_accesses_are_not_delivered() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().backlog = Backlog::Delivered;
    rig.send_buffer(peer, 1, Bytes::zeroed(1), 0).unwrap();
    assert_eq!(rig.delivered(), Err(Error::WouldBlock));
    rig.put(peer, KEY.at(0), BYTE, 0).unwrap();
    rig.settle();
    assert_eq!(rig.delivered(), Err(Error::WouldBlock));
}

#[test]
fn a_loss_is_reported_once_no_other_endpoint_has_anything_left() {
    for (dead, slow) in [(0, 1), (1, 0)] {
        let (mut rig, peers) = connected_lanes::<2>(CONFIG);
        for peer in peers {
            rig.send(peer, 1, BYTE).unwrap();
        }
        rig.link_mut().lanes[dead].backlog = Backlog::Delivered;
        rig.link_mut().lanes[dead].presence = Ok(Presence::Gone);
        assert_eq!(rig.delivered(), Err(Error::WouldBlock));
        rig.link_mut().lanes[slow].confirm_all();
        assert_eq!(rig.delivered(), Err(Error::Unreachable));
        rig.reset(peers[dead]).unwrap();
        assert_eq!(rig.delivered(), Ok(()));
    }
}

#[test]
fn a_message_is_transmitted_once_it_has_left_the_queue_and_the_link_s_backlog() {
    let (mut rig, peer) = Rig::connected();
    rig.send_buffer(peer, 1, Bytes::zeroed(1), 0).unwrap();
    assert!(!rig.is_transmitted(peer));
    rig.settle();
    assert!(rig.is_transmitted(peer));
    rig.lane().backlog = Backlog::Unsent;
    assert!(!rig.is_transmitted(peer));
}

#[test]
fn a_refusal_fails_every_flush_that_was_open_even_if_the_epoch_then_ends() {
    let (mut rig, peer) = Rig::connected();
    rig.put(peer, KEY.at(0), BYTE, 1).unwrap();
    let [mut first, mut second] = [(); 2].map(|()| rig.flush(peer).unwrap());
    rig.settle();
    rig.lane().confirm_all();
    rig.lane().deliver(&[access_done(Err(Refusal::Key))]);
    rig.settle();
    assert_eq!(rig.flushed(&mut first), Err(Refusal::Key.into()));
    rig.lane().fail(Error::Closed);
    rig.settle();
    assert!(rig.flushed(&mut second).is_err());
}

/// Has the peer consume one more frame. Returns whether that shows in `delivery_progress`.
fn confirming_counts_as_delivery(rig: &mut Rig) -> bool {
    let before = rig.delivery_progress();
    rig.lane().peer_consumed += 1;
    rig.link_mut().request_confirmation(0).unwrap();
    rig.delivery_progress() != before
}

#[test]
fn each_confirmed_frame_of_a_message_or_a_put_counts_as_delivery() {
    let cases: [fn(&mut Rig, Endpoint); 3] = [
        |rig, peer| _ = rig.send(peer, 0, &[0; 100][..]),
        |rig, peer| _ = rig.send_part(peer, 0, 999, 0, &[0; 50]),
        |rig, peer| _ = rig.put(peer, KEY.at(0), &[0; 100][..], 0),
    ];
    for start in cases {
        let (mut rig, peer) = Rig::connected();
        start(&mut rig, peer);
        rig.settle();
        assert!((0..2).all(|_| confirming_counts_as_delivery(&mut rig)));
    }
}

#[test]
fn keepalives_do_not_count_as_delivery_even_while_an_access_waits() {
    let config = CONFIG.with_liveness(Duration::from_secs(9));
    let (mut rig, peer) = Rig::new(MockLink::new(1), config).connect();
    assert!(!confirming_counts_as_delivery(&mut rig));
    rig.put(peer, KEY.at(0), BYTE, 0).unwrap();
    rig.settle();
    rig.lane().confirm_all();
    rig.run_checks(1);
    assert_eq!(rig.lane().sent.last(), Some(&keepalive()));
    assert!(!confirming_counts_as_delivery(&mut rig));
}
