//! Who moves a domain on: the program's calls, and a thread while there are none.
//!
//! Without that thread, a rank that computes would look dead to its peers, and a lost packet would
//! not be sent again while its sender waited outside libfabric.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread;
use std::time::{Duration, Instant};

use spin::mutex::{SpinMutex, SpinMutexGuard};
use spin::relax::Yield;

use super::Domain;
use crate::error::{Errno, Result, check_is_sound, guard};

/// How many idle calls in a row pass before each yields: with a core to itself, and with none.
const SPINS: u32 = 64;
const CROWDED_SPINS: u32 = 1;
/// How often one such call looks for a frame: for about half a microsecond.
const PAUSES: u32 = 12;
/// A yield that takes this long has let another thread run.
const SWITCH: Duration = Duration::from_micros(4);
/// The naps of a side that has had nothing to do for a while, and of the thread.
const SHORT_NAP: Duration = Duration::from_micros(100);
const LONG_NAP: Duration = Duration::from_millis(10);
/// How long a closing endpoint waits for its peers to take what it has sent, and then to answer.
const LINGER: Duration = Duration::from_secs(2);

pub(crate) struct Shared {
    /// Unlocking is a plain store, which does not wait for a send to reach the other core.
    domain: SpinMutex<Domain, Yield>,
    /// The program has made progress since the thread last looked.
    is_attended: AtomicBool,
    is_closed: AtomicBool,
    /// Hints, so threads may race on them.
    idle_calls: AtomicU32,
    spins: AtomicU32,
}

impl Shared {
    pub(crate) fn new(domain: Domain) -> Self {
        Self {
            domain: SpinMutex::new(domain),
            is_attended: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            idle_calls: AtomicU32::new(0),
            spins: AtomicU32::new(SPINS),
        }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> SpinMutexGuard<'_, Domain, Yield> {
        self.domain.lock()
    }

    /// Makes progress, and then looks. [`Errno::AGAIN`] means that there was nothing to see.
    #[inline(always)]
    pub(crate) fn poll<T>(&self, look: impl FnOnce(&mut Domain) -> Result<T>) -> Result<T> {
        self.is_attended.store(true, Relaxed);
        // A program that is spinning loses less time here than in its own loop.
        let is_spinning =
            (CROWDED_SPINS..self.spins.load(Relaxed)).contains(&self.idle_calls.load(Relaxed));
        let mut domain = self.lock();
        // After a panic on another thread, the program may free the buffers that it has posted.
        check_is_sound()?;
        let is_busy = domain.progress_within(if is_spinning { PAUSES } else { 0 });
        let seen = look(&mut domain);
        drop(domain);
        if is_busy || !matches!(seen, Err(Errno::AGAIN)) {
            self.idle_calls.store(0, Relaxed);
        } else {
            self.idle();
        }
        seen
    }

    /// Notes a call that got nowhere. Ranks may outnumber cores, so some of those yield.
    #[inline]
    pub(crate) fn idle(&self) {
        let calls = self.idle_calls.load(Relaxed).saturating_add(1);
        self.idle_calls.store(calls, Relaxed);
        if calls > self.spins.load(Relaxed) {
            self.give_way();
        }
    }

    #[cold]
    fn give_way(&self) {
        let start = Instant::now();
        thread::yield_now();
        self.spins.store(if start.elapsed() < SWITCH { SPINS } else { CROWDED_SPINS }, Relaxed);
    }

    /// Polls until `look` has seen something, or `limit` has passed.
    pub(crate) fn wait<T>(
        &self,
        limit: Option<Duration>,
        mut look: impl FnMut(&mut Domain) -> Result<T>,
    ) -> Result<T> {
        let (start, mut busy_at) = (Instant::now(), Duration::ZERO);
        loop {
            let (seen, waited) = (self.poll(&mut look), start.elapsed());
            if !matches!(seen, Err(Errno::AGAIN)) || limit.is_some_and(|limit| waited >= limit) {
                return seen;
            }
            if self.idle_calls.load(Relaxed) == 0 {
                busy_at = waited;
            }
            // A nap adds at most a sixteenth to the wait so far.
            let nap = (waited - busy_at) / 16;
            if nap >= SHORT_NAP {
                thread::sleep(nap.min(Duration::from_millis(1)));
            }
        }
    }

    pub(crate) fn close_endpoint(&self, index: usize) -> Result {
        self.lock().silence(index);
        let _ = self.wait(Some(LINGER), |domain| Errno::AGAIN.unless(domain.is_flushed(index)));
        let _ = self.wait(Some(LINGER), |domain| Errno::AGAIN.unless(domain.hang_up(index)));
        self.lock().endpoints.remove(index);
        Ok(())
    }

    /// The work of the thread, until [`close`](Self::close).
    pub(crate) fn stand_in(&self) {
        let mut nap = LONG_NAP;
        while !self.is_closed.load(Relaxed) {
            thread::park_timeout(nap);
            nap = match self.is_attended.swap(false, Relaxed) {
                true => LONG_NAP,
                false if guard(|| Ok(self.lock().progress())) == Ok(true) => Duration::ZERO,
                false => (2 * nap).clamp(SHORT_NAP, LONG_NAP),
            };
        }
    }

    pub(crate) fn close(&self, thread: thread::JoinHandle<()>) {
        self.is_closed.store(true, Relaxed);
        thread.thread().unpark();
        // It catches its panics.
        let _ = thread.join();
    }
}
