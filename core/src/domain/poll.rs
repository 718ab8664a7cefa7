//! One poll: connecting, delivering, watching, and preparing to sleep.

use core::task::Waker;
use core::time::Duration;

use super::engine::Engine;
use super::focus::{Focus, PAUSE};
use super::peer::{Peer, State};
use super::receive::{Offer, Subject};
use super::{Domain, Endpoint, Event, find, wire};
use crate::Error;
use crate::link::{Label, Link, Wants};
use crate::port::Buffer;
use crate::time::{after, micros};

/// The microseconds between two looks at the health of the peers.
const WATCH: u32 = 100_000;

impl<L: Link, B: Buffer> Domain<'_, L, B> {
    /// Serves the queues, and for each endpoint connects and delivers up to a quota of frames.
    ///
    /// `now` is the time since any fixed moment, and never goes back. The handler gets the domain,
    /// and may do anything with it; a poll within a poll does nothing. On shared memory, a program
    /// without a clock can pass a constant: it then has no liveness timeout, and may look silent to
    /// a peer that has one.
    ///
    /// On a link of over eight lanes, a poll within 100 µs of the last, with no
    /// [`arm`](Self::arm) between, may serve only the endpoints that were busy lately, and one
    /// other in turn. So each is served at least once in as many polls as there are lanes. Such a
    /// poll asks for the next at once.
    ///
    /// Returns the time by which the domain needs another poll even if nothing wakes it.
    pub fn poll(
        &mut self,
        now: Duration,
        mut handler: impl FnMut(&mut Self, Event),
    ) -> Option<Duration> {
        let engine = &mut self.engine;
        if core::mem::replace(&mut engine.polling, true) {
            return None;
        }
        let last = core::mem::replace(&mut engine.now, micros(now));
        let elapsed = u32::try_from(engine.now.saturating_sub(last)).unwrap_or(u32::MAX);
        engine.books.changed = false;
        engine.link.progress(elapsed);
        if L::HAS_DEVICE {
            engine.books.changed = engine.link.take_news();
            engine.count_writes();
        }
        let watches = elapsed >= engine.until_watch;
        engine.until_watch = if watches { WATCH } else { engine.until_watch - elapsed };
        // Before receiving, so that acknowledgements cannot keep a narrow link to themselves.
        if let Some(dispatch) = engine.parts.dispatch.filter(|_| !engine.arbiter.is_idle()) {
            dispatch(self);
        }
        let mut needs_watch = false;
        let short = self
            .engine
            .focus()
            .and_then(|focus| focus.narrow(self.peers, watches || elapsed > PAUSE));
        for visit in 0..short.unwrap_or(self.engine.link.lanes()) {
            let lane = short.and(self.engine.focus()).map_or(visit, |focus| focus.lane(visit));
            needs_watch |= self.visit(lane, false, watches, &mut handler).unwrap_or(false);
        }
        self.settle();
        let engine = &mut self.engine;
        engine.polling = false;
        // The lanes that were left out may have work.
        let watch =
            if short.is_some() { Some(0) } else { needs_watch.then_some(engine.until_watch) };
        let delay = match (engine.link.conclude(), watch) {
            (Some(link), Some(watch)) => link.min(watch),
            (link, watch) => link.or(watch)?,
        };
        Some(after(now, delay))
    }

    /// The quick part of a [`poll`](Self::poll), to spin on between polls: serves the queues, and
    /// delivers at most one frame of one endpoint. Returns whether one was waiting, or any has
    /// gone.
    ///
    /// It needs no time, and costs a few loads while there is nothing to do. Only polls read a wire
    /// or a device, run timers, and notice that an idle peer has gone.
    #[inline(always)]
    pub fn poll_endpoint(
        &mut self,
        endpoint: Endpoint,
        mut handler: impl FnMut(&mut Self, Event),
    ) -> bool {
        let Ok((engine, peer)) = self.lane(endpoint) else { return false };
        let (lane, outbound) = (endpoint.lane(), &peer.outbound);
        let is_settled = peer.state == State::Connected
            && outbound.is_idle()
            && engine.arbiter.is_idle()
            && !(outbound.is_waiting() || outbound.replies.are_owed());
        if (is_settled && !engine.link.has_frame(lane)) || engine.polling {
            return false;
        }
        engine.polling = true;
        let has_moved = match is_settled.then(|| engine.offer_next(peer)) {
            Some(Ok(Some(message))) => {
                handler(self, Event::Message(message));
                if let Ok((engine, peer)) = self.lane(endpoint) {
                    engine.end_offer(peer);
                    engine.link.acknowledge(lane);
                }
                true
            }
            Some(outcome) => {
                engine.tend(peer, outcome.as_ref().err());
                outcome.is_ok()
            }
            None => self.serve(lane, &mut handler),
        };
        self.settle();
        self.engine.polling = false;
        has_moved
    }

    /// [`poll_endpoint`](Self::poll_endpoint), when it has more to do than to receive.
    #[inline(never)]
    fn serve(&mut self, lane: usize, handler: &mut impl FnMut(&mut Self, Event)) -> bool {
        let Engine { link, arbiter, parts, .. } = &self.engine;
        let (has_frame, sent) = (link.has_frame(lane), link.counts(lane).0);
        let dispatch = parts.dispatch.filter(|_| !arbiter.is_idle());
        let has_moved = dispatch.is_some_and(|dispatch| dispatch(self));
        self.visit(lane, true, false, handler);
        has_frame || has_moved || sent != self.engine.link.counts(lane).0
    }

    /// Asks the link to wake this side for whatever it is waiting for, and looks again.
    ///
    /// Returns true if the caller may sleep until a doorbell rings, `waker` is woken, or the time
    /// from [`poll`](Self::poll) comes. So the loop is: poll, make or retry any calls, arm, sleep.
    ///
    /// `waker` is woken when a [kept](Self::keep) message is dropped. A program that keeps none can
    /// pass [`Waker::noop`].
    #[must_use]
    pub fn arm(&mut self, waker: &Waker) -> bool {
        let engine = &mut self.engine;
        engine.focus().is_none_or(Focus::widen)
            && self.peers.iter().all(|peer| engine.arm(peer))
            && !engine.books.changed
            && engine.link.arm_progress()
            && engine.parts.wait.is_none_or(|wait| wait(&mut engine.books.pool, waker))
    }

    /// Serves one lane, with one frame if it is to be brief. Returns whether it needs to be
    /// watched; `None` if it has no endpoint, or the handler has destroyed that.
    #[inline]
    fn visit(
        &mut self,
        lane: usize,
        is_brief: bool,
        watches: bool,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Option<bool> {
        let mut peer = self.peers.get_mut(lane).filter(|peer| peer.state != State::Vacant)?;
        let (endpoint, was_held_back) = (peer.endpoint(), peer.inbound.held_back);
        // The handler gets the whole domain, so the lane's books must be found again after it.
        macro_rules! tell {
            ($event:expr) => {
                let event = $event;
                handler(self, event);
                peer = find(self.peers, endpoint)?;
            };
        }
        if peer.state != State::Connected {
            core::hint::cold_path();
            if let Some(event) = peer.take_untold() {
                tell!(event);
            }
            if self.engine.connect(peer) {
                tell!(Event::Connected(endpoint));
            }
        }
        if matches!(peer.state, State::Connected | State::Draining) {
            self.engine.collect(peer);
            let mut outcome = Ok(None);
            for _ in 0..if is_brief { 1 } else { self.engine.config.quota.get() } {
                outcome = self.engine.offer_next(peer);
                let Ok(offered) = outcome else { break };
                let Some(message) = offered else { continue };
                tell!(Event::Message(message));
                if !self.engine.end_offer(peer) {
                    break;
                }
            }
            self.engine.tend(peer, outcome.as_ref().err());
            if let (Some(scb), Some(end_work)) = (&peer.outbound.work, self.engine.parts.end_work) {
                let context = self.engine.books.jobs.of(scb).context.unwrap_or(0);
                self.engine.offer = Some(Offer { lane, subject: Subject::Work, deferred: false });
                tell!(Event::Work { endpoint, context });
                end_work(&mut self.engine, peer);
            }
        }
        // Watching can end the epoch, so the caller first gets a chance at a frame that has just
        // come.
        if watches && (was_held_back || !peer.inbound.held_back) {
            self.engine.watch(peer);
        }
        if let Some(event) = peer.take_untold() {
            tell!(event);
        }
        let is_timed = self.engine.config.liveness.is_some();
        Some(peer.state != State::Down && (is_timed || peer.inbound.is_slow() || peer.is_watched))
    }
}

