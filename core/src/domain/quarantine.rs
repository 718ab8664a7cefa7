//! Buffers that a device may still be using.
//!
//! A task that ends before the device has finished with its buffer, or whose buffer a peer could
//! get from, waits here until a fence has passed. So do the tasks of its lane that end after it,
//! except for lent buffers.

use super::Domain;
use super::books::Books;
use crate::Error;
use crate::link::Link;

/// The numbers of the link's fences, of which one is under way at a time.
#[derive(Default)]
pub(super) struct Fences {
    pub(super) wanted: u32,
    begun: u32,
    passed: u32,
}

impl Fences {
    /// Succeeds once `fence` has passed.
    pub(super) fn check(&self, fence: u32) -> Result<(), Error> {
        if self.passed.wrapping_sub(fence) as i32 >= 0 { Ok(()) } else { Err(Error::WouldBlock) }
    }
}

impl<B> Books<'_, B> {
    /// Returns a fence that has yet to begin.
    pub(super) fn ask_for_fence(&mut self) -> u32 {
        self.fences.wanted = self.fences.begun.wrapping_add(1);
        self.changed = true;
        self.fences.wanted
    }

    /// Completes the tasks whose fence has passed.
    fn release(&mut self) -> Option<()> {
        loop {
            let scb = self.quarantine.pop_front()?;
            let (fence, lane) = self.job(&scb).map(|job| (job.fence, job.endpoint.lane()))?;
            if self.fences.check(fence).is_err() {
                self.quarantine.push_front(scb);
                return None;
            }
            self.peers.get_mut(lane)?.quarantined -= 1;
            self.finish(scb);
        }
    }
}

impl<L: Link, B> Domain<'_, L, B> {
    /// Moves the fences on. At most two are outstanding: one under way, and one wanted.
    #[inline]
    pub(super) fn settle(&mut self) {
        while L::HAS_DEVICE && self.books.fences.passed != self.books.fences.wanted {
            let fences = &mut self.books.fences;
            if fences.passed == fences.begun {
                fences.begun = fences.wanted;
                self.link.begin_fence();
            }
            if !self.link.has_passed_fence() {
                return;
            }
            (fences.passed, self.books.changed) = (fences.begun, true);
            self.books.release();
        }
    }
}

impl<L: Link, B> Drop for Domain<'_, L, B> {
    fn drop(&mut self) {
        if L::HAS_DEVICE && !self.link.shut() {
            self.books.leak_exposed();
            self.regions.leak();
        }
    }
}
