//! The mistakes that the cache simulator reports.

use std::fmt;
use std::ops::Range;

/// A use of a [`SimMemory`](super::SimMemory) that loses data if the caches so choose, whether or
/// not they did.
///
/// Sides are given by their [numbers](super::SimSide::number), and lines by their offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hazard {
    /// Two sides dirtied one line, so a write-back by one can undo the write of the other.
    ///
    /// A line may change hands, if its old writer cleans it and its new one then invalidates it.
    TwoWriters {
        /// The offsets of the cache line.
        line: Range<usize>,
        /// The side whose cache has that line, and then the other.
        sides: [usize; 2],
    },
    /// A side invalidated a line that it had written and not cleaned.
    ///
    /// [`Cached::new`](lapwing::port::Cached::new) does that on purpose, to whatever it finds.
    DirtyInvalidated {
        /// The offsets of the cache line.
        line: Range<usize>,
        /// The number of the side that lost its write.
        side: usize,
    },
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TwoWriters { line, sides: [first, second] } => {
                write!(f, "sides {first} and {second} both wrote to the line at {:#x}", line.start)
            }
            Self::DirtyInvalidated { line, side } => {
                write!(f, "side {side} invalidated its dirty line at {:#x}", line.start)
            }
        }
    }
}
