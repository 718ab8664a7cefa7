//! A received message, still in the ring.
//!
//! A [`Frame`] borrows its consumer, so its space is not freed and no handshake runs while it
//! lives.

use super::consumer::Consumer;
use super::format::Entry;
use crate::Error;
use crate::port::{Doorbell, Window, check_range};

/// A message in the ring, from [`Consume::recv_frame`](super::Consume::recv_frame). Dropping it
/// frees its space.
///
/// The tag and length are private copies. The payload is still shared: a hostile peer can change
/// it between two reads, so read each byte once and check the copy.
#[derive(Debug)]
pub struct Frame<'a, W: Window, D: Doorbell> {
    consumer: &'a mut Consumer<W, D>,
    entry: Entry,
}

impl<'a, W: Window, D: Doorbell> Frame<'a, W, D> {
    #[inline(always)]
    pub(super) fn new(consumer: &'a mut Consumer<W, D>, entry: Entry) -> Self {
        Self { consumer, entry }
    }

    #[inline(always)]
    pub(super) fn window(&self) -> &W {
        &self.consumer.ring.window
    }

    /// Returns the window offset of the payload.
    #[inline(always)]
    pub(super) fn payload_offset(&self) -> usize {
        self.entry.payload
    }

    /// Returns the tag that the message was sent with.
    #[inline]
    pub fn tag(&self) -> u32 {
        self.entry.tag
    }

    /// Returns the length of the payload.
    #[inline]
    pub fn len(&self) -> usize {
        self.entry.len as usize
    }

    /// Returns whether the payload has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entry.len == 0
    }

    /// Fills `buffer` from `offset` in the payload.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if the payload ends first.
    #[inline(always)]
    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        check_range(offset, buffer.len(), self.len())?;
        Ok(self.window().read(self.payload_offset() + offset, buffer)?)
    }

    /// Leaves the message in the ring, to be received again.
    #[inline]
    pub fn leave(self) {
        self.into_entry();
    }

    /// Leaves the message in the ring, and returns where it lies.
    #[inline(always)]
    pub(crate) fn into_entry(self) -> Entry {
        core::mem::ManuallyDrop::new(self).entry
    }
}

impl<W: Window, D: Doorbell> Drop for Frame<'_, W, D> {
    #[inline(always)]
    fn drop(&mut self) {
        self.consumer.consume(self.entry.next);
    }
}
