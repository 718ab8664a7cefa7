//! Taking room for 64 bytes, filling it, and giving it back.
//!
//! Both allocators are hidden from the optimiser between the two halves and between turns, so that
//! each really updates its free list. Both write the payload once and show it, and neither reads it.

use std::hint::black_box;

use anyhow::Result;
use lapwing::channel::Side;
use lapwing_bench::{Sample, Trial, cycle_scb, pair, scb_pool};
use slab::Slab;

pub(crate) fn pool(trial: Trial) -> Result<Sample> {
    let mut pool = scb_pool()?;
    repeat(trial, |value| Ok(cycle_scb(&mut pool, value)?))
}

pub(crate) fn slab(trial: Trial) -> Result<Sample> {
    let mut slab = Slab::with_capacity(16);
    repeat(trial, |value| {
        // An entry gives the payload's place without a second look-up.
        let entry = black_box(&mut slab).vacant_entry();
        let key = entry.key();
        black_box(entry.insert(*value).as_ptr());
        black_box(&mut slab).remove(key);
        Ok(())
    })
}

#[inline(never)]
fn repeat(trial: Trial, mut cycle: impl FnMut(&[u8; 64]) -> Result<()>) -> Result<Sample> {
    pair::pin(Side::A)?;
    let value = [1; 64];
    trial.time(|count| (0..count).try_for_each(|_| cycle(black_box(&value))))
}
