//! The sending half of a channel, which follows the handshake that the receiver runs.
//!
//! [`Sender`] owns the producer and the two stream words of its side's control block.
//!
//! The halves could only stop each other with a fence in every send. Instead the sender finds the
//! epoch in the control blocks, empties its ring for it, and says so in its stream words. The peer
//! reads nothing before that, so a send that was under way when its epoch ended is never seen.

use super::block::Blocks;
use super::format::{CLOSED, Epoch, ID, LEFT, READY, Word};
use crate::port::{Doorbell, NoDoorbell, Window};
use crate::ring::{Produce, Producer, ProducerOwner};
use crate::{Cause, Error, Reset, Violation};

/// The sending half of a [`Channel`](super::Channel). [`Produce`] has its operations.
///
/// Dropping it gives the peer's receiver [`Error::Closed`], after the messages already sent.
#[derive(Debug)]
pub struct Sender<W: Window, D: Doorbell = NoDoorbell> {
    producer: Producer<W, D>,
    /// The epoch that the ring was last emptied for. Ids are never 0, so at first it is none.
    epoch: Epoch,
    state: State,
    boot: u32,
    sleeps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The epoch is over, and the next has not begun.
    Stopped,
    Open,
    /// The epoch goes on, but the peer's receiver is gone.
    Closed,
}

/// The state of the handshake, as a sender reads it from the control blocks.
struct Handshake {
    epoch: Epoch,
    /// The peer is ready for `epoch`.
    peer_ready: bool,
    /// The peer has dropped its receiver.
    peer_closed: bool,
    /// This side has dropped its receiver, so no further epoch will begin.
    receiver_closed: bool,
}

impl<W: Window, D: Doorbell> Sender<W, D> {
    #[inline]
    pub(super) fn new(producer: Producer<W, D>, boot: u32, sleeps: bool) -> Self {
        let epoch = Epoch { local: 0, peer: 0 };
        Self { producer, epoch, state: State::Stopped, boot, sleeps }
    }

    /// Joins the epoch that the receiver has agreed on, or checks that it still holds.
    ///
    /// Takes bounded time.
    ///
    /// # Errors
    /// See [the module](super#errors). Only the receiver reports a mismatch.
    pub fn poll(&mut self) -> Result<Epoch, Error> {
        if self.is_replaced() {
            return Err(Error::Closed);
        }
        let Handshake { epoch, peer_ready, peer_closed, receiver_closed } = self.read_handshake();
        if self.state != State::Stopped && (!peer_ready || epoch != self.epoch) {
            let by_peer = epoch.local == self.epoch.local || epoch.peer != self.epoch.peer;
            let cause = if by_peer { Cause::Peer } else { Cause::Local };
            let confirmed = self.stop();
            return Err(Error::Reset(Reset { cause, confirmed }));
        }
        if peer_ready {
            self.join(epoch, peer_closed);
        }
        match self.status() {
            Err(Error::NotConnected) if receiver_closed => Err(Error::Closed),
            status => status.map(|()| epoch),
        }
    }

    /// Returns the current epoch, if connected, without checking on the peer.
    pub fn epoch(&self) -> Option<Epoch> {
        (self.state != State::Stopped).then_some(self.epoch)
    }

