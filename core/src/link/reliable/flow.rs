//! One epoch of a lane: both directions, and their timers.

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
    pub(super) ending: Option<Error>,
    /// The peer is known to be connected too.
    is_established: bool,
    stamp: u16,
    /// A timeout sends no frames, only a probe, whose answer shows what is missing. So one that is
    /// too short costs little.
    probe: Timer,
    /// When an ACK that has found no packet to ride on goes alone.
    ack_at: Option<u64>,
}

impl<'a> Flow<'a> {
    pub(super) const fn new(id: u32, peer_id: u32, share: u8) -> Self {
        Self {
            peer_id,
            sender: Sender::new(id),
            receiver: Receiver::new(peer_id, share),
            ending: None,
            is_established: false,
            stamp: 0,
            probe: Timer::IDLE,
            ack_at: None,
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
        self.sender.path.measure(header.echo, outlet.now);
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
    pub(super) fn expire(&mut self, outlet: &Outlet<'a, impl Wire>) {
        if self.probe.expire(outlet.now, outlet.packets) {
            self.sender.path.time_out(self.probe.unanswered);
            if self.probe.unanswered > outlet.config.retries {
                self.ending.get_or_insert(Error::Unreachable);
            }
        }
        if self.ack_at.take_if(|at| outlet.now >= *at).is_some() {
            self.receiver.hurry();
        }
    }

    /// Starts the timers that are needed, stops the others, and returns the first deadline.
    pub(super) fn schedule(&mut self, outlet: &Outlet<'a, impl Wire>) -> u64 {
        let (Outlet { now, config, .. }, [probes, acks]) = (outlet, self.needs_timers());
        let timeout = self.sender.path.timeout().saturating_add(config.ack_delay);
        let probe_at = probes.then(|| self.probe.run(*now, timeout, config));
        if !probes {
            self.probe = Timer::IDLE;
            // No timeout would say so.
            self.sender.path.doubt();
        }
        self.ack_at =
            acks.then(|| self.ack_at.unwrap_or(now.saturating_add(config.ack_delay.into())));
        probe_at.unwrap_or(NEVER).min(self.ack_at.unwrap_or(NEVER))
    }

    fn needs_timers(&self) -> [bool; 2] {
        let acks = self.receiver.is_behind() && !self.receiver.must_answer();
        let probes = self.sender.is_waiting() || !self.is_established;
        if self.ending.is_none() { [probes, acks] } else { [false; 2] }
    }

    /// Whether the deadline of the last poll still covers it.
    pub(super) fn is_scheduled(&self) -> bool {
        let [probes, acks] = self.needs_timers();
        (!probes || self.probe.is_running()) && (!acks || self.ack_at.is_some())
    }

    #[inline]
    pub(super) fn has_packet(&mut self) -> bool {
        self.ending.is_none()
            && (self.sender.can_send()
                || self.receiver.must_answer()
                || self.probe.is_due
                || self.sender.must_ask(false))
    }

    /// Sends the packet that it has. `header` has the lane and the ids.
    pub(super) fn send(&mut self, peer: u16, header: Header, outlet: &mut Outlet<'a, impl Wire>) {
        self.stamp = self.stamp.wrapping_add(1);
        let header = self.receiver.tell(Header { stamp: self.stamp, ..header });
        let mut asks = core::mem::take(&mut self.probe.is_due) || !self.is_established;
        let header = |sequence: u32, asks: bool| {
            let flags = Flags::CONNECTED | if asks { Flags::ASK } else { Flags::empty() };
            Header { flags, sequence, ..header }
        };
        if self.sender.can_send() {
            self.sender.send(outlet.share, |packet, sequence, wants_answer| {
                asks |= wants_answer;
                outlet.send(peer, &header(sequence, asks), packet);
            });
        } else {
            asks |= self.sender.must_ask(true);
            outlet.send_bare(peer, &header(self.sender.next(), asks));
        }
        if asks {
            self.sender.path.start(self.stamp, outlet.now, !outlet.is_polling);
        }
        self.ack_at = None;
    }
}
