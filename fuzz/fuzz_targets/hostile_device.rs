//! Any register and any word of a link's memory may change before any access to a register. The
//! domain must not panic, loop, or write outside what it was given. Once the device has been reset,
//! the link must work again and every buffer must come back.
#![no_main]

use std::cell::{Cell, RefCell};

use arbitrary::Arbitrary;
use lapwing::link::nic::registers::{ACTIVITY, Context, Fault, Fifo};
use lapwing::port::Window;
use lapwing_fuzz::Script;
use lapwing_fuzz::domain::{Call, Limits, Storage};
use lapwing_fuzz::nic::{GUARD, INJECTION, Map, NODES, Rig, Surroundings, Tamper, Trio};

/// No call may take more accesses than this.
const BUDGET: u32 = 400;
const GUARDS: [usize; 2] = [0, GUARD + Rig::MEMORY];

#[derive(Arbitrary, Debug)]
struct Input {
    script: Script<Step>,
    limits: Limits,
}

#[derive(Arbitrary, Debug)]
struct Step {
    /// Mostly the victim.
    node: u8,
    lane: bool,
    call: Call,
    /// With the accesses to let pass before it.
    attack: Option<Option<(u8, Tamper)>>,
    then: Then,
}

#[derive(Arbitrary, Debug)]
enum Then {
    Nothing,
    Poll(u8),
    Round,
    Barrier,
    /// Only if this is a multiple of 4.
    Reset(u8),
}

struct Siege {
    rig: Rig,
    map: Cell<Map>,
    attacks: RefCell<Vec<(u8, Tamper)>>,
    accesses: Cell<u32>,
}

impl Siege {
    /// Ends the count of one call's accesses, and checks what it wrote.
    fn review(&self) {
        self.accesses.set(0);
        for at in GUARDS {
            let mut guard = [0; GUARD];
            self.rig.guarded().read(at, &mut guard).unwrap();
            assert_eq!(guard, [0; GUARD], "a write outside the link's memory");
        }
    }

    fn step(&self) {
        self.review();
        self.rig.step_all();
        // A descriptor that has been tampered with can send the device there.
        GUARDS.iter().for_each(|&at| self.rig.guarded().write(at, &[0; GUARD]).unwrap());
    }

    fn round(&self, trio: &mut Trio) {
        self.step();
        trio.victims.iter_mut().for_each(|victim| _ = victim.poll(0));
    }

    fn reset(&self) {
        self.rig.reset();
        // The fake passes over a FIFO that seems to be stopped.
        for fifo in [INJECTION, self.rig.reception()] {
            fifo.fault.write(&self.rig.ports[0], Fault::RESET).unwrap();
        }
    }
}

impl Surroundings for Siege {
    fn access(&self, node: usize, offset: usize, writes: bool) -> u32 {
        if node == 0 {
            self.accesses.update(|count| count + 1);
            assert!(self.accesses.get() <= BUDGET, "unbounded work");
            let is_in = |fifo: Fifo, size| offset.wrapping_sub(fifo.start_low.offset()) < size;
            let is_own = is_in(INJECTION, Fifo::SIZE)
                || is_in(self.rig.reception(), Fifo::SIZE + Context::SIZE);
            assert!(is_own || (offset, writes) == (ACTIVITY.offset(), false), "a stray access");
            let mut attacks = self.attacks.borrow_mut();
            let due = attacks.extract_if(.., |(delay, _)| *delay == 0);
            due.for_each(|(_, tamper)| tamper.apply(&self.rig, self.map.get()));
            attacks.iter_mut().for_each(|(delay, _)| *delay -= 1);
        }
        0
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let map = Default::default();
    let attacks = Default::default();
    let accesses = Default::default();
    let siege = Siege { rig: Rig::fresh(), map, attacks, accesses };
    let storage = <[Storage; NODES]>::default();
    let mut trio = Trio::new(&siege.rig, &siege, &storage, input.limits);
    siege.map.set(Map::read(&siege.rig));

    for step in input.script.0 {
        let node = usize::from(step.node % 4).saturating_sub(1);
        let attack = step.attack.flatten().map(|(delay, tamper)| (delay % 16, tamper));
        siege.attacks.borrow_mut().extend(attack);
        siege.review();
        trio.call(node, step.lane.into(), step.call);
        siege.review();
        match step.then {
            Then::Poll(millis) => _ = trio.victims[node].poll(millis / 8),
            Then::Round => (0..2).for_each(|_| siege.round(&mut trio)),
            Then::Barrier => _ = trio.victims[node].domain.barrier(),
            Then::Reset(odds) if odds % 4 == 0 => siege.reset(),
            Then::Nothing | Then::Reset(_) => {}
        }
    }

    siege.attacks.take();
    siege.reset();
    trio.check_exchange(0, || siege.step());
    trio.victims[0].cancel();
    let mut attempt = || {
        siege.round(&mut trio);
        trio.victims[0].reclaim()
    };
    assert!((0..10).any(|_| attempt()), "a buffer did not come back");
    siege.review();
});
