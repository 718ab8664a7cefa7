//! Messages that are longer than a frame, and than the pool's buffers.

use std::thread;
use std::time::Duration;

use lapwing::Error::{BufferTooSmall, Reset, TooBig, Unread};
use lapwing::bat::Access;
use lapwing::domain::Domain;
use lapwing_hosted::Error;

use crate::links::{Medium, SharedMemory, on_links};
use crate::support::{LIMIT, MS, bytes, expect, retry};

/// More than any link's ring or window holds.
const LONG: usize = 300_000;

fn messages_of_every_length_arrive_whole<M: Medium>() {
    let medium = M::new();
    let (mut a, to_b) = medium.node(0);
    let (mut b, to_a) = medium.node(1);
    let frame = a.get_mut().max_frame(to_b);
    let lengths = [20_000, 0, frame, frame + 1, 2048, 2049, 1, 2 * frame, LONG, 5];
    thread::scope(|scope| {
        scope.spawn(move || {
            (0..).zip(lengths).for_each(|(tag, len)| a.send(to_b, tag, &bytes(tag, len)).unwrap());
        });
        (0..).zip(lengths).for_each(|(tag, len)| expect(&mut b, to_a, tag, len));
    });
}
on_links!(messages_of_every_length_arrive_whole);

fn both_sides_may_send_before_either_receives<M: Medium>() {
    let medium = M::new();
    let lengths = [LONG, 8, 2000];
    thread::scope(|scope| {
        for (mut node, peer) in [medium.node(0), medium.node(1)] {
            scope.spawn(move || {
                for (tag, len) in (0..).zip(lengths) {
                    node.send(peer, tag, &bytes(tag, len)).unwrap();
                }
                (0..).zip(lengths).for_each(|(tag, len)| expect(&mut node, peer, tag, len));
            });
        }
    });
}
on_links!(both_sides_may_send_before_either_receives);

#[test]
fn both_sides_may_send_a_short_and_a_long_message_before_either_receives() {
    thread::scope(|scope| {
        for (mut node, peer) in SharedMemory::new().connected() {
            scope.spawn(move || {
                node.send(peer, 1, &bytes(1, 8)).unwrap();
                node.send(peer, 2, &bytes(2, LONG)).unwrap();
                expect(&mut node, peer, 1, 8);
                expect(&mut node, peer, 2, LONG);
            });
        }
    });
}

#[test]
fn a_second_long_message_says_that_the_peers_unread_one_is_in_the_way() {
    thread::scope(|scope| {
        for (mut node, peer) in SharedMemory::new().connected() {
            scope.spawn(move || {
                node.send(peer, 1, &bytes(1, LONG)).unwrap();
                // The side that gives up first reads, and so lets the other go on.
                let second = node.send(peer, 2, &bytes(2, LONG));
                expect(&mut node, peer, 1, LONG);
                if let Err(error) = second {
                    assert!(matches!(error, Error::Transport(Unread)), "{error}");
                    node.send(peer, 2, &bytes(2, LONG)).unwrap();
                }
                expect(&mut node, peer, 2, LONG);
            });
        }
    });
}

#[test]
fn a_domain_that_is_taken_out_has_sent_the_kept_message_or_reports_its_loss() {
    for has_reader in [true, false] {
        let [(mut a, to_b), (mut b, to_a)] = SharedMemory::new().connected();
        a.set_timeout(Some(MS));
        a.send(to_b, 1, &bytes(1, LONG)).unwrap();
        let mut domain = thread::scope(|scope| {
            scope.spawn(|| has_reader.then(|| expect(&mut b, to_a, 1, LONG)));
            a.into_inner()
        });
        assert_eq!(matches!(domain.status(to_b), Err(Reset(_))), !has_reader);
    }
}

#[test]
fn the_loss_of_a_kept_message_is_reported_by_the_next_call_on_its_endpoint() {
    let [(mut a, to_b), (mut b, to_a)] = SharedMemory::new().connected();
    a.set_timeout(Some(MS));
    a.send(to_b, 1, &bytes(1, LONG)).unwrap();
    b.get_mut().reset(to_a).unwrap();
    for _ in 0..5 {
        assert!(matches!(a.completion(), Err(Error::TimedOut)));
        b.poll(Domain::hold);
    }
    assert!(matches!(a.send(to_b, 2, b""), Err(Error::Transport(Reset(_)))));
}

fn a_get_behind_the_start_of_an_unread_message_says_so<M: Medium>() {
    let medium = M::new();
    let [(mut a, to_b), (mut b, to_a)] = medium.connected();
    let key = b.get_mut().register(vec![5; 8].leak(), Access::READ).unwrap();
    a.set_timeout(Some(MS));
    a.send(to_b, 1, &bytes(1, LONG)).unwrap();
    a.set_timeout(Some(LIMIT));
    a.get_mut().get(to_b, key.at(0), vec![0; 8].leak(), 1).unwrap();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| a.completion().map(drop));
        while !waiter.is_finished() {
            b.poll(Domain::hold);
            thread::sleep(MS);
        }
        assert!(matches!(waiter.join().unwrap(), Err(Error::Transport(Unread))));
    });
    thread::scope(|scope| {
        scope.spawn(|| {
            expect(&mut b, to_a, 1, LONG);
            expect(&mut b, to_a, 2, 0);
        });
        assert_eq!(retry(|| a.completion()).buffer.unwrap(), [5; 8]);
        a.send(to_b, 2, b"").unwrap();
    });
}
on_links!(a_get_behind_the_start_of_an_unread_message_says_so: shm SharedMemory, udp PlainUdp);

