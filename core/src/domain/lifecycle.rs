//! How endpoints and their epochs begin and end.

use core::mem::take;

use super::books::Books;
use super::peer::{Inbound, Outbound, State};
use super::{Completion, Counter, Domain, Endpoint};
use crate::link::Link;
use crate::scb::{Queue, Scb};
use crate::{Cause, Error, Reset, Violation};

impl<'a, L: Link, B> Domain<'a, L, B> {
    /// Makes the endpoint of `lane`. Later polls connect it, and sends queue until then.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if the link has no such lane, or [`Error::InUse`].
    pub fn create(&mut self, lane: usize) -> Result<Endpoint, Error> {
        let peer = self.books.peers.get_mut(lane).ok_or(Error::OutOfRange)?;
        if peer.state != State::Vacant {
            return Err(Error::InUse);
        }
        self.link.claim(lane, true)?;
        (peer.state, peer.paused, peer.untold, peer.heard_at, peer.counter) =
            (State::Connecting, false, None, None, None);
        self.books.changed = true;
        Ok(Endpoint { lane: lane as u16, generation: peer.generation })
    }

    /// Ends the endpoint, and frees its lane. The peer sees a reset.
    ///
    /// Everything that is queued, unconfirmed or lent, open flushes included, goes to `purged` with
    /// [`Error::Cancelled`]; a queued send that was not tracked has the context 0. Flush first to
    /// be sure that what was sent has arrived.
    ///
    /// A task that a device has been given ends in a [completion](Self::completion) instead,
    /// once the device has let go.
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn destroy(
        &mut self,
        endpoint: Endpoint,
        mut purged: impl FnMut(Completion<B>),
    ) -> Result<(), Error> {
        self.peer(endpoint)?;
        let frames = self.link.reset(endpoint.lane());
        self.confirm(endpoint.lane(), frames);
        let mut tasks = Queue::new();
        self.leave(endpoint.lane(), Error::Cancelled, |books, scb| match books.job(&scb) {
            Some(job) if job.is_exposed => books.complete(scb, Err(Error::Cancelled)),
            _ => tasks.push_back(scb),
        });
        let peer = self.peer(endpoint)?;
        (peer.state, peer.generation) = (State::Vacant, peer.generation.wrapping_add(1));
        self.link.claim(endpoint.lane(), false)?;
        while let Some(completion) = tasks.pop_front().and_then(|scb| self.books.retire(scb)) {
            self.books.statistics.failed += 1;
            purged(Completion { result: Err(Error::Cancelled), ..completion });
        }
        Ok(())
    }

    /// Whether it has an endpoint, a region, or a completion that has not been taken or is yet to
    /// come.
    pub fn is_in_use(&self) -> bool {
        let Books { peers, done, quarantine, .. } = &self.books;
        peers.iter().any(|peer| peer.state != State::Vacant)
            || self.regions.len + done.len() + quarantine.len() > 0
    }

    /// On a wire that loses packets, begins to tell each peer that this side has closed. Dropping
    /// the domain does that too, but only once. Its endpoints there end their epochs, and never
    /// connect again.
    pub fn hang_up(&mut self) {
        self.link.hang_up();
        self.books.changed = true;
    }

    /// Whether polls are still telling a peer on such a wire that an epoch has ended, and how much
    /// this side had taken. That ends with the peer's answer, or after nine tries.
    pub fn is_lingering(&self) -> bool {
        self.link.is_lingering()
    }

    /// Drops the domain, unless it is [in use](Self::is_in_use) or [lingers](Self::is_lingering).
    ///
    /// Dropping it then is safe too, and drops the buffers that it owns. Those that a device has
    /// are leaked if that does not stop.
    ///
    /// # Errors
    /// The domain comes back.
    #[expect(clippy::result_large_err, reason = "there is no heap to put it on")]
    pub fn close(self) -> Result<(), Self> {
        if self.is_in_use() || self.is_lingering() { Err(self) } else { Ok(()) }
    }

