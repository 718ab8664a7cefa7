//! Tests of sleeping, with a doorbell that loses edges. The races are in the loom models.

use std::cell::Cell;

use lapwing::Error;
use lapwing::channel::{Channel, Config, Side};
use lapwing::port::{Doorbell, Words};
use lapwing::ring::{Consume, Produce};

use crate::support::{Ram, SMALL, connect, recv};

/// An interrupt that drops edges while it is masked, and merges the rest.
#[derive(Default)]
struct Interrupt {
    masked: Cell<bool>,
    pending: Cell<bool>,
}

impl Doorbell for &Interrupt {
    fn ring(&self) {
        self.pending.update(|pending| pending || !self.masked.get());
    }
}

fn boot<'a>(
    ram: &'a Ram,
    side: Side,
    peer_interrupt: &'a Interrupt,
) -> Channel<Words<'a>, &'a Interrupt> {
    Channel::new(ram.window(), peer_interrupt, Config::new(side, SMALL)).unwrap()
}

/// Runs a handler with the interrupt masked until it is safe to sleep. Returns the tags received.
fn serve(end: &mut impl Consume, interrupt: &Interrupt, mut during: impl FnMut()) -> Vec<u32> {
    let mut tags = Vec::new();
    for _ in 0..10 {
        interrupt.pending.set(false);
        interrupt.masked.set(true);
        tags.extend(std::iter::from_fn(|| recv(end).ok()).map(|(tag, _)| tag));
        during();
        interrupt.masked.set(false);
        if end.arm_recv() && !interrupt.pending.get() {
            return tags;
        }
    }
    panic!("it never slept");
}

#[test]
fn edges_lost_while_masked_lose_no_message() {
    for a_first in [true, false] {
        let ram = Ram::new(SMALL.region_size());
        let interrupt_a = Interrupt::default();
        let interrupt_b = Interrupt::default();
        interrupt_b.masked.set(true);
        let early = a_first.then(|| boot(&ram, Side::A, &interrupt_b));
        let mut b = boot(&ram, Side::B, &interrupt_a);
        let mut a = early.unwrap_or_else(|| boot(&ram, Side::A, &interrupt_b));
        connect(&mut a, &mut b);

        a.send(1, &[]).unwrap();
        let mut second = Some(2);
        let tags = serve(&mut b, &interrupt_b, || {
            second.take().into_iter().for_each(|tag| a.send(tag, &[]).unwrap())
        });
        assert_eq!(tags, [1, 2]);

        a.send(3, &[]).unwrap();
        assert!(interrupt_b.pending.take());
        a.send(4, &[]).unwrap();
        assert!(!interrupt_b.pending.get(), "one arming gets one ring");
    }
}

#[test]
fn doorbells_alone_drive_the_handshake() {
    for first in [0, 1] {
        let ram = Ram::new(SMALL.region_size());
        let sides = [Side::A, Side::B];
        let interrupts = [Interrupt::default(), Interrupt::default()];
        let start = |index: usize| {
            let mut end = boot(&ram, sides[index], &interrupts[1 - index]);
            serve(&mut end, &interrupts[index], || {});
            (end, &interrupts[index])
        };
        let mut ends = [start(first), start(1 - first)];
        for _ in 0..10 {
            for (end, interrupt) in ends.iter_mut().filter(|(_, interrupt)| interrupt.pending.get())
            {
                serve(end, interrupt, || {});
            }
        }
        assert!(
            ends.iter().all(|(end, interrupt)| end.epoch().is_some() && !interrupt.pending.get())
        );
    }
}

#[test]
fn a_sender_is_woken_for_room_for_a_flush_and_for_a_close() {
    let ram = Ram::new(SMALL.region_size());
    let interrupt_a = Interrupt::default();
    let interrupt_b = Interrupt::default();
    let mut a = boot(&ram, Side::A, &interrupt_b);
    let mut b = boot(&ram, Side::B, &interrupt_a);
    connect(&mut a, &mut b);
    assert!(!a.arm_send(56) && !a.arm_flush(), "there is nothing to wait for");

    assert_eq!(a.send_batch([(0, [0; 56]); 3]), Ok(2));
    assert_eq!(a.send(0, &[0; 56]), Err(Error::WouldBlock));
    interrupt_a.pending.set(false);
    assert!(a.arm_send(56));
    recv(&mut b).unwrap();
    assert!(interrupt_a.pending.take());
    assert!(!a.arm_send(56));

    assert_eq!(a.flush(), Err(Error::WouldBlock));
    assert!(a.arm_flush());
    drop(b);
    assert!(interrupt_a.pending.take());
    assert!(!a.arm_flush() && !a.arm_recv());
}

#[test]
fn a_side_that_only_sends_sleeps_although_its_peer_has_dropped_its_sender() {
    let ram = Ram::new(SMALL.region_size());
    let (a, b) = ram.pair();
    let (mut sender, mut receiver) = a.split();
    let (_, mut theirs) = b.split();
    assert!(!receiver.arm_poll());
    assert_eq!(receiver.poll(), Err(Error::Closed));
    assert!(receiver.arm_poll() && !receiver.arm_recv());
    assert_eq!((sender.send(1, b""), theirs.recv(&mut [])), (Ok(()), Ok((1, 0))));
    theirs.reset();
    assert!(!receiver.arm_poll());
}
