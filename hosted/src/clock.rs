//! The clock that all deadlines of this crate are on.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Reads the monotonic clock.
pub(crate) fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

/// Reads the monotonic clock as of the kernel's last tick, up to 10 ms ago. This is much cheaper.
pub(crate) fn coarse_now() -> Duration {
    clock_gettime(ClockId::MonotonicCoarse).try_into().unwrap_or_default()
}
