//! How long to sleep between two looks at a peer that cannot wake this side.
//!
//! The sleep is short while there is traffic, and doubles while there is none.

use std::time::Duration;

use crate::mapping::MIN_POLL_INTERVAL;

/// An exponential backoff.
#[derive(Debug)]
pub(crate) struct Backoff {
    next: Duration,
}

impl Backoff {
    pub(crate) fn new() -> Self {
        Self { next: MIN_POLL_INTERVAL }
    }

    /// Goes back to the shortest sleep.
    pub(crate) fn reset(&mut self) {
        self.next = MIN_POLL_INTERVAL;
    }

    /// Returns the length of the next sleep, which is at most `longest`.
    pub(crate) fn step(&mut self, longest: Duration) -> Duration {
        let sleep = self.next.min(longest);
        self.next = sleep * 2;
        sleep
    }
}
