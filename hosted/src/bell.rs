//! A futex in shared memory, used as a doorbell.
//!
//! Each ring changes the word, so a ring that comes just before a sleep cuts that sleep short. The
//! value has no other meaning.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use lapwing::channel::{Side, Snapshot};
use rustix::io::Errno;
use rustix::thread::futex::{self, Flags, Timespec};

use crate::mapping::Mapping;

/// A futex word in a mapping, which it keeps mapped.
#[derive(Clone, Debug)]
pub(crate) struct Bell {
    mapping: Mapping,
    offset: usize,
    /// The side of a channel that rings it, if it is a channel's.
    ringer: Option<Side>,
}

impl Bell {
    /// The bell at `offset` of `mapping`.
    pub(crate) fn at(mapping: Mapping, offset: usize) -> Self {
        Self { mapping, offset, ringer: None }
    }

    /// The bell that one side of a channel rings.
    pub(crate) fn of(mapping: Mapping, ringer: Side) -> Self {
        Self { mapping, offset: ringer.doorbell_word(), ringer: Some(ringer) }
    }

    /// The word, unless it is in device memory, which has no futexes.
    pub(crate) fn word(&self) -> Option<&AtomicU32> {
        self.mapping.futex_word(self.offset)
    }

    /// The owner of the side that rings, if that has ever started.
    pub(crate) fn owner(&self) -> Option<u32> {
        Some(Snapshot::read(&self.mapping).ok()?.side(self.ringer?)?.owner)
    }

    /// The longest sleep if its peer cannot ring.
    pub(crate) fn poll_interval(&self) -> Duration {
        self.mapping.poll_interval
    }

    /// A count of the rings so far, if they can be heard.
    pub(crate) fn rings(&self) -> Option<u32> {
        Some(self.word()?.load(Ordering::Acquire))
    }

    /// Changes the word, and wakes all who sleep on it.
    pub(crate) fn ring(&self) {
        if let Some(word) = self.word() {
            word.fetch_add(1, Ordering::Release);
            wake(word);
        }
    }

    /// Wakes all who sleep on the word now, and leaves it unchanged.
    pub(crate) fn wake(&self) {
        self.word().into_iter().for_each(wake);
    }

    /// Sleeps for at most `time`, unless it has rung since `rings` was read. Returns whether it has
    /// been woken. In memory that has no futexes it sleeps for at most the poll interval.
    pub(crate) fn sleep(&self, rings: Option<u32>, time: Duration) -> bool {
        let timeout = Timespec::try_from(time).ok();
        let wait = |(word, rings)| futex::wait(word, Flags::empty(), rings, timeout.as_ref());
        match self.word().zip(rings).map(wait) {
            Some(Ok(()) | Err(Errno::AGAIN)) => true,
            Some(Err(Errno::INTR | Errno::TIMEDOUT)) => false,
            None | Some(Err(_)) => {
                std::thread::sleep(time.min(self.poll_interval()));
                false
            }
        }
    }
}

/// Wakes all who sleep on `word`, which has been changed.
pub(crate) fn wake(word: &AtomicU32) {
    // Several threads may be asleep on it. If this fails, so did their futex waits.
    let _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
}
