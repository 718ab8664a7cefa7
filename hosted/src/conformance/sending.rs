//! Queues, payloads, completions and flushes.

use std::num::NonZeroU16;

use lapwing::Error;
use lapwing::domain::{Event, Sent, Task};
use lapwing::domain::{Packed, Packer};

use super::Fabric;
use super::rig::{CONFIG, Party, bytes, pair, settle};

pub fn sends_queue_until_the_peer_connects<F: Fabric>() {
    let fabric = F::new(1);
    let mut a = Party::new(fabric.open(0), CONFIG);
    let to_b = a.endpoints[0];
    assert_eq!(a.domain.try_send(to_b, 0, b"never"), Err(Error::WouldBlock));
    assert_eq!(a.domain.send(to_b, u16::MAX, b"early"), Ok(Sent::Queued));
    a.poll();
    assert_eq!((a.domain.status(to_b), a.domain.queued(to_b)), (Err(Error::NotConnected), Ok(1)));

    let mut b = Party::new(fabric.open(1), CONFIG);
    settle(&mut a, &mut b);
    assert_eq!(
        (b.inbox, a.events),
        (vec![(u16::MAX, b"early".to_vec())], vec![Event::Connected(to_b)])
    );
    let counts = a.domain.statistics();
    assert_eq!(
        (counts.sent, counts.queued, counts.waited, b.domain.statistics().received),
        (1, 1, 1, 1)
    );
}

pub fn every_form_of_payload_arrives_direct_or_queued<F: Fabric>() {
    for expected in [Sent::Now, Sent::Queued] {
        let ((mut a, to_b), (mut b, _)) = pair::<F>();
        let packer = |to: &mut Packer<'_>| to.write(2, b"cd").and(to.write(0, b"ab")).map(|()| 4);
        for form in 0..5 {
            if expected == Sent::Queued {
                a.domain.queue_work(to_b, 0).unwrap();
            }
            let sent = match form {
                0 => a.domain.send(to_b, form, b"abcd"),
                1 => a.domain.send(to_b, form, (&b"a"[..], &b"bcd"[..])),
                2 => a.domain.send(to_b, form, &[&b"ab"[..], b"", b"cd"][..]),
                3 => a.domain.send(to_b, form, Packed::new(50, packer)),
                _ => a.domain.send_tracked(to_b, form, Packed::new(50, packer), 9),
            };
            assert_eq!(sent, Ok(expected));
            assert_eq!(a.domain.send(to_b, 9, Packed::new(3, packer)), Err(Error::OutOfRange));
            assert_eq!(
                a.domain.send(to_b, 9, Packed::new(3, |_: &mut Packer<'_>| Ok(4))),
                Err(Error::OutOfRange)
            );
            settle(&mut a, &mut b);
        }
        assert_eq!(b.inbox, [0, 1, 2, 3, 4].map(|form| (form, b"abcd".to_vec())));
        assert!(
            matches!(&a.completions()[..], [done] if (done.context, done.len, done.result) == (9, 4, Ok(())))
        );
    }
}

pub fn nothing_overtakes_a_queued_send<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    let queued =
        (0..).find(|&tag| a.domain.send(to_b, tag, &[0; 100]) == Ok(Sent::Queued)).unwrap();
    // The link has room again, and the sender has not polled.
    b.poll();
    assert_eq!(a.domain.try_send(to_b, 99, b""), Err(Error::WouldBlock));
    assert_eq!(a.domain.send(to_b, queued + 1, b""), Ok(Sent::Queued));
    settle(&mut a, &mut b);
    assert!(b.tags().into_iter().eq(0..=queued + 1));
}

pub fn each_call_has_its_limit_and_a_buffer_has_none<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    let frame = a.domain.max_frame(to_b);
    assert_eq!(
        a.domain.try_send(to_b, 0, &bytes(0, frame + 1)[..]),
        Err(Error::TooBig { len: frame + 1, max: frame })
    );
    assert_eq!(a.domain.send(to_b, 0, &[0; 2049]), Err(Error::TooBig { len: 2049, max: 2048 }));
    for len in [0, frame, frame + 1, 2 * frame - 4, 2048, 20_000] {
        let copies = usize::from(len <= 2048);
        assert_eq!(a.domain.send(to_b, 1, &bytes(1, len)[..]).is_ok(), copies == 1);
        a.domain.send_buffer(to_b, 1, bytes(1, len), 7).unwrap();
        (0..3).for_each(|_| settle(&mut a, &mut b));
        assert!(std::mem::take(&mut b.inbox) == vec![(1, bytes(1, len)); copies + 1], "{len}");
        assert!(
            matches!(&a.completions()[..], [done] if done.result.is_ok() && done.buffer == Some(bytes(1, len)))
        );
    }
}

