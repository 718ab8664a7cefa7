//! Payloads as slices, where the peer is [`Trusted`].
#![allow(unsafe_code)]

use super::{End, Frame, Reservation};
use crate::port::{Doorbell, Trusted, Window};

impl<W: Window, D: Doorbell> Reservation<'_, Trusted<W>, D> {
    /// The reserved bytes, which hold earlier contents of the ring.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        let End { window, shape, .. } = &self.producer.end;
        // SAFETY: the range is initialised memory of the window. A peer that follows the protocol
        // stays out of it until the commit, which ends this borrow.
        unsafe { &mut *window.range(shape.payload(self.at), self.capacity()) }
    }
}

impl<W: Window, D: Doorbell> Frame<'_, Trusted<W>, D> {
    /// The payload.
    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: the range is initialised memory of the window. A peer that follows the protocol
        // writes it again only after this side has published a later cursor or joined a new epoch,
        // and both need the consumer, which the frame borrows.
        unsafe { &*self.consumer.end.window.range(self.entry.payload, self.len()) }
    }
}