    #[inline(always)]
    fn blocks(&self) -> Blocks<'_, W, D> {
        Blocks::new(&self.producer.ring)
    }

    /// Returns whether this side has started again, so that the ring is another sender's.
    fn is_replaced(&self) -> bool {
        self.blocks().is_replaced(self.boot)
    }

    fn read_handshake(&self) -> Handshake {
        let peer = self.blocks().peer_status();
        // Only the block connects the halves. A peer that forges this word can end or begin an
        // epoch, which it could do with its own words too.
        let own = self.blocks().own_word(Word::Id);
        Handshake {
            epoch: Epoch { local: own & ID, peer: peer.id & ID },
            peer_ready: peer.is_ready_for(own & ID),
            peer_closed: peer.receiver_closed(),
            receiver_closed: own & CLOSED != 0,
        }
    }

    /// Opens the ring for `epoch`, unless that has been done before.
    pub(super) fn join(&mut self, epoch: Epoch, peer_closed: bool) {
        if epoch != self.epoch {
            self.producer.start(self.blocks().peer_sleeps());
            self.epoch = epoch;
            self.state = State::Open;
            self.blocks().store(Word::StreamFrom, epoch.local);
            self.blocks().store_and_ring(Word::StreamTo, epoch.peer);
        }
        if peer_closed && self.state == State::Open {
            self.producer.forget_room();
            self.state = State::Closed;
        }
    }

    /// Leaves the epoch, and returns how many of its messages were confirmed.
    #[cold]
    pub(super) fn stop(&mut self) -> u64 {
        if self.state == State::Stopped {
            return 0;
        }
        self.state = State::Stopped;
        // This half cannot take a new id. If the peer still holds the epoch, this makes it take
        // one.
        self.blocks().store_and_ring(Word::StreamFrom, self.epoch.local | LEFT);
        self.producer.stop()
    }

    pub(super) fn is_open(&self) -> bool {
        self.state == State::Open
    }

    /// Succeeds if the ring was in use when the connection was last checked.
    pub(super) fn status(&self) -> Result<(), Error> {
        match self.state {
            State::Stopped => Err(Error::NotConnected),
            State::Open => Ok(()),
            State::Closed => Err(Error::Closed),
        }
    }
}

impl<W: Window, D: Doorbell> Produce for Sender<W, D> {
    type Window = W;
    type Doorbell = D;
}

impl<W: Window, D: Doorbell> ProducerOwner<W, D> for Sender<W, D> {
    #[inline]
    fn producer(&self) -> &Producer<W, D> {
        &self.producer
    }

    #[inline]
    fn producer_mut(&mut self) -> &mut Producer<W, D> {
        &mut self.producer
    }

    // The receiver may have reconnected long ago. Without this, the sender would hear of it only
    // after filling the ring with messages that nobody will read.
    #[inline(always)]
    fn is_current(&self) -> bool {
        let own_id = |word| self.blocks().own_word(word) & ID;
        own_id(Word::Id) == self.epoch.local && own_id(Word::Ack) == self.epoch.peer
    }

    // The id shows a close. The ack shows a restart, even of a peer that has cleared the region and
    // taken the same id again.
    #[inline(always)]
    fn has_peer_changed(&self) -> bool {
        self.blocks().peer_word_relaxed(Word::Ack) != self.epoch.local | READY
            || self.blocks().peer_word_relaxed(Word::Id) != self.epoch.peer
    }

    fn check_connection(&mut self) -> Result<(), Error> {
        self.poll().map(drop)
    }

    fn on_send_violation(&mut self, violation: Violation) -> Error {
        // The cursor of a newer epoch looks like a violation in this one.
        match self.poll() {
            Err(reset @ Error::Reset(_)) => reset,
            _ if self.is_replaced() => Error::Closed,
            _ => {
                let confirmed = self.stop();
                Error::Reset(Reset { cause: Cause::Violation(violation), confirmed })
            }
        }
    }

    fn may_sleep(&self, arm: impl FnOnce() -> bool) -> bool {
        if !self.sleeps || self.is_replaced() {
            return false;
        }
        match self.state {
            State::Stopped => {
                let now = self.read_handshake();
                let has_new_epoch = now.peer_ready && now.epoch != self.epoch;
                !now.receiver_closed && !has_new_epoch
            }
            State::Open => {
                if !arm() {
                    return false;
                }
                let now = self.read_handshake();
                now.peer_ready && now.epoch == self.epoch && !now.peer_closed
            }
            State::Closed => false,
        }
    }
}

impl<W: Window, D: Doorbell> Drop for Sender<W, D> {
    fn drop(&mut self) {
        if self.producer.ring.doorbell.is_forked_copy() {
            return;
        }
        if self.blocks().own_word(Word::Boot) == self.boot {
            self.blocks().store_and_ring(Word::StreamTo, self.epoch.peer | CLOSED);
        }
    }
}
