//! Counters of completions and of remote writes, which need no access to their domain.

use core::sync::atomic::Ordering::{Acquire, Release};

use crate::Error;
use crate::sync::{AtomicUsize, const_new};

/// A count of successes and one of failures, which any thread or interrupt can read. Both wrap.
///
/// Polls add to it for each [endpoint](super::Domain::bind) and
/// [region](super::Domain::bind_region) that it is bound to, of any number of domains.
///
/// ```
/// use lapwing::{Error, domain::Counter};
///
/// static ARRIVED: Counter = Counter::new();
/// assert_eq!(ARRIVED.reached(2), Err(Error::WouldBlock));
/// ARRIVED.add(1, 1);
/// assert_eq!((ARRIVED.reached(2), ARRIVED.failed()), (Ok(()), 1));
/// ```
#[derive(Debug, Default)]
pub struct Counter {
    succeeded: AtomicUsize,
    failed: AtomicUsize,
}

impl Counter {
    const_new! {
        /// Creates a counter at zero.
        {
            Self { succeeded: AtomicUsize::new(0), failed: AtomicUsize::new(0) }
        }
    }

    /// Returns the count of successes.
    pub fn succeeded(&self) -> usize {
        self.succeeded.load(Acquire)
    }

    /// Returns the count of failures.
    pub fn failed(&self) -> usize {
        self.failed.load(Acquire)
    }

    /// Adds to the two counts. That wakes nobody.
    pub fn add(&self, succeeded: usize, failed: usize) {
        self.failed.fetch_add(failed, Release);
        self.succeeded.fetch_add(succeeded, Release);
    }

    pub(super) fn add_one(&self, has_succeeded: bool) {
        (if has_succeeded { &self.succeeded } else { &self.failed }).fetch_add(1, Release);
    }

    /// Sets the two counts. That wakes nobody.
    pub fn set(&self, succeeded: usize, failed: usize) {
        self.failed.store(failed, Release);
        self.succeeded.store(succeeded, Release);
    }

    /// Succeeds once the two counts together are at least `threshold`, so that a failure ends a
    /// wait too. [`Shared::until`](super::Shared::until) makes this wait.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] until then.
    pub fn reached(&self, threshold: usize) -> Result<(), Error> {
        let has_reached = self.succeeded().saturating_add(self.failed()) >= threshold;
        has_reached.then_some(()).ok_or(Error::WouldBlock)
    }
}
