//! A panic in the program's own code, which the program catches, leaves the domain working.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use lapwing::Error;
use lapwing::domain::{Event, Packed, Packer};

use super::Fabric;
use super::rig::{CONFIG, Party, pair, settle};

/// Panics without a message on the terminal.
pub fn unwind() -> ! {
    resume_unwind(Box::new("on purpose"))
}

/// Calls `action`, and returns whether it has panicked.
pub fn panics<T>(action: impl FnOnce() -> T) -> bool {
    catch_unwind(AssertUnwindSafe(action)).is_err()
}

pub fn the_messages_after_a_handlers_panic_arrive_once<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    (0..4).for_each(|tag| _ = a.domain.send(peer, tag, b"").unwrap());
    let mut flush = a.domain.flush(peer).unwrap();
    let mut tags = Vec::new();
    let mut handler = |event| {
        let Event::Message(message) = event else { return };
        tags.push(message.tag);
        if message.tag == 1 {
            unwind();
        }
    };
    let mut caught = 0;
    for _ in 0..200 {
        a.poll();
        caught += u32::from(panics(|| b.domain.poll(a.now, |_, event| handler(event))));
    }
    assert_eq!((tags, caught), (vec![0, 1, 2, 3], 1));
    assert_eq!((b.domain.status(peer), a.domain.flushed(&mut flush)), (Ok(()), Ok(())));
}

pub fn a_handler_may_panic_at_every_event<F: Fabric>() {
    let fabric = F::new(1);
    let [mut a, mut b] = [0, 1].map(|node| Party::new(fabric.open(node), CONFIG));
    let peer = a.endpoints[0];
    for _ in 0..2 {
        a.domain.queue_work(peer, 0).unwrap();
        a.domain.send(peer, 1, b"").unwrap();
        b.domain.send(peer, 2, b"").unwrap();
        let mut events = Vec::new();
        for turn in 0..400 {
            if turn == 200 {
                assert_eq!(std::mem::take(&mut b.inbox), [(1, vec![])]);
                b.domain.reset(peer).unwrap();
            }
            b.poll();
            panics(|| {
                a.domain.poll(b.now, |_, event| {
                    events.push(event);
                    unwind()
                })
            });
        }
        let count = |is_kind: fn(&Event) -> bool| events.iter().filter(|it| is_kind(it)).count();
        assert_eq!(count(|event| matches!(event, Event::Work { .. })), 1);
        assert_eq!(count(|event| matches!(event, Event::Message(_))), 1);
        assert!(matches!(events[..], [.., Event::Disconnected { .. }, Event::Connected(_)]));
    }
}

pub fn a_packer_that_panics_sends_nothing_and_loses_nothing<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    let packer = |to: &mut Packer<'_>| to.write(0, b"half").map(|()| -> usize { unwind() });
    // Within a poll, a link may gather frames, and the packer then writes beside earlier ones.
    b.domain.send(peer, 0, b"").unwrap();
    for _ in 0..10 {
        b.poll();
        a.domain.poll(a.now, |domain, _| {
            domain.send(peer, 0, &[1; 20]).unwrap();
            assert!(panics(|| domain.send(peer, u16::MAX, Packed::new(8, packer))));
        });
    }
    // These go straight into the link at first, and then into the queue.
    let mut sent = 1;
    while a.domain.send(peer, sent, &[1; 20]).is_ok() {
        sent += 1;
        panics(|| a.domain.send(peer, u16::MAX, Packed::new(8, packer)));
        panics(|| a.domain.send_tracked(peer, u16::MAX, Packed::new(8, packer), 0));
    }
    (0..3).for_each(|_| settle(&mut a, &mut b));
    assert!(b.tags().into_iter().eq(0..sent), "{:?}", b.tags());
    assert!(a.completions().is_empty() && a.disconnections().is_empty());
    let free_scbs = (0..).take_while(|_| a.domain.queue_work(peer, 0).is_ok()).count();
    assert_eq!(free_scbs, 63, "all but the one for receiving");
}

pub fn a_panic_while_purging_leaves_the_other_buffers_as_completions<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    (1..4).for_each(|context| a.domain.lend(peer, vec![0; 8], context).unwrap());
    assert!(panics(|| a.domain.destroy(peer, |_| unwind())));
    let left = a.completions().into_iter().map(|done| (done.context, done.result, done.buffer));
    assert!(left.eq([2, 3].map(|context| (context, Err(Error::Cancelled), Some(vec![0; 8])))));

    let peer = a.domain.create(0).unwrap();
    a.domain.send(peer, 1, b"").unwrap();
    settle(&mut a, &mut b);
    assert_eq!(b.tags(), [1]);
}
