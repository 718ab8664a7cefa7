//! The wake-ups between the driver of a shared domain and its other users.
//!
//! The domain's lock is only ever tried. Whoever finds it taken raises a flag, and tries once more.
//! Whoever unlocks it then looks at the flags. A fence on each side makes sure that either the
//! second try succeeds, or the flag is seen. So nobody spins, and a task that has interrupted the
//! holder lets it run on.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::waiters::{Reason, Waiters};
use crate::sync::{AtomicBool, AtomicUsize, fence};

/// The wakers and flags that are reached without the domain's lock.
pub(super) struct Signals {
    waiters: Waiters,
    /// The driver has found the domain locked.
    is_driver_locked_out: AtomicBool,
    /// A task waits for the domain to be unlocked.
    is_task_locked_out: AtomicBool,
    /// A dropped future has abandoned an operation, and the domain has yet to be told.
    has_abandoned: AtomicBool,
    /// How many futures of `drive` have been polled and not dropped. A driver that is replaced may
    /// overlap with its successor.
    drivers: AtomicUsize,
    /// The driver's last turn has panicked.
    has_driver_panicked: AtomicBool,
}

impl Signals {
    pub(super) fn new() -> Self {
        Self {
            waiters: Waiters::new(),
            is_driver_locked_out: AtomicBool::new(false),
            is_task_locked_out: AtomicBool::new(false),
            has_abandoned: AtomicBool::new(false),
            drivers: AtomicUsize::new(0),
            has_driver_panicked: AtomicBool::new(false),
        }
    }

    pub(super) fn waiters(&self) -> &Waiters {
        &self.waiters
    }

    /// Notes that a driver's future has been polled for the first time.
    pub(super) fn add_driver(&self) {
        self.drivers.fetch_add(1, Relaxed);
    }

    /// Notes that a driver's future has been dropped, and wakes the tasks that wait for its turn.
    pub(super) fn remove_driver(&self) {
        self.drivers.fetch_sub(1, Relaxed);
        self.waiters.wake(Reason::Progress);
    }

    pub(super) fn has_driver(&self) -> bool {
        self.drivers.load(Relaxed) > 0
    }

    pub(super) fn wake_driver(&self) {
        self.waiters.wake(Reason::Signal);
    }

    /// Has `try_lock` try the domain's lock for the driver. If that fails, its holder wakes the
    /// driver.
    pub(super) fn lock_for_driver<G>(&self, try_lock: impl FnOnce() -> Option<G>) -> Option<G> {
        self.is_driver_locked_out.store(true, Relaxed);
        fence(SeqCst);
        try_lock().inspect(|_| self.is_driver_locked_out.store(false, Relaxed))
    }

    /// Asks the next holder of the domain's lock to wake the tasks that wait for [`Reason::Unlock`].
    pub(super) fn request_unlock_wake(&self) {
        self.is_task_locked_out.store(true, Release);
        fence(SeqCst);
    }

    /// Wakes those who have found the domain locked. Its holder calls this after unlocking it.
    pub(super) fn after_unlock(&self) {
        fence(SeqCst);
        if self.is_task_locked_out.load(Relaxed) && self.is_task_locked_out.swap(false, Acquire) {
            self.waiters.wake(Reason::Unlock);
        }
        if self.is_driver_locked_out.load(Relaxed) {
            self.wake_driver();
        }
    }

    /// Notes that a dropped future has abandoned an operation.
    pub(super) fn note_abandoned(&self) {
        self.has_abandoned.store(true, Release);
        self.wake_driver();
    }

    /// Returns whether an operation has been abandoned since the last call.
    pub(super) fn take_abandoned(&self) -> bool {
        self.has_abandoned.load(Relaxed) && self.has_abandoned.swap(false, Acquire)
    }

    /// Sets whether the driver's turn has panicked. Only the holder of the domain's lock does that.
    pub(super) fn set_driver_panicked(&self, has_panicked: bool) {
        self.has_driver_panicked.store(has_panicked, Relaxed);
    }

    pub(super) fn has_driver_panicked(&self) -> bool {
        self.has_driver_panicked.load(Relaxed)
    }
}
