//! The receiving half, which also runs the handshake.
//!
//! 1. To start, store `ack = 0`, then the layout, then a new `id`.
//! 2. Whenever the peer's id changes, stop using the ring and acknowledge that id.
//! 3. Once the peer acknowledges ours and the layouts match, rewind the cursor and add `READY`.
//! 4. Both `READY` means connected. The ring is read once the peer's sender has emptied it.
//!
//! A held frame borrows this half, so none is held when step 2 lets the peer reuse the ring.

use super::block::Blocks;
use super::format::{CLOSED, ID, LEFT, READY, Status, Word};
use super::identity::Identity;
use super::{Epoch, Sender};
use crate::port::{Doorbell, NoDoorbell, Window};
use crate::ring::{Consume, Consumer, Inlet};
use crate::{Cause, Error, Reset, Violation};

/// The receiving half of a [`Channel`](super::Channel). [`Consume`] has its operations.
///
/// Dropping it gives the peer's sender [`Error::Closed`]. This side's sender can go on until the
/// epoch ends, and then gets the same error.
#[derive(Debug)]
pub struct Receiver<W: Window, D: Doorbell = NoDoorbell> {
    consumer: Consumer<W, D>,
    pub(super) own: Identity,
    /// The peer's block, as last acted on.
    peer: Status,
    state: State,
}

/// The other half of a channel that has not been split, whose epoch ends with this one's.
type Follower<'a, W, D> = Option<&'a mut Sender<W, D>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    /// The peer's id is acknowledged.
    Seen,
    /// And the cursor is rewound.
    Ready,
    /// And the peer is ready too.
    Connected,
    /// And its sender has emptied the ring.
    Streaming,
}

impl<W: Window, D: Doorbell> Receiver<W, D> {
    /// A receiver whose block shows `own`.
    #[inline]
    pub(super) fn new(consumer: Consumer<W, D>, own: Identity) -> Self {
        // Without an id, the rest means nothing. Zeros would take a call of `memset`.
        let peer = Status { id: 0, ack: own.id(), from: own.id(), to: own.id() };
        Self { consumer, own, peer, state: State::Seen }
    }

    /// Moves the handshake on, or checks that the peer is still the same. Takes bounded time.
    ///
    /// # Errors
    /// See [the module](super#errors). It reports [`Error::Closed`] only when every message has
    /// been received.
    pub fn poll(&mut self) -> Result<Epoch, Error> {
        if self.is_replaced() {
            return Err(Error::Closed);
        }
        self.connect(None)?;
        if self.is_finished() { Err(Error::Closed) } else { Ok(self.ids()) }
    }

    /// Like [`poll`](Self::poll), but asks nothing of the peer: the epoch, if connected.
    pub fn epoch(&self) -> Option<Epoch> {
        (self.state >= State::Connected).then(|| self.ids())
    }

    /// Whether this side may sleep until the handshake needs another [`poll`](Self::poll), for
    /// which the peer always rings. A half that only runs the handshake uses this, not
    /// [`arm_recv`](Consume::arm_recv), which is false for good once the peer's sender has closed.
    #[must_use]
    pub fn arm_poll(&self) -> bool {
        self.own.sleeps() && self.peer_status() == self.peer
    }

    /// Ends the epoch and starts a new handshake. The sender gets [`Error::Reset`] in its turn.
    ///
    /// If a newer channel has been started on this side, this takes the side back from it.
    pub fn reset(&mut self) {
        self.acknowledge();
        self.start_handshake();
    }

    /// Publishes what has been consumed, and starts a new handshake.
    pub(super) fn end_epoch(&mut self) {
        self.consumer.publish();
        self.start_handshake();
    }

    fn start_handshake(&mut self) {
        self.peer.id = 0;
        self.state = State::Seen;
        self.own.announce(&Blocks::new(&self.consumer.end));
    }

