//! How the epochs of one lane begin and end. `docs/formats.md` has the protocol.
//!
//! An id is used for at most one epoch, with one id of the peer. A lane answers an opening with the
//! id that it would use next, and changes nothing until a packet names that. So no old packet,
//! however late or often it comes, can end an epoch that both sides are in. At worst a late answer
//! begins one that the peer then refuses.
//!
//! The two ids of an epoch always differ, so a lane knows its own packets on a wire that echoes.

use super::echo::{Action, EchoDetector, mix};
use super::flow::{Ending, Flow};
use super::format::{self, Flags, Header};
use super::outlet::Outlet;
use super::path::Path;
use super::timer::{NEVER, Timer};
use crate::link::handshake::next_id;
use crate::port::Wire;
use crate::scb::Scb;
use crate::{Cause, Error, Fault, Field, Mismatch, Reset};

/// How often the end of an epoch is sent again while the peer does not answer.
const LINGER: u16 = 8;

/// One lane of a [`Reliable`](super::Reliable) link.
#[derive(Debug)]
pub struct Lane<'a> {
    /// The peer's number on the wire, and the lane's among those to that peer.
    pub(super) address: (u16, u8),
    pub(super) id: u32,
    /// The domain has asked for an epoch since the last one ended.
    pub(super) is_wanted: bool,
    /// A peer has been offered the next id, and so may think that it is connected.
    is_offered: bool,
    is_closed: bool,
    pub(super) flow: Option<Flow<'a>>,
    /// The end of an epoch until it has been reported, and the frames sent in that epoch.
    ended: Option<(Reset, u64)>,
    pub(super) mismatch: Option<Mismatch>,
    /// Why no epoch can begin, as far as the lane knows.
    fault: Option<Fault>,
    echo: EchoDetector,
    opening: Timer,
    /// The packet that ended the last epoch; and, until the peer has answered, when to repeat it
    /// and the timeout of that epoch.
    farewell: Header,
    linger: Option<(Timer, u32)>,
    /// The answer to the last packet that was not of this epoch.
    answer: Option<Header>,
}

impl<'a> Lane<'a> {
    /// A lane to `peer` on the wire. It meets the lane of that peer that has the same `number`.
    pub fn new(peer: u16, number: u8) -> Self {
        Self {
            address: (peer, number),
            id: 0,
            is_wanted: false,
            is_offered: false,
            is_closed: false,
            flow: None,
            ended: None,
            mismatch: None,
            fault: None,
            echo: EchoDetector::default(),
            opening: Timer::DUE,
            farewell: Header::default(),
            linger: None,
            answer: None,
        }
    }

