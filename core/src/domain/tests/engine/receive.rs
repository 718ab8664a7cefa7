//! Receiving into the handler, a lent buffer, or the caller's own.

use super::*;

/// Returns the frames of the message `abcdef`, with tag 7.
fn fragments() -> [RawFrame; 3] {
    [first(7, 6, b"ab"), more(7, b"cd"), more(7, b"ef")]
}

#[test]
fn the_handler_reads_each_fragment_and_the_poll_acknowledges_them() {
    let (mut rig, peer) = Rig::connected();
    assert!(!rig.has_frame(peer));
    rig.lane().deliver(&fragments());
    assert!(rig.has_frame(peer) && !rig.can_sleep());
    assert_eq!(rig.poll_and_read(), [b"ab", b"cd", b"ef"]);
    assert_eq!((rig.lane().acknowledged, rig.statistics().received), (3, 1));
    assert!(rig.can_sleep());
}

#[test]
fn outside_a_handler_there_is_nothing_to_read_or_keep() {
    let (mut rig, _) = Rig::connected();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.poll();
    assert_eq!((rig.read(0, &mut []), rig.keep().err()), (Err(Error::Stale), Some(Error::Stale)));
}

#[test]
fn a_poll_delivers_at_most_a_quota_of_frames() {
    let (mut rig, _) = connected_lanes::<1>(CONFIG.with_quota(non_zero(2)));
    rig.lane().deliver(&fragments());
    assert_eq!([(); 2].map(|()| rig.poll().len()), [2, 1]);
}

#[test]
fn a_deferred_message_comes_again_and_holds_back_the_next() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().deliver(&[whole(1, BYTE), whole(2, BYTE)]);
    for _ in 0..2 {
        assert_eq!(rig.poll_with(&mut |domain, _| domain.defer()), [message(peer, 1, 1)]);
    }
    assert!(rig.can_sleep() && rig.lane().consumed == 0);
    assert_eq!(rig.poll(), [message(peer, 1, 1), message(peer, 2, 1)]);
}

#[test]
fn a_kept_message_outlives_its_frame_and_follows_its_headroom() {
    let (mut rig, _) = connected_lanes::<1>(CONFIG.with_headroom(5));
    rig.lane().deliver(&[whole(1, b"abc")]);
    let mut kept = None;
    rig.poll_with(&mut |domain, _| kept = domain.keep().ok());
    let mut kept = kept.unwrap();
    assert_eq!(kept.payload(), b"abc");
    assert_eq!(kept.bytes_mut()[5..], *b"abc");
}

#[test]
fn a_message_that_cannot_be_kept_waits_until_another_is_dropped() {
    let (mut rig, _) = Rig::connected();
    rig.lane().deliver(&vec![whole(1, BYTE); POOL.scbs() - 1]);
    let mut kept = Vec::new();
    for _ in 0..3 {
        rig.poll_with(&mut |domain, _| kept.extend(domain.keep().ok()));
    }
    assert!(rig.lane().inbound.len() == 1 && rig.statistics().waited == 2 && rig.can_sleep());
    kept.pop();
    assert!(!rig.can_sleep());
}

#[test]
fn a_paused_endpoint_leaves_messages_in_the_link_until_it_is_resumed() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE)]);
    assert!(rig.poll_progresses(), "a caller can now receive");
    assert_eq!((rig.settle(), rig.lane().consumed), (vec![], 0));
    rig.resume(peer).unwrap();
    assert!(!rig.can_sleep());
    assert_eq!(rig.poll(), [message(peer, 1, 1)]);
}

#[test]
fn holding_a_message_pauses_its_endpoint() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().deliver(&[whole(1, b"abc")]);
    assert_eq!(rig.poll_with(&mut Domain::hold).len(), 1);
    assert_eq!(rig.poll(), []);
    assert_eq!(rig.peek(peer).map(Event::Message), Ok(message(peer, 1, 3)));
    assert_eq!(rig.recv_vec(peer), Ok((1, b"abc".to_vec())));
    assert_eq!((rig.recv_vec(peer), rig.statistics().received), (Err(Error::WouldBlock), 1));
    rig.acknowledge(peer);
    assert_eq!(rig.lane().acknowledged, 1);
}

#[test]
fn a_message_that_a_call_has_taken_is_acknowledged_before_the_domain_sleeps() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.settle();
    rig.recv_vec(peer).unwrap();
    assert!(rig.can_sleep());
    assert_eq!(rig.lane().acknowledged, 1);
}

#[test]
fn recv_joins_fragments_over_several_calls_and_keeps_them_from_the_handler() {
    let (mut rig, peer) = Rig::connected();
    // More messages than SCBs show that each is freed.
    for _ in 0..=POOL.scbs() {
        rig.lane().deliver(&fragments()[..2]);
        assert_eq!(rig.recv_vec(peer), Err(Error::WouldBlock));
        rig.lane().deliver(&fragments()[2..]);
        assert_eq!((rig.poll(), rig.recv_part(peer, &mut [0; 9])), (vec![], Err(Error::InUse)));
        assert_eq!(rig.recv_vec(peer), Ok((7, b"abcdef".to_vec())));
    }
}

