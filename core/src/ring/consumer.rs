//! The consumer's books: where the next frame is, and what the producer has been told.

use super::format::{Control, Cursor, Entry};
use super::{Consume, End, Inlet, Layout};
use crate::port::{Doorbell, NoDoorbell, Placed, Window};
use crate::{ConfigError, Error, Violation};

/// The receiving end of a bare ring. [`Consume`] has its operations.
#[derive(Debug)]
pub struct Consumer<W, D = NoDoorbell> {
    pub(crate) end: End<W, D>,
    /// Where the next header is.
    tail: Cursor,
    /// The messages taken, counted on from the value found at the start.
    count: u32,
    /// `tail` and `count` as the producer knows them.
    published: (Cursor, u32),
}

impl<W: Window> Consumer<W> {
    /// The consumer of an empty ring at the start of `window`, for a producer that polls.
    ///
    /// # Errors
    /// The layout is invalid or does not fit.
    pub fn new(window: W, layout: Layout) -> Result<Self, ConfigError> {
        Self::build(window, NoDoorbell, layout, false)
    }
}

impl<W: Window, D: Doorbell> Consumer<W, D> {
    /// Like [`new`](Consumer::new), for a producer that sleeps until `doorbell` rings.
    ///
    /// # Errors
    /// The layout is invalid or does not fit.
    pub fn with_doorbell(window: W, doorbell: D, layout: Layout) -> Result<Self, ConfigError> {
        Self::build(window, doorbell, layout, true)
    }

    fn build(window: W, doorbell: D, layout: Layout, wakes: bool) -> Result<Self, ConfigError> {
        let shape = layout.place_in(&window)?;
        let mut consumer = Self::stopped(End::new(window, doorbell, shape, 0));
        consumer.start(wakes);
        Ok(consumer)
    }

    /// A consumer that has not touched the ring.
    #[inline(always)]
    pub(crate) fn stopped(end: End<W, D>) -> Self {
        Self { end, tail: Cursor::START, count: 0, published: (Cursor::START, 0) }
    }

    /// Goes back to the start of the ring.
    pub(crate) fn start(&mut self, wakes: bool) {
        self.count = self.end.window.recall(self.end.shape.control(Control::Count));
        self.tail = Cursor::START;
        self.published = (self.tail, self.count);
        self.end.wakes = wakes;
        self.end.store(Control::Cursor, self.tail.0);
    }

    /// Returns where the oldest unconsumed frame is.
    #[cfg(feature = "cas")]
    pub(super) fn tail(&self) -> Cursor {
        self.tail
    }

    /// Returns the running count of consumed frames.
    #[cfg(feature = "cas")]
    pub(super) fn count(&self) -> u32 {
        self.count
    }

    /// The frame whose header has been seen.
    #[inline]
    pub(super) fn peek(&self) -> Result<Entry, Violation> {
        self.end.shape.entry(&self.end.window, self.tail)
    }

    /// The next frame, unless it is at the wrap.
    #[inline(always)]
    pub(super) fn peek_plain(&self) -> Option<Entry> {
        self.end.shape.plain_entry(&self.end.window, self.tail)
    }

    #[inline]
    pub(crate) fn has_header(&self) -> bool {
        self.end.shape.has_header(&self.end.window, self.tail)
    }

    /// Moves past the frame that `peek` found, which ends at `next`.
    #[inline]
    pub(crate) fn take(&mut self, next: Cursor) {
        self.tail = next;
        self.count = self.count.wrapping_add(1);
        // Batches keep the progress line from bouncing between the cores.
        if self.published.0.until(self.tail) >= self.end.shape.size / 8 {
            self.publish();
        }
    }

    /// Whether the producer has yet to be told of a frame.
    #[inline]
    fn is_ahead(&self) -> bool {
        self.count != self.published.1
    }

    /// Like [`publish`](Self::publish), but makes no call if there is nothing to publish.
    #[inline]
    pub(crate) fn acknowledge(&mut self) {
        if self.is_ahead() {
            self.publish();
        }
    }

    /// Tells the producer of every frame taken.
    #[inline(never)]
    pub(crate) fn publish(&mut self) {
        if self.is_ahead() {
            let (_, before) = core::mem::replace(&mut self.published, (self.tail, self.count));
            self.end.store(Control::Cursor, self.tail.0);
            self.end.store(Control::Count, self.count);
            self.end.wake(Control::ProducerWake, before);
        }
    }

    /// Asks for a doorbell with the next frame. Returns whether the ring is still empty.
    pub(crate) fn arm(&self) -> bool {
        self.end.arm(Control::ConsumerWake, self.count);
        !self.has_header()
    }
}

impl<W: Window, D: Doorbell> Consume for Consumer<W, D> {
    type Window = W;
    type Doorbell = D;
}

impl<W: Window, D: Doorbell> Inlet<W, D> for Consumer<W, D> {
    #[inline]
    fn consumer_mut(&mut self) -> &mut Self {
        self
    }

    #[inline(always)]
    fn open_consumer(&self) -> Option<&Self> {
        Some(self)
    }

    fn refresh(&mut self) -> Result<(), Error> {
        self.publish();
        Err(Error::WouldBlock)
    }

    fn reject(&mut self, violation: Violation) -> Error {
        violation.into()
    }

    fn arm_inlet(&self) -> bool {
        self.arm()
    }
}
