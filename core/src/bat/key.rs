//! The name of an entry, and of a place in its memory.

use core::fmt;

/// Names one entry of a [`Bat`](super::Bat). Send it to a peer as its [bits](Self::to_bits).
///
/// A generated key is refused once its entry is gone, even after a restart, unless that slot has
/// been used 2²³ − 1 times since or the low 24 bits of the incarnation recur. It is no secret.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u64);

const GENERATION: u32 = 16;
const UNMAPPED: u32 = 39;
const INCARNATION: u32 = 40;

impl Key {
    /// The last generation. They start at 1, as 0 is that of a fixed key.
    pub(crate) const GENERATIONS: u32 = (1 << (UNMAPPED - GENERATION)) - 1;

    /// The well-known key of slot `index`, for [`Bat::insert_at`](super::Bat::insert_at). It names
    /// whatever has that key at the time.
    pub const fn fixed(index: u16) -> Self {
        Self(index as u64)
    }

    pub(crate) fn generate(index: u16, generation: u32, incarnation: u32, mapped: bool) -> Self {
        Self(
            u64::from(index)
                | u64::from(generation & Self::GENERATIONS) << GENERATION
                | u64::from(!mapped) << UNMAPPED
                | u64::from(incarnation) << INCARNATION,
        )
    }

    /// The key with these bits. Any value will do; a wrong one is refused when it is used.
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// Its bits.
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The slot that it names.
    pub const fn index(self) -> usize {
        self.0 as u16 as usize
    }

    /// False if it was generated for memory that has no device address.
    pub const fn is_mapped(self) -> bool {
        self.0 >> UNMAPPED & 1 == 0
    }

    /// A place in its memory: an offset, or a virtual address if the entry has
    /// [`Access::VIRTUAL`](super::Access::VIRTUAL).
    pub const fn at(self, address: u64) -> Remote {
        Remote { key: self, address }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({:#018x})", self.0)
    }
}

/// A place in registered memory, from [`Key::at`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remote {
    /// Which memory.
    pub key: Key,
    /// Where in it.
    pub address: u64,
}
