//! The clock that all deadlines of this crate are on.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Reads the monotonic clock.
pub(crate) fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}
