//! The operations of a receiving end.

use super::{Consumer, Entry, Frame};
use crate::port::{Doorbell, Window};
use crate::{Error, Violation};

/// What owns a [`Consumer`]: a bare one owns itself, and a channel adds its epoch.
pub(crate) trait Inlet<W: Window, D: Doorbell> {
    fn consumer_mut(&mut self) -> &mut Consumer<W, D>;

    /// The consumer, if its ring is in use.
    fn open_consumer(&self) -> Option<&Consumer<W, D>>;

    /// Returns whether the ring now belongs to another consumer, so that this one must not write.
    #[inline(always)]
    fn is_replaced(&self) -> bool {
        false
    }

    /// With no frame in sight, publishes the progress and looks after the connection. Succeeds if
    /// there is one now.
    fn refresh(&mut self) -> Result<(), Error>;

    /// Answers a violation, and returns the error to report.
    fn reject(&mut self, violation: Violation) -> Error;

    /// Arms the ring if it is in use. Returns whether nothing can happen before the next doorbell.
    fn arm_inlet(&self) -> bool;
}

/// Receiving, on a bare ring, a channel or a channel's receiving half.
///
/// No method blocks.
///
/// # Errors
///
/// | Error | Meaning |
/// |---|---|
/// | [`WouldBlock`](Error::WouldBlock) | The ring is empty |
/// | [`Violation`](Error::Violation) | The producer of a bare ring lied |
/// | Others | The state of the [channel](crate::channel#errors) |
#[expect(private_bounds, reason = "the supertrait seals this one")]
pub trait Consume: Inlet<Self::Window, Self::Doorbell> {
    /// The window that the ring lies in.
    type Window: Window;
    /// The doorbell that wakes the producer.
    type Doorbell: Doorbell;

    /// Whether a message seems to wait. This is one load, to spin on: it neither checks the
    /// message, nor acknowledges earlier ones, nor looks after the connection.
    #[inline]
    fn has_message(&self) -> bool {
        matches!(self.open_consumer(), Some(consumer) if consumer.has_header())
    }

    /// The next message, in place. Dropping it frees its space, so `drop(recv_frame()?)` skips one.
    ///
    /// # Errors
    /// See [the trait](Consume#errors).
    #[inline(always)]
    fn recv_frame(&mut self) -> Result<Frame<'_, Self::Window, Self::Doorbell>, Error> {
        // Unlike the result of `next`, an `Option` of the usual case stays in registers.
        let plain = self.open_consumer().filter(|_| !cfg!(small)).and_then(Consumer::peek_plain);
        let entry = match plain {
            Some(entry) => entry,
            None => next(self)?,
        };
        Ok(Frame { consumer: self.consumer_mut(), entry })
    }

    /// Copies the next message to the start of `buffer`, and returns its tag and length.
    ///
    /// # Errors
    /// [`BufferTooSmall`](Error::BufferTooSmall) leaves the message in the ring. See also
    /// [the trait](Consume#errors).
    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u32, usize), Error> {
        let frame = self.recv_frame()?;
        let (tag, len) = (frame.tag(), frame.len());
        let Some(buffer) = buffer.get_mut(..len) else {
            frame.leave();
            return Err(Error::BufferTooSmall { needed: len });
        };
        frame.read(0, buffer)?;
        Ok((tag, len))
    }

    /// Tells the producer now of every message taken.
    ///
    /// That happens anyway every eighth of the ring, and on finding it empty. Call this before a
    /// long pause if the producer may be waiting in [`flush`](super::Produce::flush).
    #[inline]
    fn acknowledge(&mut self) {
        if !self.is_replaced() {
            self.consumer_mut().acknowledge();
        }
    }

    /// Asks for a doorbell with the next message, and looks again.
    ///
    /// Returns true if the caller may sleep until then; false if it should try to receive. See
    /// [sleeping](crate::channel#sleeping).
    #[must_use]
    fn arm_recv(&mut self) -> bool {
        self.acknowledge();
        !self.is_replaced() && self.arm_inlet()
    }
}

#[cold]
fn next(end: &mut (impl Consume + ?Sized)) -> Result<Entry, Error> {
    if !end.has_message() {
        end.refresh()?;
    }
    end.consumer_mut().peek().map_err(|violation| end.reject(violation))
}
