//! The receiving calls, written once for a bare ring, a channel and a channel's receiving half.
//!
//! This module holds no state. The connection is checked only when the ring is empty, so messages
//! come before the error that ends their epoch.

use super::consumer::Consumer;
use super::format::Entry;
use super::frame::Frame;
use crate::port::{Doorbell, Window};
use crate::{Error, Violation};

/// The owner of a [`Consumer`], which decides whether its ring may be used.
///
/// A bare consumer is its own owner. A channel adds the state of its connection.
pub(crate) trait ConsumerOwner<W: Window, D: Doorbell> {
    fn consumer_mut(&mut self) -> &mut Consumer<W, D>;

    /// Returns the consumer, if its ring is in use.
    fn open_consumer(&self) -> Option<&Consumer<W, D>>;

    /// Returns whether the ring now belongs to another consumer, so that this one must not write.
    #[inline(always)]
    fn is_replaced(&self) -> bool {
        false
    }

    /// Publishes the progress and checks the connection, once the ring is found empty. Succeeds if
    /// a frame has arrived meanwhile.
    fn poll_empty(&mut self) -> Result<(), Error>;

    /// Handles the producer's violation of the protocol, and returns the error to report.
    fn on_receive_violation(&mut self, violation: Violation) -> Error;

    /// Arms the ring if it is in use. Returns whether the caller may sleep until a doorbell.
    fn arm_consumer(&self) -> bool;
}

/// The calls that receive messages on a bare ring, a channel or a channel's receiving half.
///
/// No method blocks.
///
/// # Errors
///
/// | Error | Meaning |
/// |---|---|
/// | [`WouldBlock`](Error::WouldBlock) | The ring is empty |
/// | [`Violation`](Error::Violation) | The producer of a bare ring broke the protocol |
/// | Others | The state of the [channel](crate::channel#errors) |
#[expect(private_bounds, reason = "the supertrait seals this one")]
pub trait Consume: ConsumerOwner<Self::Window, Self::Doorbell> {
    /// The window that the ring lies in.
    type Window: Window;
    /// The doorbell that wakes the producer.
    type Doorbell: Doorbell;

    /// Returns whether a message seems to be waiting, cheaply enough to spin on.
    ///
    /// It does not check the message or the connection, nor acknowledge earlier messages.
    #[inline]
    fn has_message(&self) -> bool {
        matches!(self.open_consumer(), Some(consumer) if consumer.has_header())
    }

    /// Receives the next message in place, without copying it.
    ///
    /// Dropping the frame frees its space, so `drop(recv_frame()?)` skips one.
    ///
    /// # Errors
    /// See [the trait](Consume#errors).
    #[inline(always)]
    fn recv_frame(&mut self) -> Result<Frame<'_, Self::Window, Self::Doorbell>, Error> {
        // A build for size leaves out this inlined fast path. Its `Option` stays in registers.
        let fast =
            self.open_consumer().filter(|_| !cfg!(small)).and_then(Consumer::peek_without_wrap);
        let entry = match fast {
            Some(entry) => entry,
            None => peek_slow(self)?,
        };
        Ok(Frame::new(self.consumer_mut(), entry))
    }

    /// Copies the next message to the start of `buffer`, and returns its tag and length.
    ///
    /// # Errors
    /// [`BufferTooSmall`](Error::BufferTooSmall) leaves the message in the ring. See also
    /// [the trait](Consume#errors).
    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u32, usize), Error> {
        let frame = self.recv_frame()?;
        let tag = frame.tag();
        let len = frame.len();
        let Some(buffer) = buffer.get_mut(..len) else {
            frame.leave();
            return Err(Error::BufferTooSmall { needed: len });
        };
        frame.read(0, buffer)?;
        Ok((tag, len))
    }

    /// Confirms every message taken so far to the producer.
    ///
    /// That happens anyway every eighth of the ring, and on finding it empty. Call this before a
    /// long pause if the producer may be waiting in [`flush`](super::Produce::flush).
    #[inline]
    fn acknowledge(&mut self) {
        if !self.is_replaced() {
            self.consumer_mut().acknowledge();
        }
    }

    /// Asks for a doorbell with the next message, and checks once more.
    ///
    /// Returns true if the caller may sleep until then; false if it should try to receive. See
    /// [sleeping](crate::channel#sleeping).
    #[must_use]
    fn arm_recv(&mut self) -> bool {
        self.acknowledge();
        !self.is_replaced() && self.arm_consumer()
    }
}

/// Finds the next frame on the general path, which handles wrapping, an empty ring and the
/// handshake. A receiver that polls spends its time here, so it is not `cold`.
#[cfg_attr(not(small), inline(never))]
fn peek_slow(receiver: &mut (impl Consume + ?Sized)) -> Result<Entry, Error> {
    if !receiver.has_message() {
        receiver.poll_empty()?;
    }
    receiver.consumer_mut().peek().map_err(|violation| receiver.on_receive_violation(violation))
}

impl<W: Window, D: Doorbell> Consume for Consumer<W, D> {
    type Window = W;
    type Doorbell = D;
}

impl<W: Window, D: Doorbell> ConsumerOwner<W, D> for Consumer<W, D> {
    #[inline]
    fn consumer_mut(&mut self) -> &mut Self {
        self
    }

    #[inline(always)]
    fn open_consumer(&self) -> Option<&Self> {
        Some(self)
    }

    fn poll_empty(&mut self) -> Result<(), Error> {
        self.publish();
        Err(Error::WouldBlock)
    }

    fn on_receive_violation(&mut self, violation: Violation) -> Error {
        violation.into()
    }

    fn arm_consumer(&self) -> bool {
        self.arm()
    }
}
