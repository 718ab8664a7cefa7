//! Messages that are sent or received in parts, or discarded.

use lapwing::Error;
use lapwing::bat::Access;
use lapwing::domain::Sent;

use super::Fabric;
use super::owner::each_mix;
use super::rig::{bytes, pair, receive, settle};

pub fn a_message_that_is_too_long_can_be_discarded<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        b.domain.pause(peer).unwrap();
        assert_eq!(b.domain.discard(peer), Err(Error::WouldBlock));
        // These are one frame, several, and more than the link holds. A DMA engine fetches the last.
        for len in [100, 700, 50_000] {
            a.send_buffer(1, &bytes(1, len));
            a.domain.send(peer, 2, b"next").unwrap();
            settle(a, b);
            let result = b.domain.recv(peer, &mut [0; 64]);
            assert_eq!(result, Err(Error::BufferTooSmall { needed: len }));
            assert_eq!(b.domain.discard(peer), Ok(()));
            assert_eq!(a.finish(b, 1)[0].result, Ok(()), "polls alone drop the rest");
            assert_eq!(receive(b, a), Ok((2, b"next".to_vec())));
        }
    });
}

pub fn discarding_twice_drops_two_messages<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        b.domain.pause(peer).unwrap();
        (1..3).for_each(|tag| a.send_buffer(tag, &bytes(tag, 20_000)));
        a.domain.send(peer, 3, b"").unwrap();
        for _ in 0..2 {
            while b.domain.discard(peer).is_err() {
                a.step(b);
            }
        }
        assert_eq!(receive(b, a), Ok((3, vec![])));
    });
}

pub fn a_message_that_is_partly_joined_can_be_discarded<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    b.domain.pause(peer).unwrap();
    // There are more rounds than bounce buffers, so a leak would show.
    for _ in 0..15 {
        assert_eq!(a.domain.send_part(peer, 1, 200, 0, &[1; 100]), Ok(100));
        settle(&mut a, &mut b);
        assert_eq!(b.domain.recv(peer, &mut [0; 200]), Err(Error::WouldBlock));
        assert_eq!(b.domain.recv_part(peer, &mut [0; 200]), Err(Error::WouldBlock));
        assert_eq!(b.domain.discard(peer), Ok(()));
        settle(&mut a, &mut b);
        assert_eq!(a.domain.send_part(peer, 1, 200, 100, &[1; 100]), Ok(100));
        a.domain.send(peer, 2, &bytes(2, 700)[..]).unwrap();
        assert!(receive(&mut b, &mut a) == Ok((2, bytes(2, 700))));
        settle(&mut a, &mut b);
    }
}

pub fn a_message_longer_than_any_buffer_of_the_pool_crosses_in_parts<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    b.domain.pause(peer).unwrap();
    let message = bytes(1, 20_000);
    let mut copy = vec![0; message.len()];
    let mut sent = 0;
    let mut received = 0;
    for _ in 0..2000 {
        let part = &message[sent..message.len().min(sent + 777)];
        if !part.is_empty() {
            sent += a.domain.send_part(peer, 1, message.len(), sent, part).unwrap_or(0);
        }
        if let Ok(part) = b.domain.recv_part(peer, &mut copy[received..]) {
            assert_eq!((part.tag, part.offset, part.total), (1, received, message.len()));
            received += part.len;
        }
        a.poll();
        b.poll();
    }
    assert!(copy == message);
    assert_eq!((a.domain.statistics().sent, b.domain.statistics().received), (1, 1));
}

pub fn a_buffer_can_be_received_in_parts_and_the_rest_discarded<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        b.domain.pause(peer).unwrap();
        a.send_buffer(1, &bytes(1, 50_000));
        a.domain.send(peer, 2, b"").unwrap();
        settle(a, b);
        let needed = b.domain.peek(peer).unwrap().len;
        let mut part = vec![0; needed];
        let result = b.domain.recv_part(peer, &mut part[1..]);
        assert_eq!(result, Err(Error::BufferTooSmall { needed }));
        assert_eq!(b.domain.recv_part(peer, &mut part).map(|part| part.len), Ok(needed));
        assert!(part == bytes(1, needed));
        assert_eq!(b.domain.discard(peer), Ok(()));
        assert_eq!(receive(b, a), Ok((2, vec![])));
        assert_eq!(a.finish(b, 1)[0].result, Ok(()));
    });
}

pub fn nothing_cuts_into_a_message_that_is_sent_in_parts<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    let key = a.domain.register(vec![7; 4], Access::READ).unwrap();
    assert_eq!(a.domain.send_part(peer, 1, 6, 0, b"abc"), Ok(3));
    assert_eq!(a.domain.send(peer, 2, b"after"), Ok(Sent::Queued));
    assert_eq!(a.domain.send_part(peer, 3, 1, 0, b"x"), Err(Error::WouldBlock));
    assert_eq!(a.domain.send_part(peer, 1, 6, 4, b"ef"), Err(Error::Stale));
    assert_eq!(a.domain.send_part(peer, 1, 6, 3, b"defg"), Err(Error::OutOfRange));
    let mut flush = a.domain.flush(peer).unwrap();
    b.domain.get(peer, key.at(0), vec![0; 4], 0).unwrap();
    settle(&mut a, &mut b);
    assert!(b.inbox.is_empty() && a.domain.flushed(&mut flush) == Err(Error::WouldBlock));

    assert_eq!(a.domain.send_part(peer, 1, 6, 3, b"def"), Ok(3));
    settle(&mut a, &mut b);
    assert_eq!(b.inbox, [(1, b"abcdef".to_vec()), (2, b"after".to_vec())]);
    assert_eq!(b.completions()[0].buffer, Some(vec![7; 4]));
    assert_eq!(a.domain.flushed(&mut flush), Ok(()));
}

pub fn a_message_in_parts_does_not_continue_in_the_next_epoch<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    assert_eq!(a.domain.send_part(peer, 1, 6, 0, b"abc"), Ok(3));
    settle(&mut a, &mut b);
    b.domain.reset(peer).unwrap();
    settle(&mut a, &mut b);
    assert_eq!(a.domain.send_part(peer, 1, 6, 3, b"def"), Err(Error::Stale));
    assert_eq!(a.domain.send_part(peer, 2, 3, 0, b"new"), Ok(3));
    settle(&mut a, &mut b);
    assert_eq!(b.inbox, [(2, b"new".to_vec())]);
}

pub fn abandoning_a_message_in_parts_resets_both_sides<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    a.domain.abandon_parts(peer);
    assert_eq!(a.domain.send_part(peer, 1, 6, 0, b"abc"), Ok(3), "with none open, it does nothing");
    settle(&mut a, &mut b);
    a.domain.abandon_parts(peer);
    assert!(matches!(a.domain.send(peer, 2, b""), Err(Error::Reset(_))));
    a.domain.send(peer, 3, b"new").unwrap();
    settle(&mut a, &mut b);
    assert!(matches!(b.disconnections()[..], [(Error::Reset(_), 0)]));
    assert_eq!(b.inbox, [(3, b"new".to_vec())]);
}
