//! The sizes that both ends of a ring agree on.
//!
//! A [`Layout`] may hold any numbers. Only one that has been checked becomes a [`Geometry`].

use static_assertions::const_assert;

use super::format::{CONTROL_LINES, Geometry, HEADER_SIZE, LAP};
use crate::ConfigError;
use crate::port::Window;

/// The sizes that both ends of a ring agree on. They are checked when an end is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    size: u32,
    line: u32,
    align: u32,
}

// Two rings and their control words have 32-bit offsets, and a difference of cursors on different
// laps is never mistaken for a distance.
const_assert!(Layout::MAX_SIZE <= LAP / 2);

impl Layout {
    pub(crate) const MAX_LINE: u32 = 128;
    pub(crate) const MAX_SIZE: u32 = 1 << 30;

    /// Describes a ring of `size` bytes, with 128-byte lines and payloads aligned to 8.
    ///
    /// The size is a multiple of the line size, from four times the alignment to 1 GiB.
    pub const fn new(size: u32) -> Self {
        Self { size, line: Self::MAX_LINE, align: HEADER_SIZE }
    }

    /// Sets the line size: a power of two from 8 to 128, and no less than either end's cache line.
    ///
    /// No line has two writers, provided that the window starts on a line.
    #[must_use]
    pub const fn with_line(self, line: u32) -> Self {
        Self { line, ..self }
    }

    /// Sets the alignment of payloads: a power of two from 8 to the line size.
    ///
    /// A frame takes this many bytes for its header, and its payload is padded to a multiple.
    #[must_use]
    pub const fn with_align(self, align: u32) -> Self {
        Self { align, ..self }
    }

    /// Returns the number of bytes that hold frames.
    pub const fn size(&self) -> u32 {
        self.size
    }

    /// Returns the line size.
    pub const fn line(&self) -> u32 {
        self.line
    }

    /// Returns the alignment of payloads.
    pub const fn align(&self) -> u32 {
        self.align
    }

    /// Returns the longest payload.
    ///
    /// With its header it is half the ring, so it always fits a drained one.
    pub const fn max_payload(&self) -> usize {
        ((self.size / 2) & self.align.wrapping_neg()).saturating_sub(self.align) as usize
    }

    /// Returns the bytes of shared memory that the ring takes: its size and three lines.
    pub const fn region_size(&self) -> usize {
        self.line.saturating_mul(CONTROL_LINES).saturating_add(self.size) as usize
    }

    /// Checks that no line of the cache that `window` maintains would have two writers.
    #[inline]
    pub(crate) fn check_cache(&self, window: &impl Window) -> Result<(), ConfigError> {
        let size = window.line_size()?;
        // With no cache to maintain, this is false at compile time.
        if size > self.line.max(1) as usize { Err(ConfigError::CacheLine { size }) } else { Ok(()) }
    }

    /// Checks that the ring fits at the start of `window`, and returns its geometry there.
    pub(super) fn place_in(&self, window: &impl Window) -> Result<Geometry, ConfigError> {
        self.check_cache(window)?;
        self.check()?;
        let needed = self.region_size();
        if needed > window.size() {
            return Err(ConfigError::TooSmall { needed });
        }
        // From here on, no error of the window's words is passed on.
        window.load_own(0).map(|_| self.at(0)).or(Err(ConfigError::Misaligned))
    }

    /// Checks the sizes, as creating a producer or consumer does.
    ///
    /// # Errors
    /// [`ConfigError::Line`], [`ConfigError::Align`] or [`ConfigError::RingSize`].
    // A layout is nearly always a constant, and then no code is left.
    #[inline(always)]
    pub const fn check(&self) -> Result<(), ConfigError> {
        let Self { size, line, align } = *self;
        if !line.is_power_of_two() || line < HEADER_SIZE || line > Self::MAX_LINE {
            return Err(ConfigError::Line);
        }
        if !align.is_power_of_two() || align < HEADER_SIZE || align > line {
            return Err(ConfigError::Align);
        }
        if size & (line - 1) != 0 || size < 4 * align || size > Self::MAX_SIZE {
            return Err(ConfigError::RingSize);
        }
        Ok(())
    }

    /// Returns the geometry of a valid layout at offset `base` of a window that holds it.
    #[inline(always)]
    pub(crate) fn at(&self, base: usize) -> Geometry {
        let Self { size, line, align } = *self;
        let data = base as u32 + CONTROL_LINES * line;
        let max_payload = self.max_payload() as u32;
        Geometry { data, size, line, align, max_payload }
    }
}