    #[inline(always)]
    fn blocks(&self) -> Blocks<'_, W, D> {
        Blocks::new(&self.consumer.end)
    }

    #[inline]
    fn peer_status(&self) -> Status {
        self.blocks().peer_status()
    }

    pub(super) fn connect(&mut self, sender: Follower<'_, W, D>) -> Result<(), Error> {
        self.step(self.peer_status(), sender)
    }

    /// The epoch, once connected.
    pub(super) fn ids(&self) -> Epoch {
        Epoch { local: self.own.id(), peer: self.peer.id & ID }
    }

    /// Acts on a copy of the peer's block.
    fn step(&mut self, peer: Status, sender: Follower<'_, W, D>) -> Result<(), Error> {
        let known = core::mem::replace(&mut self.peer, peer);
        let (was_connected, peer_id) = (self.state >= State::Connected, peer.id & ID);
        let is_new = peer_id != known.id & ID;
        if is_new {
            self.consumer.publish();
            self.state = State::Seen;
            self.consumer.end.doorbell.on_new_peer();
            self.blocks().store_and_ring(Word::Ack, peer_id);
        }
        let was_cut_off = is_new && was_connected;
        if !was_cut_off && self.advance(peer, was_connected)? {
            return Ok(());
        }
        if !was_connected {
            return Err(Error::NotConnected);
        }
        Err(Error::Reset(Reset { cause: Cause::Peer, confirmed: sender.map_or(0, Sender::stop) }))
    }

    /// Takes steps 3 and 4, or starts again. Returns whether this side is connected.
    #[inline]
    fn advance(&mut self, peer: Status, was_connected: bool) -> Result<bool, Error> {
        let (id, peer_id) = (self.own.id(), peer.id & ID);
        if self.state == State::Seen && peer_id != 0 && peer.ack & ID == id {
            self.own.check_peer(&self.blocks())?;
            self.consumer.start(self.blocks().peer_sleeps());
            self.state = State::Ready;
            self.blocks().store_and_ring(Word::Ack, peer_id | READY);
        }
        if self.state == State::Seen || !peer.is_ready_for(id) {
            // If connected, the peer has begun to restart. If our id is gone, something has wiped
            // the block, such as the start-up code of a peer that keeps the region in `.bss`.
            if was_connected || self.blocks().own_word(Word::Id) != id {
                self.end_epoch();
            }
        } else if !peer.streams_to(id) {
            self.state = self.state.max(State::Connected);
        } else if peer.from & LEFT == 0 {
            self.state = State::Streaming;
        } else {
            self.end_epoch();
        }
        Ok(self.state >= State::Connected)
    }

    /// [`Inlet::refresh`].
    #[inline]
    pub(super) fn look(&mut self, sender: Follower<'_, W, D>) -> Result<(), Error> {
        self.consumer.acknowledge();
        // The ring is read after the block, so all that the peer sent before it left comes first.
        let peer = self.peer_status();
        let needs_step = cfg!(small) || self.state != State::Streaming || peer != self.peer;
        if needs_step && !self.has_frame() {
            self.step(peer, sender)?;
        }
        match (self.has_frame(), peer.sender_closed()) {
            (true, _) => Ok(()),
            (false, true) => Err(Error::Closed),
            (false, false) => Err(Error::WouldBlock),
        }
    }

    /// Returns whether the peer has restarted or reset since this side connected to it.
    #[cfg(feature = "cas")]
    pub(super) fn has_peer_left(&self) -> bool {
        let peer = self.peer_status();
        peer.id & ID != self.peer.id & ID || !peer.is_ready_for(self.own.id())
    }

    /// Returns the consumer, if the peer's sender has emptied the ring for this epoch.
    #[inline(always)]
    pub(super) fn streaming_consumer(&self) -> Option<&Consumer<W, D>> {
        (self.state == State::Streaming).then_some(&self.consumer)
    }

    #[inline]
    fn has_frame(&self) -> bool {
        self.streaming_consumer().is_some_and(Consumer::has_header)
    }

    /// Whether the peer's receiver had closed at the last look.
    pub(super) fn peer_closed(&self) -> bool {
        self.peer.receiver_closed()
    }

    /// Whether the peer's sender had closed at the last look, and left nothing to receive.
    pub(super) fn is_finished(&self) -> bool {
        self.peer.sender_closed() && !self.has_frame()
    }
}

impl<W: Window, D: Doorbell> Consume for Receiver<W, D> {
    type Window = W;
    type Doorbell = D;
}

impl<W: Window, D: Doorbell> Inlet<W, D> for Receiver<W, D> {
    #[inline]
    fn consumer_mut(&mut self) -> &mut Consumer<W, D> {
        &mut self.consumer
    }

    #[inline(always)]
    fn open_consumer(&self) -> Option<&Consumer<W, D>> {
        self.streaming_consumer().filter(|_| !self.is_replaced())
    }

    // A half is often kept apart from the code that starts its side again, as by an interrupt
    // handler. It would then take the new receiver's messages.
    #[inline(always)]
    fn is_replaced(&self) -> bool {
        self.blocks().is_replaced(self.own.boot())
    }

    fn refresh(&mut self) -> Result<(), Error> {
        if self.is_replaced() {
            return Err(Error::Closed);
        }
        self.look(None)
    }

    #[cold]
    fn reject(&mut self, violation: Violation) -> Error {
        if self.is_replaced() {
            return Error::Closed;
        }
        self.end_epoch();
        Error::Reset(Reset { cause: Cause::Violation(violation), confirmed: 0 })
    }

    fn arm_inlet(&self) -> bool {
        let is_closed = self.state >= State::Connected && self.peer.sender_closed();
        !is_closed && self.streaming_consumer().is_none_or(Consumer::arm) && self.arm_poll()
    }
}

impl<W: Window, D: Doorbell> Drop for Receiver<W, D> {
    fn drop(&mut self) {
        if self.consumer.end.doorbell.is_forked_copy() {
            return;
        }
        // In `channel = Channel::new(..)`, the old one is dropped after the new one has started.
        if self.blocks().own_word(Word::Boot) == self.own.boot() {
            self.consumer.publish();
            self.blocks().store_and_ring(Word::Id, self.own.id() | CLOSED);
        }
    }
}
