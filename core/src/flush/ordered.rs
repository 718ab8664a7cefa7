//! Flushes over operations that complete in the order in which they were posted.
//!
//! A flush waits for the operations before it, and a failure fails the flushes that began before any
//! had reported it. As operations end in order, counters do what the groups of a
//! [`Chain`](super::Chain) do, so any number of flushes can be open at no cost. A domain uses this
//! for the puts, gets and atomics of each lane.

use core::task::Poll;

use super::Outcome;

/// How many of the latest outcomes are remembered one by one.
const HISTORY: u64 = u64::BITS as u64;

/// The counts of a sequence of operations that complete in order.
#[derive(Debug, Default)]
pub(crate) struct Ordered {
    posted: u64,
    completed: u64,
    /// How many operations have failed, and how many of those a flush has reported.
    failed: u64,
    reported: u64,
    /// One bit for each of the latest operations to complete, from the newest. A set bit failed.
    recent_failures: u64,
}

/// The place of one flush among the operations of an [`Ordered`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    posted_before: u64,
    reported_before: u64,
}

impl Ordered {
    /// Counts a new operation, which every later flush waits for.
    pub(crate) fn post(&mut self) {
        self.posted += 1;
    }

    /// Counts the end of the oldest operation.
    pub(crate) fn complete(&mut self, outcome: Outcome) {
        let failure = u64::from(outcome == Outcome::Failed);
        self.completed += 1;
        self.failed += failure;
        self.recent_failures = self.recent_failures << 1 | failure;
    }

    /// Returns whether every operation has completed.
    pub(crate) fn is_idle(&self) -> bool {
        self.posted == self.completed
    }

    /// Returns whether an operation has failed that no flush has reported.
    pub(crate) fn has_unreported_failure(&self) -> bool {
        self.failed != self.reported
    }

    /// Returns how many failures flushes have reported. The count wraps.
    pub(crate) fn reported_failures(&self) -> u32 {
        self.reported as u32
    }

    /// Begins a flush of the operations posted so far.
    pub(crate) fn begin_flush(&self) -> Mark {
        Mark { posted_before: self.posted, reported_before: self.reported }
    }

    /// Returns the outcome of a flush, once the operations before it have completed.
    #[inline]
    pub(crate) fn poll_flush(&mut self, mark: Mark) -> Poll<Outcome> {
        let Some(completed_since) = self.completed.checked_sub(mark.posted_before) else {
            return Poll::Pending;
        };
        if self.failed == mark.reported_before {
            return Poll::Ready(Outcome::Done);
        }
        let since_mask = !u64::MAX.unbounded_shl(completed_since.min(HISTORY) as u32);
        let failed_before =
            self.failed - u64::from((self.recent_failures & since_mask).count_ones());
        // A failure that is too old to place counts against this flush, and the next one too.
        if completed_since <= HISTORY {
            self.reported = self.reported.max(failed_before);
        }
        Poll::Ready(if failed_before > mark.reported_before {
            Outcome::Failed
        } else {
            Outcome::Done
        })
    }
}