fn timeouts_within_a_message_lose_and_repeat_nothing<M: Medium>() {
    let medium = M::new();
    let [(mut a, to_b), (mut b, to_a)] = medium.connected();
    a.set_timeout(Some(Duration::ZERO));
    b.set_timeout(Some(Duration::ZERO));
    let (mut sent, mut received) = (0, 0);
    while received < 3 {
        if sent < 3 {
            match a.send(to_b, sent, &bytes(sent, 100_000)) {
                Ok(()) => sent += 1,
                Err(error) => assert!(matches!(error, Error::TimedOut), "{error}"),
            }
        } else {
            let _ = a.flush(to_b);
        }
        // Each call has a new buffer, so nothing can be left in the last.
        let mut buffer = vec![0; 100_000];
        match b.recv(to_a, &mut buffer) {
            Ok(message) => {
                assert!(message == (received, 100_000) && buffer == bytes(received, 100_000));
                received += 1;
            }
            Err(error) => assert!(matches!(error, Error::TimedOut), "{error}"),
        }
    }
    b.set_timeout(Some(10 * MS));
    assert!(matches!(b.recv(to_a, &mut [0; 8]), Err(Error::TimedOut)));
    drop(b);
}
on_links!(timeouts_within_a_message_lose_and_repeat_nothing: shm SharedMemory, udp LossyUdp, serial SerialLine);

fn a_message_that_is_too_long_can_be_discarded<M: Medium>() {
    let medium = M::new();
    let (mut a, to_b) = medium.node(0);
    let (mut b, to_a) = medium.node(1);
    let lengths = [100, 2000, LONG];
    thread::scope(|scope| {
        scope.spawn(move || {
            for len in lengths {
                a.send(to_b, 1, &bytes(1, len)).unwrap();
                a.send(to_b, 2, &bytes(2, 64)).unwrap();
            }
        });
        for len in lengths {
            let refusal = b.recv(to_a, &mut [0; 64]);
            assert!(
                matches!(refusal, Err(Error::Transport(BufferTooSmall { needed })) if needed == len)
            );
            assert_eq!(b.discard(to_a).unwrap(), (1, len));
            expect(&mut b, to_a, 2, 64);
        }
    });
}
on_links!(a_message_that_is_too_long_can_be_discarded);

#[test]
fn a_message_that_has_partly_come_can_be_refused_and_discarded() {
    let [(mut a, to_b), (mut b, to_a)] = SharedMemory::new().connected();
    a.set_timeout(Some(MS));
    b.set_timeout(Some(MS));
    a.send(to_b, 1, &bytes(1, LONG)).unwrap();
    assert!(matches!(b.recv(to_a, &mut vec![0; LONG]), Err(Error::TimedOut)));
    a.set_timeout(Some(LIMIT));
    b.set_timeout(Some(LIMIT));
    thread::scope(|scope| {
        scope.spawn(|| a.send(to_b, 2, &bytes(2, LONG)).unwrap());
        let refusal = b.recv(to_a, &mut [0; 64]);
        assert!(matches!(refusal, Err(Error::Transport(BufferTooSmall { needed: LONG }))));
        assert_eq!(b.discard(to_a).unwrap(), (1, LONG));
        expect(&mut b, to_a, 2, LONG);
    });
}

#[test]
fn no_part_of_a_message_outlives_its_epoch() {
    let medium = SharedMemory::new();
    let [(mut a, to_b), (mut b, to_a)] = medium.connected();
    a.set_timeout(Some(MS));
    b.set_timeout(Some(MS));
    a.send(to_b, 1, &bytes(1, LONG)).unwrap();
    assert!(matches!(b.recv(to_a, &mut vec![0; LONG]), Err(Error::TimedOut)));
    b.get_mut().reset(to_a).unwrap();
    a.set_timeout(Some(LIMIT));
    b.set_timeout(Some(LIMIT));
    assert!(matches!(a.flush(to_b), Err(Error::Transport(Reset(_)))));
    thread::scope(|scope| {
        scope.spawn(|| retry(|| a.send(to_b, 2, &bytes(2, LONG))));
        expect(&mut b, to_a, 2, LONG);
    });
}

#[test]
fn what_is_queued_on_the_domain_does_not_overtake_a_kept_message() {
    let [(mut a, to_b), (mut b, to_a)] = SharedMemory::new().connected();
    a.set_timeout(Some(MS));
    a.send(to_b, 1, &bytes(1, LONG)).unwrap();
    a.get_mut().send(to_b, 2, &bytes(2, 8)[..]).unwrap();
    a.set_timeout(Some(LIMIT));
    thread::scope(|scope| {
        scope.spawn(|| a.flush(to_b).unwrap());
        expect(&mut b, to_a, 1, LONG);
        expect(&mut b, to_a, 2, 8);
        b.get_mut().acknowledge(to_a);
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_message_of_4_gib_is_refused() {
    let (mut a, to_b) = SharedMemory::new().node(0);
    // It is never touched, and so takes no memory.
    let huge = memmap2::MmapOptions::new().len(1 << 32).no_reserve_swap().map_anon().unwrap();
    let refusal = a.send(to_b, 0, &huge);
    assert!(matches!(refusal, Err(Error::Transport(TooBig { max: 0xFFFF_FFFF, .. }))));
}
