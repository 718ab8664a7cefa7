//! Access to the shared memory of a ring, and the sleep protocol, for both of its ends.
//!
//! A [`SharedRing`] owns a window and a doorbell. No wake-up is lost, because an end that arms and
//! an end that publishes each put a fence between their store and their load of the other's word.

use super::format::{Control, Cursor, Geometry};
use crate::port::{Doorbell, Placed, Window};

/// One end's handle on the shared memory of a ring.
#[derive(Debug)]
pub(crate) struct SharedRing<W, D> {
    pub(crate) window: W,
    pub(crate) doorbell: D,
    pub(super) geometry: Geometry,
    /// Whether the other end may sleep, and so needs a fence after each publication.
    pub(super) peer_sleeps: bool,
    /// The offset of the control block that a channel writes through this end; 0 on a bare ring.
    /// With it here, each access to a block takes one pointer, which saves much flash.
    pub(crate) block: u8,
}

impl<W: Window, D: Doorbell> SharedRing<W, D> {
    #[inline(always)]
    pub(crate) fn new(window: W, doorbell: D, geometry: Geometry, block: u8) -> Self {
        Self { window, doorbell, geometry, peer_sleeps: true, block }
    }

    /// Loads a control word.
    #[inline]
    pub(super) fn load(&self, word: Control) -> u32 {
        self.window.acquire(self.geometry.control(word))
    }

    /// Stores a control word. No send and few receives do, so it is not worth inlining.
    #[inline(never)]
    pub(super) fn store(&self, word: Control, value: u32) {
        self.window.release(self.geometry.control(word), value);
    }

    /// Writes a word of the header at `at`, for a later store to publish.
    pub(super) fn write(&self, at: Cursor, offset: usize, value: u32) {
        self.window.set(self.geometry.header(at) + offset, value);
    }

    /// Rings the doorbell after a publication, if the other end waits for the count to pass
    /// `before`.
    #[inline]
    pub(super) fn wake(&self, word: Control, before: u32) {
        if self.peer_sleeps {
            self.window.fence();
            if self.load(word) == before {
                self.doorbell.ring();
            }
        }
    }

    /// Asks for a doorbell when the other end's count passes `count`. The caller must then check
    /// that count again before it sleeps.
    pub(super) fn arm(&self, word: Control, count: u32) {
        self.store(word, count);
        self.window.fence();
    }
}
