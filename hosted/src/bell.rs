//! A futex in shared memory. Each ring changes its word, so one that comes just before a sleep cuts
//! that short.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use lapwing::channel::{Side, Snapshot};
use rustix::io::Errno;
use rustix::thread::futex::{self, Flags, Timespec};

use crate::Mapping;

#[derive(Clone, Debug)]
pub(crate) struct Bell {
    mapping: Mapping,
    offset: usize,
    /// The side of a channel that rings it, if it is a channel's.
    ringer: Option<Side>,
}

impl Bell {
    pub(crate) fn at(mapping: Mapping, offset: usize) -> Self {
        Self { mapping, offset, ringer: None }
    }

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

    /// Whether it is a channel's, and so has an owner once that side has started.
    pub(crate) fn has_ringer(&self) -> bool {
        self.ringer.is_some()
    }

    /// The longest sleep if it cannot ring.
    pub(crate) fn poll_interval(&self) -> Duration {
        self.mapping.poll_interval
    }

    /// A count of the rings so far, if they can be heard.
    pub(crate) fn rings(&self) -> Option<u32> {
        Some(self.word()?.load(Ordering::Acquire))
    }

    pub(crate) fn ring(&self) {
        self.word().into_iter().for_each(ring);
    }

    /// Sleeps for at most `time`, unless it has rung since `rings` was read.
    pub(crate) fn sleep(&self, rings: Option<u32>, time: Duration) {
        let timeout = Timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
        let wait = |(word, rings)| futex::wait(word, Flags::empty(), rings, Some(&timeout));
        match self.word().zip(rings).map(wait) {
            Some(Ok(()) | Err(Errno::AGAIN | Errno::INTR | Errno::TIMEDOUT)) => {}
            // The kernel also refuses a futex in RAM that a driver has mapped.
            None | Some(Err(_)) => std::thread::sleep(time),
        }
    }
}

pub(crate) fn ring(word: &AtomicU32) {
    word.fetch_add(1, Ordering::Release);
    wake(word);
}

/// Wakes all who sleep on `word`, which has been changed.
pub(crate) fn wake(word: &AtomicU32) {
    // Several threads may be asleep on it. If this fails, so did their futex waits.
    let _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
}
