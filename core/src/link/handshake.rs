//! The hello handshake of the datagram and NIC links; see `docs/formats.md`.
//!
//! Their devices keep packets in order and never repeat one, so a hello with a new id can end an
//! epoch at once. [`Handshake`] owns the ids and the frame counts of one lane. The lane must forget
//! what else it knows of an epoch whenever a call here ends one.

use super::epoch::Epochs;
use crate::{Cause, Error};

/// One lane's connection state, and its counts of frames.
#[derive(Debug)]
pub(super) struct Handshake {
    epochs: Epochs,
    /// The peer's id; 0 until it has said hello.
    pub(super) peer_id: u32,
    pub(super) connected: bool,
    /// A hello must be sent before anything else.
    pub(super) hello_due: bool,
    /// The frames sent in this epoch.
    pub(super) sent: u64,
    /// How many of those the peer has taken.
    pub(super) confirmed: u64,
}

impl Handshake {
    pub(super) const fn new(incarnation: u32) -> Self {
        let epochs = Epochs::new(incarnation);
        Self { epochs, peer_id: 0, connected: false, hello_due: true, sent: 0, confirmed: 0 }
    }

    /// This side's id.
    #[inline]
    pub(super) fn id(&self) -> u32 {
        self.epochs.id()
    }

    /// Leaves the epoch. If it had connected, its end is to be reported with `cause`.
    fn leave(&mut self, cause: Cause) {
        if self.connected {
            self.epochs.record_end(cause, self.confirmed);
        }
        *self = Self { epochs: self.epochs, peer_id: self.peer_id, ..Self::new(0) };
    }

    /// Returns the frames confirmed. For the caller, an epoch lasts until its end is reported.
    pub(super) fn confirmed_frames(&self) -> u64 {
        self.epochs.confirmed(self.confirmed)
    }

    /// Ends the epoch at the domain's request. Returns the frames confirmed.
    pub(super) fn reset(&mut self) -> u64 {
        self.fail(Cause::Local);
        self.epochs.discard_end(0)
    }

    /// Ends the epoch, for a `cause` that the next call reports.
    pub(super) fn fail(&mut self, cause: Cause) {
        self.leave(cause);
        self.epochs.advance();
    }

    /// Reports the end of an epoch once, and otherwise whether the lane is connected.
    #[inline]
    pub(super) fn status(&mut self) -> Result<(), Error> {
        self.epochs.report_end()?;
        if self.connected { Ok(()) } else { Err(Error::NotConnected) }
    }

    pub(super) fn has_unreported_end(&self) -> bool {
        self.epochs.has_unreported_end()
    }

    /// Acts on a hello from `peer_id` to `to`. Returns whether it has ended the epoch.
    pub(super) fn greet(&mut self, peer_id: u32, to: u32, peer_connected: bool) -> bool {
        let is_new = peer_id != self.peer_id;
        if is_new {
            self.leave(Cause::Peer);
            self.peer_id = peer_id;
        }
        self.connected |= to == self.id() && peer_id != 0;
        self.hello_due |= to != self.id() || !peer_connected;
        is_new
    }

    /// Whether a packet for `to` is of this epoch.
    #[inline]
    pub(super) fn is_current(&self, to: u32) -> bool {
        to == self.id() && self.connected
    }

    /// Notes that the peer has taken `more` frames. Returns false if that many were not sent.
    #[inline]
    pub(super) fn confirm(&mut self, more: u64) -> bool {
        let is_possible = more <= self.sent - self.confirmed;
        self.confirmed += if is_possible { more } else { 0 };
        is_possible
    }

    /// Whether the peer has taken every frame.
    #[inline]
    pub(super) fn is_flushed(&self) -> bool {
        self.sent == self.confirmed
    }
}
