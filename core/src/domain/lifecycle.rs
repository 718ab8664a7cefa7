//! How endpoints and their epochs begin and end.

use core::mem::{forget, replace, take};

use super::books::Books;
use super::engine::Engine;
use super::peer::{Inbound, Outbound, Peer, State};
use super::{Completion, Counter, Domain, Endpoint};
use crate::link::Link;
use crate::scb::{Queue, Scb};
use crate::{Cause, Error, Reset};

/// How much of an epoch ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Sending,
    All,
}

impl<'a, L: Link, B> Domain<'a, L, B> {
    /// Makes the endpoint of `lane`. Later polls connect it, and sends queue until then.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if the link has no such lane, or [`Error::InUse`].
    pub fn create(&mut self, lane: usize) -> Result<Endpoint, Error> {
        let peer = self.peers.get_mut(lane).ok_or(Error::OutOfRange)?;
        if peer.state != State::Vacant {
            return Err(Error::InUse);
        }
        self.engine.link.claim(lane, true)?;
        (peer.state, peer.paused, peer.untold, peer.heard_at, peer.counter) =
            (State::Connecting, false, false, None, None);
        (peer.lane, self.engine.books.changed) = (lane as u16, true);
        Ok(peer.endpoint())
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
        let (engine, peer) = self.lane(endpoint)?;
        let frames = engine.link.reset(endpoint.lane());
        engine.confirm(peer, frames);
        let mut tasks = Queue::new();
        while let Some(scb) = engine.next_job(peer, Scope::All) {
            if engine.books.jobs.of(&scb).is_exposed {
                engine.complete(peer, scb, Err(Error::Cancelled));
            } else {
                tasks.push_back(scb);
            }
        }
        peer.error = Error::Cancelled;
        engine.abandon(peer, Scope::All);
        (peer.state, peer.generation) = (State::Vacant, peer.generation.wrapping_add(1));
        engine.link.claim(endpoint.lane(), false)?;
        while let Some(scb) = tasks.pop_front() {
            engine.books.statistics.failed += 1;
            purged(Completion { result: Err(Error::Cancelled), ..engine.books.retire(peer, scb) });
        }
        Ok(())
    }

    /// Whether it has an endpoint, a region, or a completion that has not been taken or is yet to
    /// come.
    pub fn is_in_use(&self) -> bool {
        let Books { done, quarantine, .. } = &self.engine.books;
        self.peers.iter().any(|peer| peer.state != State::Vacant)
            || self.engine.regions.len + done.len() + quarantine.len() > 0
    }

    /// On a wire that loses packets, begins to tell each peer that this side has closed. Dropping
    /// the domain does that too, but only once. Its endpoints there end their epochs, and never
    /// connect again.
    pub fn hang_up(&mut self) {
        self.engine.link.hang_up();
        self.engine.books.changed = true;
    }

    /// Whether polls are still telling a peer on such a wire that an epoch has ended, and how much
    /// this side had taken. That ends with the peer's answer, or after nine tries.
    pub fn is_lingering(&self) -> bool {
        self.engine.link.is_lingering()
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
        self.lane(endpoint).map(|(_, peer)| peer.counter = Some(counter))
    }

    /// Ends the epoch, or gives up on an error, and connects anew. Everything that is queued,
    /// unconfirmed or lent fails. Returns how many messages the peer is known to have taken.
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn reset(&mut self, endpoint: Endpoint) -> Result<u64, Error> {
        let (engine, peer) = self.lane(endpoint)?;
        let frames = engine.link.reset(endpoint.lane());
        engine.confirm(peer, frames);
        let confirmed = peer.outbound.confirmed;
        peer.error = Error::Reset(Reset { cause: Cause::Local, confirmed });
        engine.abandon(peer, Scope::All);
        peer.state = State::Connecting;
        Ok(confirmed)
    }

    /// Stops giving the endpoint's messages to the handler. They wait in the link, which in time
    /// holds the sender back, and no other endpoint. Sending goes on.
    ///
    /// When its epoch ends, a paused endpoint reconnects only after a call has returned the error,
    /// so that a caller without a handler cannot miss it. If the peer has closed, that comes only
    /// once its last message has been taken, or the endpoint is [reset](Self::reset).
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn pause(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        self.lane(endpoint).map(|(_, peer)| peer.paused = true)
    }

    /// Undoes [`pause`](Self::pause).
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn resume(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        self.lane(endpoint)?.1.paused = false;
        self.engine.books.changed = true;
        Ok(())
    }

    /// Whether the endpoint was connected when a poll last served it.
    ///
    /// # Errors
    /// [`Error::NotConnected`] while it connects, or [what a send would give](super#errors).
    pub fn status(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        let (engine, peer) = self.lane(endpoint)?;
        engine.admit(peer)?;
        if peer.state == State::Connected { Ok(()) } else { Err(Error::NotConnected) }
    }

