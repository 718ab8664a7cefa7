//! The epochs of a lane without shared memory. `docs/formats.md` has the protocol.

use crate::{Cause, Error, Reset};

/// The id after `id`. The step is large and odd, so that a boot counter does not soon reach an id
/// that a reset has used.
pub(super) fn next_id(id: u32) -> u32 {
    id.wrapping_add(0x9E37_79B9).max(1)
}

/// One lane's handshake, and its counts of frames. The lane forgets what else it knows of an epoch
/// whenever a call here ends one.
#[derive(Debug)]
pub(super) struct Handshake {
    /// The ids of the two sides. The peer's is 0 until it has said hello.
    pub(super) id: u32,
    pub(super) peer_id: u32,
    pub(super) connected: bool,
    pub(super) hello_due: bool,
    pub(super) sent: u64,
    pub(super) confirmed: u64,
    /// The end of an epoch, until it has been reported.
    ended: Option<Reset>,
}

impl Handshake {
    pub(super) const fn new(incarnation: u32) -> Self {
        Self {
            id: if incarnation == 0 { 1 } else { incarnation },
            peer_id: 0,
            connected: false,
            hello_due: true,
            sent: 0,
            confirmed: 0,
            ended: None,
        }
    }

    /// Leaves the epoch, and returns how many of its frames were confirmed.
    fn leave(&mut self) -> u64 {
        let next = Self { peer_id: self.peer_id, ended: self.ended, ..Self::new(self.id) };
        core::mem::replace(self, next).confirmed
    }

    /// Returns the frames confirmed. For the caller, an epoch lasts until its end is reported.
    pub(super) fn confirmed_frames(&self) -> u64 {
        self.ended.map_or(self.confirmed, |reset| reset.confirmed)
    }

    /// Takes a new id, which ends the epoch for the peer too. Returns the frames confirmed.
    pub(super) fn reset(&mut self) -> u64 {
        self.id = next_id(self.id);
        let confirmed = self.leave();
        self.ended.take().map_or(confirmed, |reset| reset.confirmed)
    }

    /// Like `reset`, for a reason that is yet to be reported.
    pub(super) fn fail(&mut self, cause: Cause) {
        let report = self.ended.map(|reset| reset.cause).or(self.connected.then_some(cause));
        let confirmed = self.reset();
        self.ended = report.map(|cause| Reset { cause, confirmed });
    }

    /// Reports an end once, and otherwise whether the lane is connected.
    #[inline]
    pub(super) fn status(&mut self) -> Result<(), Error> {
        match self.ended.take() {
            Some(reset) => Err(Error::Reset(reset)),
            None if self.connected => Ok(()),
            None => Err(Error::NotConnected),
        }
    }

    pub(super) fn has_news(&self) -> bool {
        self.ended.is_some()
    }

    /// Acts on a hello from `peer_id` to `to`. Returns whether it has ended the epoch.
    pub(super) fn greet(&mut self, peer_id: u32, to: u32, peer_connected: bool) -> bool {
        let is_new = peer_id != self.peer_id;
        if is_new {
            let connected = self.connected;
            let confirmed = self.leave();
            self.ended =
                self.ended.or(connected.then_some(Reset { cause: Cause::Peer, confirmed }));
            self.peer_id = peer_id;
        }
        self.connected |= to == self.id && peer_id != 0;
        self.hello_due |= to != self.id || !peer_connected;
        is_new
    }

    /// Whether a packet for `to` is of this epoch.
    #[inline]
    pub(super) fn is_current(&self, to: u32) -> bool {
        to == self.id && self.connected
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
