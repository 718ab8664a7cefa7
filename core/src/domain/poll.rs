//! One poll: connecting, delivering, watching, and preparing to sleep.

use core::task::Waker;
use core::time::Duration;

use super::peer::State;
use super::receive::{Offer, Subject};
use super::{Domain, Endpoint, Event, wire};
use crate::Error;
use crate::link::{Label, Link, Wants};
use crate::port::Buffer;
use crate::time::micros;

/// The microseconds between two looks at the health of the peers.
const WATCH: u64 = 100_000;

impl<L: Link, B: Buffer> Domain<'_, L, B> {
    /// Serves the queues, and for each endpoint connects and delivers up to a quota of frames.
    ///
    /// `now` is the time since any fixed moment, and never goes back. The handler gets the domain,
    /// and may do anything with it; a poll within a poll does nothing.
    ///
    /// Returns the time by which the domain needs another poll even if nothing wakes it.
    pub fn poll(
        &mut self,
        now: Duration,
        mut handler: impl FnMut(&mut Self, Event),
    ) -> Option<Duration> {
        if core::mem::replace(&mut self.polling, true) {
            return None;
        }
        let now = micros(now);
        (self.now, self.books.changed) = (now, false);
        self.link.progress(now);
        if L::HAS_DEVICE {
            self.books.changed = self.link.take_news();
            self.count_writes();
        }
        // Before receiving, so that acknowledgements cannot keep a narrow link to themselves.
        if !self.arbiter.is_idle() {
            self.dispatch();
        }
        let watches = now >= self.next_watch;
        if watches {
            self.next_watch = now.saturating_add(WATCH);
        }
        let mut needs_watch = false;
        for lane in 0..self.books.peers.len() {
            // An error here means that the lane has no endpoint, or that the handler has destroyed
            // it.
            needs_watch |= self.visit(lane, watches, &mut handler).unwrap_or(false);
        }
        self.settle();
        self.polling = false;
        let deadlines =
            self.link.conclude().into_iter().chain(needs_watch.then_some(self.next_watch));
        deadlines.min().map(Duration::from_micros)
    }

    /// Asks the link to wake this side for whatever it is waiting for, and looks again.
    ///
    /// Returns true if the caller may sleep until a doorbell rings, `waker` is woken for an SCB, or
    /// the time from [`poll`](Self::poll) comes. So the loop is: poll, make or retry any calls,
    /// arm, sleep.
    #[must_use]
    pub fn arm(&mut self, waker: &Waker) -> bool {
        let link = &mut self.link;
        let mut lanes = self.books.peers.iter().enumerate();
        let is_quiet = lanes.all(|(lane, peer)| {
            let frame = !peer.inbound.held_back;
            let wants = match peer.state {
                State::Vacant => return true,
                _ if peer.untold.is_some() => return false,
                _ if peer.owes_error() => return true,
                // Either a frame is left, or the end is due, of which the link knows nothing.
                State::Draining if frame && peer.error == Some(Error::Unreachable) => return false,
                State::Connected => {
                    let outbound = &peer.outbound;
                    // A send may have read a newer count than the last poll did.
                    let ((sent, confirmed), is_waiting) =
                        (link.counts(lane), outbound.is_waiting());
                    let is_behind = is_waiting && confirmed > outbound.confirmed_frames;
                    if is_behind || (outbound.work.is_some() && outbound.wants_room.is_none()) {
                        return false;
                    }
                    // A flush may be waiting for accesses alone.
                    Wants {
                        frame,
                        room: outbound.wants_room,
                        confirmation: is_waiting && sent > confirmed,
                    }
                }
                _ => Wants { frame, room: None, confirmation: false },
            };
            link.arm(lane, wants)
        });
        is_quiet
            && !self.books.changed
            && link.arm_progress()
            && self.books.pool.wake_on_release(waker)
    }

    /// Serves one lane. Returns whether it needs to be watched.
    #[inline]
    fn visit(
        &mut self,
        lane: usize,
        watches: bool,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Result<bool, Error> {
        let generation = self.books.peers.get(lane).map_or(0, |peer| peer.generation);
        let endpoint = Endpoint { lane: lane as u16, generation };
        let was_held_back = self.peer(endpoint)?.inbound.held_back;
        if self.peer(endpoint)?.state != State::Connected {
            self.connect(endpoint, handler)?;
        }
        if matches!(self.peer(endpoint)?.state, State::Connected | State::Draining) {
            self.collect(lane);
            match self.deliver(endpoint, handler) {
                Ok(()) | Err(Error::WouldBlock) => {
                    self.reply(lane);
                    self.link.acknowledge(lane);
                }
                Err(error) => self.trouble(lane, error, false),
            }
            self.update(lane);
            self.find_room(endpoint)?;
            self.work(endpoint, handler)?;
        }
        // Watching can end the epoch, so the caller first gets a chance at a frame that has just
        // come.
        if watches && (was_held_back || !self.peer(endpoint)?.inbound.held_back) {
            self.watch(endpoint)?;
        }
        self.tell(endpoint, handler)?;
        let timed = self.config.liveness.is_some();
        let peer = self.peer(endpoint)?;
        Ok(peer.state != State::Down && (timed || peer.inbound.is_slow() || peer.is_watched))
    }

    /// Looks whether a send that the link refused would fit now.
    #[inline]
    fn find_room(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        let Some(len) = self.peer(endpoint)?.outbound.wants_room else { return Ok(()) };
        match self.link.has_room(endpoint.lane(), len) {
            Ok(()) => (self.peer(endpoint)?.outbound.wants_room, self.books.changed) = (None, true),
            Err(error) => self.trouble(endpoint.lane(), error, true),
        }
        Ok(())
    }

    /// Tells the handler of an end.
    #[inline]
    fn tell(
        &mut self,
        endpoint: Endpoint,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Result<(), Error> {
        let peer = self.peer(endpoint)?;
        if let Some((error, confirmed)) = peer.untold.take() {
            // The handler may at once send for the next epoch.
            if !peer.paused && peer.state == State::Down && matches!(error, Error::Reset(_)) {
                peer.state = State::Connecting;
            }
            handler(self, Event::Disconnected { endpoint, error, confirmed });
        }
        Ok(())
    }

    #[cold]
    fn connect(
        &mut self,
        endpoint: Endpoint,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Result<(), Error> {
        self.tell(endpoint, handler)?;
        let (lane, now) = (endpoint.lane(), self.now);
        let peer = self.peer(endpoint)?;
        peer.heard_at.get_or_insert(now);
        let (state, known) = (peer.state, peer.error);
        if state == State::Draining || peer.owes_error() {
            return Ok(());
        }
        match self.link.connect(lane) {
            Ok(()) => {
                let is_watched = self.link.is_gone(lane).is_some();
                let peer = self.peer(endpoint)?;
                (peer.state, peer.heard, peer.is_watched) = (State::Connected, true, is_watched);
                self.arbiter.schedule(lane);
                self.books.changed = true;
                handler(self, Event::Connected(endpoint));
            }
            Err(error @ Error::Mismatch(_)) if state == State::Down && known == Some(error) => {}
            // The link had an epoch that this endpoint never used.
            Err(Error::Reset(_)) => self.books.changed = true,
            Err(error) => self.trouble(lane, error, false),
        }
        Ok(())
    }

    /// Gives the endpoint's work one step, if it is its turn.
    #[inline]
    fn work(
        &mut self,
        endpoint: Endpoint,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Result<(), Error> {
        let Some(scb) = self.peer(endpoint)?.outbound.work.take() else { return Ok(()) };
        let context = self.books.job(&scb).and_then(|job| job.context).unwrap_or(0);
        self.peer(endpoint)?.outbound.work = Some(scb);
        self.offer = Some(Offer { lane: endpoint.lane(), subject: Subject::Work, deferred: false });
        handler(self, Event::Work { endpoint, context });
        if self.offer.take().is_some_and(|offer| !offer.deferred) {
            let outbound = &mut self.peer(endpoint)?.outbound;
            if let Some(scb) = outbound.work.take() {
                outbound.left = outbound.left.wrapping_add(1);
                self.books.retire(scb);
                self.arbiter.schedule(endpoint.lane());
            }
        }
        Ok(())
    }

    /// Looks for a peer that has died or fallen silent, and shows that this side has not.
    #[cold]
    fn watch(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        let (lane, now, liveness) = (endpoint.lane(), self.now, self.config.liveness.map(micros));
        let peer = self.peer(endpoint)?;
        // A peer whose frames are held back here can neither be heard, nor see its own being taken.
        let (held_back, is_slow) = (peer.inbound.held_back, peer.inbound.is_slow());
        if peer.state == State::Connected && self.link.is_gone(lane) == Some(true) {
            self.trouble(lane, Error::Unreachable, true);
        }
        if self.peer(endpoint)?.state == State::Connected
            && (is_slow || liveness.is_some())
            && self.ask(lane)
            && self.peer(endpoint)?.outbound.partial.is_none()
        {
            match self.link.send(lane, Label { kind: wire::ALIVE, tag: 0 }, &mut &[0_u8; 0]) {
                Ok(()) => self.peer(endpoint)?.outbound.overhead += 1,
                Err(error) => self.trouble(lane, error, true),
            }
        }
        let peer = self.peer(endpoint)?;
        if core::mem::take(&mut peer.heard) || held_back {
            peer.heard_at = Some(now);
        }
        let silence = peer.heard_at.map_or(0, |heard_at| now.saturating_sub(heard_at));
        if matches!(peer.state, State::Connecting | State::Connected)
            && liveness.is_some_and(|limit| silence > limit)
        {
            self.trouble(lane, Error::Unreachable, false);
        }
        Ok(())
    }
}
