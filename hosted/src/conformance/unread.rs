//! Puts, gets and atomics behind messages that nobody has read.

use std::time::Duration;

use lapwing::Error;
use lapwing::bat::{Access, Atomic, Key};
use lapwing::domain::{Endpoint, Event, Sent, Shared, Task};
use lapwing::link::Link;

use super::Fabric;
use super::owner::{Owner, each_mix};
use super::rig::{Party, bytes, fill_with, pair, poll_until_asleep, receive, run_for, settle};
use super::tasks::Driver;

const ALL: Access = Access::READ.union(Access::WRITE).union(Access::ATOMIC);

/// Starts a put, an atomic and a get on a new region of `target`, and returns its key.
fn start_accesses<F: Fabric>(initiator: &mut Owner<F>, target: &mut Owner<F>) -> Key {
    let key = target.register(&[0; 8], ALL);
    initiator.put(key.at(0), &5_u32.to_ne_bytes());
    initiator.atomic(key.at(0), Atomic::fetch_add(1_u32));
    initiator.get(key.at(0), 4);
    key
}

fn finish_accesses<F: Fabric>(initiator: &mut Owner<F>, target: &mut Owner<F>) {
    let done = initiator.finish(target, 3);
    let results = done.iter().map(|done| (done.task, done.result));
    assert!(results.eq([Task::Put, Task::Atomic, Task::Get].map(|task| (task, Ok(())))));
    assert_eq!((done[1].value, done[2].buffer.as_deref()), (5, Some(&6_u32.to_ne_bytes()[..])));
}

pub fn accesses_pass_them_in_either_direction_and_take_effect_once<F: Fabric>() {
    for (a_sends, b_sends) in [(true, false), (false, true), (true, true)] {
        each_mix::<F>(|_, peer, a, b| {
            let messages = [(1, bytes(1, 3)), (2, bytes(2, a.domain.max_frame(peer) + 1))];
            for (side, sends) in [(&mut *a, a_sends), (&mut *b, b_sends)] {
                side.domain.pause(peer).unwrap();
                for (tag, message) in messages.iter().filter(|_| sends) {
                    side.domain.send(peer, *tag, &message[..]).unwrap();
                }
            }
            let keys = [start_accesses(b, a), start_accesses(a, b)];
            finish_accesses(a, b);
            finish_accesses(b, a);

            // The frames of the accesses now leave the link, and must not be applied again.
            [&mut *a, &mut *b].into_iter().for_each(|side| side.domain.resume(peer).unwrap());
            settle(a, b);
            for (side, key, receives) in [(a, keys[0], b_sends), (b, keys[1], a_sends)] {
                assert_eq!(side.region(key, 4), 6_u32.to_ne_bytes());
                assert!(side.inbox == messages[..if receives { 2 } else { 0 }]);
                assert!(side.completions().is_empty() && side.disconnections().is_empty());
            }
        });
    }
}

pub fn accesses_pass_a_message_that_the_handler_defers<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        a.domain.send(peer, 1, b"later").unwrap();
        let key = start_accesses(a, b);
        for _ in 0..200 {
            a.poll();
            b.now += Duration::from_micros(100);
            let now = b.now;
            b.domain.poll(now, |domain, event| {
                assert!(matches!(event, Event::Message(message) if message.tag == 1));
                domain.defer();
            });
        }
        assert_eq!(a.domain.statistics().succeeded, 3);
        finish_accesses(a, b);
        settle(a, b);
        assert_eq!((b.tags(), b.region(key, 4)), (vec![1], 6_u32.to_ne_bytes().to_vec()));
    });
}

pub fn accesses_keep_passing_while_they_are_read_one_by_one<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        let key = b.register(&[0; 4], ALL);
        b.domain.pause(peer).unwrap();
        a.domain.send(peer, 0, b"").unwrap();
        for tag in 0..100 {
            a.domain.send(peer, tag + 1, b"").unwrap();
            a.atomic(key.at(0), Atomic::fetch_add(1_u32));
            assert_eq!(a.finish(b, 1)[0].value, tag.into());
            assert_eq!(receive(b, a), Ok((tag, vec![])));
        }
    });
}

pub fn a_flush_still_waits_for_them<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        b.domain.pause(peer).unwrap();
        a.domain.send(peer, 1, b"").unwrap();
        start_accesses(a, b);
        let mut flush = a.domain.flush(peer).unwrap();
        finish_accesses(a, b);
        run_for(Duration::from_secs(3), a, b);
        assert_eq!(a.domain.flushed(&mut flush), Err(Error::WouldBlock));
        assert_eq!(a.domain.stalled().count(), 0, "no access waits");

        assert_eq!(receive(b, a), Ok((1, vec![])));
        settle(a, b);
        assert_eq!(a.domain.flushed(&mut flush), Ok(()));
    });
}

pub fn sleeping_sides_are_woken_for_an_access_behind_them<F: Fabric>() {
    each_mix::<F>(|_, peer, a, b| {
        for side in [&mut *a, &mut *b] {
            side.domain.pause(peer).unwrap();
            side.domain.send(peer, 1, b"").unwrap();
        }
        let key = b.register(&[7; 4], ALL);
        settle(a, b);
        for _ in 0..2 {
            poll_until_asleep(b);
            a.get(key.at(0), 4);
            assert!((0..100).any(|_| poll_until_asleep(a) + poll_until_asleep(b) == 0));
            assert_eq!(a.completions().len(), 1, "both sides sleep while a get could go on");
        }
    });
}

