//! A victim on each node, and the ways to tamper with the first.

use std::ops::{Deref, DerefMut};

use arbitrary::Arbitrary;
use lapwing::link::nic::registers::{ACTIVITY, Context, Fifo};
use lapwing::port::StableDeref;
use lapwing_hosted::fake::{Board, DmaBuffer, View};

use super::{INJECTION, Link, NODES, Rig, Surroundings};
use crate::Value;
use crate::domain::{Buffers, Call, Limits, Storage, Victim};

/// The bytes on either side of a link's memory that it is not given.
pub const GUARD: usize = 64;

pub struct Guarded(DmaBuffer);

impl Deref for Guarded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[GUARD..][..Rig::MEMORY]
    }
}

impl DerefMut for Guarded {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0[GUARD..][..Rig::MEMORY]
    }
}

// SAFETY: it is always the same part of a buffer that is.
unsafe impl StableDeref for Guarded {}

pub struct Trio<'a> {
    pub victims: [Victim<'a, Link<'a, Guarded>>; NODES],
    /// Where the memory of each node begins, with the guard of its link.
    pub bases: [*const u8; NODES],
}

impl<'a> Trio<'a> {
    /// Three victims that are connected.
    pub fn new(
        rig: &'a Rig,
        around: &'a dyn Surroundings,
        storage: &'a [Storage; NODES],
        limits: Limits,
    ) -> Self {
        let mut bases = [std::ptr::null(); NODES];
        let victims = std::array::from_fn(|node| {
            let memory = crate::dma_buffer(&rig.ports[node], Rig::MEMORY + 2 * GUARD);
            // It is to reach the node's other buffers too, which are in the same mapping.
            bases[node] = std::ptr::with_exposed_provenance(memory.as_ptr().addr());
            let domain =
                storage[node].take(rig.link(node, around, Guarded(memory)), limits.config(1024));
            Victim::new(domain.unwrap(), Buffers::new(rig.ports[node].clone()))
        });
        let mut trio = Self { victims, bases };
        for _ in 0..3 {
            rig.step_all();
            trio.victims.iter_mut().for_each(|victim| _ = victim.poll(0));
        }
        trio
    }

    pub fn call(&mut self, node: usize, lane: usize, call: Call) {
        let keys = self.victims[(node + 1 + lane) % NODES].keys();
        self.victims[node].call(lane, call, &keys);
    }

    /// Checks that `node` and the next exchange messages. `step` runs before each try.
    pub fn check_exchange(&mut self, node: usize, mut step: impl FnMut()) {
        const TAG: u16 = 0x600D;
        let ends = [(node, 0), ((node + 1) % NODES, 1)];
        let mut has_heard = [false; 2];
        let mut attempt = || {
            for ((node, lane), has_heard) in ends.into_iter().zip(&mut has_heard) {
                step();
                let victim = &mut self.victims[node];
                victim.domain.resume(victim.endpoints[lane]).unwrap();
                *has_heard |= victim.poll(0)[lane] == Some(TAG);
                _ = victim.domain.try_send(victim.endpoints[lane], TAG, b"");
            }
            has_heard == [true; 2]
        };
        assert!((0..5000).any(|_| attempt()), "no recovery");
    }
}

/// A change to a word that the link of node 0 shares with the device.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Tamper {
    target: Target,
    word: u8,
    value: Value,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Target {
    Activity,
    Injection,
    Reception,
    Context,
    /// From the device's next descriptor on.
    Descriptors,
    /// From the last one that it finished back.
    Counters,
    /// From the driver's next packet on.
    Packets,
    Table,
    Memory(u16),
}

/// The offsets of the link's parts in its node's memory, from before any tampering.
#[derive(Clone, Copy, Default)]
pub struct Map {
    pub table: usize,
    pub writes: usize,
    pub injection: usize,
    pub reception: usize,
    pub counters: usize,
}

impl Map {
    pub fn read(rig: &Rig) -> Self {
        let context = rig.context();
        let fifo = rig.reception();
        let [table, writes, injection, reception, counters] = [
            context.table_low,
            context.writes_low,
            INJECTION.start_low,
            fifo.start_low,
            fifo.end_low,
        ]
        .map(|low| rig.get(0, low) as usize);
        Self { table, writes, injection, reception, counters }
    }
}

impl Rig {
    /// The memory of the link of node 0, with its guards.
    pub fn guarded(&self) -> View<'_> {
        self.board.bus().memory(0, Board::MEMORY_ADDRESS, Self::MEMORY + 2 * GUARD).unwrap()
    }
}

impl Tamper {
    pub fn apply(self, rig: &Rig, map: Map) {
        let word = 4 * usize::from(self.word);
        let reception = rig.reception();
        let slot = rig.get(0, INJECTION.cursor) as usize / 64 % 128;
        let register = |offset: usize| self.value.store(&rig.board.bus().registers(0), offset);
        let memory = |offset: usize| {
            self.value.store(&rig.guarded(), GUARD + (offset / 4 * 4 - GUARD) % Rig::MEMORY);
        };
        // In each block, the driver's registers come first, and the device's halfway.
        let block = |start: usize| register(start + word % 32 + word / 32 % 2 * 0x40);
        const { assert!(Fifo::SIZE == 0x80 && Context::SIZE == 0x80) };
        match self.target {
            Target::Activity => register(ACTIVITY.offset()),
            Target::Injection => block(INJECTION.start_low.offset()),
            Target::Reception => block(reception.start_low.offset()),
            Target::Context => block(rig.context().table_low.offset()),
            Target::Descriptors => memory(map.injection + 64 * slot + word % 128),
            Target::Counters => memory(map.counters + 16 * slot - 4 - word % 64),
            Target::Packets => {
                memory(map.reception + rig.get(0, reception.doorbell) as usize + word % 96);
            }
            Target::Table => memory(map.table + word % 512),
            Target::Memory(at) => memory(GUARD + 4 * usize::from(at)),
        }
    }
}
