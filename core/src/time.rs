//! Time within the crate is in microseconds, as the arithmetic of `Duration` links in a panic.

use core::time::Duration;

pub(crate) const fn micros(time: Duration) -> u64 {
    time.as_secs().saturating_mul(1_000_000).saturating_add(time.subsec_micros() as u64)
}
