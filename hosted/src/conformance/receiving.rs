//! Handlers, kept messages, lent buffers and pulling.

use lapwing::Error;
use lapwing::domain::{Event, Task};

use super::Fabric;
use super::rig::{CONFIG, bytes, fill_with, pair, pair_on, settle};

/// Returns how many messages of `len` bytes a lane holds.
fn capacity<F: Fabric>(len: usize) -> u16 {
    let ((mut a, _), (mut b, _)) = pair::<F>();
    fill_with(&mut a, &mut b, len).try_into().expect("a lane must hold a bounded number of frames")
}

pub fn a_handler_replies_and_defers_when_it_cannot<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    a.domain.pause(to_b).unwrap();
    // The replies must fill the link and then the pool.
    let count = (capacity::<F>(60) + 100).max(200);
    let mut sent = 0;
    let mut deferred = 0;
    for turn in 0..15 * u32::from(count) {
        sent += u16::from(sent < count && a.domain.send(to_b, sent, b"?").is_ok());
        if turn == 5 * u32::from(count) {
            a.domain.resume(to_b).unwrap();
        }
        a.poll();
        b.domain.poll(b.now, |domain, event| {
            let Event::Message(message) = event else { panic!("{event:?}") };
            assert_eq!(domain.read(1, &mut [0]), Err(Error::OutOfRange));
            if domain.send(message.endpoint, message.tag, &[0; 60]).is_err() {
                deferred += 1;
                domain.defer();
            }
        });
    }
    assert!(deferred > 0 && a.tags().into_iter().eq(0..count));
    assert_eq!(b.domain.read(0, &mut []), Err(Error::Stale));
}

pub fn kept_messages_have_headroom_and_an_empty_pool_loses_nothing<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair_on(&F::new(1), CONFIG.with_headroom(30));
    (0..25).for_each(|tag| a.domain.send_buffer(to_b, tag, bytes(tag, 100), 0).unwrap());
    let mut next = 0;
    for expected in [10, 10, 5] {
        let mut kept = Vec::new();
        for _ in 0..100 {
            a.poll();
            b.domain.poll(b.now, |domain, _| kept.extend(domain.keep()));
        }
        assert_eq!(kept.len(), expected, "the buffers that are in no reserve");
        for message in &mut kept {
            assert_eq!(
                (message.bytes_mut().len(), message.bytes_mut().as_ptr().addr() % 64),
                (130, 0)
            );
            message.bytes_mut()[..30].fill(0xFF);
            assert_eq!(message.payload(), bytes(next, 100));
            next += 1;
        }
        std::thread::spawn(move || drop(kept)).join().unwrap();
    }
}

pub fn a_lent_buffer_is_filled_or_handed_back_as_too_small<F: Fabric>() {
    let ((mut a, to_b), (mut b, to_a)) = pair::<F>();
    for (context, len) in [(1, 4999), (2, 6000)] {
        b.domain.lend(to_a, vec![0; len], context).unwrap();
    }
    a.domain.send_buffer(to_b, 3, bytes(3, 5000), 0).unwrap();
    a.domain.send(to_b, 4, b"after").unwrap();
    settle(&mut a, &mut b);
    let [small, large] = &b.completions()[..] else { panic!("not two completions") };
    assert_eq!((small.context, small.result), (1, Err(Error::BufferTooSmall { needed: 5000 })));
    assert_eq!((large.task, large.tag, large.len, large.result), (Task::Receive, 3, 5000, Ok(())));
    assert!(large.buffer.as_ref().unwrap()[..5000] == bytes(3, 5000));
    assert_eq!(b.tags(), [4]);
}

pub fn a_handler_can_lend_a_buffer_that_fits<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    a.domain.send_buffer(to_b, 3, bytes(3, 3000), 0).unwrap();
    for _ in 0..200 {
        a.poll();
        b.domain.poll(b.now, |domain, event| {
            let Event::Message(first) = event else { panic!("{event:?}") };
            domain.lend(first.endpoint, vec![0; first.total], 0).unwrap();
            domain.defer();
        });
    }
    assert!(matches!(&b.completions()[..], [done] if done.buffer == Some(bytes(3, 3000))));
}

pub fn a_paused_endpoint_holds_messages_until_they_are_pulled<F: Fabric>() {
    let ((mut a, to_b), (mut b, to_a)) = pair::<F>();
    b.domain.pause(to_a).unwrap();
    a.domain.send(to_b, 1, &bytes(1, 2000)[..]).unwrap();
    a.domain.send_buffer(to_b, 2, bytes(2, 3000), 0).unwrap();
    settle(&mut a, &mut b);
    assert_eq!(b.domain.peek(to_a).map(|next| (next.tag, next.total)), Ok((1, 2000)));
    assert_eq!(b.domain.recv(to_a, &mut [0; 1999]), Err(Error::BufferTooSmall { needed: 2000 }));

    // Each try has a new buffer, as a future that is dropped and made again would.
    let received = (0..100).find_map(|_| {
        a.poll();
        b.poll();
        let mut buffer = vec![0; 2000];
        b.domain.recv(to_a, &mut buffer).map(|message| (message, buffer)).ok()
    });
    assert!(received == Some(((1, 2000), bytes(1, 2000))));
    settle(&mut a, &mut b);
    assert_eq!(b.domain.recv(to_a, &mut [0; 3000]), Err(Error::TooBig { len: 3000, max: 2048 }));
    assert!(b.inbox.is_empty());
    b.domain.resume(to_a).unwrap();
    settle(&mut a, &mut b);
    assert!(b.inbox == [(2, bytes(2, 3000))]);
}

pub fn two_sides_with_full_queues_can_still_receive<F: Fabric>() {
    let (a, b) = pair::<F>();
    let (mut sides, mut received) = ([a, b], 0);
    for _ in 0..500 {
        for (party, endpoint) in &mut sides {
            party.domain.pause(*endpoint).unwrap();
            while party.domain.send(*endpoint, 0, &[0; 2000]).is_ok() {}
            party.poll();
            received += u32::from(party.domain.recv(*endpoint, &mut [0; 2000]).is_ok());
        }
    }
    assert!(received >= 20, "{received}");
}
