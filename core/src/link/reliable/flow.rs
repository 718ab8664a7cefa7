//! One epoch of a lane: both directions, and their timers.

use super::Config;
use super::format::{self, Flags, HEADER, Header};
use super::outlet::Outlet;
use super::receiver::Receiver;
use super::sender::Sender;
use super::timer::{NEVER, Timer};
use crate::port::Wire;
use crate::scb::Scb;
use crate::{Error, Violation};

#[derive(Debug)]
pub(super) struct Flow<'a> {
    pub(super) peer_id: u32,
    pub(super) sender: Sender<'a>,
    pub(super) receiver: Receiver<'a>,
    /// Why the peer takes nothing more. What has come can still be received.
    pub(super) ending: Option<Ending>,
    /// A new peer has asked to connect since the epoch's peer left.
    pub(super) has_next_peer: bool,
    /// The peer is known to be connected too.
    is_established: bool,
    stamp: u16,
    /// A timeout sends no frames, only a probe, whose answer shows what is missing. So one that is
    /// too short costs little.
    probe: Timer,
    /// The time until an ACK that has found no packet to ride on goes alone.
    ack_in: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    Closed,
    Unreachable,
}

impl<'a> Flow<'a> {
    pub(super) const fn new(id: u32, peer_id: u32, share: u8) -> Self {
        Self {
            peer_id,
            sender: Sender::new(id),
            receiver: Receiver::new(peer_id, share),
            ending: None,
            has_next_peer: false,
            is_established: false,
            stamp: 0,
            probe: Timer::IDLE,
            ack_in: None,
        }
    }

    /// The error for a call that cannot be done now.
    #[inline]
    pub(super) fn refusal(&self) -> Error {
        match self.ending {
            None => Error::WouldBlock,
            Some(Ending::Closed) => Error::Closed,
            Some(Ending::Unreachable) => Error::Unreachable,
        }
    }

    /// Acts on a packet from the peer, whose body has `len` bytes. It is in `arrival`.
    pub(super) fn receive(
        &mut self,
        header: &Header,
        len: usize,
        arrival: &mut Option<Scb<'a>>,
        outlet: &mut Outlet<'a, impl Wire>,
    ) -> Result<(), Violation> {
        let is_connected = header.flags.contains(Flags::CONNECTED);
        self.receiver.hear(header.stamp, header.flags.contains(Flags::ASK));
        self.sender.path.measure(header.echo);
        if self.sender.acknowledge(header, self.stamp, &mut outlet.pool)?
            || (is_connected && !self.is_established)
        {
            self.probe = Timer::IDLE;
        }
        (self.is_established, self.probe.unanswered) = (self.is_established || is_connected, 0);
        if is_connected && len > 0 {
            let body = arrival.as_ref().and_then(|packet| packet.get(HEADER..HEADER + len));
            body.filter(|body| format::is_frames(body)).ok_or(Violation::Length)?;
            self.receiver.accept(header.sequence, HEADER + len, arrival);
        }
        Ok(())
    }

    /// Acts on the timers that have run out. This comes after a poll's packets.
    pub(super) fn expire(&mut self, elapsed: u32, outlet: &Outlet<'a, impl Wire>) {
        if self.probe.expire(elapsed, outlet.packets) {
            self.sender.path.time_out(self.probe.unanswered);
            if self.probe.unanswered > outlet.config.retries {
                self.ending.get_or_insert(Ending::Unreachable);
            }
        }
        match self.ack_in {
            Some(left) if left > elapsed => self.ack_in = Some(left - elapsed),
            Some(_) => {
                self.ack_in = None;
                self.receiver.hurry();
            }
            None => {}
        }
    }

    /// Starts the timers that are needed, stops the others, and returns the time until the first
    /// runs out.
    pub(super) fn schedule(&mut self, config: &Config) -> u32 {
        let [probes, acks] = self.needs_timers();
        self.ack_in = acks.then(|| self.ack_in.unwrap_or(config.ack_delay));
        let ack_in = self.ack_in.unwrap_or(NEVER);
        if !probes {
            self.probe = Timer::IDLE;
            // No timeout would say so.
            self.sender.path.doubt();
            return ack_in;
        }
        let timeout = self.sender.path.timeout().saturating_add(config.ack_delay);
        self.probe.run(timeout, config).min(ack_in)
    }

    fn needs_timers(&self) -> [bool; 2] {
        let acks = self.receiver.is_behind() && !self.receiver.must_answer();
        let probes = self.sender.is_waiting() || !self.is_established;
        if self.ending.is_none() { [probes, acks] } else { [false; 2] }
    }

    /// Whether the deadline of the last poll still covers it.
    pub(super) fn is_scheduled(&self) -> bool {
        let [probes, acks] = self.needs_timers();
        (!probes || self.probe.is_running()) && (!acks || self.ack_in.is_some())
    }

    #[inline]
    pub(super) fn has_packet(&self) -> bool {
        self.ending.is_none()
            && (self.sender.can_send()
                || self.receiver.must_answer()
                || self.probe.is_due
                || self.sender.must_ask())
    }

    /// Sends the packet that it has. `header` has the lane and this side's id.
    pub(super) fn send(
        &mut self,
        peer: u16,
        header: &mut Header,
        outlet: &mut Outlet<'a, impl Wire>,
    ) {
        self.stamp = self.stamp.wrapping_add(1);
        (header.to, header.stamp, header.flags) = (self.peer_id, self.stamp, Flags::CONNECTED);
        self.receiver.tell(header);
        if core::mem::take(&mut self.probe.is_due) || !self.is_established {
            header.flags |= Flags::ASK;
        }
        match self.sender.pick(outlet.share, header) {
            Some(packet) => outlet.send(peer, header, packet),
            None => outlet.send_bare(peer, header),
        };
        if header.flags.contains(Flags::ASK) {
            self.sender.path.start(self.stamp, !outlet.is_polling);
        }
        self.ack_in = None;
    }
}
