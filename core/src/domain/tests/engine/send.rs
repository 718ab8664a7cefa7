//! Sending at once, through the queue, in parts, and as queued work.

use super::*;
use crate::domain::Packed;

#[test]
fn a_message_goes_straight_into_a_link_that_has_room() {
    let (mut rig, peer) = Rig::connected();
    assert_eq!(rig.send(peer, 1, &b"one"[..]), Ok(Sent::Now));
    assert_eq!(rig.try_send(peer, 2, &b"two"[..]), Ok(()));
    assert_eq!(rig.lane().sent, [whole(1, b"one"), whole(2, b"two")]);
    assert_eq!((rig.statistics().sent, rig.statistics().queued), (2, 0));
    assert!(rig.can_sleep(), "nothing waits for these messages");
}

#[test]
fn messages_queue_until_the_endpoint_connects() {
    let mut rig = Rig::new(MockLink::new(1), CONFIG);
    rig.lane().handshake = Err(Error::NotConnected);
    let peer = rig.create(0).unwrap();
    assert_eq!(rig.try_send(peer, 1, BYTE), Err(Error::WouldBlock));
    assert_eq!(rig.send(peer, 2, BYTE), Ok(Sent::Queued));
    assert_eq!((rig.settle(), rig.queued(peer)), (vec![], Ok(1)));
    rig.lane().handshake = Ok(());
    rig.settle();
    assert_eq!((sent_tags(rig.lane()), rig.queued(peer)), (vec![2], Ok(0)));
}

#[test]
fn nothing_overtakes_a_queued_message() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().room = 0;
    assert_eq!(rig.send(peer, 1, BYTE), Ok(Sent::Queued));
    assert!(!rig.can_sleep());
    rig.settle();
    rig.lane().room = 9;
    assert!(!rig.can_sleep());
    assert_eq!(rig.try_send(peer, 9, BYTE), Err(Error::WouldBlock));
    assert_eq!(rig.send(peer, 2, BYTE), Ok(Sent::Queued));
    assert_eq!(rig.send_tracked(peer, 3, BYTE, 0), Ok(Sent::Queued));
    rig.settle();
    assert_eq!(sent_tags(rig.lane()), [1, 2, 3]);
    let statistics = rig.statistics();
    assert_eq!((statistics.sent, statistics.queued, statistics.waited), (3, 3, 1));
}

#[test]
fn a_refused_try_send_has_the_domain_watch_for_room() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().room = 0;
    assert_eq!(rig.try_send(peer, 1, &[0; MAX_FRAME][..]), Err(Error::WouldBlock));
    assert!(rig.has_progressed() && !rig.poll_progresses());
    assert_eq!(rig.try_send(peer, 1, &[0; MAX_FRAME][..]), Err(Error::WouldBlock));
    assert!(rig.can_sleep(), "a retry changes nothing");
    rig.lane().room = 1;
    assert!(!rig.can_sleep() && rig.poll_progresses() && !rig.poll_progresses());
}

#[test]
fn each_call_names_its_own_limit_on_the_length() {
    let (mut rig, peer) = Rig::connected();
    assert_eq!(rig.max_frame(peer), MAX_FRAME);
    assert_eq!(rig.try_send(peer, 1, &[0; 33][..]), Err(Error::TooBig { len: 33, max: 32 }));
    assert_eq!(rig.send(peer, 1, &[0; 257][..]), Err(Error::TooBig { len: 257, max: 256 }));
    assert_eq!(rig.send(peer, 1, &[0; 256][..]), Ok(Sent::Queued));
}

#[test]
fn a_frame_too_long_for_the_pool_waits_for_room_in_the_link() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().max_frame = 300;
    rig.lane().room = 0;
    assert_eq!(rig.send(peer, 1, &[0; 300][..]), Err(Error::WouldBlock));
    assert!(rig.has_progressed() && !rig.poll_progresses());
    rig.lane().room = 1;
    assert!(rig.poll_progresses());
    assert_eq!(rig.send(peer, 1, &[0; 300][..]), Ok(Sent::Now));
}

#[test]
fn a_send_that_only_an_scb_would_help_does_not_watch_for_room() {
    let (mut rig, peer) =
        Rig::new(MockLink::new(1), CONFIG.with_share(non_zero(1), non_zero(1))).connect();
    rig.send(peer, 1, &[0; 40][..]).unwrap();
    rig.settle();
    assert_eq!(rig.send(peer, 1, &[0; 40][..]), Err(Error::WouldBlock));
    assert!(rig.can_sleep() && rig.statistics().waited == 1);
    rig.lane().confirm_all();
    assert!(rig.poll_progresses() && rig.completion().is_none());
    assert_eq!(rig.send(peer, 1, &[0; 40][..]), Ok(Sent::Queued));
}

