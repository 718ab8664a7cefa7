//! Destroying, resetting, restarting and falling silent.

use std::task::Waker;
use std::time::Duration;

use lapwing::domain::{Event, Task};
use lapwing::{Cause, Error};

use super::Fabric;
use super::rig::{CONFIG, Party, bytes, pair, pair_on, settle};

fn cause(error: Error) -> Option<Cause> {
    if let Error::Reset(reset) = error { Some(reset.cause) } else { None }
}

pub fn what_was_flushed_is_delivered_though_the_endpoint_is_destroyed<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    (0..10).for_each(|tag| _ = a.domain.send(to_b, tag, &[0; 300]).unwrap());
    let mut flush = a.domain.flush(to_b).unwrap();
    assert!((0..200).any(|_| {
        b.poll();
        a.poll();
        a.domain.flushed(&mut flush).is_ok()
    }));
    a.domain.destroy(to_b, |purged| panic!("{purged:?}")).unwrap();
    assert_eq!(b.inbox.len(), 10);
}

pub fn destroying_purges_everything_and_leaves_a_stale_handle<F: Fabric>() {
    let ((mut a, old), (mut b, _)) = pair::<F>();
    a.domain.send_tracked(old, 0, b"", 1).unwrap();
    a.domain.send_buffer(old, 0, vec![2; 9000], 2).unwrap();
    a.domain.queue_work(old, 3).unwrap();
    a.domain.flush_tracked(old, 4).unwrap();
    a.domain.send(old, 0, b"").unwrap();
    a.domain.lend(old, vec![5], 5).unwrap();
    let mut flush = a.domain.flush(old).unwrap();
    a.poll();

    let mut purged = Vec::new();
    a.domain
        .destroy(old, |done| {
            purged.push((done.context, done.task, done.result, done.buffer.is_some()))
        })
        .unwrap();
    let expected = [
        (1, Task::Send),
        (2, Task::Send),
        (3, Task::Work),
        (4, Task::Flush),
        (0, Task::Send),
        (5, Task::Receive),
    ];
    assert_eq!(
        purged,
        expected.map(|(context, task)| (
            context,
            task,
            Err(Error::Cancelled),
            context == 2 || context == 5
        ))
    );

    let new = a.domain.create(0).unwrap();
    assert_eq!(
        (a.domain.create(0), a.domain.create(1)),
        (Err(Error::InUse), Err(Error::OutOfRange))
    );
    assert_eq!(
        (a.domain.send(old, 0, b""), a.domain.flushed(&mut flush)),
        (Err(Error::Stale), Err(Error::Stale))
    );
    assert_eq!(
        a.domain.send_buffer(old, 0, vec![6], 0),
        Err(lapwing::Returned { error: Error::Stale, value: vec![6] })
    );
    a.domain.send(new, 7, b"new").unwrap();
    settle(&mut a, &mut b);
    assert_eq!(b.inbox.last(), Some(&(7, b"new".to_vec())));
}

pub fn the_peer_hears_of_a_destroyed_endpoint<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    a.domain.send(to_b, 0, b"").unwrap();
    a.domain.destroy(to_b, drop).unwrap();
    settle(&mut a, &mut b);
    assert!(matches!(b.disconnections()[..], [(error, 0)] if cause(error) == Some(Cause::Peer)));
}

pub fn a_flush_after_an_unnoticed_restart_fails<F: Fabric>() {
    let ((mut a, to_b), (mut b, to_a)) = pair::<F>();
    b.domain.reset(to_a).unwrap();
    match a.domain.send(to_b, 0, b"lost") {
        // A link may notice at once, and then accepts nothing that it could lose.
        Err(error) => return assert_eq!(cause(error), Some(Cause::Peer)),
        Ok(_) => a.domain.flush_tracked(to_b, 0).unwrap(),
    }
    settle(&mut a, &mut b);
    assert!(b.inbox.is_empty() && a.completions()[0].result.is_err());
}

pub fn a_reset_counts_messages_and_not_frames<F: Fabric>() {
    for taken in 0..6 {
        let ((mut a, to_b), (mut b, to_a)) = pair::<F>();
        b.domain.pause(to_a).unwrap();
        for len in [1, 700, 1, 1, 2000, 1] {
            a.domain.send(to_b, 0, &bytes(0, len)[..]).unwrap();
        }
        let mut received = 0;
        for _ in 0..200 {
            received += u64::from(received < taken && b.domain.recv(to_a, &mut [0; 2000]).is_ok());
            a.poll();
            b.poll();
        }
        // The start of a long message is taken, and not its end.
        if taken == 4 {
            b.domain.resume(to_a).unwrap();
            b.domain.poll(b.now, |domain, _| domain.pause(to_a).unwrap());
            settle(&mut a, &mut b);
            assert!(b.domain.peek(to_a).is_ok_and(|next| next.offset > 0));
        }
        assert_eq!((a.domain.reset(to_b), a.domain.statistics().resets), (Ok(taken), 1));
    }
}

