//! Registered memory. Each region is in the Lapwing domain of every endpoint, under one key.
#![allow(unsafe_code)]

use std::collections::BTreeMap;

use lapwing::bat::{self, Access, Bat, Key};
use lapwing::domain::Counter;
use slab::Slab;

use super::completion::Counts;
use super::loans::Loans;
use super::memory::Memory;
use super::transport::{Core, REGIONS};
use crate::error::{Errno, Result};

/// The program's counters that one write adds to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WriteCounters {
    region: Option<usize>,
    endpoint: Option<usize>,
}

struct Region {
    memory: Memory,
    access: Access,
    counter: Option<usize>,
}

/// The regions of a domain. They outlive the endpoints, which borrow their counters.
pub(super) struct Regions {
    /// A table that serves only to make the keys.
    keys: Bat<'static>,
    table: BTreeMap<u64, Region>,
    /// A write can count for its region and for its endpoint, and Lapwing adds to one counter. So
    /// each pair of the program's counters has one of Lapwing's.
    write_counts: BTreeMap<WriteCounters, &'static Counter>,
    /// The loans of memory, which are dropped last.
    loans: Loans,
}

impl Regions {
    pub(super) fn new() -> Result<Self> {
        let mut loans = Loans::default();
        // SAFETY: only `keys` has the slots.
        let slots = unsafe { loans.lend(vec![bat::Slot::new(); REGIONS].into()) };
        let keys = Bat::new(slots, (), lapwing_hosted::incarnation())?;
        Ok(Self { keys, table: BTreeMap::new(), write_counts: BTreeMap::new(), loans })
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

    /// Gives a region its counter, unless it has one.
    pub(super) fn set_counter(&mut self, key: u64, counter: usize) -> Result {
        let region = self.table.get_mut(&key).filter(|region| region.counter.is_none());
        region.ok_or(Errno::INVAL)?.counter = Some(counter);
        Ok(())
    }

    pub(super) fn uses_counter(&self, counter: usize) -> bool {
        self.table.values().any(|region| region.counter == Some(counter))
    }

    /// Opens a region to the peers of an endpoint, which counts their writes in `counter`.
    pub(super) fn publish(&mut self, key: u64, core: &mut Core, counter: Option<usize>) -> Result {
        let Region { memory, access, .. } = &self.table[&key];
        core.register_at(Key::from_bits(key), memory.lend()?, *access)
            .map_err(lapwing::Error::from)?;
        self.connect_counters(key, core, counter)
    }

    /// Has the writes through an endpoint count for the region, and in the `endpoint`'s counter.
    pub(super) fn connect_counters(
        &mut self,
        key: u64,
        core: &mut Core,
        endpoint: Option<usize>,
    ) -> Result {
        let region = self.table[&key].counter;
        if region.or(endpoint).is_some() {
            // SAFETY: only `write_counts` and the endpoints have the counter.
            let lend = || &unsafe { self.loans.lend(Box::new([Counter::new()])) }[0];
            let writes = self.write_counts.entry(WriteCounters { region, endpoint });
            core.bind_region(Key::from_bits(key), writes.or_insert_with(lend))?;
        }
        Ok(())
    }

    /// Moves the writes so far to the program's counters.
    pub(super) fn count_writes(&self, counters: &mut Slab<Counts>) {
        for (bound, writes) in self.write_counts.iter().filter(|(_, writes)| writes.succeeded() > 0)
        {
            for counter in [bound.region, bound.endpoint].into_iter().flatten() {
                let count = &mut counters[counter].succeeded;
                *count = count.wrapping_add(writes.succeeded() as u64);
            }
            writes.set(0, 0);
        }
    }
}
