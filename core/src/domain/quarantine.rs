//! Buffers that a device may still be using.
//!
//! A task that ends before the device has finished with its buffer, or whose buffer a peer could
//! get from, waits here until a fence has passed. So do the tasks of its lane that end after it,
//! except for lent buffers.

use super::books::Books;
use super::engine::Engine;
use super::job::Job;
use super::peer::Peer;
use super::{Domain, Task};
use crate::Error;
use crate::link::Link;
use crate::scb::Scb;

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

impl<'a, B> Books<'a, B> {
    /// Returns a fence that has yet to begin.
    pub(super) fn ask_for_fence(&mut self) -> u32 {
        self.fences.wanted = self.fences.begun.wrapping_add(1);
        self.changed = true;
        self.fences.wanted
    }

    /// Ends a job that has its result: now, or after its time in quarantine.
    pub(super) fn end_job<L: Link>(&mut self, peer: &mut Peer<'a>, scb: Scb<'a>) {
        // A message that waited there would be passed by the next one that goes to the handler.
        let must_wait =
            |job: &Job<B>| job.is_exposed || (job.task != Task::Receive && peer.quarantined > 0);
        if L::HAS_DEVICE && must_wait(self.jobs.of(&scb)) {
            peer.quarantined += 1;
            self.jobs.of(&scb).fence = self.ask_for_fence();
            self.quarantine.push_back(scb);
        } else {
            self.finish(peer, scb);
        }
    }

    /// Completes the tasks whose fence has passed.
    fn release_passed(&mut self, peers: &mut [Peer<'a>]) -> Option<()> {
        loop {
            let scb = self.quarantine.pop_front()?;
            let job = self.jobs.of(&scb);
            if self.fences.check(job.fence).is_err() {
                self.quarantine.push_front(scb);
                return None;
            }
            let peer = peers.get_mut(job.endpoint.lane())?;
            peer.quarantined -= 1;
            self.finish(peer, scb);
        }
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    pub(super) fn complete(
        &mut self,
        peer: &mut Peer<'a>,
        scb: Scb<'a>,
        result: Result<(), Error>,
    ) {
        self.books.jobs.of(&scb).result = result;
        self.books.end_job::<L>(peer, scb);
    }
}

impl<L: Link, B> Domain<'_, L, B> {
    /// Moves the fences on. At most two are outstanding: one under way, and one wanted.
    #[inline]
    pub(super) fn settle(&mut self) {
        let Engine { link, books, .. } = &mut self.engine;
        while L::HAS_DEVICE && books.fences.passed != books.fences.wanted {
            let fences = &mut books.fences;
            if fences.passed == fences.begun {
                fences.begun = fences.wanted;
                link.begin_fence();
            }
            if !link.has_passed_fence() {
                return;
            }
            (fences.passed, books.changed) = (fences.begun, true);
            books.release_passed(self.peers);
        }
    }
}

impl<L: Link, B> Drop for Engine<'_, L, B> {
    fn drop(&mut self) {
        /// Leaks the buffers that a device has, also if the platform panics.
        struct Leak<'e, 'a, L: Link, B>(&'e mut Engine<'a, L, B>);

        impl<L: Link, B> Drop for Leak<'_, '_, L, B> {
            fn drop(&mut self) {
                self.0.books.jobs.leak_exposed();
                self.0.regions.leak();
            }
        }

        if L::HAS_DEVICE {
            let leak = Leak(self);
            if leak.0.link.shut() {
                core::mem::forget(leak);
            }
        }
    }
}