#[test]
fn a_message_that_does_not_fit_stays() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, b"abc"), first(2, 300, b"de")]);
    assert_eq!(rig.recv(peer, &mut [0; 2]), Err(Error::BufferTooSmall { needed: 3 }));
    assert_eq!(rig.recv(peer, &mut [0; 3]), Ok((1, 3)));
    assert_eq!(rig.recv(peer, &mut [0; 299]), Err(Error::BufferTooSmall { needed: 300 }));
    assert_eq!(rig.recv(peer, &mut [0; 300]), Err(Error::TooBig { len: 300, max: 256 }));
    assert_eq!(rig.recv_part(peer, &mut [0; 1]), Err(Error::BufferTooSmall { needed: 2 }));
    assert_eq!(rig.lane().consumed, 1);
}

#[test]
fn a_message_that_was_begun_in_parts_must_be_finished_in_parts() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&fragments());
    let mut bytes = [0; 6];
    assert_eq!(rig.recv_part(peer, &mut bytes).map(|part| (part.len, part.total)), Ok((2, 6)));
    assert_eq!(rig.recv_vec(peer), Err(Error::InUse));
    for offset in [2, 4] {
        assert_eq!(rig.recv_part(peer, &mut bytes[offset..]).map(|part| part.offset), Ok(offset));
    }
    assert_eq!(&bytes, b"abcdef");
}

#[test]
fn a_call_passes_keepalives_without_an_scb() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().max_frame = 300;
    rig.lane().deliver(&[keepalive(), keepalive(), whole(1, &[0; 300])]);
    assert_eq!(rig.recv(peer, &mut [0; 300]), Ok((1, 300)));
    assert_eq!(rig.statistics().received, 1);
}

#[test]
fn discarding_drops_a_message_with_the_fragments_that_have_yet_to_come() {
    let (mut rig, peer) = Rig::paused();
    assert_eq!(rig.discard(peer), Err(Error::WouldBlock));
    rig.lane().deliver(&fragments()[..1]);
    assert_eq!(rig.discard(peer), Ok(()));
    assert_eq!(rig.discard(peer), Err(Error::WouldBlock), "the next message has not begun");
    rig.lane().deliver(&fragments()[1..]);
    rig.lane().deliver(&[whole(8, BYTE), whole(9, BYTE)]);
    assert_eq!(rig.discard(peer), Ok(()));
    assert_eq!(rig.recv_vec(peer), Ok((9, BYTE.to_vec())));
}

#[test]
fn discarding_gives_up_a_message_that_recv_has_begun() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().deliver(&fragments()[..1]);
    rig.recv_vec(peer).unwrap_err();
    assert_eq!(rig.discard(peer), Ok(()));
    rig.lane().deliver(&fragments()[1..]);
    rig.lane().deliver(&[whole(9, BYTE)]);
    assert_eq!(rig.poll(), [message(peer, 9, 1)]);
}

#[test]
fn a_handler_cannot_receive_the_message_that_it_was_given() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().deliver(&[whole(1, BYTE)]);
    let mut result = None;
    rig.poll_with(&mut |domain, _| result = Some(domain.recv(peer, &mut [0; 8])));
    assert_eq!(result, Some(Err(Error::WouldBlock)));
}

#[test]
fn lent_buffers_get_the_next_messages_in_order() {
    let (mut rig, peer) = Rig::connected();
    for context in [1, 2] {
        rig.lend(peer, Bytes::zeroed(6), context).unwrap();
    }
    assert!(rig.has_progressed());
    rig.lane().deliver(&fragments()[..2]);
    assert!(!rig.poll_progresses() && rig.completion().is_none());
    rig.lane().deliver(&fragments()[2..]);
    assert!(rig.poll_progresses());
    rig.lane().deliver(&[whole(8, BYTE), whole(9, BYTE)]);
    assert_eq!(rig.recv_vec(peer), Err(Error::WouldBlock), "the buffer comes first");
    assert_eq!(rig.poll(), [message(peer, 9, 1)]);

    let done = rig.take_completions();
    assert!(done.iter().map(|done| (done.context, done.tag, done.len)).eq([(1, 7, 6), (2, 8, 1)]));
    assert_eq!(done[0].buffer.as_deref(), Some(&b"abcdef"[..]));
}

#[test]
fn a_lent_buffer_that_is_too_short_comes_back_and_the_message_stays() {
    let (mut rig, peer) = Rig::paused();
    rig.lend(peer, Bytes::zeroed(5), 1).unwrap();
    rig.lane().deliver(&fragments());
    rig.settle();
    assert_eq!(rig.results(), [(1, Err(Error::BufferTooSmall { needed: 6 }))]);
    assert_eq!(rig.recv_vec(peer), Ok((7, b"abcdef".to_vec())));
}

#[test]
fn work_can_receive_on_its_own_paused_endpoint() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.queue_work(peer, 0).unwrap();
    let mut result = None;
    rig.poll_with(&mut |domain, _| result = Some(domain.recv(peer, &mut [0])));
    assert_eq!(result, Some(Ok((1, 1))));
}

#[test]
fn the_handler_of_a_message_can_receive_on_another_endpoint() {
    let (mut rig, [_, paused]) = connected_lanes(CONFIG);
    rig.pause(paused).unwrap();
    rig.link_mut().lanes.iter_mut().for_each(|lane| lane.deliver(&[whole(1, BYTE)]));
    let mut result = None;
    rig.poll_with(&mut |domain, _| result = Some(domain.recv(paused, &mut [0])));
    assert_eq!(result, Some(Ok((1, 1))));
}
