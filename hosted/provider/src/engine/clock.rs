//! The time that a domain's timeouts are measured in.
//!
//! It leaves out the time for which this process did not run. So a job whose ranks are all
//! suspended, and later resumed, finds none of them silent.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, Timespec, clock_gettime};

/// The most that one reading adds. A running process reads the clock ten times as often.
const MAX_STEP: Duration = Duration::from_millis(100);

/// A monotonic clock that stands still while the process does.
pub(super) struct Clock {
    now: Duration,
    read_at: Instant,
    coarse: Timespec,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self { now: Duration::ZERO, read_at: Instant::now(), coarse: Timespec::default() }
    }

    /// Whether the system's coarse clock has moved since the last call. That clock is cheap to
    /// read, and moves every few milliseconds.
    #[inline(always)]
    pub(super) fn has_ticked(&mut self) -> bool {
        let coarse = clock_gettime(ClockId::MonotonicCoarse);
        std::mem::replace(&mut self.coarse, coarse) != coarse
    }

    #[inline(never)]
    pub(super) fn now(&mut self) -> Duration {
        let instant = Instant::now();
        self.now += instant.duration_since(self.read_at).min(MAX_STEP);
        self.read_at = instant;
        self.now
    }
}
