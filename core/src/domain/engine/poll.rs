//! One poll, and preparing to sleep after it.
//!
//! A poll advances the clock and the link, and serves the send queues. It then visits each lane, to
//! connect, receive, reply, confirm and check its health, in that order. Last, it releases what a
//! device has finished with.

use core::task::Waker;
use core::time::Duration;

use super::endpoints::can_probe;
use super::receive::Next;
use super::{Domain, Engine, Lane};
use crate::Error;
use crate::domain::connection::{Input, State};
use crate::domain::delivery::Subject;
use crate::domain::event::{Endpoint, Event};
use crate::domain::quota::Direction;
use crate::domain::schedule::{LONGEST_SPIN, Schedule};
use crate::link::{Internal, Link};
use crate::port::Buffer;
use crate::time::after;

/// What a poll does for each lane that it visits.
#[derive(Clone, Copy)]
struct VisitLimits {
    /// The most frames to receive.
    frames: u16,
    checks_health: bool,
}

/// What the visits of a poll have found.
#[derive(Default)]
struct PollOutcome {
    has_progressed: bool,
    has_received: bool,
    needs_health_checks: bool,
}

impl<L: Link, B: Buffer> Domain<'_, L, B> {
    /// Serves the queues, and for each endpoint connects and delivers up to a quota of frames.
    ///
    /// `now` is the time since any fixed moment. It may come from a counter that wraps, as a step
    /// backwards counts as no time. On shared memory, a program without a clock can pass a constant:
    /// it then has no timeouts, and may look silent to a peer that has one.
    ///
    /// The handler gets the domain, and may do anything with it; a poll within a poll does nothing.
    /// If the handler panics, its event counts as handled, and the next poll carries on.
    ///
    /// On a link of over eight lanes, a poll within 100 µs of the last, with no
    /// [`arm`](Self::arm) between, may serve only the endpoints that were busy lately, and one
    /// other in turn. So each is served at least once in as many polls as there are lanes. Such a
    /// poll asks for the next at once.
    ///
    /// Returns the time by which the domain needs another poll even if nothing wakes it.
    #[inline(never)]
    pub fn poll(
        &mut self,
        now: Duration,
        mut handler: impl FnMut(&mut Self, Event),
    ) -> Option<Duration> {
        let engine = &mut self.engine;
        if core::mem::replace(&mut engine.is_polling, true) {
            return None;
        }
        engine.has_progressed = false;
        let tick = engine.clock.advance(now);
        let mut outcome = PollOutcome::default();
        outcome.has_progressed |= engine.link.begin_poll(tick.elapsed);
        if let Some(dma) = engine.link.dma(Internal) {
            outcome.has_progressed |= engine.regions.count_device_writes(dma);
        }
        // Sending comes first, so that acknowledgements cannot keep a narrow link to themselves.
        outcome.has_progressed |= self.serve_send_queues();

        let lanes = self.lanes.len();
        let must_be_full = tick.is_health_check_due || tick.elapsed > LONGEST_SPIN;
        let short_poll = self.engine.schedule().and_then(|it| it.begin_poll(lanes, must_be_full));
        let limits = VisitLimits {
            frames: self.engine.config.quota().get(),
            checks_health: tick.is_health_check_due,
        };
        for visit in 0..short_poll.unwrap_or(lanes) {
            let schedule = short_poll.and(self.engine.schedule());
            let number = schedule.map_or(visit, |schedule| schedule.lane_of_visit(visit));
            self.visit(number, limits, &mut outcome, &mut handler);
        }
        self.end_visits(outcome.has_progressed);

        let own_delay = match short_poll {
            // The lanes that were left out may have work.
            Some(_) => Some(0),
            None => outcome.needs_health_checks.then(|| self.engine.clock.until_health_check()),
        };
        let delay = match (self.engine.link.end_poll(), own_delay) {
            (Some(link_delay), Some(own_delay)) => link_delay.min(own_delay),
            (link_delay, own_delay) => link_delay.or(own_delay)?,
        };
        Some(after(now, delay))
    }

    /// Does the quick part of a [`poll`](Self::poll), to spin on between polls: serves the queues,
    /// and delivers at most one frame of one endpoint. Returns whether it did anything.
    ///
    /// It needs no time, and costs a few loads while there is nothing to do. Only polls read a wire
    /// or a device, run timers, and notice that an idle peer has gone.
    #[inline]
    pub fn poll_endpoint(
        &mut self,
        endpoint: Endpoint,
        mut handler: impl FnMut(&mut Self, Event),
    ) -> bool {
        let Ok((engine, lane)) = self.lane(endpoint) else { return false };
        let number = endpoint.lane();
        let has_only_to_receive = lane.connection.is_open()
            && lane.tx.is_idle()
            && engine.arbiter.is_idle()
            && !lane.tx.awaits_confirmation()
            && !lane.target.owes_replies();
        if (has_only_to_receive && !engine.link.has_frame(number)) || engine.is_polling {
            return false;
        }
        engine.is_polling = true;
        if !has_only_to_receive {
            return self.poll_endpoint_slow(number, &mut handler);
        }
        let next = engine.begin_delivery(lane);
        let mut has_progressed = false;
        if let Ok(Next::Ready(message)) = next {
            self.call_handler(&mut handler, Event::Message(message));
            if let Ok((engine, lane)) = self.lane(endpoint) {
                has_progressed = !engine.end_delivery(lane) && lane.rx.take_newly_blocked();
                engine.link.acknowledge(number);
            }
        } else {
            has_progressed = matches!(next, Ok(Next::Handled { has_progressed: true }))
                | engine.after_receiving(lane, next.as_ref().err());
        }
        self.end_visits(has_progressed);
        next.is_ok()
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
        engine.schedule().is_none_or(Schedule::require_full_poll)
            && self.lanes.iter().all(|lane| engine.arm(lane))
            && !engine.has_progressed
            && engine.link.arm_poll()
            && engine.ops.arm(waker)
    }

    /// The rest of [`poll_endpoint`](Self::poll_endpoint), when it has more to do than to receive.
    #[inline(never)]
    fn poll_endpoint_slow(
        &mut self,
        number: usize,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> bool {
        let mut outcome = PollOutcome::default();
        outcome.has_progressed |= self.serve_send_queues();
        self.visit(number, VisitLimits { frames: 1, checks_health: false }, &mut outcome, handler);
        self.end_visits(outcome.has_progressed);
        outcome.has_progressed || outcome.has_received
    }

    /// Moves queued operations into the link. Returns whether it has made progress.
    #[inline]
    fn serve_send_queues(&mut self) -> bool {
        !self.engine.arbiter.is_idle()
            && self.engine.dispatch.is_some_and(|dispatch| dispatch(self))
    }

    #[inline]
    fn end_visits(&mut self, has_progressed: bool) {
        let has_released = self.release_quarantined();
        self.engine.note_progress(has_progressed || has_released);
        self.engine.is_polling = false;
    }

    /// Serves one lane. Returns `None` if it has no endpoint, or once the handler has destroyed that.
    ///
    /// The handler gets the whole domain, so the lane must be found again after each event.
    #[inline]
    fn visit(
        &mut self,
        number: usize,
        limits: VisitLimits,
        outcome: &mut PollOutcome,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Option<()> {
        let lane =
            self.lanes.get(number).filter(|lane| lane.connection.state() != State::Vacant)?;
        let endpoint = lane.endpoint();
        let was_blocked = lane.rx.is_blocked();
        if !lane.connection.is_announced() {
            core::hint::cold_path();
            self.report_end(endpoint, handler)?;
            self.connect(endpoint, outcome, handler)?;
        }
        self.receive(endpoint, limits.frames, outcome, handler)?;
        self.run_work(endpoint, outcome, handler)?;

        let (engine, lane) = self.find_lane(endpoint)?;
        // A health check can end the epoch, so it is skipped if a message has just begun to wait.
        if limits.checks_health && (was_blocked || !lane.rx.is_blocked()) {
            outcome.has_progressed |= engine.check_health(lane);
        }
        outcome.needs_health_checks |= engine.needs_health_checks(lane);
        if lane.connection.has_pending_event() {
            self.report_end(endpoint, handler)?;
        }
        Some(())
    }

    /// Gives the handler the `Disconnected` event, if it has yet to get one.
    #[cold]
    fn report_end(
        &mut self,
        endpoint: Endpoint,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Option<()> {
        if let Some(event) = self.find_lane(endpoint)?.1.connection.apply(&Input::TakeEvent) {
            self.call_handler(handler, event);
        }
        Some(())
    }

    /// Advances the lane's handshake, and tells the handler if an epoch has begun.
    #[cold]
    fn connect(
        &mut self,
        endpoint: Endpoint,
        outcome: &mut PollOutcome,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Option<()> {
        let (engine, lane) = self.find_lane(endpoint)?;
        let number = endpoint.lane();
        lane.liveness.start_waiting(engine.clock.now());
        if lane.connection.state() != State::Standby {
            match &engine.link.connect(number) {
                Ok(()) => lane.liveness.set_can_probe(can_probe(&mut engine.link, number)),
                Err(error) => {
                    // After a reset, the link had an epoch that this endpoint never used.
                    outcome.has_progressed |= matches!(error, Error::Reset(_))
                        || engine.handle_link_error(lane, error, Direction::Receive);
                    return Some(());
                }
            }
        }
        if let Some(event) = lane.connection.apply(&Input::LinkUp) {
            lane.liveness.note_heard();
            engine.arbiter.schedule(number);
            outcome.has_progressed = true;
            self.call_handler(handler, event);
        }
        Some(())
    }

    /// Receives up to `frames` frames, and then replies, acknowledges and confirms.
    #[inline]
    fn receive(
        &mut self,
        endpoint: Endpoint,
        frames: u16,
        outcome: &mut PollOutcome,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Option<()> {
        let (mut engine, mut lane) = self.find_lane(endpoint)?;
        if !lane.connection.can_receive() {
            return Some(());
        }
        outcome.has_progressed |= engine.take_device_results(lane);
        let mut stop = None;
        for _ in 0..frames {
            let message = match engine.begin_delivery(lane) {
                Ok(Next::Ready(message)) => message,
                Ok(Next::Handled { has_progressed }) => {
                    outcome.has_progressed |= has_progressed;
                    outcome.has_received = true;
                    continue;
                }
                Err(error) => {
                    stop = Some(error);
                    break;
                }
            };
            outcome.has_received = true;
            self.call_handler(handler, Event::Message(message));
            (engine, lane) = self.find_lane(endpoint)?;
            if !engine.end_delivery(lane) {
                break;
            }
        }
        outcome.has_progressed |= engine.after_receiving(lane, stop.as_ref());
        Some(())
    }

    /// Gives the handler the work whose turn it is, if there is any.
    #[inline]
    fn run_work(
        &mut self,
        endpoint: Endpoint,
        outcome: &mut PollOutcome,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Option<()> {
        let (engine, lane) = self.find_lane(endpoint)?;
        if let Some(scb) = lane.tx.work() {
            let context = engine.completions.context(scb);
            engine.delivery.begin(endpoint.lane(), Subject::Work);
            self.call_handler(handler, Event::Work { endpoint, context });
            let (engine, lane) = self.find_lane(endpoint)?;
            outcome.has_progressed |= engine.end_delivery(lane);
        }
        Some(())
    }

    /// Calls the handler. If it panics, this ends the poll as if the handler had returned.
    #[inline]
    fn call_handler(&mut self, handler: &mut impl FnMut(&mut Self, Event), event: Event) {
        struct EndPollOnPanic<'d, 'a, L: Link, B>(&'d mut Domain<'a, L, B>);

        impl<L: Link, B> Drop for EndPollOnPanic<'_, '_, L, B> {
            #[cold]
            fn drop(&mut self) {
                let Domain { lanes, engine } = &mut *self.0;
                if let Some(lane) = lanes.get_mut(engine.delivery.lane()) {
                    engine.end_delivery(lane);
                }
                engine.link.end_poll();
                engine.note_progress(true);
                engine.is_polling = false;
            }
        }

        let guard = EndPollOnPanic(self);
        handler(guard.0, event);
        core::mem::forget(guard);
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// Does what follows a lane's deliveries, which `stop` may have ended. Returns whether it has
    /// made progress.
    #[inline]
    fn after_receiving(&mut self, lane: &mut Lane<'a>, stop: Option<&Error>) -> bool {
        let number = lane.number();
        if let Some(error) = stop.filter(|error| !matches!(error, Error::WouldBlock)) {
            return self.handle_link_error(lane, error, Direction::Receive);
        }
        // A message has begun to wait for a call. Most are read at once, so the lane looks past one
        // only from the next poll on.
        let is_newly_blocked = lane.rx.take_newly_blocked();
        let mut has_progressed = is_newly_blocked;
        let looks_ahead =
            !is_newly_blocked && lane.rx.is_blocked() && lane.connection.link_takes_frames();
        if let Some(one_sided) = &self.one_sided
            && (looks_ahead || lane.target.owes_replies())
        {
            has_progressed |= (one_sided.serve)(self, lane);
        }
        self.link.acknowledge(number);
        has_progressed |= self.update_confirmations(lane);
        // A frame that the link refused may fit now.
        match &lane.tx.wanted_room().map(|len| self.link.has_room(number, len)) {
            None | Some(Err(Error::WouldBlock)) => has_progressed,
            Some(Ok(())) => {
                lane.tx.stop_wanting_room();
                true
            }
            Some(Err(error)) => {
                has_progressed | self.handle_link_error(lane, error, Direction::Send)
            }
        }
    }

    /// Asks the link to wake this side for one lane. Returns whether the lane has nothing to do.
    fn arm(&mut self, lane: &Lane<'a>) -> bool {
        let connection = &lane.connection;
        let has_work = match connection.state() {
            State::Vacant => return true,
            State::Standby => !connection.must_return_error_first(),
            State::Connected => lane.tx.work().is_some() && lane.tx.wanted_room().is_none(),
            // Either a frame is left, or the end is due, of which the link may know nothing.
            State::Draining => {
                !lane.rx.is_blocked()
                    && !matches!(connection.error_when_drained(), Error::WouldBlock)
            }
            State::Connecting | State::Down => false,
        };
        let looks_ahead = self.one_sided.is_some() && connection.link_takes_frames();
        !has_work
            && !connection.has_pending_event()
            && lane.rx.interest(looks_ahead).is_some_and(|interest| {
                self.link.arm(lane.number(), &lane.tx.add_interest(interest))
            })
    }
}
