//! How an epoch ends: a peer that restarts, leaves, differs or lies.

use super::*;
use crate::{Fault, Field, Mismatch};

fn mismatch(theirs: u32) -> Error {
    Error::Mismatch(Mismatch { field: Field::Line, ours: 64, theirs })
}

/// Returns a domain whose peer has closed, and has left two unread messages.
fn draining() -> (Rig, Endpoint) {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE), whole(2, BYTE)]);
    rig.lane().fail(Error::Closed);
    assert_eq!(rig.send(peer, 0, BYTE), Err(Error::Closed));
    assert!(rig.has_progressed());
    assert_eq!(rig.settle(), []);
    (rig, peer)
}

/// Returns a domain whose paused endpoint has a new peer, before any call has seen the last close.
fn standby() -> (Rig, Endpoint) {
    let (mut rig, peer) = Rig::paused();
    rig.lane().fail(Error::Closed);
    assert_eq!(rig.settle(), [disconnected(peer, Error::Closed, 0)]);
    rig.lane().handshake = Ok(());
    assert_eq!(rig.settle(), []);
    (rig, peer)
}

#[test]
fn a_reset_counts_messages_where_the_link_counts_frames() {
    let (mut rig, peer) = Rig::connected();
    (1..=2).for_each(|context| rig.send_buffer(peer, 0, Bytes::zeroed(70), context).unwrap());
    rig.lend(peer, Bytes::zeroed(1), 3).unwrap();
    rig.settle();
    rig.lane().fail(peer_reset(5));
    assert_eq!(rig.poll(), [disconnected(peer, peer_reset(1), 1)]);
    assert!(rig.has_progressed());
    assert_eq!(rig.results(), [(1, Ok(())), (2, Err(peer_reset(1))), (3, Err(peer_reset(1)))]);
    assert_eq!((rig.lane().resets, rig.statistics().resets), (0, 1));
}

#[test]
fn a_call_that_meets_a_reset_returns_it_once_and_the_handler_is_told_too() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().fail(peer_reset(0));
    assert_eq!(rig.recv_vec(peer), Err(peer_reset(0)));
    assert_eq!(rig.recv_vec(peer), Err(Error::WouldBlock));
    assert_eq!(rig.send(peer, 1, BYTE), Ok(Sent::Queued));
    rig.lane().handshake = Ok(());
    assert_eq!(rig.settle(), [disconnected(peer, peer_reset(0), 0), Event::Connected(peer)]);
    assert_eq!(sent_tags(rig.lane()), [1]);
}

#[test]
fn a_held_reset_is_returned_by_the_next_call_before_the_new_peer_s_messages() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().fail(peer_reset(0));
    rig.poll_with(&mut Domain::hold);
    rig.lane().handshake = Ok(());
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.poll_with(&mut Domain::hold);
    assert_eq!(rig.recv_vec(peer), Err(peer_reset(0)));
    assert_eq!(rig.recv_vec(peer), Ok((1, BYTE.to_vec())));
}

#[test]
fn a_handler_that_held_a_reset_can_still_answer_the_new_peer() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().fail(peer_reset(0));
    rig.poll_with(&mut Domain::hold);
    rig.lane().handshake = Ok(());
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.poll_with(&mut |domain, event| match event {
        Event::Message(_) => domain.try_send(peer, 2, BYTE).unwrap(),
        _ => domain.hold(event),
    });
    assert_eq!(sent_tags(rig.lane()), [2]);
}

#[test]
fn a_held_reset_comes_before_the_messages_of_a_new_peer_that_has_died() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().fail(peer_reset(0));
    rig.poll_with(&mut Domain::hold);
    rig.lane().handshake = Ok(());
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.lane().presence = Ok(crate::link::Presence::Gone);
    for _ in 0..3 {
        rig.now += CHECK_INTERVAL;
        rig.poll_with(&mut Domain::hold);
    }
    assert_eq!(rig.recv_vec(peer), Err(peer_reset(0)));
    assert_eq!(rig.recv_vec(peer), Ok((1, BYTE.to_vec())));
    assert_eq!(rig.recv_vec(peer), Err(Error::Unreachable));
}

#[test]
fn a_flush_waits_for_what_a_handler_sent_before_it_held_a_reset() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().fail(peer_reset(0));
    rig.poll_with(&mut |domain, event| {
        domain.send(peer, 1, BYTE).unwrap();
        domain.hold(event);
    });
    assert_eq!(rig.flush(peer).err(), Some(peer_reset(0)));
    let mut flush = rig.flush(peer).unwrap();
    assert_eq!(rig.flushed(&mut flush), Err(Error::WouldBlock));
}

