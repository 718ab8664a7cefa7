//! A doorbell between processes.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use lapwing::channel::Side;
use lapwing::port::Doorbell;
use rustix::thread::futex::{self, Flags, Timespec};

use crate::Mapping;

/// The doorbell of a [`Channel`](crate::Channel): a futex in the ringing side's control block.
///
/// Each ring changes the word, so one that comes just before the sleep cuts it short. Device memory
/// has no futexes; there it does nothing, and the peer looks at intervals.
#[derive(Clone, Debug)]
pub struct Futex {
    mapping: Mapping,
    ringer: Side,
}

impl Futex {
    pub(crate) fn new(mapping: Mapping, ringer: Side) -> Self {
        Self { mapping, ringer }
    }

    fn word(&self) -> Option<&AtomicU32> {
        self.mapping.futex_word(self.ringer.doorbell_word())
    }

    /// A count of the rings so far, if they can be heard.
    pub(crate) fn rings(&self) -> Option<u32> {
        Some(self.word()?.load(Ordering::Acquire))
    }

    /// Sleeps for at most `time`, unless it has rung since `rings` was read.
    pub(crate) fn sleep(&self, rings: Option<u32>, time: Duration) {
        use rustix::io::Errno;
        let timeout = Timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
        let wait = |(word, rings)| futex::wait(word, Flags::empty(), rings, Some(&timeout));
        match self.word().zip(rings).map(wait) {
            Some(Ok(()) | Err(Errno::AGAIN | Errno::INTR | Errno::TIMEDOUT)) => {}
            // The kernel also refuses a futex in RAM that a driver has mapped.
            None | Some(Err(_)) => std::thread::sleep(time),
        }
    }
}

impl Doorbell for Futex {
    #[inline(never)]
    fn ring(&self) {
        if let Some(word) = self.word() {
            word.fetch_add(1, Ordering::Release);
            // Both halves of the peer may be asleep. If this fails, so did their futex waits.
            let _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
        }
    }
}
