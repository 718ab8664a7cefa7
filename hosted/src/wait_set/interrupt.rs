//! The waker of a wait set, which ends its sleep from any thread.
//!
//! A thread sleeps on one thing at a time, and says here what that is. The waker sets a flag and
//! then signals that thing; the sleeper names the thing and then reads the flag. So one of them
//! always sees the other, and no wake-up is lost. The waker never blocks.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, Ordering, fence};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Wake;
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};

use crate::bell::Bell;

/// What a thread sleeps on.
#[derive(Debug)]
pub(super) enum Target {
    /// The flag of the [`Interrupt`] itself.
    Flag,
    /// A futex that the peer rings too.
    Bell(Bell),
    /// Descriptors, among which is this eventfd.
    Event(Arc<OwnedFd>),
}

/// The state behind a wait set's waker.
#[derive(Debug, Default)]
pub(super) struct Interrupt {
    /// 1 if the waker has been woken since the last [`take`](Self::take).
    flag: AtomicU32,
    target: Mutex<Option<Target>>,
}

impl Interrupt {
    /// Clears the flag, and returns whether it was set.
    pub(super) fn take(&self) -> bool {
        self.flag.swap(0, Ordering::AcqRel) != 0
    }

    /// Calls `sleep`, which sleeps on `target`, unless the flag is set.
    pub(super) fn sleep_on<R>(&self, target: Target, sleep: impl FnOnce() -> R) -> Option<R> {
        self.set_target(Some(target));
        fence(Ordering::SeqCst);
        let outcome = (self.flag.load(Ordering::Relaxed) == 0).then(sleep);
        self.set_target(None);
        outcome
    }

    /// Sleeps until the flag is set, for at most `time`.
    pub(super) fn sleep(&self, time: Option<Duration>) {
        let timeout = time.and_then(|time| Timespec::try_from(time).ok());
        // Every error is a reason to return early, which the caller allows.
        self.sleep_on(Target::Flag, || {
            futex::wait(&self.flag, Flags::PRIVATE, 0, timeout.as_ref())
        });
    }

    fn set_target(&self, target: Option<Target>) {
        *self.target.lock().unwrap_or_else(PoisonError::into_inner) = target;
    }
}

impl Wake for Interrupt {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.flag.swap(1, Ordering::AcqRel) != 0 {
            return;
        }
        fence(Ordering::SeqCst);
        // Whoever has the lock is another waker, or the sleeper, which reads the flag afterwards.
        let Ok(target) = self.target.try_lock() else { return };
        match &*target {
            None => {}
            Some(Target::Flag) => _ = futex::wake(&self.flag, Flags::PRIVATE, 1),
            Some(Target::Bell(bell)) => bell.ring(),
            // Each write is an edge, and the count takes centuries to fill.
            Some(Target::Event(event)) => _ = rustix::io::write(event, &1_u64.to_ne_bytes()),
        }
    }
}
