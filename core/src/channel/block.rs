//! The control blocks: where each word lies, and what it means. See `docs/formats.md`.

use bitflags::bitflags;
use static_assertions::{const_assert, const_assert_eq};

use super::{Config, Layout, Side};
use crate::port::{Doorbell, Placed, Window};
use crate::{Error, Field, Mismatch, ring};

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
    #[derive(Clone, Copy, Debug)]
    pub(super) struct Options: u32 {
        const SLEEPS = 1;
    }
}

pub(super) const fn offset(side: Side, word: Word) -> usize {
    side as usize * STRIDE + word as usize * 4
}

/// One side's control block, in a window that holds it.
pub(super) struct Block<'a, W> {
    window: &'a W,
    start: usize,
}

impl<'a, W> Block<'a, W> {
    #[inline(always)]
    pub(super) fn new(window: &'a W, side: Side) -> Self {
        Self { window, start: offset(side, Word::Magic) }
    }
}

impl<W> Clone for Block<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Block<'_, W> {}

impl<W: Window> Block<'_, W> {
    /// The other side's.
    #[inline]
    pub(super) fn peer(self) -> Self {
        Self { start: self.start ^ STRIDE, ..self }
    }

    #[cfg_attr(small, inline(never))]
    pub(super) fn load(self, word: Word) -> u32 {
        self.window.acquire(self.start + offset(Side::A, word))
    }

    /// Loads a word of this side's own block.
    #[inline]
    pub(super) fn recall(self, word: Word) -> u32 {
        self.window.recall(self.start + offset(Side::A, word))
    }

    #[cfg_attr(small, inline(never))]
    pub(super) fn store(self, word: Word, value: u32) {
        self.window.release(self.start + offset(Side::A, word), value);
    }

    /// Stores a word that the peer may be waiting for.
    pub(super) fn signal(self, word: Word, value: u32, doorbell: &impl Doorbell) {
        self.store(word, value);
        self.window.fence();
        doorbell.ring();
    }

    pub(super) fn sleeps(self) -> bool {
        Options::from_bits_retain(self.load(Word::Options)).contains(Options::SLEEPS)
    }

    /// Loads the words that change. The order matters: an ack belongs to the id before it or a
    /// later one, and the sender stores its two words in the reverse order.
    #[inline]
    pub(super) fn status(self) -> Status {
        Status {
            id: self.load(Word::Id),
            ack: self.load(Word::Ack),
            to: self.load(Word::StreamTo),
            from: self.load(Word::StreamFrom),
        }
    }

    pub(super) fn layout(self) -> Layout {
        Layout::asymmetric(self.load(Word::RingAToB), self.load(Word::RingBToA))
            .with_line(self.load(Word::Line))
            .with_align(self.load(Word::Align))
    }
}

/// What one side shows in its block.
#[derive(Debug)]
pub(super) struct Identity {
    pub(super) id: u32,
    /// The first id, or 0 before it is taken.
    pub(super) boot: u32,
    start: usize,
    options: Options,
    owner: u32,
    layout: Layout,
}

impl Identity {
    #[inline(always)]
    pub(super) fn new(config: Config, id: u32, boot: u32) -> Self {
        let Config { side, layout, sleeps, owner } = config;
        let options = if sleeps { Options::SLEEPS } else { Options::empty() };
        Self { id, boot, start: offset(side, Word::Magic), options, owner, layout }
    }

    #[inline(always)]
    pub(super) fn block<'a, W>(&self, window: &'a W) -> Block<'a, W> {
        Block { window, start: self.start }
    }

    #[inline]
    pub(super) fn sleeps(&self) -> bool {
        self.options.contains(Options::SLEEPS)
    }

    /// Takes a new id, and shows it to the peer.
    pub(super) fn announce(&mut self, window: &impl Window, doorbell: &impl Doorbell) {
        let own = self.block(window);
        // The ack goes first, so that a peer still in the old epoch never sees it start again.
        own.store(Word::Ack, 0);
        // Whoever finds the magic number may rely on these two.
        own.store(Word::Options, self.options.bits());
        own.store(Word::Owner, self.owner);
        for &(field, word) in &TERMS {
            own.store(word, term(&self.layout, field));
        }
        // An id that the peer's ack already names would look accepted.
        let taken = own.peer().load(Word::Ack) & ID;
        loop {
            self.id = self.id.wrapping_add(1) & ID;
            if self.id != 0 && self.id != taken {
                break;
            }
        }
        if self.boot == 0 {
            self.boot = self.id;
            own.store(Word::StreamTo, 0);
        }
        own.store(Word::Boot, self.boot);
        own.signal(Word::Id, self.id, doorbell);
    }

    /// Checks that the peer's block has the same terms.
    pub(super) fn compare(&self, window: &impl Window) -> Result<(), Error> {
        for &(field, word) in &TERMS {
            let (ours, theirs) = (term(&self.layout, field), self.block(window).peer().load(word));
            if theirs != ours {
                return Err(Error::Mismatch(Mismatch { field, ours, theirs }));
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

/// This side's value for one of [`TERMS`].
fn term(layout: &Layout, field: Field) -> u32 {
    match field {
        Field::Magic => u32::from_le_bytes(MAGIC),
        Field::Version => VERSION,
        Field::Line => layout.ring(Side::A).line(),
        Field::Align => layout.ring(Side::A).align(),
        Field::RingAToB => layout.ring(Side::A).size(),
        Field::RingBToA => layout.ring(Side::B).size(),
        _ => 0,
    }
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
