//! What the fuzz targets share.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arbitrary::Arbitrary;
use lapwing::port::{Window, Words};
use lapwing::{channel, ring};

/// Any valid layout that is small enough to wrap often.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Sizes {
    lines: u8,
    line: u8,
    align: u8,
}

impl Sizes {
    /// The layout of one ring.
    pub fn ring(self) -> ring::Layout {
        let line = 8 << (self.line % 3);
        let align = (8 << (self.align % 3)).min(line);
        ring::Layout::new(line * (4 + u32::from(self.lines % 28))).with_line(line).with_align(align)
    }

    /// The layout of a channel of two such rings.
    pub fn channel(self) -> channel::Layout {
        let ring = self.ring();
        channel::Layout::new(ring.size()).with_line(ring.line()).with_align(ring.align())
    }
}

/// Shared memory.
pub struct Ram(Vec<AtomicU32>);

impl Ram {
    /// `size` bytes that hold `fill` in each word.
    pub fn new(size: usize, fill: u32) -> Self {
        Self((0..size / 4).map(|_| AtomicU32::new(fill)).collect())
    }

    /// A window on all of it.
    pub fn window(&self) -> Words<'_> {
        Words::new(&self.0)
    }

    /// A copy of its words.
    pub fn save(&self) -> Vec<u32> {
        self.0.iter().map(|word| word.load(Relaxed)).collect()
    }

    /// Puts back what [`save`](Self::save) returned.
    pub fn restore(&self, words: &[u32]) {
        self.0.iter().zip(words).for_each(|(word, &saved)| word.store(saved, Relaxed));
    }

    /// Overwrites a word.
    pub fn scribble(&self, Scribble { word, value }: Scribble) {
        let offset = usize::from(word) % self.0.len() * 4;
        let old = self.window().load_acquire(offset).unwrap();
        let new = match value {
            Value::Any(value) => value,
            Value::Small(value, flag) => u32::from(value) | u32::from(flag) << 31,
            Value::Nudged(step) => old.wrapping_add_signed(step.into()),
            Value::Flipped => old ^ 1 << 31,
        };
        self.window().store_release(offset, new).unwrap();
    }
}

/// A change to one word.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Scribble {
    word: u16,
    value: Value,
}

/// Most of these are near enough to the truth to get past the first check.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Value {
    Any(u32),
    Small(u8, bool),
    Nudged(i8),
    Flipped,
}

/// A payload that differs for each `seed`, and some of whose words look like headers.
pub fn payload(seed: u32, len: usize) -> Vec<u8> {
    let words = (0..).map(|at: u32| if at.is_multiple_of(2) { seed << 31 } else { seed ^ at });
    words.flat_map(u32::to_le_bytes).take(len).collect()
}
