//! A thread that passes the rings of one futex on to a waker.
//!
//! Before Linux 5.16 a thread can sleep on only one futex, and on no kernel can it sleep on a futex
//! and a descriptor together. So a set with several sources gives each futex a relay.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::bell::Bell;
use crate::fork::Origin;
use crate::mapping::MIN_POLL_INTERVAL;

/// A running relay. Dropping it ends the thread.
#[derive(Debug)]
pub(super) struct Relay {
    bell: Bell,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
    origin: Origin,
}

impl Relay {
    /// Starts to wake `waker` for each ring that comes after this call begins.
    pub(super) fn spawn(bell: &Bell, waker: &Waker) -> io::Result<Self> {
        let stop = Arc::<AtomicBool>::default();
        let body = {
            let bell = bell.clone();
            let waker = waker.clone();
            let stop = Arc::clone(&stop);
            let mut seen = bell.rings();
            move || {
                while !stop.load(Ordering::Acquire) {
                    bell.sleep(seen, Duration::MAX);
                    let rings = bell.rings();
                    if rings != seen {
                        seen = rings;
                        waker.wake_by_ref();
                    }
                }
            }
        };
        let builder = thread::Builder::new().name("lapwing-relay".to_owned()).stack_size(64 << 10);
        let thread = Some(builder.spawn(body)?);
        Ok(Self { bell: bell.clone(), stop, thread, origin: Origin::new() })
    }

    /// Whether the calling process has the thread. A forked child does not.
    pub(super) fn is_running(&self) -> bool {
        !self.origin.is_forked_copy()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let Some(thread) = self.thread.take() else { return };
        if !self.is_running() {
            return std::mem::forget(thread);
        }
        self.stop.store(true, Ordering::Release);
        // The thread may be about to sleep, and so miss one wake-up.
        while !thread.is_finished() {
            self.bell.wake();
            thread::sleep(MIN_POLL_INTERVAL);
        }
        let _ = thread.join();
    }
}