impl Peer<'_> {
    /// The end that the handler has not heard of.
    #[cfg_attr(not(small), inline(always))]
    fn take_untold(&mut self) -> Option<Event> {
        let (error, confirmed) = core::mem::take(&mut self.untold).then_some(self.end)?;
        // The handler may at once send for the next epoch.
        if !self.paused && self.state == State::Down && matches!(error, Error::Reset(_)) {
            self.state = State::Connecting;
        }
        Some(Event::Disconnected { endpoint: self.endpoint(), error, confirmed })
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// Moves the handshake on. Returns whether an epoch has begun.
    #[cold]
    fn connect(&mut self, peer: &mut Peer<'a>) -> bool {
        peer.heard_at.get_or_insert(self.now);
        if peer.state == State::Draining || peer.owes_error() {
            return false;
        }
        match (&self.link.connect(peer.lane()), &peer.error) {
            (Ok(()), _) => {
                peer.is_watched = self.link.is_gone(peer.lane()).is_some();
                (peer.state, peer.heard, self.books.changed) = (State::Connected, true, true);
                self.arbiter.schedule(peer.lane());
                return true;
            }
            (Err(Error::Mismatch(new)), Error::Mismatch(known))
                if peer.state == State::Down && new == known => {}
            (Err(Error::Link(new)), Error::Link(known))
                if peer.state == State::Down && new == known => {}
            // The link had an epoch that this endpoint never used.
            (Err(Error::Reset(_)), _) => self.books.changed = true,
            (Err(error), _) => self.trouble(peer, error, false),
        }
        false
    }

    /// Does what follows a lane's deliveries, which `stop` may have ended.
    #[inline]
    fn tend(&mut self, peer: &mut Peer<'a>, stop: Option<&Error>) {
        match stop {
            None | Some(Error::WouldBlock) => {
                if let Some(reply) = self.parts.reply.filter(|_| peer.outbound.replies.are_owed()) {
                    reply(self, peer);
                }
                self.link.acknowledge(peer.lane());
            }
            Some(error) => self.trouble(peer, error, false),
        }
        self.update(peer);
        // A send that the link refused may fit now.
        match peer.outbound.wants_room.map(|len| self.link.has_room(peer.lane(), len)) {
            Some(Ok(())) => (peer.outbound.wants_room, self.books.changed) = (None, true),
            Some(Err(ref error)) => self.trouble(peer, error, true),
            None => {}
        }
    }

    /// Ends the work whose turn it was, unless the handler has deferred it or ended the epoch.
    pub(super) fn end_work(&mut self, peer: &mut Peer<'a>) {
        if self.offer.take().is_some_and(|offer| !offer.deferred)
            && let Some(scb) = peer.outbound.work.take()
        {
            peer.outbound.left = peer.outbound.left.wrapping_add(1);
            self.books.release(peer, scb);
            self.arbiter.schedule(peer.lane());
        }
    }

    /// Looks for a peer that has died or fallen silent, and shows that this side has not.
    #[cold]
    fn watch(&mut self, peer: &mut Peer<'a>) {
        let (lane, liveness) = (peer.lane(), self.config.liveness);
        // A peer whose frames are held back here can neither be heard, nor see its own being taken.
        let (held_back, is_slow) = (peer.inbound.held_back, peer.inbound.is_slow());
        if peer.state == State::Connected && self.link.is_gone(lane) == Some(true) {
            self.trouble(peer, &Error::Unreachable, true);
        }
        if peer.state == State::Connected
            && (is_slow || liveness.is_some())
            && self.ask(peer)
            && peer.outbound.partial.is_none()
        {
            match &self.link.send(
                lane,
                Label { kind: wire::ALIVE, tag: 0 },
                &mut (&[][..], &[][..]),
            ) {
                Ok(()) => peer.outbound.overhead += 1,
                Err(error) => self.trouble(peer, error, true),
            }
        }
        if core::mem::take(&mut peer.heard) || held_back {
            peer.heard_at = Some(self.now);
        }
        if let (State::Connecting | State::Connected, Some(limit), Some(heard_at)) =
            (peer.state, liveness, peer.heard_at)
            && self.now.saturating_sub(heard_at) > limit
        {
            self.trouble(peer, &Error::Unreachable, false);
        }
    }

    /// Asks the link to wake this side for one lane. Returns whether that has nothing to do.
    fn arm(&mut self, peer: &Peer<'a>) -> bool {
        let (lane, outbound) = (peer.lane(), &peer.outbound);
        let mut wants = Wants { frame: !peer.inbound.held_back, room: None, confirmation: false };
        match (peer.state, &peer.error) {
            (State::Vacant, _) => return true,
            _ if peer.untold => return false,
            _ if peer.owes_error() => return true,
            // Either a frame is left, or the end is due, of which the link knows nothing.
            (State::Draining, Error::Unreachable) if wants.frame => return false,
            (State::Connected, _) => {
                // A send may have read a newer count than the last poll did.
                let ((sent, confirmed), is_waiting) =
                    (self.link.counts(lane), outbound.is_waiting());
                let is_behind = is_waiting && confirmed > outbound.confirmed_frames;
                if is_behind || (outbound.work.is_some() && outbound.wants_room.is_none()) {
                    return false;
                }
                // A flush may be waiting for accesses alone.
                (wants.room, wants.confirmation) =
                    (outbound.wants_room, is_waiting && sent > confirmed);
            }
            _ => {}
        }
        self.link.arm(lane, wants)
    }
}
