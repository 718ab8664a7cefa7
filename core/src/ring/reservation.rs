//! Room for one frame, written in place.

use super::format::Cursor;
use super::{End, Producer};
use crate::Error;
use crate::port::{Doorbell, Window, check_range};

/// Room for one message, from [`Produce::reserve`](super::Produce::reserve).
///
/// The consumer sees nothing until [`commit`](Self::commit); dropping the reservation sends
/// nothing. Bytes that are committed but never written hold earlier contents of the ring.
#[derive(Debug)]
#[must_use = "nothing is sent until it is committed"]
pub struct Reservation<'a, W, D> {
    pub(super) producer: &'a mut Producer<W, D>,
    pub(super) at: Cursor,
    pub(super) len: u32,
    /// Whether the send after this one must check the connection.
    pub(super) has_peer_changed: bool,
}

impl<W: Window, D: Doorbell> Reservation<'_, W, D> {
    /// The bytes reserved.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.len as usize
    }

    /// Copies `bytes` to `offset` in the payload.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if they would end past the capacity.
    #[inline(always)]
    pub fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        check_range(offset, bytes.len(), self.capacity())?;
        let End { window, shape, .. } = &self.producer.end;
        Ok(window.write(shape.payload(self.at) + offset, bytes)?)
    }

    /// Sends the first `len` bytes, and frees the rest.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if `len` exceeds the capacity. Nothing is sent.
    #[inline(always)]
    pub fn commit(self, tag: u32, len: usize) -> Result<(), Error> {
        check_range(0, len, self.capacity())?;
        let Self { producer, at, has_peer_changed, .. } = self;
        let next = producer.end.shape.after(at, len as u32);
        let word = producer.seal(producer.head, at, tag, len as u32);
        producer.publish(word, next, 1);
        if has_peer_changed {
            producer.forget_room();
        }
        Ok(())
    }
}
