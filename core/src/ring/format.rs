//! The bytes of a ring: where each word lies, and what it means. See `docs/formats.md`.

use static_assertions::const_assert;

use super::Layout;
use crate::Violation;
use crate::port::{Placed, Window};

/// The lines before the frames: one for each end's wake word, and one for the consumer's progress.
/// The wake words are read often and seldom written, and the progress is the reverse.
pub(super) const CONTROL_LINES: u32 = 3;

/// A header is two words: the lap and length, then the tag.
pub(super) const HEADER_SIZE: u32 = 8;
pub(super) const TAG: usize = 4;

const LAP: u32 = 1 << 31;
/// The length that marks a skip.
const SKIP: u32 = !LAP;

// Two rings and their control words have 32-bit offsets, and a difference of cursors on different
// laps is never mistaken for a distance.
const_assert!(Layout::MAX_SIZE <= LAP / 2);

/// A place in the ring: the lap in the high bit, and a byte offset below it.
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

    /// The same offset, one lap on.
    #[inline]
    pub(super) fn lapped(self) -> Self {
        Self(self.0 ^ LAP)
    }

    /// The start of the next lap.
    #[inline]
    pub(super) fn wrapped(self) -> Self {
        Self(self.lap() ^ LAP)
    }

    /// The bytes from here to `later` on the same lap; at least 1 GiB if it is on the other.
    #[inline]
    pub(super) fn until(self, later: Self) -> u32 {
        later.0.wrapping_sub(self.0)
    }

    /// The first word of a frame at this place.
    #[inline]
    pub(super) fn frame_word(self, len: u32) -> u32 {
        self.lap() | len
    }

    /// The first word of a skip at this place.
    #[inline]
    pub(super) fn skip_word(self) -> u32 {
        self.lap() | SKIP
    }

    /// A word that says "nothing yet" at this place.
    #[inline]
    pub(super) fn vacant_word(self) -> u32 {
        self.lap() ^ LAP
    }
}

/// The words before the frames. The low two bits count lines back, and the next is an offset.
#[derive(Clone, Copy)]
pub(super) enum Control {
    /// The count of consumed messages past which the producer wants a doorbell.
    ProducerWake = 3,
    /// The count of sent messages past which the consumer wants a doorbell.
    ConsumerWake = 2,
    /// The consumer's cursor.
    Cursor = 1,
    /// The consumer's count of messages. It runs on from one epoch to the next, so a producer that
    /// reads it late still learns the truth about its own.
    Count = 1 | 4,
}

/// A frame whose header has been copied and checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(super) at: Cursor,
    /// The place after the frame.
    pub(crate) next: Cursor,
    /// The window offset of the payload.
    pub(crate) payload: usize,
    pub(crate) len: u32,
    pub(crate) tag: u32,
}

/// A valid [`Layout`] at its place in a window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    /// The window offset of the frames, which the control lines precede.
    pub(super) data: u32,
    pub(super) size: u32,
    pub(super) line: u32,
    pub(super) align: u32,
    pub(super) max_payload: u32,
}

impl Shape {
    #[inline]
    pub(super) fn control(&self, word: Control) -> usize {
        let (lines, within) = (word as u32 & 3, word as u32 & 4);
        (self.data - lines * self.line + within) as usize
    }

    #[inline]
    pub(super) fn header(&self, at: Cursor) -> usize {
        self.data as usize + at.offset() as usize
    }

    #[inline]
    pub(super) fn payload(&self, at: Cursor) -> usize {
        self.header(at) + self.align as usize
    }

    /// The bytes that a frame takes. `len` is at most `max_payload`.
    #[inline]
    pub(super) fn footprint(&self, len: u32) -> u32 {
        (len + 2 * self.align - 1) & self.align.wrapping_neg()
    }

    /// Where a frame that follows `head` goes, if it ends by `limit`. `len` is at most
    /// `max_payload`.
    #[inline(always)]
    pub(super) fn place(&self, head: Cursor, len: u32, limit: Cursor) -> Option<Cursor> {
        let (footprint, mut at) = (self.footprint(len), head);
        if head.offset() + footprint > self.size {
            core::hint::cold_path();
            at = head.wrapped();
        }
        (head.until(at) + footprint <= head.until(limit)).then_some(at)
    }

    /// The place after a frame at `at`.
    #[inline]
    pub(super) fn after(&self, at: Cursor, len: u32) -> Cursor {
        let next = Cursor(at.0 + self.footprint(len));
        if next.offset() == self.size { at.wrapped() } else { next }
    }

    /// The place after a frame at `at`, if that is on the same lap.
    #[inline]
    pub(super) fn plainly_after(&self, at: Cursor, len: u32) -> Option<Cursor> {
        let footprint = self.footprint(len);
        (at.offset() + footprint < self.size).then(|| Cursor(at.0 + footprint))
    }

    /// Whether a header can lie at `at`.
    pub(super) fn is_valid(&self, at: Cursor) -> bool {
        at.offset() < self.size && at.offset() & (self.align - 1) == 0
    }

    /// The bytes from `from` forward to `to`, which is under two laps. Both are valid.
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
    pub(super) fn plain_entry(self, window: &impl Window, at: Cursor) -> Option<Entry> {
        let header = self.header(at);
        let len = window.load_acquire(header).ok()? ^ at.lap();
        if len > self.max_payload {
            return None;
        }
        let next = self.plainly_after(at, len)?;
        let tag = window.read_word(header + TAG).ok()?;
        Some(Entry { at, next, payload: self.payload(at), len, tag })
    }

    /// The first word at `at`, less its lap. That leaves the high bit set if nothing is there yet.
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
        let (mut len, mut end, mut violation) =
            (self.length(window, at), self.size, Violation::Length);
        if len == SKIP {
            // A skip is published together with its frame, which ends before it.
            (end, violation, at) = (at.offset(), Violation::Skip, at.wrapped());
            len = self.length(window, at);
        }
        if len > self.max_payload || at.offset() + self.footprint(len) > end {
            return Err(violation);
        }
        let tag = window.get(self.header(at) + TAG);
        Ok(Entry { at, next: self.after(at, len), payload: self.payload(at), len, tag })
    }
}
