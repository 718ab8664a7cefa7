//! What the two ends of a ring have alike: the words that they share, and how one wakes the other.

use super::format::{Control, Cursor, Shape};
use crate::port::{Doorbell, Placed, Window};

/// One end's view of a ring.
#[derive(Debug)]
pub(crate) struct End<W, D> {
    pub(crate) window: W,
    pub(crate) doorbell: D,
    pub(super) shape: Shape,
    /// Whether the other end may sleep, and so needs a fence after each publication.
    pub(super) wakes: bool,
    /// The offset of the control block that a channel writes through this end; 0 on a bare ring.
    /// With it here, each access to a block takes one pointer, which saves much flash.
    pub(crate) block: u8,
}

impl<W: Window, D: Doorbell> End<W, D> {
    #[inline(always)]
    pub(crate) fn new(window: W, doorbell: D, shape: Shape, block: u8) -> Self {
        Self { window, doorbell, shape, wakes: true, block }
    }

    #[inline]
    pub(super) fn load(&self, word: Control) -> u32 {
        self.window.acquire(self.shape.control(word))
    }

    /// Stores a control word. No send and few receives do, so it is not worth inlining.
    #[inline(never)]
    pub(super) fn store(&self, word: Control, value: u32) {
        self.window.release(self.shape.control(word), value);
    }

    /// Writes a word of the header at `at`, for a later store to publish.
    pub(super) fn write(&self, at: Cursor, offset: usize, value: u32) {
        self.window.set(self.shape.header(at) + offset, value);
    }

    /// After a publication: rings if the other end waits for the count to pass `before`.
    #[inline]
    pub(super) fn wake(&self, word: Control, before: u32) {
        if self.wakes {
            self.window.fence();
            if self.load(word) == before {
                self.doorbell.ring();
            }
        }
    }

    /// Asks for a doorbell when the other end's count passes `count`. The caller looks again.
    pub(super) fn arm(&self, word: Control, count: u32) {
        self.store(word, count);
        self.window.fence();
    }
}
