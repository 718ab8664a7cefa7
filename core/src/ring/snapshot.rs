//! A look at a ring from outside, for debugging.

use super::format::{Control, Cursor, Shape};
use crate::Violation;
use crate::port::{Observer, Placed, Window};

/// A ring as a third party sees it, from [`channel::Snapshot`](crate::channel::Snapshot).
///
/// The consumer reports its progress in batches, so it may already have taken some of the frames
/// that count as waiting here. A ring in use can change under the reader.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The consumer's published cursor.
    pub consumer: Position,
    /// The place after the last waiting frame.
    pub producer: Position,
    /// The bytes between the two.
    pub fill: u32,
    /// How many frames are waiting.
    pub waiting: u32,
    /// Why the walk stopped early, if it did.
    pub violation: Option<Violation>,
    shape: Shape,
}

/// A place in a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// Bytes from the start of the frames.
    pub offset: u32,
    /// The cursor's high bit, which flips on each lap.
    pub lap: bool,
}

/// A frame that waits in a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiting {
    /// Where its header is.
    pub position: Position,
    /// Its tag.
    pub tag: u32,
    /// The length of its payload.
    pub len: usize,
    /// The window offset of its payload. On a cached window, read it with [`Window::load_any`].
    pub payload: usize,
}

impl Position {
    fn new(cursor: Cursor) -> Self {
        Self { offset: cursor.offset(), lap: cursor.lap() != 0 }
    }

    fn cursor(self) -> Cursor {
        if self.lap { Cursor(self.offset).lapped() } else { Cursor(self.offset) }
    }
}

impl Snapshot {
    /// Walks the ring for at most one lap.
    pub(crate) fn read(window: &impl Window, shape: Shape) -> Self {
        let window = &Observer(window);
        let start = Cursor(window.acquire(shape.control(Control::Cursor)));
        let (mut at, mut fill, mut waiting) = (start, 0, 0);
        let violation = loop {
            if !shape.is_valid(at) {
                break Some(Violation::Cursor);
            }
            if !shape.has_header(window, at) {
                break None;
            }
            let next = match shape.entry(window, at) {
                Ok(entry) => entry.next,
                Err(violation) => break Some(violation),
            };
            let filled = fill + shape.distance(at, next);
            if filled > shape.size {
                break Some(Violation::Length);
            }
            (at, fill, waiting) = (next, filled, waiting + 1);
        };
        let (consumer, producer) = (Position::new(start), Position::new(at));
        Self { consumer, producer, fill, waiting, violation, shape }
    }

    /// The waiting frames, oldest first, read again from `window`.
    pub fn frames<'a, W: Window>(
        &self,
        window: &'a W,
    ) -> impl Iterator<Item = Waiting> + use<'a, W> {
        let (shape, mut at) = (self.shape, self.consumer.cursor());
        (0..self.waiting).map_while(move |_| {
            let entry = shape.is_valid(at).then(|| shape.entry(&Observer(window), at))?.ok()?;
            at = entry.next;
            Some(Waiting {
                position: Position::new(entry.at),
                tag: entry.tag,
                len: entry.len as usize,
                payload: entry.payload,
            })
        })
    }
}