pub fn a_flush_waits_for_a_stalled_peer_and_then_all_has_arrived<F: Fabric>() {
    let ((mut a, to_b), (mut b, to_a)) = pair::<F>();
    let mut idle = a.domain.flush(to_b).unwrap();
    assert_eq!(a.domain.flushed(&mut idle), Ok(()));

    b.domain.pause(to_a).unwrap();
    (0..10).for_each(|tag| _ = a.domain.send(to_b, tag, &[1; 60]).unwrap());
    let mut flush = a.domain.flush(to_b).unwrap();
    a.domain.flush_tracked(to_b, 1).unwrap();
    for _ in 0..10 {
        settle(&mut a, &mut b);
        assert_eq!(
            (a.domain.flushed(&mut flush), a.completions().len()),
            (Err(Error::WouldBlock), 0)
        );
        b.domain.recv(to_a, &mut [0; 60]).unwrap();
    }
    settle(&mut a, &mut b);
    assert_eq!((a.domain.flushed(&mut flush), a.completions().len()), (Ok(()), 1));
    assert_eq!(a.domain.statistics().flushed, 3);
}

pub fn completions_come_in_order_and_cannot_overflow<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    let mut accepted = 0;
    while match accepted % 3 {
        2 => a.domain.flush_tracked(to_b, accepted),
        _ => a.domain.send_tracked(to_b, 0, b"x", accepted).map(drop),
    } != Err(Error::WouldBlock)
    {
        accepted += 1;
        a.poll();
        b.poll();
    }
    settle(&mut a, &mut b);
    assert_eq!(accepted, 63, "all the SCBs but the one for receiving");
    let task = |context| if context % 3 == 2 { Task::Flush } else { Task::Send };
    let done = a.completions().into_iter().map(|done| (done.context, done.task, done.result));
    assert!(done.eq((0..63).map(|context| (context, task(context), Ok(())))));
    assert_eq!((a.domain.statistics().succeeded, a.domain.flush_tracked(to_b, 0)), (63, Ok(())));
}

pub fn work_of_several_steps_keeps_its_place<F: Fabric>() {
    let ((mut a, to_b), (mut b, _)) = pair::<F>();
    a.domain.send(to_b, 0, b"").unwrap();
    a.domain.queue_work(to_b, 5).unwrap();
    a.domain.send(to_b, 6, b"").unwrap();
    let mut step = 1;
    for _ in 0..100 {
        a.domain.poll(a.now, |domain, event| {
            let Event::Work { endpoint, context, .. } = event else { panic!("{event:?}") };
            step += u16::from(domain.try_send(endpoint, step, b"").is_ok());
            if u64::from(step) <= context {
                domain.defer();
            }
        });
        b.poll();
    }
    assert_eq!((b.tags(), a.completions().len()), (vec![0, 1, 2, 3, 4, 5, 6], 0));
}

pub fn saturated_endpoints_get_equal_turns<F: Fabric>() {
    let fabric = F::new(4);
    let config = CONFIG
        .with_quota(NonZeroU16::new(2).unwrap())
        .with_share(NonZeroU16::MIN, NonZeroU16::new(3).unwrap());
    let mut hub = Party::new(fabric.open(0), config);
    let mut peers = [1, 2, 3, 4].map(|node| Party::new(fabric.open(node), CONFIG));
    peers.iter_mut().for_each(|peer| settle(&mut hub, peer));
    // The last one's messages are the longest that are one frame on every link.
    let payloads = [8, 8, 8, 118].map(|len| vec![0; len]);
    for _ in 0..100_000 {
        for (&endpoint, payload) in hub.endpoints.iter().zip(&payloads) {
            hub.domain.queue_work(endpoint, 0).ok();
            while hub.domain.send(endpoint, 0, &payload[..]).is_ok() {}
        }
        hub.poll();
        peers.iter_mut().for_each(Party::poll);
        if peers.iter().map(|peer| peer.inbox.len()).sum::<usize>() >= 4000 {
            break;
        }
    }
    let counts = peers.map(|peer| peer.inbox.len());
    assert!(counts.iter().all(|count| count.abs_diff(1000) <= 2), "{counts:?}");
}

pub fn a_stalled_receiver_holds_up_no_other_endpoint<F: Fabric>() {
    let fabric = F::new(2);
    let mut hub = Party::new(fabric.open(0), CONFIG);
    let [mut stalled, mut other] = [1, 2].map(|node| Party::new(fabric.open(node), CONFIG));
    settle(&mut hub, &mut stalled);
    let mut sent = 0;
    for _ in 0..100_000 {
        for len in [1000, 10] {
            while hub.domain.send(hub.endpoints[0], 0, &bytes(0, len)[..]).is_ok() {}
        }
        sent +=
            u16::from(sent < 1000 && hub.domain.send(hub.endpoints[1], sent, &[0; 600]).is_ok());
        hub.poll();
        other.poll();
        if other.inbox.len() == 1000 {
            break;
        }
    }
    assert!(other.tags().into_iter().eq(0..1000));
}