#[test]
fn a_partial_message_is_forgotten_with_its_epoch() {
    let (mut rig, peer) = Rig::connected();
    for _ in 0..=POOL.scbs() {
        rig.lane().deliver(&[first(1, 9, b"abc")]);
        assert_eq!((rig.recv_vec(peer), rig.lane().consumed), (Err(Error::WouldBlock), 1));
        rig.reset(peer).unwrap();
        rig.settle();
    }
}

#[test]
fn a_frame_that_breaks_the_protocol_resets_the_link() {
    for frame in [more(0, BYTE), frame(11, 0, &[]), advert(0, 99)] {
        let (mut rig, peer) = Rig::connected();
        rig.lane().deliver(&[frame]);
        assert_eq!(rig.poll(), [disconnected(peer, violation(Violation::Fragment), 0)]);
        assert_eq!((rig.lane().resets, rig.settle()), (1, vec![Event::Connected(peer)]));
    }
}

#[test]
fn a_call_that_meets_a_violation_returns_the_reset() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[first(1, 9, b"abc"), whole(2, BYTE)]);
    rig.recv_part(peer, &mut [0; 9]).unwrap();
    assert_eq!(rig.recv_vec(peer), Err(violation(Violation::Fragment)));
}

#[test]
fn a_lasting_error_is_reported_once_and_again_only_if_it_changes() {
    let mut rig = Rig::new(MockLink::new(1), CONFIG);
    let peer = rig.create(0).unwrap();
    let faults = [Fault::Echo, Fault::HungUp].map(Error::Link);
    for error in
        [mismatch(8), mismatch(16), faults[0], faults[1], Error::Closed, Error::Unreachable]
    {
        rig.lane().handshake = Err(error);
        assert!(rig.poll_progresses());
        assert!((0..2).all(|_| rig.poll().is_empty() && !rig.has_progressed()));
        assert_eq!([(); 2].map(|()| rig.send(peer, 0, BYTE)), [Err(error); 2]);
        assert_eq!(rig.lend(peer, Bytes::zeroed(1), 0).unwrap_err().error, error);
    }
    rig.lane().handshake = Ok(());
    assert_eq!((rig.settle(), rig.statistics().resets), (vec![Event::Connected(peer)], 0));
}

#[test]
fn a_lasting_error_lets_the_domain_sleep_while_an_earlier_one_waits_for_a_call() {
    for earlier in [peer_reset(0), Error::Closed] {
        let (mut rig, peer) = Rig::paused();
        rig.lane().fail(earlier);
        rig.settle();
        rig.lane().handshake = Err(mismatch(8));
        assert_eq!(rig.settle(), []);
        assert_eq!(rig.status(peer), Err(earlier));
        assert_eq!(rig.settle(), [disconnected(peer, mismatch(8), 0)]);
    }
}

#[test]
fn the_reset_of_an_epoch_that_the_endpoint_never_used_is_not_reported() {
    let mut rig = Rig::new(MockLink::new(1), CONFIG);
    let peer = rig.create(0).unwrap();
    rig.lane().handshake = Err(peer_reset(0));
    assert_eq!((rig.poll(), rig.status(peer)), (vec![], Err(Error::NotConnected)));
    assert!(rig.has_progressed(), "the handshake goes on in the next poll");
}

#[test]
fn the_messages_of_a_peer_that_has_left_come_before_the_error() {
    let (mut rig, peer) = draining();
    assert_eq!([(); 2].map(|()| rig.recv(peer, &mut [0])), [Ok((1, 1)), Ok((2, 1))]);
    assert_eq!((rig.recv(peer, &mut [0]), rig.lane().resets), (Err(Error::Closed), 1));
}

#[test]
fn a_peer_s_last_confirmations_count_although_it_has_left() {
    let (mut rig, peer) = Rig::connected();
    (1..=2).for_each(|context| _ = rig.send_tracked(peer, 0, BYTE, context));
    rig.lane().peer_consumed = 1;
    rig.lane().fail(Error::Closed);
    assert_eq!(rig.send(peer, 0, BYTE), Err(Error::Closed));
    assert_eq!(rig.results(), [(1, Ok(())), (2, Err(Error::Closed))]);
    assert_eq!(rig.settle(), [disconnected(peer, Error::Closed, 1)]);
}

#[test]
fn a_queue_that_meets_an_error_fails_with_it() {
    for (of_link, of_send) in
        [(Error::Closed, Error::Closed), (Error::NotConnected, Error::Unreachable)]
    {
        let (mut rig, peer) = Rig::connected();
        rig.send_buffer(peer, 0, Bytes::zeroed(1), 1).unwrap();
        rig.lane().fail(of_link);
        assert!(rig.poll_progresses());
        assert_eq!(rig.results(), [(1, Err(of_send))]);
    }
}