#[test]
fn an_untracked_message_of_one_frame_frees_its_scb_once_it_is_sent() {
    let (mut rig, peer) = Rig::connected();
    for _ in 0..2 * POOL.scbs() {
        rig.lane().room = 0;
        assert_eq!(rig.send(peer, 1, BYTE), Ok(Sent::Queued));
        rig.lane().room = 1;
        rig.poll();
    }
}

#[test]
fn a_tracked_send_completes_when_the_peer_has_taken_it() {
    let (mut rig, peer) = Rig::connected();
    assert_eq!(rig.send_tracked(peer, 7, &b"abc"[..], 42), Ok(Sent::Now));
    assert!(rig.has_progressed());
    rig.settle();
    assert!(rig.completion().is_none());
    rig.lane().confirm_all();
    assert!(rig.poll_progresses());
    let done = rig.completion().unwrap();
    assert_eq!((done.endpoint, done.task, done.context), (peer, Task::Send, 42));
    assert_eq!((done.tag, done.len, done.result), (7, 3, Ok(())));
}

#[test]
fn a_buffer_is_sent_in_fragments_and_comes_back_with_the_completion() {
    let (mut rig, peer) = Rig::connected();
    rig.send_buffer(peer, 7, Bytes::from(&pattern(300)[..]), 42).unwrap();
    rig.settle();
    assert_eq!((rig.lane().sent.len(), rig.statistics().sent), (10, 1));
    rig.lane().confirm_all();
    rig.settle();
    assert_eq!(*rig.completion_of(42).unwrap().buffer.unwrap(), pattern(300));
    assert!(rig.has_progressed(), "somebody may wait for the SCB");
}

#[test]
fn a_payload_that_fails_to_pack_sends_nothing_and_keeps_the_epoch() {
    let (mut rig, peer) = Rig::connected();
    for room in [1, 0] {
        rig.lane().room = room;
        let payload = Packed::new(4, |_| Err(Error::Closed));
        assert_eq!(rig.send_tracked(peer, 1, payload, 0), Err(Error::OutOfRange));
    }
    assert!(rig.lane().sent.is_empty() && rig.can_sleep() && rig.status(peer).is_ok());
}

#[test]
fn a_poll_sends_a_quota_of_frames_for_each_lane() {
    let (mut rig, peers) = connected_lanes::<2>(CONFIG.with_quota(non_zero(3)));
    for peer in peers {
        rig.send_buffer(peer, 0, Bytes::zeroed(500), 0).unwrap();
    }
    assert!(rig.poll_progresses());
    assert!(rig.link().lanes.iter().all(|lane| lane.sent.len() == 3));
}

#[test]
fn a_full_lane_holds_up_the_others_only_if_the_whole_link_is_full() {
    for is_full in [false, true] {
        let (mut rig, peers) = connected_lanes::<2>(CONFIG);
        rig.lane().room = 0;
        rig.link_mut().is_full = is_full;
        for peer in peers {
            rig.send_buffer(peer, 0, Bytes::zeroed(1), 0).unwrap();
        }
        rig.settle();
        assert_eq!(rig.link().lanes[1].sent.is_empty(), is_full);
    }
}

#[test]
fn the_queue_waits_for_the_end_of_a_message_in_parts() {
    let (mut rig, peer) = Rig::connected();
    assert_eq!(rig.send_part(peer, 1, 4, 0, b"ab"), Ok(2));
    assert!(rig.can_sleep());
    assert_eq!(rig.send_part(peer, 9, 1, 0, BYTE), Err(Error::WouldBlock));
    assert_eq!(rig.send(peer, 2, BYTE), Ok(Sent::Queued));
    assert!(!rig.poll_progresses());
    assert_eq!((rig.statistics().sent, rig.statistics().waited), (0, 1));

    assert_eq!(rig.send_part(peer, 1, 4, 2, b"cd"), Ok(2));
    assert!(rig.has_progressed());
    rig.settle();
    assert_eq!(rig.lane().sent, [first(1, 4, b"ab"), more(1, b"cd"), whole(2, BYTE)]);
    assert_eq!(rig.statistics().sent, 2);
}

#[test]
fn a_part_must_continue_the_open_message() {
    let (mut rig, peer) = Rig::connected();
    assert_eq!(rig.send_part(peer, 1, 4, 1, BYTE), Err(Error::Stale));
    rig.send_part(peer, 1, 4, 0, b"ab").unwrap();
    for (tag, total, offset) in [(2, 4, 2), (1, 5, 2), (1, 4, 3)] {
        assert_eq!(rig.send_part(peer, tag, total, offset, BYTE), Err(Error::Stale));
    }
    assert_eq!(rig.send_part(peer, 1, 4, 2, b"cde"), Err(Error::OutOfRange));
    rig.reset(peer).unwrap();
    rig.settle();
    assert_eq!(rig.send_part(peer, 1, 4, 2, b"cd"), Err(Error::Stale));
}