    /// Counts each later [completion](Self::completion) of the endpoint in `counter`, as it is
    /// queued. It replaces any other counter.
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn bind(&mut self, endpoint: Endpoint, counter: &'a Counter) -> Result<(), Error> {
        self.peer(endpoint).map(|peer| peer.counter = Some(counter))
    }

    /// Ends the epoch, or gives up on an error, and connects anew. Everything that is queued,
    /// unconfirmed or lent fails. Returns how many messages the peer is known to have taken.
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn reset(&mut self, endpoint: Endpoint) -> Result<u64, Error> {
        self.peer(endpoint)?;
        let (lane, confirmed) = (endpoint.lane(), self.link.reset(endpoint.lane()));
        let error = Error::Reset(Reset { cause: Cause::Local, confirmed });
        let (error, confirmed) = self.count_messages(lane, error, confirmed);
        self.leave(lane, error, |books, scb| books.complete(scb, Err(error)));
        self.peer(endpoint)?.state = State::Connecting;
        Ok(confirmed)
    }

    /// Stops giving the endpoint's messages to the handler. They wait in the link, which in time
    /// holds the sender back, and no other endpoint. Sending goes on.
    ///
    /// When its epoch ends, a paused endpoint reconnects only after a call has returned the error,
    /// so that a caller without a handler cannot miss it.
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn pause(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        self.peer(endpoint).map(|peer| peer.paused = true)
    }

    /// Undoes [`pause`](Self::pause).
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn resume(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        self.peer(endpoint)?.paused = false;
        self.books.changed = true;
        Ok(())
    }

    /// Whether the endpoint was connected at the last poll.
    ///
    /// # Errors
    /// [`Error::NotConnected`] while it connects, or [what a send would give](super#errors).
    pub fn status(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        if self.admit(endpoint)? == State::Connected { Ok(()) } else { Err(Error::NotConnected) }
    }

    /// Whether the peer has stopped, if the platform can tell. Polls ask ten times a second.
    pub fn peer_is_gone(&mut self, endpoint: Endpoint) -> Option<bool> {
        self.link.is_gone(endpoint.lane())
    }

    /// The state of an endpoint that accepts new tasks.
    pub(super) fn admit(&mut self, endpoint: Endpoint) -> Result<State, Error> {
        let peer = self.peer(endpoint)?;
        let error = match (peer.state, peer.error) {
            (State::Draining, Some(error)) => return Err(error),
            (State::Down, Some(error)) => error,
            (state, _) => return Ok(state),
        };
        if let Error::Reset(_) = error {
            peer.state = State::Connecting;
        }
        // Only the first time is news, or a caller that retries could never sleep.
        self.books.changed |= take(&mut peer.unreturned);
        Err(error)
    }

    /// Acts on an error of the link, and returns the one for the call that met it.
    #[cold]
    pub(super) fn refuse(&mut self, endpoint: Endpoint, error: Error, sending: bool) -> Error {
        self.trouble(endpoint.lane(), error, sending);
        self.admit(endpoint).err().unwrap_or(error)
    }

    /// Acts on an error of the link. Those that are about one call change nothing.
    #[cold]
    pub(super) fn trouble(&mut self, lane: usize, error: Error, sending: bool) {
        match error {
            Error::Closed | Error::Unreachable if sending => self.drain(lane, error),
            Error::Reset(reset) => self.end(lane, error, reset.confirmed),
            Error::Mismatch(_) => self.end(lane, error, 0),
            Error::Closed | Error::Unreachable => {
                let frames = self.link.reset(lane);
                self.end(lane, error, frames);
            }
            Error::Violation(violation) => self.reject(lane, violation),
            _ => {}
        }
    }

    fn reject(&mut self, lane: usize, violation: Violation) {
        let confirmed = self.link.reset(lane);
        self.end(
            lane,
            Error::Reset(Reset { cause: Cause::Violation(violation), confirmed }),
            confirmed,
        );
    }

