//! The frames of a NIC link.

use super::config::LANE_SIZE;
use super::lane::{Fetch, WINDOW};
use super::registers::Events;
use super::{Header, Lane, MAX_PAYLOAD, Nic, Platform};
use crate::Error;
use crate::fifo::Header as _;
use crate::link::Lanes;
use crate::link::{DmaEngine, Frame, Interest, Internal, Kind, Label, Link, Payload, Presence};
use crate::port::Window;

/// Describes the received frame that has `index` others before it. Its cookie is its slot.
#[inline]
fn frame_at(peer: &Lane, lane: usize, index: usize) -> Option<Frame> {
    let &(label, len) = peer.epoch.inbox.get(index)?;
    let slot = peer.epoch.slot(index);
    let position = lane * LANE_SIZE + slot * MAX_PAYLOAD;
    Some(Frame::new(label, len.into(), position).with_cookie(slot as u32))
}

impl<P: Platform, M, S: Lanes<Lane>> Link for Nic<P, M, S> {
    #[inline]
    fn lanes(&self) -> usize {
        self.addresses.peers().len()
    }

    #[inline]
    fn max_frame(&self, _: usize) -> usize {
        MAX_PAYLOAD
    }

    fn incarnation(&self) -> Option<u32> {
        Some(self.config.incarnation)
    }

    fn open_lane(&mut self, lane: usize) -> Result<(), Error> {
        self.addresses.lookup(lane)?;
        let peer = self.addresses.peer(lane)?;
        peer.barrier.give_up();
        peer.has_endpoint = true;
        Ok(())
    }

    fn close_lane(&mut self, lane: usize) {
        if let Ok(peer) = self.addresses.peer(lane) {
            peer.barrier.give_up();
            peer.has_endpoint = false;
        }
    }

    fn begin_poll(&mut self, _: u32) -> bool {
        self.run();
        core::mem::take(&mut self.has_news)
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        if core::mem::take(&mut self.addresses.peer(lane)?.is_held) {
            self.tend(lane);
        }
        self.addresses.peer(lane)?.handshake.status()
    }

    fn reset(&mut self, lane: usize) -> u64 {
        let confirmed = self.addresses.peer(lane).map_or(0, Lane::reset);
        self.sweep(lane);
        self.tend(lane);
        confirmed
    }

    fn probe(&mut self, lane: usize) -> Result<Presence, Error> {
        if self.platform().device_is_gone() {
            return Ok(Presence::Gone);
        }
        let address = self.addresses.lookup(lane).ok();
        match address.and_then(|address| self.platform().peer_is_gone(address)) {
            None => Ok(Presence::Unknown),
            Some(false) => Ok(Presence::Present),
            Some(true) => {
                // The peer's last packets may lie behind more than one poll takes.
                self.receive(self.config.sizes(self.lanes()).reception / Header::UNIT);
                Ok(Presence::Gone)
            }
        }
    }

    #[inline]
    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Payload) -> Result<(), Error> {
        self.has_room(lane, payload.max_len())?;
        let local = self.driver.copy(payload)?;
        self.post_packet(lane, label, local)
    }

    #[inline]
    fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error> {
        if len > MAX_PAYLOAD {
            return Err(Error::TooBig { len, max: MAX_PAYLOAD });
        }
        let room = self.make_room();
        let peer = self.addresses.peer(lane)?;
        peer.check_open()?;
        if peer.can_send() { room } else { Err(Error::WouldBlock) }
    }

    fn is_full(&self) -> bool {
        self.driver.is_full()
    }

    fn request_confirmation(&mut self, lane: usize) -> Result<(), Error> {
        let peer = self.addresses.peer(lane)?;
        peer.handshake.status()?;
        if peer.handshake.is_flushed() { Ok(()) } else { peer.check_open() }
    }

    #[inline]
    fn confirmed(&self, lane: usize) -> u64 {
        self.addresses.peers().get(lane).map_or(0, |peer| peer.handshake.confirmed_frames())
    }

    #[inline]
    fn has_frame(&self, lane: usize) -> bool {
        self.addresses.peers().get(lane).is_some_and(|peer| !peer.epoch.inbox.is_empty())
    }

    #[inline]
    fn peek(&mut self, lane: usize) -> Result<Frame, Error> {
        let peer = self.addresses.peer(lane)?;
        peer.handshake.status()?;
        match frame_at(peer, lane, 0) {
            Some(frame) => Ok(frame),
            None => peer.check_open().and(Err(Error::WouldBlock)),
        }
    }

    fn peek_after(&mut self, lane: usize, previous: &Frame) -> Result<Frame, Error> {
        let peer = self.addresses.peer(lane)?;
        peer.handshake.status()?;
        let index = (previous.cookie() as usize).wrapping_sub(peer.epoch.slot(0)) % WINDOW + 1;
        let refusal = if index == WINDOW { Error::Unread } else { Error::WouldBlock };
        frame_at(peer, lane, index).ok_or(refusal)
    }

    #[inline]
    fn read(&self, _: usize, frame: &Frame, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        Ok(self.lanes.read(frame.position() + offset, buffer)?)
    }

    #[inline]
    fn consume(&mut self, lane: usize, _: &Frame) {
        if let Ok(peer) = self.addresses.peer(lane) {
            peer.epoch.consume();
        }
    }

    #[inline]
    fn acknowledge(&mut self, lane: usize) {
        self.tend(lane);
    }

    fn arm(&mut self, lane: usize, interest: &Interest) -> bool {
        self.tend(lane);
        let has_room = !self.driver.is_full();
        self.was_full |= interest.room().is_some() && !has_room;
        self.addresses.peer(lane).is_ok_and(|peer| {
            let epoch = &peer.epoch;
            let has_frame = match epoch.fetch {
                Fetch::Pending(_) => false,
                Fetch::Starved => has_room,
                Fetch::Idle | Fetch::Done(_) => !epoch.inbox.is_empty() || epoch.is_closed,
            };
            let can_send = epoch.is_closed || (peer.can_send() && has_room);
            let is_ready = (interest.frame() && has_frame)
                || interest.frames_seen().is_some_and(|seen| epoch.inbox.len() > seen as usize)
                || (interest.room().is_some() && can_send)
                || interest
                    .confirmed_over()
                    .is_some_and(|count| epoch.is_closed || peer.handshake.confirmed > count);
            !is_ready && !peer.handshake.has_unreported_end() && epoch.results.is_empty()
        })
    }

    fn arm_poll(&mut self) -> bool {
        let mut events = Events::PACKET;
        events.set(Events::FINISHED, self.was_full);
        events.set(Events::WRITTEN, self.watches_writes);
        let Some(events) = self.driver.arm(events) else { return false };
        let has_happened = self.has_news
            || ((self.was_full || self.is_due) && !self.driver.is_full())
            || self.driver.has_faulted()
            || self.driver.reception.recv_packet().map(|packet| packet.leave())
                != Err(Error::WouldBlock)
            || (self.watches_writes && self.driver.writes.load_acquire(0) != Ok(self.writes))
            || (events.contains(Events::FINISHED) && self.reap());
        !has_happened
    }

    #[inline(always)]
    fn kind(_: Internal) -> Kind {
        Kind::DMA
    }

    #[inline(always)]
    fn dma(&mut self, _: Internal) -> Option<&mut dyn DmaEngine> {
        Some(self)
    }
}
