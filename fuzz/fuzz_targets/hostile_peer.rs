//! Fuzzes a channel whose peer may change any word between any two accesses.
//!
//! The victim must not panic, loop, or write outside its own lines, and it must work again with an
//! honest peer once both have reset.
#![no_main]

use std::cell::{Cell, RefCell};
use std::ops::Range;

use arbitrary::Arbitrary;
use lapwing::Error;
use lapwing::channel::{Channel, Config, Layout, Side};
use lapwing::port::{NoDoorbell, OutOfRange, Window};
use lapwing::ring::{Consume, Produce};
use lapwing_fuzz::{Ram, Scribble, Sizes, payload};

/// No call may take more accesses than this.
const BUDGET: u32 = 100;

/// The victim's window, on side A.
struct HostileWindow<'a> {
    ram: &'a Ram,
    /// The next attack last, each with the accesses to let pass before it.
    attacks: RefCell<Vec<(u8, Scribble)>>,
    accesses: Cell<u32>,
    writable: [Range<usize>; 4],
}

impl<'a> HostileWindow<'a> {
    fn new(ram: &'a Ram, layout: Layout) -> Self {
        let ring = layout.ring(Side::A);
        let line = ring.line() as usize;
        let first = 256;
        let second = 256 + ring.region_size();
        let writable = [
            0..128,
            first..first + line,
            first + 3 * line..second,
            second + line..second + 3 * line,
        ];
        Self { ram, attacks: RefCell::default(), accesses: Cell::new(0), writable }
    }

    fn access(&self, offset: usize, len: usize, writes: bool) {
        self.accesses.update(|count| count + 1);
        assert!(self.accesses.get() <= BUDGET, "unbounded work");
        assert!(offset + len <= self.ram.window().size(), "an access outside the region");
        let is_own = |own: &Range<usize>| own.start <= offset && offset + len <= own.end;
        assert!(
            !writes || self.writable.iter().any(is_own),
            "a write to the peer's line at {offset}"
        );

        let mut attacks = self.attacks.borrow_mut();
        while let Some((_, scribble)) = attacks.pop_if(|(delay, _)| *delay == 0) {
            self.ram.scribble(scribble);
        }
        if let Some((delay, _)) = attacks.last_mut() {
            *delay -= 1;
        }
    }
}

impl Window for &HostileWindow<'_> {
    fn size(&self) -> usize {
        self.ram.window().size()
    }

    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.access(offset, 4, false);
        self.ram.window().load_acquire(offset)
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.access(offset, 4, true);
        self.ram.window().store_release(offset, value)
    }

    fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), OutOfRange> {
        self.access(offset, buffer.len(), false);
        self.ram.window().read(offset, buffer)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
        self.access(offset, bytes.len(), true);
        self.ram.window().write(offset, bytes)
    }

    fn fence(&self) {}
}

#[derive(Arbitrary, Debug)]
enum Call {
    Send(u16),
    Batch(u8),
    Flush,
    Recv,
    Arm(u8),
}

/// A call by the victim, and perhaps one by the peer, which is honest apart from the attacks.
#[derive(Arbitrary, Debug)]
struct Step {
    victim: Call,
    peer: Option<Call>,
}

#[derive(Arbitrary, Debug)]
struct Input {
    sizes: Sizes,
    fill: u32,
    split: bool,
    attacks: Vec<(u8, Scribble)>,
    steps: Vec<Step>,
}

fn send(end: &mut impl Produce, call: &Call) {
    let max = end.max_payload();
    let sent = end.sent();
    let result = match *call {
        Call::Send(len) => end.send(1, &payload(1, usize::from(len) % (max + 1))),
        Call::Batch(len) => {
            end.send_batch([(1, &payload(1, usize::from(len) % (max + 1))); 3]).map(drop)
        }
        Call::Flush => end.flush(),
        Call::Arm(len) => {
            let _ = (end.arm_send(len.into()), end.arm_flush());
            return;
        }
        Call::Recv => return,
    };
    check(result, sent);
}

fn recv(end: &mut impl Consume, call: &Call, max: usize) {
    match call {
        Call::Recv => check(end.recv(&mut vec![0; max]).map(drop), u64::MAX),
        Call::Arm(_) => _ = end.arm_recv(),
        _ => {}
    }
}

fn check(result: Result<(), Error>, sent: u64) {
    match result {
        Err(Error::Reset(reset)) => assert!(reset.confirmed <= sent, "more confirmed than sent"),
        Ok(())
        | Err(Error::WouldBlock | Error::NotConnected | Error::Closed | Error::Mismatch(_)) => {}
        Err(error) => panic!("a violation got through: {error}"),
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let layout = input.sizes.channel();
    let max = layout.ring(Side::A).max_payload();
    let ram = Ram::new(layout.region_size(), input.fill);
    let window = HostileWindow::new(&ram, layout);
    let mut victim = Channel::new(&window, NoDoorbell, Config::new(Side::A, layout)).unwrap();
    let mut peer = Channel::new(ram.window(), NoDoorbell, Config::new(Side::B, layout)).unwrap();
    assert!((0..4).any(|_| victim.poll().and(peer.poll()).is_ok()));
    window.attacks.replace(input.attacks);

    let mut run = |victim: &mut dyn FnMut(&Call)| {
        for step in &input.steps {
            window.accesses.set(0);
            victim(&step.victim);
            if let Some(call) = &step.peer {
                send(&mut peer, call);
                recv(&mut peer, call, max);
            }
        }
        window.attacks.take();
        window.accesses.set(0);
    };
    let recovers = |peer: &mut Channel<_>, victim: &mut dyn FnMut()| {
        peer.reset();
        let arrived = (0..10).find_map(|_| {
            window.accesses.set(0);
            victim();
            peer.recv_frame().map(|frame| frame.tag()).ok()
        });
        assert_eq!(arrived, Some(2), "no recovery");
    };
    if input.split {
        let (mut tx, mut rx) = victim.split();
        run(&mut |call| {
            send(&mut tx, call);
            recv(&mut rx, call, max);
        });
        rx.reset();
        let _ = tx.poll();
        recovers(&mut peer, &mut || _ = (rx.poll(), tx.send(2, &[])));
        window.accesses.set(0);
    } else {
        run(&mut |call| {
            send(&mut victim, call);
            recv(&mut victim, call, max);
        });
        victim.reset();
        recovers(&mut peer, &mut || _ = victim.send(2, &[]));
        window.accesses.set(0);
    }
});
