//! The format of the control blocks: where each word lies, and what it means. See
//! `docs/formats.md`.
//!
//! This module holds no state and touches no memory. Each side writes only its own block.

use bitflags::bitflags;
use static_assertions::{const_assert, const_assert_eq};

use crate::ring;

/// The first four bytes of a control block. No text in UTF-8 starts with them.
pub const MAGIC: [u8; 4] = *b"\x89LWC";
pub(super) const VERSION: u32 = 1;

/// The size of a control block. It does not depend on the layout, so that sides with different
/// layouts can report the mismatch.
pub(super) const BLOCK_SIZE: usize = ring::Layout::MAX_LINE as usize;
/// The offset of the first ring, which follows both blocks.
pub(super) const RINGS_START: usize = 2 * BLOCK_SIZE;

/// The bits of an id. Each word that holds an id has a flag above them.
pub(super) const ID: u32 = !FLAG;
const FLAG: u32 = 1 << 31;
/// The flag in [`Word::Ack`]: this side's consumer is ready for the epoch.
pub(super) const READY: u32 = FLAG;
/// The flag in [`Word::Id`] and [`Word::StreamTo`]: the half that writes the word was dropped.
pub(super) const CLOSED: u32 = FLAG;
/// The flag in [`Word::StreamFrom`]: the sender has left the epoch, and wants a new one.
pub(super) const LEFT: u32 = FLAG;

/// One of the two ends of a channel. They differ only in which memory they write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The side with the first control block and ring.
    A,
    /// The side with the second control block and ring.
    B,
}

impl Side {
    /// Returns the other side.
    #[must_use]
    pub const fn peer(self) -> Self {
        match self {
            Self::A => Self::B,
            Self::B => Self::A,
        }
    }

    /// Returns the offset of a word that is reserved for this side's doorbell, such as a futex.
    pub const fn doorbell_word(self) -> usize {
        offset(self, Word::Doorbell)
    }
}

/// One connection: the ids that the two sides took when they last started or reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Epoch {
    /// This side's id.
    pub local: u32,
    /// The peer's id.
    pub peer: u32,
}

/// The words of a control block, in order.
#[derive(Clone, Copy)]
pub(super) enum Word {
    Magic,
    Version,
    /// This side's id, or 0 if it has none.
    Id,
    /// The last id seen from the peer.
    Ack,
    /// This side's id in the epoch that its ring was last emptied for.
    StreamFrom,
    /// The peer's id in the epoch that this side's ring was last emptied for.
    StreamTo,
    Required,
    Options,
    Line,
    Align,
    RingAToB,
    RingBToA,
    Owner,
    Doorbell,
    /// The id that this side started with. A half that finds another here has been replaced.
    Boot,
}

// Every version keeps the first four words where they are, to be able to report a mismatch.
const_assert_eq!(offset(Side::B, Word::Ack), 140);
const_assert_eq!(offset(Side::A, Word::Boot), 56);
const_assert!(offset(Side::A, Word::Boot) + 4 <= BLOCK_SIZE);

bitflags! {
    /// The flags in [`Word::Options`]. Unknown bits are ignored.
    #[derive(Clone, Copy, Debug)]
    pub(super) struct Options: u32 {
        const SLEEPS = 1;
    }
}

/// Returns the offset in the region of a word of `side`'s block.
#[inline(always)]
pub(super) const fn offset(side: Side, word: Word) -> usize {
    side as usize * BLOCK_SIZE + word as usize * 4
}

/// A copy of the words of a control block that the handshake changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Status {
    pub(super) id: u32,
    pub(super) ack: u32,
    pub(super) from: u32,
    pub(super) to: u32,
}

impl Status {
    /// Reads the words through `load`, which must acquire. The order matters: an ack belongs to
    /// the id before it or a later one, and the sender stores its two words in the reverse order.
    #[inline(always)]
    pub(super) fn read(load: impl Fn(Word) -> u32) -> Self {
        Self {
            id: load(Word::Id),
            ack: load(Word::Ack),
            to: load(Word::StreamTo),
            from: load(Word::StreamFrom),
        }
    }

    /// Returns whether the block's side is ready for an epoch with the side whose id is `other`.
    pub(super) fn is_ready_for(&self, other: u32) -> bool {
        self.id & ID != 0 && self.ack == other | READY
    }

    /// Returns whether the block's side has emptied its ring for an epoch with `other`.
    pub(super) fn streams_to(&self, other: u32) -> bool {
        self.from & ID == self.id & ID && self.to & ID == other
    }

    pub(super) fn receiver_closed(&self) -> bool {
        self.id & CLOSED != 0
    }

    pub(super) fn sender_closed(&self) -> bool {
        self.to & CLOSED != 0
    }
}
