//! A received message, still in the ring.

use super::{Consumer, Entry};
use crate::Error;
use crate::port::{Doorbell, Window, check_range};

/// A message in the ring, from [`Consume::recv_frame`](super::Consume::recv_frame). Dropping it
/// frees its space.
///
/// The tag and length are private copies. The payload is still shared: a peer that lies can change
/// it between two reads, so read each byte once and check the copy.
#[derive(Debug)]
pub struct Frame<'a, W: Window, D: Doorbell> {
    pub(super) consumer: &'a mut Consumer<W, D>,
    pub(super) entry: Entry,
}

impl<W: Window, D: Doorbell> Frame<'_, W, D> {
    /// The tag that the message was sent with.
    #[inline]
    pub fn tag(&self) -> u32 {
        self.entry.tag
    }

    /// The length of the payload.
    #[inline]
    pub fn len(&self) -> usize {
        self.entry.len as usize
    }

    /// Whether the payload has no bytes.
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
        Ok(self.consumer.end.window.read(self.entry.payload + offset, buffer)?)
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
        self.consumer.take(self.entry.next);
    }
}
