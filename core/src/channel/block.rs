//! Access to the two control blocks, as one side sees them.
//!
//! [`Blocks`] borrows the [`SharedRing`] of one half, and owns nothing. It stores only to its
//! own side's block, and always with release ordering.

use super::format::{BLOCK_SIZE, MAGIC, Options, Side, Status, Word, offset};
use crate::port::{Doorbell, Placed, Window};
use crate::ring::SharedRing;

/// One side's handle on its own control block and on its peer's.
pub(super) struct Blocks<'a, W, D> {
    ring: &'a SharedRing<W, D>,
}

impl<'a, W: Window, D: Doorbell> Blocks<'a, W, D> {
    /// Creates the handle of the side that owns `ring`, whose window has been checked to hold both
    /// blocks.
    #[inline(always)]
    pub(super) fn new(ring: &'a SharedRing<W, D>) -> Self {
        Self { ring }
    }

    // A block starts at 0 or at `BLOCK_SIZE`, so its start and a word's place share no bit. The
    // mask lets the compiler see that the word is aligned.
    #[inline(always)]
    fn own_offset(&self, word: Word) -> usize {
        (usize::from(self.ring.block) & BLOCK_SIZE) ^ offset(Side::A, word)
    }

    #[inline(always)]
    fn peer_offset(&self, word: Word) -> usize {
        self.own_offset(word) ^ BLOCK_SIZE
    }

    /// Loads a word of this side's block.
    #[inline]
    pub(super) fn own_word(&self, word: Word) -> u32 {
        self.ring.window.acquire_own(self.own_offset(word))
    }

    /// Loads a word of the peer's block.
    #[inline]
    pub(super) fn peer_word(&self, word: Word) -> u32 {
        self.ring.window.acquire(self.peer_offset(word))
    }

    /// Loads a word of the peer's block without ordering, as a hint. On Arm, an acquire would wait
    /// for the store that has just published a message.
    #[inline]
    pub(super) fn peer_word_relaxed(&self, word: Word) -> u32 {
        self.ring.window.get(self.peer_offset(word))
    }

    /// Loads the words of the peer's block that the handshake changes.
    #[inline]
    pub(super) fn peer_status(&self) -> Status {
        Status::read(|word| self.peer_word(word))
    }

    /// Returns whether the peer may sleep, and so needs doorbells.
    pub(super) fn peer_sleeps(&self) -> bool {
        Options::from_bits_retain(self.peer_word(Word::Options)).contains(Options::SLEEPS)
    }

    /// Returns whether this side has started again since it started with the id `boot`. A block
    /// that has been cleared or overwritten is no evidence of that.
    #[inline]
    pub(super) fn is_replaced(&self, boot: u32) -> bool {
        let current = self.own_word(Word::Boot);
        current != boot && current != 0 && self.own_word(Word::Magic) == u32::from_le_bytes(MAGIC)
    }

    /// Stores a word of this side's block. Only the handshake does, so it is not worth inlining.
    #[inline(never)]
    pub(super) fn store(&self, word: Word, value: u32) {
        self.ring.window.release(self.own_offset(word), value);
    }

    /// Stores a word that the peer may be waiting for, and rings its doorbell.
    pub(super) fn store_and_ring(&self, word: Word, value: u32) {
        self.store(word, value);
        self.ring.window.fence();
        self.ring.doorbell.ring();
    }
}