#[test]
fn a_queue_that_meets_a_fault_of_the_link_names_that_fault() {
    let (mut rig, peer) = Rig::connected();
    rig.send_buffer(peer, 0, Bytes::zeroed(1), 1).unwrap();
    rig.lane().fail(Error::Link(Fault::HungUp));
    rig.poll();
    assert_eq!(rig.results(), [(1, Err(Error::Link(Fault::HungUp)))]);
}

#[test]
fn a_send_without_a_context_has_no_completion_even_when_it_fails() {
    let (mut rig, peer) = Rig::connected();
    rig.send_buffer(peer, 0, Bytes::zeroed(1), 1).unwrap();
    rig.send(peer, 0, BYTE).unwrap();
    rig.lane().fail(Error::Closed);
    rig.poll();
    assert_eq!(rig.results(), [(1, Err(Error::Closed))]);
}

#[test]
fn a_lane_that_waits_for_room_notices_that_its_peer_has_left() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.lane().room = 0;
    rig.try_send(peer, 0, BYTE).unwrap_err();
    rig.settle();
    rig.lane().fail(Error::Closed);
    assert!(rig.poll_progresses());
    assert_eq!(rig.status(peer), Err(Error::Closed));
}

#[test]
fn unread_messages_are_dropped_for_a_successor_after_half_a_second_of_retried_sends() {
    let (mut rig, peer) = draining();
    rig.lane().presence = Ok(Presence::Replaced);
    for _ in 0..6 {
        assert_eq!(rig.send(peer, 0, BYTE), Err(Error::Closed));
        rig.run_checks(1);
    }
    assert_eq!(rig.send(peer, 0, BYTE), Err(peer_reset(0)));
    assert!(rig.lane().inbound.is_empty());
}

#[test]
fn unread_messages_stay_while_the_program_reads_or_no_successor_waits() {
    let (mut rig, peer) = draining();
    rig.send(peer, 0, BYTE).unwrap_err();
    rig.run_checks(6);
    assert_eq!(rig.send(peer, 0, BYTE), Err(Error::Closed));
    rig.lane().presence = Ok(Presence::Replaced);
    rig.recv_vec(peer).unwrap();
    rig.settle();
    assert_eq!(rig.send(peer, 0, BYTE), Err(Error::Closed));
}

#[test]
fn a_handler_that_defers_until_it_can_reply_does_not_keep_a_successor_out() {
    let (mut rig, peer) = draining();
    rig.lane().presence = Ok(Presence::Replaced);
    rig.resume(peer).unwrap();
    let events = rig.poll_with(&mut |domain, event| {
        if matches!(event, Event::Message(_)) && domain.send(peer, 0, BYTE).is_err() {
            domain.defer();
        }
    });
    assert_eq!(events, [message(peer, 1, 1), disconnected(peer, peer_reset(0), 0)]);
}

#[test]
fn a_peer_in_standby_is_served_but_announced_only_after_the_old_error() {
    let (mut rig, peer) = standby();
    rig.register_pattern();
    rig.lane().deliver(&[whole(1, BYTE), get_request(KEY.at(3), 1)]);
    assert_eq!((rig.settle(), rig.lane().sent.clone()), (vec![], vec![get_data(&[3])]));
    assert_eq!(rig.recv_vec(peer), Err(Error::Closed));
    assert_eq!(rig.recv_vec(peer), Err(Error::WouldBlock));
    assert_eq!(rig.settle(), [Event::Connected(peer)]);
    assert_eq!(rig.recv_vec(peer), Ok((1, BYTE.to_vec())));
}

#[test]
fn the_messages_of_a_peer_that_came_and_left_in_standby_can_still_be_read() {
    let (mut rig, peer) = standby();
    rig.register_pattern();
    rig.lane().room = 0;
    rig.lane().deliver(&[get_request(KEY.at(3), 1), whole(1, BYTE)]);
    rig.settle();
    rig.lane().fail(Error::Closed);
    assert_eq!((rig.settle(), rig.status(peer)), (vec![], Err(Error::Closed)));
    assert_eq!(rig.settle(), [Event::Connected(peer)]);
    assert_eq!(rig.recv_vec(peer), Ok((1, BYTE.to_vec())));
}

#[test]
fn a_peer_that_restarts_in_standby_is_replaced_unnoticed() {
    let (mut rig, peer) = standby();
    rig.lane().fail(peer_reset(0));
    assert_eq!((rig.settle(), rig.status(peer)), (vec![], Err(Error::Closed)));
    assert_eq!(rig.settle(), []);
}