pub fn a_handler_may_end_the_epoch_of_its_own_message<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    a.domain.send(to_b, 0, b"old").unwrap();
    b.domain.poll(b.now, |domain, event| {
        let Event::Message(message) = event else { panic!("{event:?}") };
        assert_eq!(domain.poll(Duration::ZERO, |_, _| panic!("a poll within a poll")), None);
        domain.reset(message.endpoint).unwrap();
        assert_eq!(domain.read(0, &mut [0]), Err(Error::Stale));
    });
    settle(&mut a, &mut b);
    a.domain.send(to_b, 1, b"new").unwrap();
    settle(&mut a, &mut b);
    assert_eq!(b.tags(), [1]);
}

pub fn a_restart_fails_what_was_under_way_and_the_link_returns<F: Fabric>() {
    let fabric = F::new(1);
    let ((mut a, to_b), (mut b, _)) = pair_on(&fabric, CONFIG);
    a.domain.send(to_b, 0, b"taken").unwrap();
    settle(&mut a, &mut b);
    a.domain.send_buffer(to_b, 1, vec![1; 9000], 1).unwrap();
    a.domain.flush_tracked(to_b, 2).unwrap();
    let mut flush = a.domain.flush(to_b).unwrap();
    a.poll();

    drop(b);
    let mut b = Party::new(fabric.open(1), CONFIG);
    settle(&mut a, &mut b);
    // Whether the old peer's close is seen before the new one depends on the link.
    let [(error, 1)] = a.disconnections()[..] else {
        panic!("no one end with one message confirmed")
    };
    assert!(error == Error::Closed || cause(error) == Some(Cause::Peer));
    assert_eq!(a.domain.flushed(&mut flush), Err(error));
    assert!(
        a.completions()
            .iter()
            .map(|done| (done.context, done.result.is_ok()))
            .eq([(1, false), (2, false)])
    );
    assert_eq!(a.domain.statistics().failed, 2);
    a.domain.send(to_b, 2, b"again").unwrap();
    settle(&mut a, &mut b);
    assert_eq!(b.tags(), [2]);
}

pub fn a_paused_endpoint_cannot_miss_a_reset<F: Fabric>() {
    let ((mut a, to_b), (mut b, to_a)) = pair::<F>();
    b.domain.pause(to_a).unwrap();
    a.domain.reset(to_b).unwrap();
    a.domain.send(to_b, 1, b"").unwrap();
    settle(&mut a, &mut b);
    assert_eq!(b.domain.recv(to_a, &mut []).map_err(cause), Err(Some(Cause::Peer)));
    settle(&mut a, &mut b);
    assert_eq!(b.domain.recv(to_a, &mut []), Ok((1, 0)));
}

pub fn only_an_absent_or_silent_peer_is_unreachable<F: Fabric>() {
    let fabric = F::new(1);
    let mut a = Party::new(fabric.open(0), CONFIG.with_liveness(Duration::from_millis(300)));
    let to_b = a.endpoints[0];
    let run = |a: &mut Party<F::Link>, mut b: Option<&mut Party<F::Link>>| {
        for _ in 0..100 {
            a.now += Duration::from_millis(20);
            a.poll();
            b.iter_mut().for_each(|b| {
                b.now = a.now;
                b.poll();
            });
        }
        a.disconnections()
    };
    assert_eq!(run(&mut a, None), [(Error::Unreachable, 0)]);
    assert_eq!(a.domain.send(to_b, 0, b""), Err(Error::Unreachable));

    let mut b = Party::new(fabric.open(1), CONFIG);
    assert_eq!(run(&mut a, Some(&mut b)), [], "it is idle");
    b.domain.pause(b.endpoints[0]).unwrap();
    a.domain.send(to_b, 0, b"").unwrap();
    assert_eq!(run(&mut a, Some(&mut b)), [], "it is paused");
    a.domain.flush_tracked(to_b, 0).unwrap();
    assert_eq!(run(&mut a, None), [(Error::Unreachable, 0)]);
    assert_eq!(a.completions()[0].result, Err(Error::Unreachable));
}

pub fn an_idle_domain_sleeps_and_a_busy_one_does_not<F: Fabric>() {
    let ((mut a, to_b), (mut b, to_a)) = pair::<F>();
    let sleeps = |party: &mut Party<F::Link>| party.domain.arm(Waker::noop());
    assert!(sleeps(&mut a) && sleeps(&mut b));
    a.domain.send(to_b, 0, b"").unwrap();
    assert!(!sleeps(&mut b));

    b.domain.pause(to_a).unwrap();
    a.domain.send_buffer(to_b, 0, vec![0; 9000], 0).unwrap();
    assert!(!sleeps(&mut a));
    settle(&mut a, &mut b);
    assert!(sleeps(&mut a) && sleeps(&mut b), "neither can do anything");
    b.domain.resume(to_a).unwrap();
    assert!(!sleeps(&mut b));
    b.poll();
    assert!(!sleeps(&mut a));
}
