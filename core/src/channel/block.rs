//! The control blocks: where each word lies, and what it means. See `docs/formats.md`.

use bitflags::bitflags;
use static_assertions::{const_assert, const_assert_eq};

use super::{Config, Layout, Side};
use crate::port::{Doorbell, OutOfRange, Window};
use crate::{Field, ring};

/// The first four bytes of a control block. No text in UTF-8 starts with them.
pub const MAGIC: [u8; 4] = *b"\x89LWC";
pub(super) const VERSION: u32 = 1;

/// The blocks lie where they do whatever the layout, so that sides that disagree can say so.
const STRIDE: usize = ring::Layout::MAX_LINE as usize;
pub(super) const END: usize = 2 * STRIDE;

/// The bits of an id. Each word that holds one has a flag above them.
pub(super) const ID: u32 = !FLAG;
const FLAG: u32 = 1 << 31;
/// In [`Word::Ack`]: this side's consumer is ready for the epoch.
pub(super) const READY: u32 = FLAG;
/// In [`Word::Id`] and [`Word::StreamTo`]: the half that writes the word is gone.
pub(super) const CLOSED: u32 = FLAG;
/// In [`Word::StreamFrom`]: the sender has left that epoch, and wants a new one.
pub(super) const LEFT: u32 = FLAG;

/// The words of a control block, in order.
#[derive(Clone, Copy)]
pub(super) enum Word {
    Magic,
    Version,
    /// This side's id; 0 if it has none.
    Id,
    /// The last id seen from the peer.
    Ack,
    /// The ids of the epoch that this side's ring has been emptied for: its own, then the peer's.
    StreamFrom,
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
const_assert!(offset(Side::A, Word::Boot) + 4 <= STRIDE);

bitflags! {
    /// What a side tells its peer in [`Word::Options`]. Unknown bits are ignored.
    #[derive(Clone, Copy)]
    pub(super) struct Options: u32 {
        const SLEEPS = 1;
    }
}

pub(super) const fn offset(side: Side, word: Word) -> usize {
    side as usize * STRIDE + word as usize * 4
}

/// One side's control block.
pub(super) struct Block<'a, W> {
    pub(super) window: &'a W,
    pub(super) side: Side,
}

impl<W: Window> Block<'_, W> {
    #[inline]
    pub(super) fn load(&self, word: Word) -> Result<u32, OutOfRange> {
        self.window.load_acquire(offset(self.side, word))
    }

    /// Loads a word of this side's own block.
    #[inline]
    pub(super) fn recall(&self, word: Word) -> Result<u32, OutOfRange> {
        self.window.load_own(offset(self.side, word))
    }

    #[inline]
    pub(super) fn store(&self, word: Word, value: u32) -> Result<(), OutOfRange> {
        self.window.store_release(offset(self.side, word), value)
    }

    /// Stores a word that the peer may be waiting for.
    pub(super) fn signal(
        &self,
        word: Word,
        value: u32,
        doorbell: &impl Doorbell,
    ) -> Result<(), OutOfRange> {
        self.store(word, value)?;
        self.window.fence();
        doorbell.ring();
        Ok(())
    }

    pub(super) fn sleeps(&self) -> Result<bool, OutOfRange> {
        Ok(Options::from_bits_retain(self.load(Word::Options)?).contains(Options::SLEEPS))
    }

    /// Loads the words that change. The order matters: an ack belongs to the id before it or a
    /// later one, and the sender stores its two words in the reverse order.
    #[inline]
    pub(super) fn status(&self) -> Result<Status, OutOfRange> {
        Ok(Status {
            id: self.load(Word::Id)?,
            ack: self.load(Word::Ack)?,
            to: self.load(Word::StreamTo)?,
            from: self.load(Word::StreamFrom)?,
        })
    }

    pub(super) fn store_config(&self, config: &Config) -> Result<(), OutOfRange> {
        let options = if config.sleeps { Options::SLEEPS } else { Options::empty() };
        self.store(Word::Options, options.bits())?;
        self.store(Word::Owner, config.owner)?;
        TERMS
            .iter()
            .zip(terms(&config.layout))
            .try_for_each(|(term, value)| self.store(term.1, value))
    }

    pub(super) fn layout(&self) -> Result<Layout, OutOfRange> {
        Ok(Layout::asymmetric(self.load(Word::RingAToB)?, self.load(Word::RingBToA)?)
            .with_line(self.load(Word::Line)?)
            .with_align(self.load(Word::Align)?))
    }

    /// Checks that the block describes `layout`.
    pub(super) fn compare(&self, layout: &Layout) -> Result<(), crate::Error> {
        for (&(field, word), ours) in TERMS.iter().zip(terms(layout)) {
            let theirs = self.load(word)?;
            if theirs != ours {
                return Err(crate::Error::Mismatch(crate::Mismatch { field, ours, theirs }));
            }
        }
        Ok(())
    }
}

/// The words that both sides must have alike.
const TERMS: [(Field, Word); 7] = [
    (Field::Magic, Word::Magic),
    (Field::Version, Word::Version),
    (Field::Features, Word::Required),
    (Field::Line, Word::Line),
    (Field::Align, Word::Align),
    (Field::RingAToB, Word::RingAToB),
    (Field::RingBToA, Word::RingBToA),
];

/// The values of [`TERMS`].
fn terms(layout: &Layout) -> [u32; 7] {
    let (first, second) = (layout.ring(Side::A), layout.ring(Side::B));
    [
        u32::from_le_bytes(MAGIC),
        VERSION,
        0,
        first.line(),
        first.align(),
        first.size(),
        second.size(),
    ]
}

/// A copy of the words of a block that change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Status {
    pub(super) id: u32,
    pub(super) ack: u32,
    pub(super) from: u32,
    pub(super) to: u32,
}

impl Status {
    /// Whether this side is ready for an epoch with the side whose id is `other`.
    pub(super) fn is_ready_for(&self, other: u32) -> bool {
        self.id & ID != 0 && self.ack == other | READY
    }

    /// Whether its ring has been emptied for that epoch.
    pub(super) fn streams_to(&self, other: u32) -> bool {
        (self.from & ID, self.to & ID) == (self.id & ID, other)
    }

    pub(super) fn receiver_closed(&self) -> bool {
        self.id & CLOSED != 0
    }

    pub(super) fn sender_closed(&self) -> bool {
        self.to & CLOSED != 0
    }
}
