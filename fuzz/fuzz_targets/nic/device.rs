//! When the fake NIC runs, and whom its interrupts wake.

use std::cell::Cell;
use std::sync::Arc;
use std::task::Wake;

use lapwing::link::nic::registers::{ACTIVITY, Fault};
use lapwing_fuzz::domain::Sleep;
use lapwing_fuzz::nic::{INJECTION, NODES, Rig, Surroundings};

pub struct Device {
    pub rig: Rig,
    pub sleeps: [Arc<Sleep>; NODES],
    pub is_frozen: Cell<bool>,
    pub neglected: [Cell<bool>; NODES],
    pub gone: Cell<Option<usize>>,
    is_halted: Cell<bool>,
    /// A bit for each access to a register in turn: whether the device takes a step before it.
    pace: Cell<u32>,
    interrupts: [Cell<u32>; NODES],
    /// The true head of each injection FIFO that has been lied about since it started.
    heads: [Cell<Option<u32>>; NODES],
    /// The head that each driver last saw.
    seen: [Cell<u32>; NODES],
}

impl Device {
    pub fn new(pace: u32) -> Self {
        Self {
            rig: Rig::fresh(),
            sleeps: Default::default(),
            is_frozen: Cell::new(false),
            neglected: Default::default(),
            gone: Cell::new(None),
            is_halted: Cell::new(false),
            pace: Cell::new(pace),
            interrupts: Default::default(),
            heads: Default::default(),
            seen: Default::default(),
        }
    }

    /// Returns whether there was work.
    pub fn step(&self) -> bool {
        let rig = &self.rig;
        let mut has_worked = false;
        for node in (0..NODES).filter(|_| !self.is_frozen.get() && !self.is_halted.get()) {
            let [head, tail] = [INJECTION.cursor, INJECTION.doorbell].map(|at| rig.get(node, at));
            has_worked |= head != tail && !self.neglected[node].get() && rig.step(node);
        }
        if has_worked {
            self.interrupt();
        }
        has_worked
    }

    fn interrupt(&self) {
        for node in 0..NODES {
            for fifo in [INJECTION, self.rig.reception()] {
                let fault = self.rig.get(node, fifo.fault);
                assert!(Fault::RESET.contains(fault), "a driver caused the fault {fault:?}");
            }
            let count = self.rig.get(node, self.rig.context().interrupt);
            if self.interrupts[node].replace(count) != count {
                self.sleeps[node].wake_by_ref();
            }
        }
    }

    /// Runs `action` between two steps.
    pub fn halted(&self, action: impl FnOnce()) {
        self.is_halted.set(true);
        action();
        self.is_halted.set(false);
    }

    pub fn recover(&self) {
        self.neglected.iter().chain([&self.is_frozen]).for_each(|flag| flag.set(false));
    }

    pub fn reset(&self) {
        self.rig.reset();
        self.interrupt();
    }

    pub fn lie(&self, node: usize, random: u32) {
        let head = self.rig.get(node, INJECTION.cursor);
        // Across the wrap, a false head could pass for an old one, which no driver can see through.
        if !self.is_frozen.get() && self.seen[node].get() <= head {
            self.heads[node].update(|first| first.or(Some(head)));
            self.rig.lie(node, random.into());
            self.interrupt();
        }
    }
}

impl Surroundings for Device {
    fn access(&self, node: usize, offset: usize, writes: bool) -> u32 {
        if writes && offset == INJECTION.cursor.offset() {
            self.heads[node].set(None);
        }
        // After a lie the device hangs on whatever is posted, and no interrupt tells of that.
        if self.heads[node].get().is_some_and(|head| head != self.rig.get(node, INJECTION.doorbell))
        {
            self.sleeps[node].wake_by_ref();
        }
        self.pace.update(|pace| pace.rotate_right(1));
        if self.pace.get() & 1 == 1 && !self.sleeps[node].is_probed() {
            self.step();
        }
        if offset == INJECTION.cursor.offset() {
            self.seen[node].set(if writes { 0 } else { self.rig.get(node, INJECTION.cursor) });
        }
        (offset == ACTIVITY.offset() && self.is_frozen.get()).into()
    }

    fn pause(&self) -> bool {
        self.step()
    }

    fn is_gone(&self, node: usize) -> Option<bool> {
        Some(self.gone.get() == Some(node))
    }
}
