//! Registered memory. Each region is in the Lapwing domain of every endpoint, under one key.
#![allow(unsafe_code)]

use std::collections::BTreeMap;

use lapwing::bat::{self, Access, Bat, Key};
use lapwing::domain::Counter;
use slab::Slab;

use super::endpoint::Endpoint;
use super::queue::Counts;
use super::transport::Loans;
use super::{Memory, REGIONS};
use crate::error::Result;

struct Region {
    memory: Memory,
    access: Access,
    counter: Option<usize>,
}

/// It outlives the endpoints, which borrow its counters.
pub(super) struct Regions {
    /// It only makes the keys.
    keys: Bat<'static>,
    table: BTreeMap<u64, Region>,
    /// A write can count for its region and for its endpoint, and Lapwing adds to one counter. So
    /// each pair of the program's counters has one of Lapwing's.
    feeds: BTreeMap<[Option<usize>; 2], &'static Counter>,
    /// Dropped last.
    loans: Loans,
}

impl Regions {
    pub(super) fn new() -> Result<Self> {
        let mut loans = Loans::default();
        // SAFETY: only `keys` has the slots.
        let slots = unsafe { loans.lend(vec![bat::Slot::new(); REGIONS].into()) };
        let keys = Bat::new(slots, (), lapwing_hosted::incarnation())?;
        Ok(Self { keys, table: BTreeMap::new(), feeds: BTreeMap::new(), loans })
    }

    pub(super) fn insert(&mut self, memory: Memory, access: Access) -> Result<u64> {
        let key = self.keys.insert(bat::Entry::new(0, None, 0, access))?.to_bits();
        self.table.insert(key, Region { memory, access, counter: None });
        Ok(key)
    }

    pub(super) fn remove(&mut self, key: u64) -> Result {
        self.table.remove(&key);
        Ok(self.keys.remove(Key::from_bits(key)).map(drop)?)
    }

    pub(super) fn keys(&self) -> Vec<u64> {
        self.table.keys().copied().collect()
    }

    pub(super) fn counter(&mut self, key: u64) -> Option<&mut Option<usize>> {
        self.table.get_mut(&key).map(|region| &mut region.counter)
    }

    pub(super) fn uses(&self, counter: usize) -> bool {
        self.table.values().any(|region| region.counter == Some(counter))
    }

    /// Opens a region to the peers of `endpoint`.
    pub(super) fn publish(&mut self, key: u64, endpoint: &mut Endpoint) -> Result {
        let Region { memory, access, .. } = &self.table[&key];
        let core = &mut endpoint.transport.core;
        core.register_at(Key::from_bits(key), memory.lend()?, *access)
            .map_err(lapwing::Error::from)?;
        self.connect_counters(key, endpoint)
    }

    pub(super) fn connect_counters(&mut self, key: u64, endpoint: &mut Endpoint) -> Result {
        let pair = [self.table[&key].counter, endpoint.traffic.bindings.remote_writes()];
        if pair != [None; 2] {
            // SAFETY: only `feeds` and the endpoints have the counter.
            let lend = || &unsafe { self.loans.lend(Box::new([Counter::new()])) }[0];
            let feed = *self.feeds.entry(pair).or_insert_with(lend);
            endpoint.transport.core.bind_region(Key::from_bits(key), feed)?;
        }
        Ok(())
    }

    /// Moves the writes so far to the program's counters.
    pub(super) fn count(&self, counters: &mut Slab<Counts>) {
        for (pair, feed) in self.feeds.iter().filter(|(_, feed)| feed.succeeded() > 0) {
            for &counter in pair.iter().flatten() {
                let count = &mut counters[counter].succeeded;
                *count = count.wrapping_add(feed.succeeded() as u64);
            }
            feed.set(0, 0);
        }
    }
}
