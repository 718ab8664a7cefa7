//! The bytes of a ring: where each word lies, and what it means. See `docs/formats.md`.

use static_assertions::const_assert;

use super::Layout;
use crate::port::Window;
use crate::{Error, Violation};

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
pub(crate) struct Cursor(pub(super) u32);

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

/// A frame whose header has been copied and checked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Entry {
    pub(super) at: Cursor,
    /// The place after the frame.
    pub(super) next: Cursor,
    /// The window offset of the payload.
    pub(crate) payload: usize,
    pub(super) len: u32,
    pub(super) tag: u32,
}

#[cfg(feature = "cas")]
impl Entry {
    /// A payload at this offset, for a link that has no ring.
    #[inline]
    pub(crate) fn at(payload: usize) -> Self {
        Self { payload, ..Self::default() }
    }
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
    /// The count of consumed messages past which the producer wants a doorbell.
    #[inline]
    pub(super) fn producer_wake(&self) -> usize {
        (self.data - 3 * self.line) as usize
    }

    /// The count of sent messages past which the consumer wants a doorbell.
    #[inline]
    pub(super) fn consumer_wake(&self) -> usize {
        (self.data - 2 * self.line) as usize
    }

    /// The consumer's cursor.
    #[inline]
    pub(super) fn cursor(&self) -> usize {
        (self.data - self.line) as usize
    }

    /// The consumer's count of messages. It runs on from one epoch to the next, so a producer that
    /// reads it late still learns the truth about its own.
    #[inline]
    pub(super) fn count(&self) -> usize {
        self.cursor() + 4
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

    /// Whether a frame at `at` would end within the ring. `len` is at most `max_payload`.
    #[inline]
    pub(super) fn holds(&self, at: Cursor, len: u32) -> bool {
        at.offset() + self.footprint(len) <= self.size
    }

    /// Where a frame that follows `head` goes, if it ends by `limit`.
    #[inline(always)]
    pub(super) fn place(&self, head: Cursor, len: u32, limit: Cursor) -> Option<Cursor> {
        if self.holds(head, len) {
            return (self.footprint(len) <= head.until(limit)).then_some(head);
        }
        core::hint::cold_path();
        let start = head.wrapped();
        (limit.lap() == start.lap() && self.footprint(len) <= limit.offset()).then_some(start)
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

    /// Reads the frame at `at`, or the one behind a skip there.
    #[inline]
    pub(super) fn entry(&self, window: &impl Window, mut at: Cursor) -> Result<Entry, Error> {
        let mut len = window.load_acquire(self.header(at))? ^ at.lap();
        if len & LAP != 0 {
            return Err(Error::WouldBlock);
        }
        if len == SKIP {
            // A skip is published together with its frame, which ends before it.
            let skip = at;
            at = skip.wrapped();
            len = window.load_acquire(self.header(at))? ^ at.lap();
            if len > self.max_payload || self.footprint(len) > skip.offset() {
                return Err(Violation::Skip.into());
            }
        } else if len > self.max_payload || !self.holds(at, len) {
            return Err(Violation::Length.into());
        }
        let tag = window.read_word(self.header(at) + TAG)?;
        Ok(Entry { at, next: self.after(at, len), payload: self.payload(at), len, tag })
    }
}