#[test]
fn a_later_part_leaves_the_end_of_its_epoch_to_the_next_call() {
    let (mut rig, peer) = Rig::connected();
    rig.send_part(peer, 1, 4, 0, b"ab").unwrap();
    let reset = Error::Reset(crate::Reset::new(crate::Cause::Peer, 0));
    rig.lane().fail(reset);
    for _ in 0..2 {
        assert_eq!(rig.send_part(peer, 1, 4, 2, b"cd"), Err(Error::Stale));
    }
    assert_eq!(rig.status(peer), Err(reset));
}

#[test]
fn abandoning_a_message_in_parts_ends_the_epoch() {
    let (mut rig, peer) = Rig::connected();
    rig.abandon_parts(peer);
    assert_eq!((rig.status(peer), rig.lane().resets), (Ok(()), 0));
    rig.send_part(peer, 1, 4, 0, b"ab").unwrap();
    rig.abandon_parts(peer);
    assert_eq!(rig.status(peer), Err(Error::Reset(crate::Reset::new(crate::Cause::Local, 0))));
    assert_eq!(rig.lane().resets, 1);
}

#[test]
fn delivery_makes_progress_with_each_part_and_each_confirmation_that_leaves_something_open() {
    let (mut rig, peer) = Rig::connected();
    let mut seen = std::vec![rig.delivery_progress()];
    for offset in 0..2 {
        rig.send_part(peer, 1, 3, offset, BYTE).unwrap();
        seen.push(rig.delivery_progress());
    }
    rig.lane().peer_consumed = 1;
    rig.link_mut().request_confirmation(0).unwrap();
    seen.push(rig.delivery_progress());
    rig.send_part(peer, 1, 3, 2, BYTE).unwrap();
    seen.push(rig.delivery_progress());
    rig.lane().peer_consumed = 2;
    rig.link_mut().request_confirmation(0).unwrap();
    seen.push(rig.delivery_progress());
    assert!(seen.windows(2).all(|pair| pair[0] != pair[1]), "{seen:?}");
    rig.settle();
    assert_eq!(Some(&rig.delivery_progress()), seen.last());
}

#[test]
fn an_empty_part_sends_a_frame_only_for_an_empty_message() {
    let (mut rig, peer) = Rig::connected();
    assert_eq!([5, 0].map(|total| rig.send_part(peer, 1, total, 0, b"")), [Ok(0); 2]);
    assert_eq!(rig.lane().sent, [whole(1, b"")]);
}

#[test]
fn a_part_that_finds_no_room_has_the_domain_watch_for_it() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().room = 0;
    assert_eq!(rig.send_part(peer, 1, 4, 0, b"ab"), Err(Error::WouldBlock));
    assert!(rig.has_progressed() && rig.statistics().waited == 1);
    rig.settle();
    rig.lane().room = 1;
    assert!(rig.poll_progresses());
}

#[test]
fn work_sends_in_its_turn_and_keeps_the_turn_while_it_defers() {
    let (mut rig, peer) = Rig::connected();
    rig.queue_work(peer, 42).unwrap();
    rig.send(peer, 3, BYTE).unwrap();
    let events = rig.poll_with(&mut |domain, _| {
        domain.try_send(peer, 1, BYTE).unwrap();
        domain.defer();
    });
    assert_eq!(events, [Event::Work { endpoint: peer, context: 42 }]);
    rig.poll_with(&mut |domain, _| domain.defer());
    assert!(!rig.has_progressed() && !rig.can_sleep(), "the work has more steps");
    assert_eq!(rig.try_send(peer, 9, BYTE), Err(Error::WouldBlock));

    rig.poll_with(&mut |domain, _| domain.try_send(peer, 2, BYTE).unwrap());
    assert!(rig.has_progressed());
    assert_eq!(rig.settle(), []);
    assert_eq!((sent_tags(rig.lane()), rig.results()), (vec![1, 2, 3], vec![]));
}

#[test]
fn work_that_finds_no_room_lets_the_domain_sleep() {
    let (mut rig, peer) = Rig::connected();
    rig.queue_work(peer, 0).unwrap();
    rig.lane().room = 0;
    for _ in 0..2 {
        rig.poll_with(&mut |domain, _| {
            assert_eq!(domain.try_send(peer, 1, BYTE), Err(Error::WouldBlock));
            domain.defer();
        });
    }
    assert!(rig.can_sleep());
}
