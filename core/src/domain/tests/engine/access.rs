//! Puts, gets and atomics in a whole domain, and how they pass unread messages.

use super::*;
use crate::domain::Mapped;
use crate::port::{Window, Words};

/// Returns a domain that has sent a message and then a get, and has had no answer.
fn waiting_for_a_get() -> (Rig, Endpoint) {
    let (mut rig, peer) = Rig::paused();
    rig.send(peer, 0, BYTE).unwrap();
    rig.get(peer, KEY.at(0), Bytes::zeroed(2), 1).unwrap();
    rig.settle();
    (rig, peer)
}

#[test]
fn a_reply_completes_its_access_and_lets_the_next_one_go() {
    let (mut rig, peer) = Rig::connected();
    rig.get(peer, KEY.at(0), Bytes::zeroed(2), 1).unwrap();
    rig.put_buffer(peer, KEY.at(4), Bytes::from(BYTE), 2).unwrap();
    rig.atomic(peer, KEY.at(8), Atomic::swap(1_u64), 3).unwrap();
    rig.settle();
    assert_eq!((rig.lane().sent.len(), rig.deadline), (1, None));
    rig.lane().deliver(&[get_data(b"ab")]);
    assert!(rig.poll_progresses());
    rig.settle();
    let requests =
        [put_request(KEY.at(4), 1, BYTE), atomic_request(KEY.at(8), Atomic::swap(1_u64))];
    assert_eq!(rig.lane().sent[1..], requests);
    rig.lane().deliver(&[access_done(Ok(0)), access_done(Ok(9))]);
    rig.settle();
    assert_eq!(rig.results(), [(1, Ok(())), (2, Ok(())), (3, Ok(()))]);
    assert_eq!((rig.statistics().sent, rig.statistics().queued), (0, 0));
}

#[test]
fn an_access_needs_frames_of_32_bytes() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().max_frame = 31;
    assert_eq!(rig.put(peer, KEY.at(0), BYTE, 0), Err(Error::TooBig { len: 32, max: 31 }));
}

#[test]
fn a_poll_serves_the_peer_s_requests_without_the_handler() {
    let (mut rig, _) = Rig::connected();
    let key = rig.register(Bytes::zeroed(8), Access::READ | Access::WRITE).unwrap();
    let counter = &*leak(Counter::new());
    rig.bind_region(key, counter).unwrap();
    rig.write_region(key, 0, b"ab").unwrap();
    rig.lane().deliver(&[put_request(key.at(2), 1, b"c"), get_request(key.at(0), 3)]);
    assert!(rig.poll().is_empty() && rig.has_progressed());
    assert_eq!(rig.lane().sent, [access_done(Ok(0)), get_data(b"abc")]);
    assert_eq!((counter.succeeded(), rig.statistics().answered), (1, 1));
    let mut bytes = [0; 2];
    rig.read_region(key, 1, &mut bytes).unwrap();
    assert_eq!((&bytes, &rig.deregister(key).unwrap()[..3]), (b"bc", &b"abc"[..]));
    assert_eq!(rig.deregister(key).err(), Some(Refusal::Key.into()));
}

#[test]
fn a_region_for_one_endpoint_is_refused_to_another() {
    let (mut rig, [_, owner]) = connected_lanes(CONFIG);
    let key = rig.register_for(owner, Bytes::from(BYTE), Access::READ).unwrap();
    rig.link_mut().lanes.iter_mut().for_each(|lane| lane.deliver(&[get_request(key.at(0), 1)]));
    rig.settle();
    assert_eq!(rig.lane().sent, [access_done(Err(Refusal::Key))]);
    assert_eq!(rig.link().lanes[1].sent, [get_data(BYTE)]);
}

#[test]
fn a_long_get_is_answered_over_several_polls() {
    let (mut rig, _) = connected_lanes::<1>(CONFIG.with_quota(non_zero(1)));
    rig.register_pattern();
    rig.lane().deliver(&[get_request(KEY.at(0), 64)]);
    for frames in [1, 2] {
        assert!(rig.poll_progresses() && rig.lane().sent.len() == frames);
    }
}

#[test]
fn a_reply_that_messages_have_crowded_out_goes_before_the_next_message() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().room = 1;
    rig.send_buffer(peer, 1, Bytes::zeroed(40), 0).unwrap();
    rig.send(peer, 2, BYTE).unwrap();
    rig.lane().deliver(&[get_request(KEY.at(0), 1)]);
    rig.settle();
    rig.lane().room = 9;
    rig.settle();
    let kinds = rig.lane().sent.iter().map(|frame| frame.kind);
    assert!(kinds.eq([kind::FIRST, kind::MORE, kind::ACCESS_DONE, kind::WHOLE]));
}

#[test]
fn a_new_message_does_not_take_the_room_that_a_reply_waits_for() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().room = 1;
    rig.send(peer, 1, BYTE).unwrap();
    rig.lane().deliver(&[get_request(KEY.at(0), 1)]);
    rig.settle();
    rig.lane().room = 1;
    assert_eq!(rig.try_send(peer, 2, BYTE), Err(Error::WouldBlock));
}

#[test]
fn a_request_passes_an_unread_message_and_takes_effect_once() {
    let (mut rig, peer) = Rig::paused();
    rig.register_pattern();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.settle();
    rig.lane().deliver(&[whole(2, BYTE), atomic_request(KEY.at(0), Atomic::add(1_u32))]);
    assert!(!rig.can_sleep() && rig.poll_progresses());
    assert_eq!((rig.lane().sent.len(), rig.lane().consumed), (1, 0));
    rig.resume(peer).unwrap();
    assert_eq!(rig.settle().len(), 2);
    assert_eq!((rig.lane().sent.len(), rig.lane().consumed), (1, 3));
}

