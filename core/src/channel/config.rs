//! The configuration of one side of a channel, and where its rings lie in the region.
//!
//! Sizes saturate and never overflow, so a layout that is too large is refused when a side starts.

use super::format::{RINGS_START, Side};
use crate::ConfigError;
use crate::ring::{self, Geometry};

/// The sizes of a channel, which both sides must agree on. The handshake compares them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    a_to_b: ring::Layout,
    b_to_a: u32,
}

impl Layout {
    /// The smallest region that [`fit`](Self::fit) can use.
    pub const MIN_FIT: usize = Self::new(ring::Layout::MAX_LINE).region_size();

    /// Describes two rings of `size` bytes each.
    ///
    /// [`ring::Layout::new`] has the limits and defaults.
    pub const fn new(size: u32) -> Self {
        Self::asymmetric(size, size)
    }

    /// Describes rings of a different size in each direction.
    pub const fn asymmetric(a_to_b: u32, b_to_a: u32) -> Self {
        Self { a_to_b: ring::Layout::new(a_to_b), b_to_a }
    }

    /// Describes the largest two equal rings that fit in `region_size` bytes.
    ///
    /// They have the default line size and alignment. Under [`MIN_FIT`](Self::MIN_FIT), the result
    /// is the smallest two.
    pub const fn fit(region_size: usize) -> Self {
        const LINE: usize = ring::Layout::MAX_LINE as usize;
        const MAX: usize = ring::Layout::MAX_SIZE as usize;
        let size = LINE + region_size.saturating_sub(Self::MIN_FIT) / 2 / LINE * LINE;
        Self::new(if size < MAX { size } else { MAX } as u32)
    }

    /// Sets the line size of both rings; see [`ring::Layout::with_line`].
    #[must_use]
    pub const fn with_line(self, line: u32) -> Self {
        Self { a_to_b: self.a_to_b.with_line(line), ..self }
    }

    /// Sets the alignment of payloads in both rings; see [`ring::Layout::with_align`].
    #[must_use]
    pub const fn with_align(self, align: u32) -> Self {
        Self { a_to_b: self.a_to_b.with_align(align), ..self }
    }

    /// Returns the layout of the ring that `sender` writes.
    pub const fn ring(&self, sender: Side) -> ring::Layout {
        let first = self.a_to_b;
        match sender {
            Side::A => first,
            Side::B => {
                ring::Layout::new(self.b_to_a).with_line(first.line()).with_align(first.align())
            }
        }
    }

    /// Returns the size of the region: both rings, six lines and 256 bytes.
    pub const fn region_size(&self) -> usize {
        self.base(Side::B).saturating_add(self.ring(Side::B).region_size())
    }

    const fn base(&self, sender: Side) -> usize {
        match sender {
            Side::A => RINGS_START,
            Side::B => RINGS_START.saturating_add(self.a_to_b.region_size()),
        }
    }

    /// Checks the sizes, as building a channel does. For a constant, the compiler can do it:
    ///
    /// ```compile_fail,E0080
    /// # use lapwing::channel::Layout;
    /// const LAYOUT: Layout = Layout::asymmetric(1024, 1000);
    /// const _: () = assert!(LAYOUT.check().is_ok());
    /// ```
    ///
    /// # Errors
    /// As for [`ring::Layout::check`].
    pub const fn check(&self) -> Result<(), ConfigError> {
        match self.ring(Side::A).check() {
            Ok(()) => self.ring(Side::B).check(),
            error => error,
        }
    }

    /// Checks the sizes, and that a window of `window_size` bytes holds them.
    #[inline(always)]
    pub(super) fn check_within(&self, window_size: usize) -> Result<(), ConfigError> {
        self.ring(Side::A).check()?;
        self.check_ring(Side::B, window_size)
    }

    /// Checks the sizes of the ring that `sender` writes, and that it ends within `window_size`.
    #[inline(always)]
    pub(super) fn check_ring(&self, sender: Side, window_size: usize) -> Result<(), ConfigError> {
        self.ring(sender).check()?;
        let fits = self.base(sender).saturating_add(self.ring(sender).region_size()) <= window_size;
        if fits { Ok(()) } else { Err(ConfigError::TooSmall { needed: self.region_size() }) }
    }

    /// Returns the geometry of the ring that `sender` writes, once the layout has been checked.
    #[inline(always)]
    pub(super) fn geometry(&self, sender: Side) -> Geometry {
        self.ring(sender).at(self.base(sender))
    }
}

/// The settings that one side of a channel starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    side: Side,
    layout: Layout,
    sleeps: bool,
    owner: u32,
}

impl Config {
    /// Creates the settings of a side that may sleep.
    pub const fn new(side: Side, layout: Layout) -> Self {
        Self { side, layout, sleeps: true, owner: 0 }
    }

    /// Promises never to sleep, which spares the peer a fence for each message. The `arm_` methods
    /// then always return false. The peer chooses for itself.
    #[must_use]
    pub const fn polling(self) -> Self {
        Self { sleeps: false, ..self }
    }

    /// Publishes a process id for this side, for the peer and for debuggers. Firmware leaves it at
    /// 0.
    ///
    /// A process refuses to take over a side that was left open with an owner of 0.
    #[must_use]
    pub const fn with_owner(self, owner: u32) -> Self {
        Self { owner, ..self }
    }

    /// Returns which side these settings are for.
    pub const fn side(&self) -> Side {
        self.side
    }

    /// Returns the layout of the channel.
    pub const fn layout(&self) -> Layout {
        self.layout
    }

    /// Returns whether this side may sleep.
    pub const fn sleeps(&self) -> bool {
        self.sleeps
    }

    pub(super) const fn owner(&self) -> u32 {
        self.owner
    }
}
