//! Conversions between `Duration` and microseconds.
//!
//! The crate counts in microseconds, as the arithmetic of `Duration` links in a panic.

use core::time::Duration;

pub(crate) const fn micros(time: Duration) -> u64 {
    time.as_secs().saturating_mul(1_000_000).saturating_add(time.subsec_micros() as u64)
}

/// The time `micros` after `time`. `Duration::from_micros` would link in a division of 64 bits.
pub(crate) fn after(time: Duration, micros: u32) -> Duration {
    const SECOND: u32 = 1_000_000_000;
    let nanos = time.subsec_nanos() + micros % 1_000_000 * 1000;
    let seconds = micros / 1_000_000 + nanos / SECOND;
    Duration::new(time.as_secs().saturating_add(seconds.into()), nanos % SECOND)
}