#[test]
fn a_reply_passes_an_unread_message() {
    let (mut rig, _) = waiting_for_a_get();
    rig.lane().deliver(&[whole(1, BYTE), get_data(b"ab")]);
    rig.poll();
    assert!(rig.poll_progresses() && rig.results() == [(1, Ok(()))]);
}

#[test]
fn a_bad_reply_behind_an_unread_message_ends_the_epoch() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE), get_data(BYTE)]);
    rig.poll();
    assert_eq!(rig.poll(), [disconnected(peer, violation(Violation::Access), 0)]);
    assert!(rig.has_progressed());
}

#[test]
fn a_departed_peer_s_puts_take_effect_and_its_replies_are_ignored() {
    let (mut rig, peer) = waiting_for_a_get();
    rig.register_pattern();
    rig.lane().deliver(&vec![put_request(KEY.at(0), 1, b"z"); 9]);
    rig.lane().deliver(&[get_data(b"ab")]);
    rig.lane().fail(Error::Closed);
    rig.send(peer, 0, BYTE).unwrap_err();
    assert_eq!(rig.settle(), [disconnected(peer, Error::Closed, 0)]);
    assert_eq!(
        (rig.results(), rig.deregister(KEY).unwrap()[0]),
        (vec![(1, Err(Error::Closed))], b'z')
    );
}

#[test]
fn a_reply_that_finds_the_peer_gone_ends_the_sending() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().room = 0;
    rig.lane().deliver(&[get_request(KEY.at(0), 1), whole(1, BYTE)]);
    rig.settle();
    rig.lane().fail(Error::Closed);
    assert!(rig.poll_progresses() && rig.status(peer) == Err(Error::Closed));
}

#[test]
fn a_new_epoch_starts_without_the_requests_and_accesses_of_the_last() {
    let (mut rig, peer) = waiting_for_a_get();
    rig.lane().room = 0;
    rig.lane().deliver(&[get_request(KEY.at(0), 1), put_request(KEY.at(0), 2, BYTE)]);
    rig.settle();
    rig.reset(peer).unwrap();
    rig.lane().room = 9;
    rig.settle();
    assert_eq!(rig.delivered(), Ok(()));
    rig.lane().deliver(&[get_request(KEY.at(0), 1)]);
    (0..2).for_each(|_| rig.put(peer, KEY.at(0), BYTE, 0).unwrap());
    assert_eq!((rig.settle(), rig.lane().sent.len()), (vec![], 3));
}

#[test]
fn a_mapping_serves_puts_without_frames_until_the_epoch_ends() {
    let (mut rig, peer) = Rig::connected();
    let window = &*leak(Words::new(table(4)));
    rig.map(peer, leak([Mapped::new(KEY, window, Access::WRITE)])).unwrap();
    rig.put(peer, KEY.at(4), &[7][..], 1).unwrap();
    assert!(rig.poll_progresses() && rig.lane().sent.is_empty());
    assert_eq!((rig.results(), window.load_acquire(4)), (vec![(1, Ok(()))], Ok(7)));
    assert_eq!(rig.queued(peer), Ok(0));

    rig.reset(peer).unwrap();
    rig.put(peer, KEY.at(4), &[8][..], 2).unwrap();
    rig.settle();
    assert_eq!((rig.lane().sent.len(), window.load_acquire(4)), (1, Ok(7)));
}

#[test]
fn an_access_is_stalled_after_a_second_behind_this_side_s_unread_messages() {
    let (mut rig, peer) = waiting_for_a_get();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.lane().is_inbound_full = true;
    rig.settle();
    rig.run_checks(10);
    assert!(rig.stalled().next().is_none() && !rig.has_progressed());
    rig.run_checks(1);
    assert!(rig.stalled().eq([peer]) && rig.has_progressed());
    rig.recv_vec(peer).unwrap();
    assert!(rig.stalled().next().is_none());
}

#[test]
fn an_access_is_stalled_at_a_peer_that_polls_and_does_not_read_until_it_moves() {
    let (mut rig, peer) = waiting_for_a_get();
    assert!(rig.deadline.is_some(), "a stall must be noticed");
    rig.run_checks(12);
    assert!(rig.stalled().next().is_none(), "the peer may just not be polling");
    rig.lane().deliver(&[keepalive(), keepalive(), keepalive()]);
    rig.poll();
    assert!(rig.stalled().eq([peer]));
    rig.lane().deliver(&[get_data(b"a")]);
    rig.poll();
    assert!(rig.stalled().next().is_none());
}

#[test]
fn a_request_without_room_is_stalled_only_behind_messages_that_have_arrived() {
    let cases = [(Backlog::Delivered, 0, 1), (Backlog::InFlight, 0, 0), (Backlog::Delivered, 1, 0)];
    for (backlog, messages_read, stalled) in cases {
        let (mut rig, peer) = Rig::connected();
        rig.lane().room = 1;
        rig.lane().backlog = backlog;
        rig.lane().peer_consumed = messages_read;
        rig.send(peer, 0, BYTE).unwrap();
        rig.put(peer, KEY.at(0), BYTE, 0).unwrap();
        rig.run_checks(12);
        assert_eq!(rig.stalled().count(), stalled);
    }
}

#[test]
fn unread_messages_stall_no_endpoint_that_has_no_access() {
    let (mut rig, _) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.lane().is_inbound_full = true;
    rig.run_checks(15);
    assert!(rig.stalled().next().is_none());
}
