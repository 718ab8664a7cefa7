//! Payloads as slices, where the peer is [`Trusted`].
//!
//! This is the only place where a ring forms a reference into shared memory.
#![allow(unsafe_code)]

use super::frame::Frame;
use super::reservation::Reservation;
use crate::port::{Doorbell, Trusted, Window};

impl<W: Window, D: Doorbell> Reservation<'_, Trusted<W>, D> {
    /// Returns the reserved bytes, which hold earlier contents of the ring.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        // SAFETY: the range is initialised memory of the window. A peer that follows the protocol
        // stays out of it until the commit, which ends this borrow.
        unsafe { &mut *self.window().range(self.payload_offset(), self.capacity()) }
    }
}

impl<W: Window, D: Doorbell> Frame<'_, Trusted<W>, D> {
    /// Returns the payload, without copying it.
    #[inline]
    pub fn as_slice(&self) -> &[u8] {
        // SAFETY: the range is initialised memory of the window. A peer that follows the protocol
        // writes it again only after this side has published a later cursor or joined a new epoch,
        // and both need the consumer, which the frame borrows.
        unsafe { &*self.window().range(self.payload_offset(), self.len()) }
    }
}
