//! The format of a ring: where each word lies, and what it means. See `docs/formats.md`.
//!
//! This module holds no state and writes no memory. Each header that it reads is copied and then
//! checked, so an [`Entry`] always lies within the ring.

use crate::Violation;
use crate::port::{Placed, Window};

/// The number of lines before the frames: one for each end's wake word, and one for the consumer's
/// progress. The wake words are read often and seldom written, and the progress is the reverse.
pub(super) const CONTROL_LINES: u32 = 3;

/// A header is two words: the lap and length, then the tag.
pub(super) const HEADER_SIZE: u32 = 8;
/// The offset of the tag in a header.
pub(super) const TAG: usize = 4;

/// A mask for offsets that are already aligned. It lets the compiler drop that check from accesses.
const WORD_ALIGNED: usize = !3;

pub(super) const LAP: u32 = 1 << 31;
/// The length that marks a skip.
const SKIP: u32 = !LAP;

/// A position in the ring: the lap in the high bit, and a byte offset below it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor(pub(crate) u32);

impl Cursor {
    pub(super) const START: Self = Self(0);

    #[inline]
    pub(super) fn offset(self) -> u32 {
        self.0 & !LAP
    }

    #[inline]
    pub(super) fn lap(self) -> u32 {
        self.0 & LAP
    }

    /// Returns the same offset, one lap on.
    #[inline]
    pub(super) fn lapped(self) -> Self {
        Self(self.0 ^ LAP)
    }

    /// Returns the start of the next lap.
    #[inline]
    pub(super) fn wrapped(self) -> Self {
        Self(self.lap() ^ LAP)
    }

    /// Returns the bytes from here to `later`, which is at least 1 GiB if that is on another lap.
    #[inline]
    pub(super) fn until(self, later: Self) -> u32 {
        later.0.wrapping_sub(self.0)
    }

    /// Returns the first header word of a frame at this position.
    #[inline]
    pub(super) fn frame_word(self, len: u32) -> u32 {
        self.lap() | len
    }

    /// Returns the header word of a skip at this position.
    #[inline]
    pub(super) fn skip_word(self) -> u32 {
        self.lap() | SKIP
    }

    /// Returns a header word that means "no frame yet" at this position.
    #[inline]
    pub(super) fn vacant_word(self) -> u32 {
        self.lap() ^ LAP
    }
}

/// The control words, which precede the frames.
///
/// Bits 0 and 1 of a value count lines back from the frames, and bit 2 is the offset in that line.
#[derive(Clone, Copy)]
pub(super) enum Control {
    /// The count of consumed messages past which the producer wants a doorbell.
    ProducerWake = 3,
    /// The count of sent messages past which the consumer wants a doorbell.
    ConsumerWake = 2,
    /// The consumer's cursor.
    Cursor = 1,
    /// The consumer's count of messages. It runs on from one epoch to the next, so a producer that
    /// reads it late still gets the right count for its own epoch.
    Count = 1 | 4,
}

/// A frame whose header has been copied and checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(super) at: Cursor,
    /// The position after the frame.
    pub(crate) next: Cursor,
    /// The window offset of the payload.
    pub(crate) payload: usize,
    pub(crate) len: u32,
    pub(crate) tag: u32,
}

/// The offsets and sizes of a ring in a window, from a [`Layout`](super::Layout) that is valid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    /// The window offset of the frames, which the control lines precede.
    pub(super) data: u32,
    pub(super) size: u32,
    pub(super) line: u32,
    pub(super) align: u32,
    pub(super) max_payload: u32,
}

impl Geometry {
    #[inline]
    pub(super) fn control(&self, word: Control) -> usize {
        let lines = word as u32 & 3;
        let within = word as u32 & 4;
        (self.data - lines * self.line + within) as usize & WORD_ALIGNED
    }

    #[inline]
    pub(super) fn header(&self, at: Cursor) -> usize {
        (self.data + at.offset()) as usize & WORD_ALIGNED
    }

