//! The consumer's books: where the next frame is, and what the producer has been told.

use super::format::{Cursor, Entry, Shape};
use super::{Consume, Inlet, Layout};
use crate::port::{Doorbell, NoDoorbell, Window};
use crate::{ConfigError, Error};

/// The receiving end of a bare ring. [`Consume`] has its operations.
#[derive(Debug)]
pub struct Consumer<W, D = NoDoorbell> {
    pub(crate) window: W,
    pub(crate) doorbell: D,
    shape: Shape,
    /// Where the next header is.
    tail: Cursor,
    /// The messages taken, counted on from the value found at the start.
    count: u32,
    /// `tail` and `count` as the producer knows them.
    published: (Cursor, u32),
    /// Whether the producer may sleep, and so needs a fence after each publication.
    wakes: bool,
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
        layout.check_cache(&window)?;
        let shape = layout.place(0, window.size())?;
        let mut consumer = Self::stopped(window, doorbell, shape);
        consumer.start(wakes).or(Err(ConfigError::TooSmall { needed: layout.region_size() }))?;
        Ok(consumer)
    }

    /// A consumer that has not touched the ring.
    pub(crate) fn stopped(window: W, doorbell: D, shape: Shape) -> Self {
        let tail = Cursor::START;
        Self { window, doorbell, shape, tail, count: 0, published: (tail, 0), wakes: false }
    }

    /// Goes back to the start of the ring.
    pub(crate) fn start(&mut self, wakes: bool) -> Result<(), Error> {
        self.count = self.window.load_own(self.shape.count())?;
        self.tail = Cursor::START;
        self.published = (self.tail, self.count);
        self.wakes = wakes;
        Ok(self.window.store_release(self.shape.cursor(), self.tail.0)?)
    }

    /// The next frame.
    #[inline]
    pub(crate) fn peek(&self) -> Result<Entry, Error> {
        self.shape.entry(&self.window, self.tail)
    }

    /// The next frame, unless it is at the wrap.
    #[inline(always)]
    pub(super) fn peek_plain(&self) -> Option<Entry> {
        self.shape.plain_entry(&self.window, self.tail)
    }

    #[inline(always)]
    pub(super) fn has_header(&self) -> bool {
        let word = self.window.load_acquire(self.shape.header(self.tail));
        word.is_ok_and(|word| Cursor(word).lap() == self.tail.lap())
    }

    /// Moves past the frame that `peek` found.
    #[inline(always)]
    pub(crate) fn take(&mut self, entry: Entry) {
        self.tail = entry.next;
        self.count = self.count.wrapping_add(1);
        // Batches keep the progress line from bouncing between the cores.
        if self.published.0.until(self.tail) >= self.shape.size / 8 {
            self.publish_now();
        }
    }

    /// Tells the producer of every frame taken.
    #[inline]
    pub(crate) fn publish(&mut self) {
        if self.count != self.published.1 {
            self.publish_now();
        }
    }

    #[inline(never)]
    fn publish_now(&mut self) {
        let (_, before) = core::mem::replace(&mut self.published, (self.tail, self.count));
        // The offsets were checked against the window at the start, and a frame that is being
        // dropped has nobody to report to.
        let _ = self.window.store_release(self.shape.cursor(), self.tail.0);
        let _ = self.window.store_release(self.shape.count(), self.count);
        if self.wakes {
            self.window.fence();
            if self.window.load_acquire(self.shape.producer_wake()) == Ok(before) {
                self.doorbell.ring();
            }
        }
    }

    /// Asks for a doorbell with the next frame. Returns whether the ring is still empty.
    pub(crate) fn arm(&self) -> bool {
        let armed = self.window.store_release(self.shape.consumer_wake(), self.count).is_ok();
        self.window.fence();
        armed && matches!(self.peek(), Err(Error::WouldBlock))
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

    #[inline(never)]
    fn next(&mut self) -> Result<Entry, Error> {
        self.peek().inspect_err(|_| self.publish())
    }

    fn arm_inlet(&self) -> bool {
        self.arm()
    }
}