    /// Whether the peer has stopped, if the platform can tell. Polls ask ten times a second.
    pub fn peer_is_gone(&mut self, endpoint: Endpoint) -> Option<bool> {
        self.engine.link.is_gone(endpoint.lane())
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// Succeeds if the endpoint accepts new tasks.
    pub(super) fn admit(&mut self, peer: &mut Peer<'a>) -> Result<(), Error> {
        match peer.state {
            State::Draining => {}
            State::Down => {
                if let Error::Reset(_) = peer.error {
                    peer.state = State::Connecting;
                }
                // Only the first time is news, or a caller that retries could never sleep.
                self.books.changed |= take(&mut peer.unreturned);
            }
            _ => return Ok(()),
        }
        Err(peer.error)
    }

    /// Acts on an error of the link, and returns the one for the call that met it.
    #[cold]
    pub(super) fn refuse(&mut self, peer: &mut Peer<'a>, error: Error, sending: bool) -> Error {
        self.trouble(peer, &error, sending);
        self.admit(peer).err().unwrap_or(error)
    }

    /// Acts on an error of the link. Those that are about one call change nothing.
    #[cold]
    pub(super) fn trouble(&mut self, peer: &mut Peer<'a>, error: &Error, sending: bool) {
        if !(sending && matches!(error, Error::Closed | Error::Unreachable | Error::Link(_))) {
            return self.end(peer, error, Scope::All);
        }
        // What the peer has sent stays to be received. But the last things that it did may have
        // been to confirm some sends, and to close or reset.
        let mut last = self.link.flush(peer.lane());
        if last.is_ok() {
            last = self.link.has_room(peer.lane(), 0);
        }
        match &last {
            Err(reset @ Error::Reset(_)) => self.end(peer, reset, Scope::All),
            Err(closed @ Error::Closed) => self.end(peer, closed, Scope::Sending),
            _ => self.end(peer, error, Scope::Sending),
        }
    }

    #[inline(never)]
    fn end(&mut self, peer: &mut Peer<'a>, error: &Error, scope: Scope) {
        let lane = peer.lane();
        let frames = match error {
            _ if scope == Scope::Sending => self.link.counts(lane).1,
            Error::Reset(reset) => reset.confirmed,
            Error::Mismatch(_) => 0,
            Error::Closed | Error::Unreachable | Error::Link(_) | Error::Violation(_) => {
                self.link.reset(lane)
            }
            _ => return,
        };
        self.confirm(peer, frames);
        // The link counts frames, and the caller messages.
        let confirmed = peer.outbound.confirmed;
        peer.error = *error;
        match &mut peer.error {
            Error::Reset(reset) => reset.confirmed = confirmed,
            &mut Error::Violation(violation) => {
                peer.error = Error::Reset(Reset { cause: Cause::Violation(violation), confirmed });
            }
            _ => {}
        }
        self.abandon(peer, scope);
        if scope == Scope::Sending {
            // Without the tasks, later frames cannot be told from messages, so the count ends here.
            (peer.outbound.confirmed, peer.outbound.overhead) = (confirmed, u64::MAX);
            peer.state = State::Draining;
        } else {
            peer.end = (peer.error, confirmed);
            (peer.state, peer.untold, peer.unreturned) = (State::Down, true, true);
        }
    }

    /// Fails the jobs in `scope` with the lane's error, and forgets that much of the epoch.
    fn abandon(&mut self, peer: &mut Peer<'a>, scope: Scope) {
        let outbound = &peer.outbound;
        if matches!(peer.state, State::Connecting | State::Connected) {
            peer.epoch = peer.epoch.wrapping_add(1);
            peer.was_flushed = outbound.is_idle()
                && outbound.confirmed == outbound.sent
                && outbound.accesses.are_flushed();
        }
        self.link.withdraw(peer.lane());
        if let Some(fail_jobs) = self.parts.fail_jobs {
            fail_jobs(self, peer, scope);
        }
        // The two hold no SCB now, so there is nothing to drop.
        debug_assert!(self.next_job(peer, scope).is_none(), "a job has outlived its epoch");
        forget(replace(&mut peer.outbound, Outbound::NEW));
        self.books.changed = true;
        if scope == Scope::All {
            forget(replace(&mut peer.inbound, Inbound::NEW));
            peer.heard_at = None;
            if self.offer.as_ref().is_some_and(|offer| offer.lane == peer.lane()) {
                self.offer = None;
            }
            let has_run = matches!(peer.state, State::Connected | State::Draining);
            self.books.statistics.resets += u64::from(has_run);
        }
    }

    pub(super) fn fail_jobs(&mut self, peer: &mut Peer<'a>, scope: Scope) {
        while let Some(scb) = self.next_job(peer, scope) {
            self.books.jobs.of(&scb).result = Err(peer.error);
            self.books.end_job::<L>(peer, scb);
        }
    }

    /// Takes the oldest job in `scope` from wherever it waits. The lane leaves the arbiter's line,
    /// and a message that was being put together, which has no completion, is freed.
    fn next_job(&mut self, peer: &mut Peer<'a>, scope: Scope) -> Option<Scb<'a>> {
        if let Some(scb) = peer.inbound.assembly.take_if(|_| scope == Scope::All) {
            self.books.release(peer, scb);
        }
        let (lane, Peer { outbound, inbound, .. }) = (peer.lane(), peer);
        self.arbiter.deschedule(lane);
        // The accesses come first, as a flush must follow those before it.
        (outbound.accesses.pending.pop_front())
            .or_else(|| outbound.unconfirmed.pop_front())
            .or_else(|| outbound.work.take())
            .or_else(|| self.arbiter.pop_front(lane))
            .or_else(|| (scope == Scope::All).then(|| inbound.lent.pop_front())?)
    }
}
