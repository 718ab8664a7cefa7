//! The baseline latency of shared memory: a counter bounced over one cache line in each direction.

use std::time::Instant;

use anyhow::Result;
use lapwing::port::Window;
use lapwing_hosted::{Error, Mapping};

use super::end::End;
use crate::link::LAYOUT;

/// The lines that warm up, and those that are timed. A hop's time depends on the line's address.
const WARM: usize = 8;
const LINES: usize = 64;
const TRIPS: u32 = 200;
/// A page and a line: no two pairs share a page or a cache set.
const STRIDE: usize = 4096 + 64;
/// How often to look at a line before giving up the core, which the other process may need.
const SPINS: u32 = 4096;

/// The bytes that the lines take, behind the channel.
pub(super) const AREA: usize = (WARM + LINES) * STRIDE;

/// The offsets of the two words of each pair of lines.
fn pairs() -> impl Iterator<Item = [usize; 2]> {
    (0..WARM + LINES).map(|line| LAYOUT.region_size() + line * STRIDE).map(|at| [at, at + 2048])
}

pub(super) fn clear(mapping: &Mapping) -> Result<()> {
    Ok(pairs().flatten().try_for_each(|at| mapping.store_release(at, 0))?)
}

/// Runs one side, and returns the one-way time in nanoseconds.
pub(super) fn bounce(mapping: &Mapping, end: &mut impl End, leads: bool) -> Result<f64> {
    let mut start = Instant::now();
    for (line, [ping, pong]) in pairs().enumerate() {
        if line == WARM {
            start = Instant::now();
        }
        for trip in 1..=TRIPS {
            if leads {
                mapping.store_release(ping, trip)?;
                await_value(mapping, end, pong, trip)?;
            } else {
                await_value(mapping, end, ping, trip)?;
                mapping.store_release(pong, trip)?;
            }
        }
    }
    Ok(start.elapsed().as_secs_f64() * 1e9 / (2.0 * LINES as f64 * f64::from(TRIPS)))
}

#[inline(always)]
fn await_value(mapping: &Mapping, end: &mut impl End, at: usize, value: u32) -> Result<()> {
    loop {
        for _ in 0..SPINS {
            if mapping.load_acquire(at)? == value {
                return Ok(());
            }
        }
        if end.peer_is_gone() {
            return Err(Error::Transport(lapwing::Error::Unreachable).into());
        }
        std::thread::yield_now();
    }
}