    /// Fails the sends of a peer that has gone, and leaves what it sent to be received.
    fn drain(&mut self, lane: usize, error: Error) {
        // The last things that the peer did may have been to confirm some, and to close.
        let error = match self.link.flush(lane).and_then(|()| self.link.has_room(lane, 0)) {
            Err(Error::Reset(reset)) => {
                return self.end(lane, Error::Reset(reset), reset.confirmed);
            }
            Err(Error::Closed) => Error::Closed,
            _ => error,
        };
        self.confirm(lane, self.link.counts(lane).1);
        self.abandon(lane, error, &mut |books, scb| books.complete(scb, Err(error)));
        if let Some(peer) = self.books.peers.get_mut(lane) {
            peer.state = State::Draining;
        }
    }

    /// Ends the epoch, of whose frames the peer has taken `frames`.
    fn end(&mut self, lane: usize, error: Error, frames: u64) {
        let (error, confirmed) = self.count_messages(lane, error, frames);
        self.leave(lane, error, |books, scb| books.complete(scb, Err(error)));
        if let Some(peer) = self.books.peers.get_mut(lane) {
            (peer.state, peer.untold, peer.unreturned) =
                (State::Down, Some((error, confirmed)), true);
        }
    }

    /// Turns a final count of frames into one of messages, in `error` too.
    fn count_messages(&mut self, lane: usize, error: Error, frames: u64) -> (Error, u64) {
        let confirmed = self.confirm(lane, frames);
        match error {
            Error::Reset(reset) => (Error::Reset(Reset { confirmed, ..reset }), confirmed),
            error => (error, confirmed),
        }
    }

    /// Gives every task to `fail`, and forgets the epoch.
    fn leave(
        &mut self,
        lane: usize,
        error: Error,
        mut fail: impl FnMut(&mut Books<'a, B>, Scb<'a>),
    ) {
        self.abandon(lane, error, &mut fail);
        self.offer.take_if(|offer| offer.lane == lane);
        let Some(peer) = self.books.peers.get_mut(lane) else { return };
        self.books.statistics.resets +=
            u64::from(matches!(peer.state, State::Connected | State::Draining));
        (peer.outbound, peer.heard_at) = (Outbound::default(), None);
        let Inbound { mut lent, assembly, .. } = take(&mut peer.inbound);
        assembly.and_then(|scb| self.books.retire(scb));
        while let Some(scb) = lent.pop_front() {
            fail(&mut self.books, scb);
        }
    }

    /// Gives each task of the sending side to `fail`.
    fn abandon(
        &mut self,
        lane: usize,
        error: Error,
        fail: &mut impl FnMut(&mut Books<'a, B>, Scb<'a>),
    ) {
        let Some(peer) = self.books.peers.get_mut(lane) else { return };
        peer.error = Some(error);
        if matches!(peer.state, State::Connecting | State::Connected) {
            peer.epoch = peer.epoch.wrapping_add(1);
            let outbound = &peer.outbound;
            peer.was_flushed = outbound.is_idle()
                && outbound.confirmed == outbound.sent
                && outbound.accesses.are_flushed();
        }
        // Without the tasks, later frames cannot be told from messages, so the count ends here.
        let counted = Outbound {
            confirmed: peer.outbound.confirmed,
            overhead: u64::MAX,
            ..Outbound::default()
        };
        let Outbound { mut unconfirmed, work, accesses, .. } =
            core::mem::replace(&mut peer.outbound, counted);
        self.link.withdraw(lane);
        // The accesses come first, as a flush must follow those before it.
        let mut tasks: Queue<'a> = accesses.pending;
        core::iter::from_fn(|| unconfirmed.pop_front()).for_each(|scb| tasks.push_back(scb));
        work.into_iter().for_each(|scb| tasks.push_back(scb));
        self.arbiter.purge(lane, |scb| {
            tasks.push_back(scb);
            None
        });
        while let Some(scb) = tasks.pop_front() {
            fail(&mut self.books, scb);
        }
        self.books.changed = true;
    }
}
