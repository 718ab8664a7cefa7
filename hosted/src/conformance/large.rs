//! Long messages, which go by rendezvous where a device reaches the sender's buffer.

use lapwing::Error;
use lapwing::domain::{Event, Task};

use super::Fabric;
use super::owner::each_mix;
use super::rig::{bytes, settle};

pub fn a_long_message_reaches_a_handler_a_lent_buffer_or_recv<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        for len in [513, 16 << 10, (16 << 10) + 1, 50_000] {
            a.send_buffer(1, &bytes(1, len));
            a.finish(b, 1);
            assert!(b.inbox.pop() == Some((1, bytes(1, len))));

            [len - 1, len + 1].into_iter().for_each(|room| b.lend(room));
            a.send_buffer(2, &bytes(2, len));
            let done = b.finish(a, 2);
            assert_eq!(done[0].result, Err(Error::BufferTooSmall { needed: len }));
            let filled = done[1].buffer.as_deref().unwrap();
            assert!(
                (done[1].tag, done[1].len, filled[len]) == (2, len, 0xEE)
                    && filled[..len] == bytes(2, len)
            );
            assert_eq!(a.finish(b, 1)[0].result, Ok(()));
        }
        b.domain.pause(peer).unwrap();
        a.send_buffer(3, &bytes(3, 2000));
        let mut buffer = [0; 2000];
        while b.domain.recv(peer, &mut buffer) != Ok((3, 2000)) {
            a.step(b);
            assert!(a.completions().is_empty());
        }
        assert!(buffer[..] == bytes(3, 2000) && a.finish(b, 1)[0].result.is_ok());
    });
}

pub fn a_handler_can_lend_a_buffer_that_fits<F: Fabric>() {
    each_mix::<F>(|_, _, a, b| {
        a.send_buffer(1, &bytes(1, 30_000));
        let (mut room, now) = (Some(b.buffer(&[0; 30_000])), b.now);
        for _ in 0..10 {
            a.poll();
            b.domain.poll(now, |domain, event| {
                let Event::Message(message) = event else { panic!("{event:?}") };
                assert_eq!((message.offset, message.total), (0, 30_000));
                domain.lend(message.endpoint, room.take().unwrap(), 0).unwrap();
                domain.defer();
            });
        }
        assert!(b.finish(a, 1)[0].buffer.as_deref() == Some(&bytes(1, 30_000)));
    });
}

pub fn long_messages_keep_their_order_in_both_directions<F: Fabric>() {
    each_mix::<F>(|_, _, a, b| {
        let lengths =
            (0..40).map(|tag| (tag, if tag % 4 == 3 { 5 } else { 600 + usize::from(tag) }));
        for (tag, len) in lengths.clone() {
            a.send_buffer(tag, &bytes(tag, len));
            b.send_buffer(tag, &bytes(tag, len));
        }
        assert!(a.finish(b, 40).iter().map(|done| done.tag).eq(0..40));
        b.finish(a, 40);
        let expected: Vec<_> = lengths.map(|(tag, len)| (tag, bytes(tag, len))).collect();
        assert!(a.inbox == expected && b.inbox == expected);
    });
}

pub fn a_flush_follows_the_buffers_before_it<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        b.domain.pause(peer).unwrap();
        a.send_buffer(1, &[1; 3000]);
        a.domain.flush_tracked(peer, 0).unwrap();
        let mut flush = a.domain.flush(peer).unwrap();
        settle(a, b);
        assert!(a.completions().is_empty());

        b.lend(3000);
        while a.domain.flushed(&mut flush).is_err() {
            b.step(a);
        }
        assert!(a.completions().iter().map(|done| done.task).eq([Task::Send, Task::Flush]));
    });
}
