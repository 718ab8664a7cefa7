//! The state of a ring's consumer: where the next frame is, and what progress is published.
//!
//! [`Consumer`] owns the tail and the message count. What it publishes never runs ahead of them, so
//! the producer never overwrites a frame that has not been consumed.

use super::format::{Control, Cursor, Entry};
use super::layout::Layout;
use super::shared::SharedRing;
use crate::port::{Doorbell, NoDoorbell, Placed, Window};
use crate::{ConfigError, Violation};

/// The receiving end of a bare ring. [`Consume`](super::Consume) has its operations.
#[derive(Debug)]
pub struct Consumer<W, D = NoDoorbell> {
    pub(crate) ring: SharedRing<W, D>,
    /// Where the next header is.
    tail: Cursor,
    /// The messages taken, counted on from the value found at the start.
    count: u32,
    /// The value of `tail` that was last published to the producer.
    published_tail: Cursor,
    /// The value of `count` that was last published to the producer.
    published_count: u32,
}

impl<W: Window> Consumer<W> {
    /// Creates the consumer of an empty ring at the start of `window`, for a producer that polls.
    ///
    /// # Errors
    /// The layout is invalid or does not fit.
    pub fn new(window: W, layout: Layout) -> Result<Self, ConfigError> {
        Self::build(window, NoDoorbell, layout, false)
    }
}

impl<W: Window, D: Doorbell> Consumer<W, D> {
    /// Creates the consumer of an empty ring, for a producer that sleeps until `doorbell` rings.
    ///
    /// # Errors
    /// The layout is invalid or does not fit.
    pub fn with_doorbell(window: W, doorbell: D, layout: Layout) -> Result<Self, ConfigError> {
        Self::build(window, doorbell, layout, true)
    }

    fn build(
        window: W,
        doorbell: D,
        layout: Layout,
        peer_sleeps: bool,
    ) -> Result<Self, ConfigError> {
        let geometry = layout.place_in(&window)?;
        let mut consumer = Self::stopped(SharedRing::new(window, doorbell, geometry, 0));
        consumer.start(peer_sleeps);
        Ok(consumer)
    }

    /// Creates a consumer that has not touched the ring.
    #[inline(always)]
    pub(crate) fn stopped(ring: SharedRing<W, D>) -> Self {
        Self {
            ring,
            tail: Cursor::START,
            count: 0,
            published_tail: Cursor::START,
            published_count: 0,
        }
    }

    /// Goes back to the start of the ring.
    pub(crate) fn start(&mut self, peer_sleeps: bool) {
        self.count = self.ring.window.acquire_own(self.ring.geometry.control(Control::Count));
        self.tail = Cursor::START;
        self.published_tail = self.tail;
        self.published_count = self.count;
        self.ring.peer_sleeps = peer_sleeps;
        self.ring.store(Control::Cursor, self.tail.0);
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

    /// Returns the frame whose header has been seen.
    #[inline]
    pub(super) fn peek(&self) -> Result<Entry, Violation> {
        self.ring.geometry.entry(&self.ring.window, self.tail)
    }

    /// Returns the next frame, unless it is at the wrap.
    #[inline(always)]
    pub(super) fn peek_without_wrap(&self) -> Option<Entry> {
        self.ring.geometry.entry_without_wrap(&self.ring.window, self.tail)
    }

    #[inline]
    pub(crate) fn has_header(&self) -> bool {
        self.ring.geometry.has_header(&self.ring.window, self.tail)
    }

    /// Moves past the frame that `peek` found, which ends at `next`.
    #[inline]
    pub(crate) fn consume(&mut self, next: Cursor) {
        self.tail = next;
        self.count = self.count.wrapping_add(1);
        // Batches keep the progress line from bouncing between the cores.
        if self.published_tail.until(self.tail) >= self.ring.geometry.size / 8 {
            self.publish();
        }
    }

    /// Returns whether a consumed frame has yet to be published.
    #[inline]
    fn has_unpublished(&self) -> bool {
        self.count != self.published_count
    }

    /// Publishes the progress, without the cost of a call if there is none.
    #[inline(always)]
    pub(crate) fn acknowledge(&mut self) {
        if self.has_unpublished() {
            self.publish();
        }
    }

    /// Publishes the cursor and count to the producer, if they have moved.
    #[inline(never)]
    pub(crate) fn publish(&mut self) {
        if self.has_unpublished() {
            let before = self.published_count;
            self.published_tail = self.tail;
            self.published_count = self.count;
            self.ring.store(Control::Cursor, self.tail.0);
            self.ring.store(Control::Count, self.count);
            self.ring.wake(Control::ProducerWake, before);
        }
    }

    /// Asks for a doorbell with the next frame. Returns whether the ring is still empty.
    pub(crate) fn arm(&self) -> bool {
        self.ring.arm(Control::ConsumerWake, self.count);
        !self.has_header()
    }
}
