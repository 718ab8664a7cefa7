//! The domain's own time, which it derives from the times that the caller passes to `poll`.
//!
//! The clock adds up the steps between polls, and counts a step backwards as none. So it never goes
//! back, even if the caller's counter wraps. It also paces the checks of the peers' health.

use core::time::Duration;

use crate::time::micros;

/// The microseconds between two health checks.
const HEALTH_CHECK_INTERVAL: u32 = 100_000;

/// A monotonic clock in microseconds.
#[derive(Debug, Default)]
pub(super) struct Clock {
    /// The caller's time at the last poll.
    last_reading: u64,
    now: u64,
    until_health_check: u32,
}

/// What one poll needs to know about the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Tick {
    /// The microseconds since the last poll.
    pub elapsed: u32,
    pub is_health_check_due: bool,
}

impl Clock {
    /// Advances the clock to the time of a new poll.
    #[inline]
    pub(super) fn advance(&mut self, reading: Duration) -> Tick {
        let reading = micros(reading);
        let step = reading.saturating_sub(self.last_reading);
        self.last_reading = reading;
        self.now = self.now.wrapping_add(step);

        let elapsed = u32::try_from(step).unwrap_or(u32::MAX);
        let is_health_check_due = elapsed >= self.until_health_check;
        self.until_health_check = match is_health_check_due {
            true => HEALTH_CHECK_INTERVAL,
            false => self.until_health_check - elapsed,
        };
        Tick { elapsed, is_health_check_due }
    }

    /// Returns the time of the last poll. Only differences between two such times mean anything.
    pub(super) fn now(&self) -> u64 {
        self.now
    }

    /// Returns the microseconds from the last poll to the next health check.
    pub(super) fn until_health_check(&self) -> u32 {
        self.until_health_check
    }
}
