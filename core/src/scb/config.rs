//! The sizes of a pool, and the layout of its arena.
//!
//! The bounce buffers come first, then the immediate areas. Sizes saturate and never overflow, so a
//! configuration that is too large is refused when the pool is built.

use crate::ConfigError;

/// Areas and buffers are rounded up to this, so that no two share a cache line.
const CACHE_LINE: usize = 64;
const MAX_BUFFER: usize = 1 << 30;

/// The sizes of a [`Pool`](super::Pool). They are checked when it is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    scbs: usize,
    immediate: usize,
    buffers: usize,
    buffer_size: usize,
    page: usize,
}

impl Config {
    /// Describes a pool of 1 to 65,535 SCBs, with no immediate areas and no bounce buffers.
    pub const fn new(scbs: usize) -> Self {
        Self { scbs, immediate: 0, buffers: 0, buffer_size: 0, page: 4096 }
    }

    /// Gives each SCB an area of its own, of `size` bytes rounded up to 64.
    #[must_use]
    pub const fn with_immediate(self, size: usize) -> Self {
        Self { immediate: round_up(size, CACHE_LINE), ..self }
    }

    /// Adds `count` bounce buffers, at most one for each SCB, of `size` bytes rounded up to 64.
    #[must_use]
    pub const fn with_buffers(self, count: usize, size: usize) -> Self {
        let buffer_size = if count == 0 { 0 } else { round_up(size, CACHE_LINE) };
        Self { buffers: count, buffer_size, ..self }
    }

    /// Sets the alignment of the first bounce buffer, a power of two. The default is 4,096; a chip
    /// without pages saves memory with 64, the least that takes effect.
    #[must_use]
    pub const fn with_page(self, page: usize) -> Self {
        Self { page, ..self }
    }

    /// Returns the number of SCBs.
    pub const fn scbs(&self) -> usize {
        self.scbs
    }

    /// Returns the size of each immediate area.
    pub const fn immediate(&self) -> usize {
        self.immediate
    }

    /// Returns the number of bounce buffers.
    pub const fn buffers(&self) -> usize {
        self.buffers
    }

    /// Returns the size of each bounce buffer.
    pub const fn buffer_size(&self) -> usize {
        self.buffer_size
    }

    /// Returns the longest payload that an SCB can hold.
    pub const fn max_payload(&self) -> usize {
        if self.buffer_size > self.immediate { self.buffer_size } else { self.immediate }
    }

    /// Returns the arena size that is enough at any address, or `usize::MAX` if none is.
    pub const fn arena_size(&self) -> usize {
        match self.used_bytes() {
            0 => 0,
            used => used.saturating_add(self.align() - 1),
        }
    }

    /// Returns the total size of the bounce buffers, which the immediate areas follow.
    pub(super) const fn bounce_bytes(&self) -> usize {
        self.buffers.saturating_mul(self.buffer_size)
    }

    #[inline]
    const fn used_bytes(&self) -> usize {
        self.bounce_bytes().saturating_add(self.scbs.saturating_mul(self.immediate))
    }

    const fn align(&self) -> usize {
        if self.buffers > 0 && self.page > CACHE_LINE { self.page } else { CACHE_LINE }
    }

    /// Checks the sizes, and returns the aligned part of `arena` that the pool uses.
    #[inline(always)]
    pub(super) fn fit_arena<'a>(&self, arena: &'a mut [u8]) -> Result<&'a mut [u8], ConfigError> {
        if !(1..=usize::from(u16::MAX)).contains(&self.scbs) || self.buffers > self.scbs {
            return Err(ConfigError::Count);
        }
        if !self.page.is_power_of_two() || self.max_payload() > MAX_BUFFER {
            return Err(ConfigError::BufferSize);
        }
        let skip = match self.used_bytes() {
            0 => 0,
            _ => arena.as_ptr().addr().wrapping_neg() & (self.align() - 1),
        };
        let needed = skip.saturating_add(self.used_bytes());
        arena.get_mut(skip..needed).ok_or(ConfigError::TooSmall { needed })
    }
}

const fn round_up(size: usize, unit: usize) -> usize {
    match size.checked_next_multiple_of(unit) {
        Some(size) => size,
        None => usize::MAX,
    }
}
