//! The [`Link`] interface of a NIC link: each frame is one packet.
//!
//! A received frame stays in its slot of the lane's memory until it is consumed, and only then does
//! the peer get the credit for that slot.

use super::Nic;
use crate::Error;
use crate::link::nic::config::LANE_SIZE;
use crate::link::nic::format::MAX_PAYLOAD;
use crate::link::nic::lane::{Lane, Received, WINDOW};
use crate::link::nic::platform::Platform;
use crate::link::nic::registers::Events;
use crate::link::{
    DmaEngine, Frame, Interest, Internal, Kind, Label, Lanes, Link, Payload, Presence,
};
use crate::port::Window;

/// Describes the received frame that has `index` others before it. Its cookie is its slot.
#[inline]
fn frame_at(peer: &Lane, lane: usize, index: usize) -> Option<Frame> {
    let Received { label, len, slot } = peer.frame(index)?;
    let position = lane * LANE_SIZE + slot * MAX_PAYLOAD;
    Some(Frame::new(label, len, position).with_cookie(slot as u32))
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
        self.addresses.peer(lane)?.set_has_endpoint(true);
        Ok(())
    }

    fn close_lane(&mut self, lane: usize) {
        if let Ok(peer) = self.addresses.peer(lane) {
            peer.set_has_endpoint(false);
        }
    }

    fn begin_poll(&mut self, _: u32) -> bool {
        self.poll_device();
        core::mem::take(&mut self.has_events)
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        if self.addresses.peer(lane)?.accept_hello() {
            self.send_control(lane);
        }
        self.addresses.peer(lane)?.status()
    }

    fn reset(&mut self, lane: usize) -> u64 {
        let confirmed = self.addresses.peer(lane).map_or(0, Lane::reset);
        self.revoke_finished_adverts(lane);
        self.send_control(lane);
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
                self.receive_all();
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
        peer.status()?;
        if peer.is_flushed() { Ok(()) } else { peer.check_open() }
    }

    #[inline]
    fn confirmed(&self, lane: usize) -> u64 {
        self.addresses.peers().get(lane).map_or(0, Lane::confirmed)
    }

    #[inline]
    fn has_frame(&self, lane: usize) -> bool {
        self.addresses.peers().get(lane).is_some_and(Lane::has_frame)
    }

    #[inline]
    fn peek(&mut self, lane: usize) -> Result<Frame, Error> {
        let peer = self.addresses.peer(lane)?;
        peer.status()?;
        match frame_at(peer, lane, 0) {
            Some(frame) => Ok(frame),
            None => peer.check_open().and(Err(Error::WouldBlock)),
        }
    }

    fn peek_after(&mut self, lane: usize, previous: &Frame) -> Result<Frame, Error> {
        let peer = self.addresses.peer(lane)?;
        peer.status()?;
        let index = peer.index_of(previous.cookie() as usize) + 1;
        let refusal = if index == WINDOW { Error::Unread } else { Error::WouldBlock };
        frame_at(peer, lane, index).ok_or(refusal)
    }

    #[inline]
    fn read(&self, _: usize, frame: &Frame, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        Ok(self.lane_memory.read(frame.position() + offset, buffer)?)
    }

    #[inline]
    fn consume(&mut self, lane: usize, _: &Frame) {
        if let Ok(peer) = self.addresses.peer(lane) {
            peer.consume();
        }
    }

    #[inline]
    fn acknowledge(&mut self, lane: usize) {
        self.send_control(lane);
    }

    fn arm(&mut self, lane: usize, interest: &Interest) -> bool {
        self.send_control(lane);
        let has_room = !self.driver.is_full();
        self.was_full |= interest.room().is_some() && !has_room;
        self.addresses.peer(lane).is_ok_and(|peer| !peer.is_ready(interest, has_room))
    }

    fn arm_poll(&mut self) -> bool {
        let mut events = Events::PACKET;
        events.set(Events::FINISHED, self.was_full);
        events.set(Events::WRITTEN, self.wakes_on_writes);
        let Some(events) = self.driver.arm(events) else { return false };
        let has_happened = self.has_events
            || ((self.was_full || self.control_is_due) && !self.driver.is_full())
            || self.driver.has_faulted()
            || self.driver.reception().recv_packet().map(|packet| packet.leave())
                != Err(Error::WouldBlock)
            || (self.wakes_on_writes && self.driver.total_writes() != self.writes_seen)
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
