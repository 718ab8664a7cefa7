//! The receiving half, which also runs the handshake.
//!
//! 1. To start, store `ack = 0`, then the layout, then a new `id`.
//! 2. Whenever the peer's id changes, stop using the ring and acknowledge that id.
//! 3. Once the peer acknowledges ours and the layouts match, rewind the cursor and add `READY`.
//! 4. Both `READY` means connected. The ring is read once the peer's sender has emptied it.
//!
//! A held frame borrows this half, so none is held when step 2 lets the peer reuse the ring.

use super::block::{Block, CLOSED, ID, LEFT, READY, Status, Word};
use super::{Config, Epoch, Side};
use crate::port::{Doorbell, NoDoorbell, Window};
use crate::ring::{Consume, Consumer, Entry, Inlet};
use crate::{Cause, Error, Reset, Violation};

/// The receiving half of a [`Channel`](super::Channel). [`Consume`] has its operations.
///
/// Dropping it gives the peer's sender [`Error::Closed`]. This side's sender can go on until the
/// epoch ends, and then gets the same error.
#[derive(Debug)]
pub struct Receiver<W: Window, D: Doorbell = NoDoorbell> {
    consumer: Consumer<W, D>,
    config: Config,
    pub(super) id: u32,
    /// The first id, or 0 before it is taken.
    pub(super) boot: u32,
    /// The peer's block, as last acted on.
    peer: Status,
    state: State,
}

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
    pub(super) fn boot(consumer: Consumer<W, D>, config: Config) -> Result<Self, Error> {
        let own = Block { window: &consumer.window, side: config.side };
        let id = own.recall(Word::Id)?;
        // The ack goes first, so that a peer still in the old epoch never sees it start again.
        own.store(Word::Ack, 0)?;
        own.store(Word::StreamTo, 0)?;
        let mut receiver =
            Self { consumer, config, id, boot: 0, peer: Status::default(), state: State::Seen };
        receiver.announce()?;
        Ok(receiver)
    }

    /// Moves the handshake on, or checks that the peer is still the same. Takes bounded time.
    ///
    /// # Errors
    /// See [the module](super#errors). It reports [`Error::Closed`] only when every message has
    /// been received.
    pub fn poll(&mut self) -> Result<Epoch, Error> {
        let epoch = self.connect()?;
        if self.is_finished() { Err(Error::Closed) } else { Ok(epoch) }
    }

    /// Like [`poll`](Self::poll), but asks nothing of the peer: the epoch, if connected.
    pub fn epoch(&self) -> Option<Epoch> {
        (self.state >= State::Connected)
            .then_some(Epoch { local: self.id, peer: self.peer.id & ID })
    }

    /// Ends the epoch and starts a new handshake. The sender gets [`Error::Reset`] in its turn.
    pub fn reset(&mut self) {
        self.consumer.publish();
        // The block's offsets were checked at the start.
        let _ = self.announce();
    }

    fn block(&self, side: Side) -> Block<'_, W> {
        Block { window: &self.consumer.window, side }
    }

    #[inline]
    fn peer_status(&self) -> Result<Status, Error> {
        Ok(self.block(self.config.side.peer()).status()?)
    }

    fn signal(&self, word: Word, value: u32) -> Result<(), Error> {
        Ok(self.block(self.config.side).signal(word, value, &self.consumer.doorbell)?)
    }

    /// Takes a new id.
    fn announce(&mut self) -> Result<(), Error> {
        self.peer = Status::default();
        self.state = State::Seen;
        let own = self.block(self.config.side);
        own.store(Word::Ack, 0)?;
        own.store_config(&self.config)?;
        // An id that the peer's ack already names would look accepted.
        let taken = self.block(self.config.side.peer()).load(Word::Ack)? & ID;
        let mut id = self.id;
        loop {
            id = id.wrapping_add(1) & ID;
            if id != 0 && id != taken {
                break;
            }
        }
        let boot = if self.boot == 0 { id } else { self.boot };
        own.store(Word::Boot, boot)?;
        (self.id, self.boot) = (id, boot);
        self.signal(Word::Id, id)
    }

    pub(super) fn connect(&mut self) -> Result<Epoch, Error> {
        self.step(self.peer_status()?)
    }

    /// Acts on a copy of the peer's block.
    fn step(&mut self, peer: Status) -> Result<Epoch, Error> {
        const BY_PEER: Error = Error::Reset(Reset { cause: Cause::Peer, confirmed: 0 });
        let known = core::mem::replace(&mut self.peer, peer);
        let connected = self.state >= State::Connected;
        let peer_id = peer.id & ID;

        if peer_id != known.id & ID {
            self.consumer.publish();
            self.state = State::Seen;
            self.signal(Word::Ack, peer_id)?;
            if connected {
                return Err(BY_PEER);
            }
        }
        if self.state == State::Seen && peer_id != 0 && peer.ack & ID == self.id {
            let block = self.block(self.config.side.peer());
            block.compare(&self.config.layout)?;
            self.consumer.start(block.sleeps()?)?;
            self.state = State::Ready;
            self.signal(Word::Ack, peer_id | READY)?;
        }
        if self.state == State::Seen || !peer.is_ready_for(self.id) {
            // If connected, the peer has begun to restart. If our id is gone, something has wiped
            // the block, such as the start-up code of a peer that keeps the region in `.bss`.
            if connected || self.block(self.config.side).recall(Word::Id)? != self.id {
                self.reset();
            }
            return Err(if connected { BY_PEER } else { Error::NotConnected });
        }
        if !peer.streams_to(self.id) {
            self.state = self.state.max(State::Connected);
        } else if peer.from & LEFT == 0 {
            self.state = State::Streaming;
        } else {
            self.reset();
            return Err(if connected { BY_PEER } else { Error::NotConnected });
        }
        Ok(Epoch { local: self.id, peer: peer_id })
    }

    /// Ends the epoch because the peer broke the protocol.
    #[cold]
    pub(super) fn fail(&mut self, violation: Violation) -> Error {
        self.reset();
        Error::Reset(Reset { cause: Cause::Violation(violation), confirmed: 0 })
    }

    /// Whether the peer's receiver had closed at the last look.
    pub(super) fn peer_closed(&self) -> bool {
        self.peer.receiver_closed()
    }

    /// Whether the peer's sender had closed at the last look, and left nothing to receive.
    pub(super) fn is_finished(&self) -> bool {
        self.peer.sender_closed() && matches!(self.peek(), Err(Error::WouldBlock))
    }

    /// Whether this side sleeps at all, and has acted on all that the peer's block says.
    pub(super) fn may_sleep(&self) -> bool {
        self.config.sleeps && self.peer_status() == Ok(self.peer)
    }

    fn peek(&self) -> Result<Entry, Error> {
        self.open_consumer().map_or(Err(Error::WouldBlock), Consumer::peek)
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
        (self.state == State::Streaming).then_some(&self.consumer)
    }

    #[inline(never)]
    fn next(&mut self) -> Result<Entry, Error> {
        self.consumer.publish();
        // The ring is read after the block, so all that the peer sent before it left comes first.
        let peer = self.peer_status()?;
        let mut found = self.peek();
        if matches!(found, Err(Error::WouldBlock))
            && (self.state != State::Streaming || peer != self.peer)
        {
            self.step(peer)?;
            found = self.peek();
        }
        match found {
            Err(Error::WouldBlock) if peer.sender_closed() => Err(Error::Closed),
            Err(Error::Violation(violation)) => Err(self.fail(violation)),
            found => found,
        }
    }

    fn arm_inlet(&self) -> bool {
        let blocked = match self.state {
            State::Seen | State::Ready => true,
            State::Connected => !self.peer.sender_closed(),
            State::Streaming => {
                !self.peer.sender_closed() && self.config.sleeps && self.consumer.arm()
            }
        };
        blocked && self.may_sleep()
    }
}

impl<W: Window, D: Doorbell> Drop for Receiver<W, D> {
    fn drop(&mut self) {
        // In `channel = Channel::new(..)`, the old one is dropped after the new one has started.
        if self.block(self.config.side).recall(Word::Boot) == Ok(self.boot) {
            self.consumer.publish();
            let _ = self.signal(Word::Id, self.id | CLOSED);
        }
    }
}