/// Fills the link with messages that the peer leaves unread, and returns how many were accepted.
fn fill(sender: &mut Party<impl Link>, reader: &mut Party<impl Link>) -> usize {
    let max_frame = sender.domain.max_frame(sender.endpoints[0]);
    // Empty messages take what room the long ones leave.
    fill_with(sender, reader, max_frame) + fill_with(sender, reader, 0)
}

fn stalled(party: &Party<impl Link>) -> Vec<Endpoint> {
    party.domain.stalled().collect()
}

pub fn an_access_past_the_limit_is_reported_and_goes_on_after_reading<F: Fabric>() {
    for (a_sends, b_sends) in [(true, false), (false, true), (true, true)] {
        let ((mut a, peer), (mut b, _)) = pair::<F>();
        let key = b.domain.register(vec![7; 4], ALL).unwrap();
        let to_b = if a_sends { fill(&mut a, &mut b) } else { 0 };
        let to_a = if b_sends { fill(&mut b, &mut a) } else { 0 };
        a.domain.get(peer, key.at(0), vec![0; 4], 0).unwrap();
        run_for(Duration::from_millis(500), &mut a, &mut b);
        assert_eq!(stalled(&a), [], "the reader may only be slow");
        run_for(Duration::from_secs(3), &mut a, &mut b);
        assert_eq!((stalled(&a), stalled(&b)), (vec![peer], vec![]), "{a_sends} {b_sends}");

        a.domain.resume(peer).unwrap();
        b.domain.resume(peer).unwrap();
        (0..3).for_each(|_| settle(&mut a, &mut b));
        assert!(matches!(&a.completions()[..], [done] if done.buffer == Some(vec![7; 4])));
        assert_eq!((stalled(&a), a.inbox.len(), b.inbox.len()), (vec![], to_a, to_b));
    }
}

pub fn an_access_behind_one_of_them_finishes_or_is_reported<F: Fabric>() {
    for a_sends in [true, false] {
        let ((mut a, peer), (mut b, _)) = pair::<F>();
        let key = b.domain.register(vec![7; 4], ALL).unwrap();
        let (sender, reader) = if a_sends { (&mut a, &mut b) } else { (&mut b, &mut a) };
        reader.domain.pause(peer).unwrap();
        sender.domain.send(peer, 0, b"").unwrap();
        a.domain.get(peer, key.at(0), vec![0; 4], 0).unwrap();
        run_for(Duration::from_secs(3), &mut a, &mut b);
        assert_eq!(a.completions().len() + stalled(&a).len(), 1, "{a_sends}");
    }
}

pub fn futures_past_the_limit_fail_with_unread_and_recover<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    let key = b.domain.register(vec![7; 4], ALL).unwrap();
    fill(&mut a, &mut b);
    a.domain.get(peer, key.at(0), vec![0; 4], 9).unwrap();
    while a.domain.send(peer, 0, b"") == Ok(Sent::Queued) {}
    let shared = Shared::new(a.domain);
    let mut driver = Driver::new(&shared, b);
    let unread = Some(Some(Error::Unread));
    assert_eq!(driver.run(shared.completion_of(9)).map(Result::err), unread);
    assert_eq!(driver.run(shared.completion()).map(Result::err), unread);
    assert_eq!(driver.run(shared.flush(peer)).map(Result::err), unread);
    assert_eq!(driver.run(shared.send(peer, 0, b"")).map(Result::err), unread);
    assert_eq!(driver.run(shared.recv(peer, &mut [])), None, "a message may still come");

    driver.peer.domain.resume(peer).unwrap();
    (0..10).for_each(|_| driver.settle());
    let done = driver.run(shared.completion_of(9)).unwrap().unwrap();
    assert_eq!((done.result, done.buffer), (Ok(()), Some(vec![7; 4])));
    assert!(matches!(driver.run(shared.send(peer, 0, b"")), Some(Ok(_))));
    assert_eq!(driver.run(shared.flush(peer)), Some(Ok(())));
}

pub fn a_slow_reader_is_not_reported<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    let key = b.domain.register(vec![7; 4], ALL).unwrap();
    fill(&mut a, &mut b);
    let message = vec![0; a.domain.max_frame(peer)];
    (0..8).for_each(|_| _ = a.domain.send(peer, 0, &message[..]).unwrap());
    a.domain.get(peer, key.at(0), vec![0; 4], 0).unwrap();
    for _ in 0..8 {
        run_for(Duration::from_millis(400), &mut a, &mut b);
        assert_eq!(stalled(&a), []);
        receive(&mut b, &mut a).unwrap();
    }
}

pub fn a_peer_that_is_too_busy_to_poll_is_not_reported<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    let key = b.domain.register(vec![7; 4], ALL).unwrap();
    a.domain.send(peer, 0, b"").unwrap();
    a.domain.get(peer, key.at(0), vec![0; 4], 0).unwrap();
    for _ in 0..300 {
        a.now += Duration::from_millis(10);
        a.poll();
        assert_eq!(stalled(&a), []);
    }
    b.now = a.now;
    run_for(Duration::from_secs(3), &mut a, &mut b);
    assert!(matches!(&a.completions()[..], [done] if done.result.is_ok()));
}