    #[inline]
    pub(super) fn payload(&self, at: Cursor) -> usize {
        self.header(at) + self.align as usize
    }

    /// Returns the bytes that a frame takes. `len` is at most `max_payload`.
    #[inline]
    pub(super) fn footprint(&self, len: u32) -> u32 {
        (len + 2 * self.align - 1) & self.align.wrapping_neg()
    }

    /// Returns where a frame that follows `head` goes, if it ends by `limit`. `len` is at most
    /// `max_payload`.
    #[inline(always)]
    pub(super) fn place(&self, head: Cursor, len: u32, limit: Cursor) -> Option<Cursor> {
        let footprint = self.footprint(len);
        let mut at = head;
        if head.offset() + footprint > self.size {
            core::hint::cold_path();
            at = head.wrapped();
        }
        (head.until(at) + footprint <= head.until(limit)).then_some(at)
    }

    /// Returns the position after a frame at `at`.
    #[inline(always)]
    pub(super) fn after(&self, at: Cursor, len: u32) -> Cursor {
        let next = Cursor(at.0 + self.footprint(len));
        if next.offset() == self.size { at.wrapped() } else { next }
    }

    /// Returns the position after a frame at `at`, if that is on the same lap.
    #[inline]
    pub(super) fn after_without_wrap(&self, at: Cursor, len: u32) -> Option<Cursor> {
        let footprint = self.footprint(len);
        (at.offset() + footprint < self.size).then(|| Cursor(at.0 + footprint))
    }

    /// Returns whether a header can lie at `at`.
    pub(super) fn is_valid(&self, at: Cursor) -> bool {
        at.offset() < self.size && at.offset() & (self.align - 1) == 0
    }

    /// Returns the bytes from `from` forward to `to`, which is under two laps. Both are valid.
    pub(super) fn distance(&self, from: Cursor, to: Cursor) -> u32 {
        let laps = match (from.lap() == to.lap(), from.offset() <= to.offset()) {
            (true, true) => 0,
            (false, _) => 1,
            (true, false) => 2,
        };
        laps * self.size + to.offset() - from.offset()
    }

    /// Reads the frame at `at` in the usual case: there is one, and it ends before the ring does.
    #[inline(always)]
    pub(super) fn entry_without_wrap(self, window: &impl Window, at: Cursor) -> Option<Entry> {
        let header = self.header(at);
        let len = window.load_acquire(header).ok()? ^ at.lap();
        if len > self.max_payload {
            return None;
        }
        let next = self.after_without_wrap(at, len)?;
        let tag = window.read_word(header + TAG).ok()?;
        Some(Entry { at, next, payload: self.payload(at), len, tag })
    }

    /// Loads the length in the header at `at`. Its high bit is set if no frame is there yet.
    #[inline]
    fn length(&self, window: &impl Window, at: Cursor) -> u32 {
        window.acquire(self.header(at)) ^ at.lap()
    }

    #[inline(always)]
    pub(super) fn has_header(&self, window: &impl Window, at: Cursor) -> bool {
        self.length(window, at) & LAP == 0
    }

    /// Reads the frame whose header has been seen at `at`, or the one behind a skip there.
    #[inline]
    pub(super) fn entry(&self, window: &impl Window, mut at: Cursor) -> Result<Entry, Violation> {
        let mut len = self.length(window, at);
        let mut end = self.size;
        let mut violation = Violation::Length;
        if len == SKIP {
            // A skip is published together with its frame, which ends before it.
            end = at.offset();
            violation = Violation::Skip;
            at = at.wrapped();
            len = self.length(window, at);
        }
        if len > self.max_payload || at.offset() + self.footprint(len) > end {
            return Err(violation);
        }
        let tag = window.get(self.header(at) + TAG);
        Ok(Entry { at, next: self.after(at, len), payload: self.payload(at), len, tag })
    }
}
