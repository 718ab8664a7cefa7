//! Sleeping, with a doorbell as unkind as real ones. The races are in the loom models.

use std::cell::Cell;

use lapwing::Error;
use lapwing::channel::{Channel, Config, Side};
use lapwing::port::{Doorbell, Words};
use lapwing::ring::{Consume, Produce};

use crate::support::{Ram, SMALL, connect, recv};

/// An interrupt that drops edges while it is masked, and merges the rest.
#[derive(Default)]
struct Line {
    masked: Cell<bool>,
    pending: Cell<bool>,
}

impl Doorbell for &Line {
    fn ring(&self) {
        self.pending.update(|pending| pending || !self.masked.get());
    }
}

fn boot<'a>(ram: &'a Ram, side: Side, peer_line: &'a Line) -> Channel<Words<'a>, &'a Line> {
    Channel::new(ram.window(), peer_line, Config::new(side, SMALL)).unwrap()
}

/// Runs a handler with the line masked until it is safe to sleep. Returns the tags received.
fn serve(end: &mut impl Consume, line: &Line, mut during: impl FnMut()) -> Vec<u32> {
    let mut tags = Vec::new();
    for _ in 0..10 {
        line.pending.set(false);
        line.masked.set(true);
        tags.extend(std::iter::from_fn(|| recv(end).ok()).map(|(tag, _)| tag));
        during();
        line.masked.set(false);
        if end.arm_recv() && !line.pending.get() {
            return tags;
        }
    }
    panic!("it never slept");
}

#[test]
fn edges_lost_while_masked_lose_no_message() {
    for a_first in [true, false] {
        let ram = Ram::new(SMALL.region_size());
        let (line_a, line_b) = (Line::default(), Line::default());
        line_b.masked.set(true);
        let early = a_first.then(|| boot(&ram, Side::A, &line_b));
        let mut b = boot(&ram, Side::B, &line_a);
        let mut a = early.unwrap_or_else(|| boot(&ram, Side::A, &line_b));
        connect(&mut a, &mut b);

        a.send(1, &[]).unwrap();
        let mut second = Some(2);
        let tags = serve(&mut b, &line_b, || {
            second.take().into_iter().for_each(|tag| a.send(tag, &[]).unwrap())
        });
        assert_eq!(tags, [1, 2]);

        a.send(3, &[]).unwrap();
        assert!(line_b.pending.take());
        a.send(4, &[]).unwrap();
        assert!(!line_b.pending.get(), "one arming gets one ring");
    }
}

#[test]
fn doorbells_alone_drive_the_handshake() {
    for first in [0, 1] {
        let ram = Ram::new(SMALL.region_size());
        let (sides, lines) = ([Side::A, Side::B], [Line::default(), Line::default()]);
        let start = |index: usize| {
            let mut end = boot(&ram, sides[index], &lines[1 - index]);
            serve(&mut end, &lines[index], || {});
            (end, &lines[index])
        };
        let mut ends = [start(first), start(1 - first)];
        for _ in 0..10 {
            for (end, line) in ends.iter_mut().filter(|(_, line)| line.pending.get()) {
                serve(end, line, || {});
            }
        }
        assert!(ends.iter().all(|(end, line)| end.epoch().is_some() && !line.pending.get()));
    }
}

#[test]
fn a_sender_is_woken_for_room_for_a_flush_and_for_a_close() {
    let ram = Ram::new(SMALL.region_size());
    let (line_a, line_b) = (Line::default(), Line::default());
    let (mut a, mut b) = (boot(&ram, Side::A, &line_b), boot(&ram, Side::B, &line_a));
    connect(&mut a, &mut b);
    assert!(!a.arm_send(56) && !a.arm_flush(), "there is nothing to wait for");

    assert_eq!(a.send_batch([(0, [0; 56]); 3]), Ok(2));
    assert_eq!(a.send(0, &[0; 56]), Err(Error::WouldBlock));
    line_a.pending.set(false);
    assert!(a.arm_send(56));
    recv(&mut b).unwrap();
    assert!(line_a.pending.take());
    assert!(!a.arm_send(56));

    assert_eq!(a.flush(), Err(Error::WouldBlock));
    assert!(a.arm_flush());
    drop(b);
    assert!(line_a.pending.take());
    assert!(!a.arm_flush() && !a.arm_recv());
}

#[test]
fn a_side_that_only_sends_sleeps_although_its_peer_has_dropped_its_sender() {
    let ram = Ram::new(SMALL.region_size());
    let (a, b) = ram.pair();
    let ((mut sender, mut receiver), (_, mut theirs)) = (a.split(), b.split());
    assert!(!receiver.arm_poll());
    assert_eq!(receiver.poll(), Err(Error::Closed));
    assert!(receiver.arm_poll() && !receiver.arm_recv());
    assert_eq!((sender.send(1, b""), theirs.recv(&mut [])), (Ok(()), Ok((1, 0))));
    theirs.reset();
    assert!(!receiver.arm_poll());
}