    /// Reports an end once, and otherwise whether the lane is connected.
    #[inline]
    pub(super) fn status(&mut self) -> Result<&mut Flow<'a>, Error> {
        if let Some((reset, _)) = self.ended.take() {
            return Err(Error::Reset(reset));
        }
        match (&mut self.flow, self.fault, self.mismatch) {
            (Some(flow), ..) => Ok(flow),
            (None, Some(fault @ Fault::HungUp), _) | (None, Some(fault), None) => {
                Err(Error::Link(fault))
            }
            (None, _, Some(mismatch)) => Err(Error::Mismatch(mismatch)),
            (None, None, None) => Err(Error::NotConnected),
        }
    }

    /// The frames sent and confirmed. For the caller, an epoch lasts until its end is reported.
    #[inline]
    pub(super) fn counts(&self) -> (u64, u64) {
        match (self.ended, &self.flow) {
            (Some((reset, sent)), _) => (sent, reset.confirmed),
            (None, flow) => flow.as_ref().map_or((0, 0), |flow| flow.sender.counts()),
        }
    }

    /// Whether the lane holds frames that have not been transmitted once.
    pub(super) fn has_unsent(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.sender.has_unsent())
    }

    /// Whether every frame has reached the peer's link. Its program may not have taken them yet.
    pub(super) fn is_acknowledged(&self) -> bool {
        self.flow.as_ref().is_none_or(|flow| flow.sender.is_acknowledged())
    }

    /// Whether a new peer waits to connect until the frames of an ended epoch have been read.
    pub(super) fn is_next_peer_waiting(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.has_next_peer && flow.receiver.peek().is_some())
    }

    pub(super) fn has_news(&self) -> bool {
        self.ended.is_some()
    }

    pub(super) fn has_echo(&self) -> bool {
        self.echo.has_echo()
    }

    pub(super) fn is_lingering(&self) -> bool {
        self.linger.is_some()
    }

    fn header(&self, to: u32) -> Header {
        Header { lane: self.address.1, from: self.id, to, ..Header::default() }
    }

    /// Ends the epoch, and tells the peer with `flags` unless it has gone. Returns the frames
    /// confirmed.
    pub(super) fn leave(&mut self, flags: Flags) -> u64 {
        let confirmed = self.counts().1;
        // An offer outlasts an epoch that the peer has ended.
        self.is_offered &= self.flow.as_ref().is_some_and(|flow| flow.ending.is_some());
        if let Some(flow) = &self.flow {
            let (sequence, taken) = (flow.sender.end(), flow.receiver.taken());
            let is_mtu_fault = flow.ending == Some(Ending::Fault(Fault::Mtu));
            let mut flags = flags | Flags::CONNECTED | Flags::END;
            flags.set(Flags::MTU_FAULT, is_mtu_fault);
            self.farewell = Header { flags, sequence, taken, ..self.header(flow.peer_id) };
            let is_peer_there = flow.ending.is_none() || is_mtu_fault;
            self.linger = is_peer_there.then(|| (Timer::DUE, flow.sender.path.timeout()));
        }
        self.flow = None;
        (self.id, self.opening, self.ended) = (next_id(self.id), Timer::DUE, None);
        // An offer is void now, but a peer that has left lingers until its end is answered.
        self.answer.take_if(|answer| !answer.flags.contains(Flags::END));
        self.is_wanted = false;
        self.fault = None;
        self.echo.restart();
        confirmed
    }

    /// Ends the epoch for good.
    pub(super) fn close(&mut self) {
        let (sent, confirmed) = self.counts();
        self.is_offered = false;
        self.leave(Flags::CLOSED);
        (self.is_closed, self.ended) =
            (true, Some((Reset { cause: Cause::Local, confirmed }, sent)));
    }

    /// Whether a new epoch may begin. One that is running must be able to give way to it.
    fn is_open(&self) -> bool {
        self.flow.as_ref().map_or(self.is_wanted && !self.is_closed, |flow| flow.ending.is_none())
    }

    /// Like `leave`, for a reason that is yet to be reported.
    fn fail(&mut self, cause: Cause) {
        let (sent, earlier, is_offered) = (self.counts().0, self.ended, self.is_offered);
        let confirmed = self.leave(Flags::empty());
        self.is_offered = is_offered;
        self.ended = earlier.or(Some((Reset { cause, confirmed }, sent)));
        self.linger.take_if(|_| cause == Cause::Peer);
    }

    /// Acts on a packet, whose body has `len` bytes and may be a `greeting`. It is in `arrival`.
    pub(super) fn receive(
        &mut self,
        header: &Header,
        (len, greeting): (usize, Result<(), Mismatch>),
        arrival: &mut Option<Scb<'a>>,
        outlet: &mut Outlet<'a, impl Wire>,
    ) {
        if let Err(mismatch) = greeting {
            self.mismatch =
                Some(mismatch).filter(|mismatch| mismatch.field != Field::Magic).or(self.mismatch);
            return;
        }
        let next = if self.flow.is_some() { next_id(self.id) } else { self.id };
        let (is_open, is_end) = (self.is_open(), header.flags.contains(Flags::END));
        if self.is_own(header, next) {
            return;
        }
        let is_collision = header.from == next && (header.to == 0 || header.to == next) && !is_end;
        if is_collision {
            return self.on_collision(outlet.entropy);
        }
        // The frames of a peer that has left stay readable. The next peer repeats its packets.
        if let Some(flow) = self.flow.as_mut().filter(|flow| flow.ending.is_some())
            && header.from != flow.peer_id
            && (header.to == 0 || header.to == next)
            && !is_end
            && flow.receiver.peek().is_some()
        {
            flow.has_next_peer = true;
            return;
        }
        if (is_open || self.is_offered) && header.to == next && !is_end {
            if self.flow.is_some() {
                self.fail(Cause::Peer);
            }
            let flow = self.flow.insert(Flow::new(self.id, header.from, outlet.share));
            // Two sides that start together each ask in the handshake. After a collision, one does.
            if self.echo.has_collided() {
                flow.request_rtt_sample();
            }
            self.mismatch = None;
            self.is_offered = false;
            self.fault = None;
        }
        let is_current =
            |flow: &&mut Flow<'a>| flow.peer_id == header.from && flow.ending.is_none();
        match self.flow.as_mut().filter(is_current) {
            // The peer has not had the answer to its opening.
            Some(flow) if header.to == 0 => flow.receiver.ack_now(),
            Some(flow) if header.to == self.id && !is_end => {
                if let Err(violation) = flow.receive(header, len, arrival, outlet) {
                    self.fail(Cause::Violation(violation));
                }
            }
            Some(flow) if header.to == self.id => {
                // A count that cannot be true is left out, as the epoch is over anyway.
                let _ = flow.sender.confirm(header.taken);
                if header.flags.contains(Flags::MTU_FAULT) {
                    flow.ending = Some(Ending::Fault(Fault::Mtu));
                } else if header.flags.contains(Flags::CLOSED)
                    && header.sequence == flow.receiver.expected()
                {
                    flow.ending = Some(Ending::Closed);
                } else {
                    self.fail(Cause::Peer);
                }
                self.refuse(header);
            }
            _ if header.to != 0 => self.refuse(header),
            _ if is_open => {
                let (from, ack, credit) = (next, header.from, outlet.share);
                let offer =
                    Header { from, sequence: from, ack, taken: ack, credit, ..self.header(ack) };
                self.answer = Some(Header { flags: Flags::ASK, ..offer });
                self.is_offered = true;
                self.echo.restart();
                self.fault = None;
                self.mismatch = None;
            }
            _ => {}
        }
    }

    /// Whether this lane sent the packet, in this epoch, the last one, or an offer of its `next` id.
    fn is_own(&self, header: &Header, next: u32) -> bool {
        let ids = (header.from, header.to);
        if let Some(flow) = &self.flow {
            if ids == (flow.peer_id, self.id) {
                return false;
            }
            if ids == (self.id, flow.peer_id) {
                // A peer that restarted with this side's id may be taking up an offer.
                return !(self.is_offered && header.to == next);
            }
        }
        if header.flags.contains(Flags::CONNECTED) {
            let may_be_echo = self.is_lingering() || self.echo.has_collided();
            may_be_echo && ids == (self.farewell.from, self.farewell.to)
        } else {
            header.from == next && header.to != 0 && header.to != next
        }
    }

    /// Acts on an opening, or its answer, from the very id that this lane would use next.
    fn on_collision(&mut self, entropy: u32) {
        if let Some(flow) = &mut self.flow {
            // If the peer has left the epoch, it refuses this packet, which ends the epoch here.
            return flow.receiver.ack_now();
        }
        if !self.is_opening() {
            return;
        }
        match self.echo.on_collision(self.address.0, self.is_offered) {
            Action::Ignore => return,
            Action::ChangeId => {}
            Action::ReportEcho => self.fault = Some(Fault::Echo),
        }
        // The core has no random numbers. Two sides differ in their timing, or in their memory.
        let place = core::ptr::from_ref(self).addr() as u32;
        self.id = mix(mix(self.id, entropy), place).max(1);
        self.is_offered = false;
        self.opening.is_due = true;
    }

    /// Notes whether the wire's device has hung up.
    pub(super) fn set_hung_up(&mut self, is_hung_up: bool) {
        if !is_hung_up {
            self.fault.take_if(|fault| *fault == Fault::HungUp);
            return;
        }
        self.fault = Some(Fault::HungUp);
        self.linger = None;
        if let Some(flow) = &mut self.flow {
            flow.ending.get_or_insert(Ending::Fault(Fault::HungUp));
        }
    }

    /// Acts on a packet of this lane that came back because the peer does not exist. Its ids show
    /// which epoch that is true of.
    pub(super) fn on_undeliverable(&mut self, header: &Header) {
        let ids = (header.from, header.to);
        if let Some(flow) = self.flow.as_mut().filter(|flow| ids == (self.id, flow.peer_id)) {
            flow.ending.get_or_insert(Ending::Unreachable);
        }
        if ids == (self.farewell.from, self.farewell.to) {
            self.linger = None;
        }
    }

    /// Answers a packet for an id that is out of use.
    fn refuse(&mut self, header: &Header) {
        let is_last = (header.to, header.from) == (self.farewell.from, self.farewell.to);
        let is_end = header.flags.contains(Flags::END);
        self.linger.take_if(|_| is_last && is_end);
        if !is_end || header.flags.contains(Flags::ASK) {
            let flags = Flags::CONNECTED | Flags::END;
            let unknown =
                Header { flags, from: header.to, taken: header.from, ..self.header(header.from) };
            self.answer = Some(if is_last { self.farewell } else { unknown });
        }
    }

    /// Acts on the timers that have run out.
    pub(super) fn expire(&mut self, elapsed: u32, outlet: &Outlet<'a, impl Wire>) {
        self.opening.expire(elapsed, outlet.packets);
        self.linger.take_if(|(timer, _)| {
            timer.expire(elapsed, outlet.packets) && timer.unanswered > LINGER
        });
        self.flow.iter_mut().for_each(|flow| flow.expire(elapsed, outlet));
    }

    fn is_opening(&self) -> bool {
        self.flow.is_none() && self.is_open()
    }

    /// Starts the timers that are needed, and returns the time until the first runs out.
    pub(super) fn schedule(&mut self, outlet: &Outlet<'a, impl Wire>) -> u32 {
        let backoff = outlet.config.longest_backoff;
        let opening = self.is_opening().then(|| self.opening.run(Path::new().timeout(), backoff));
        let linger = self.linger.as_mut().map(|(timer, timeout)| timer.run(*timeout, backoff));
        let flow = self.flow.as_mut().map_or(NEVER, |flow| flow.schedule(outlet));
        flow.min(opening.unwrap_or(NEVER)).min(linger.unwrap_or(NEVER))
    }

    /// Whether the deadline of the last poll still covers it.
    pub(super) fn is_scheduled(&self) -> bool {
        (!self.is_opening() || self.opening.is_running())
            && self.linger.is_none_or(|(timer, _)| timer.is_running())
            && self.flow.as_ref().is_none_or(Flow::is_scheduled)
    }

    #[inline]
    pub(super) fn has_packet(&self) -> bool {
        self.answer.is_some()
            || self.linger.is_some_and(|(timer, _)| timer.is_due)
            || (self.is_opening() && self.opening.is_due)
            || self.flow.as_ref().is_some_and(Flow::has_packet)
    }

    /// Sends the most pressing of the packets that it has.
    pub(super) fn send(&mut self, outlet: &mut Outlet<'a, impl Wire>) {
        let mut header = self.header(0);
        if let Some(answer) = &self.answer {
            header = *answer;
            self.answer = None;
        } else if self.linger.as_mut().is_some_and(|(timer, _)| core::mem::take(&mut timer.is_due))
        {
            header = Header { flags: self.farewell.flags | Flags::ASK, ..self.farewell };
        } else if let Some(flow) = &mut self.flow {
            return flow.send(self.address.0, &mut header, outlet);
        } else {
            self.opening.is_due = false;
        }
        outlet.send_bare(self.address.0, &header);
    }
}

/// The length of a packet's body, and what is wrong with it if it is a greeting.
pub(super) fn summarise(header: &Header, body: &[u8], mtu: u16) -> (usize, Result<(), Mismatch>) {
    let is_greeting = !header.flags.contains(Flags::CONNECTED);
    (body.len(), if is_greeting { format::check_greeting(body, mtu) } else { Ok(()) })
}
