//! The frames of a NIC link.

use super::config::LANE_SIZE;
use super::lane::Fetch;
use super::registers::Events;
use super::{Header, Lane, MAX_PAYLOAD, Nic, Platform};
use crate::Error;
use crate::fifo::Header as _;
use crate::link::Lanes;
use crate::link::{Frames, Incoming, Label, Place, Source, Wants};
use crate::port::Window;

impl<P: Platform, M, S: Lanes<Lane>> Frames for Nic<P, M, S> {
    #[inline]
    fn lanes(&self) -> usize {
        self.addresses.peers().len()
    }

    #[inline]
    fn max_frame(&self, _: usize) -> usize {
        MAX_PAYLOAD
    }

    fn incarnation(&self) -> u32 {
        self.config.incarnation
    }

    fn claim(&mut self, lane: usize, has_endpoint: bool) -> Result<(), Error> {
        self.addresses.lookup(lane)?;
        let peer = self.addresses.peer(lane)?;
        peer.barrier.give_up();
        peer.has_endpoint = has_endpoint;
        Ok(())
    }

    fn progress(&mut self, _: u32) {
        self.run();
    }

    fn take_news(&mut self) -> bool {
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

    fn is_gone(&mut self, lane: usize) -> Option<bool> {
        if self.platform().device_is_gone() {
            return Some(true);
        }
        let is_gone = self.platform().peer_is_gone(self.addresses.lookup(lane).ok()?)?;
        if is_gone {
            // Its last packets may lie behind more than one `progress` takes.
            self.receive(self.config.sizes(self.lanes()).reception / Header::UNIT);
        }
        Some(is_gone)
    }

    #[inline]
    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Source) -> Result<(), Error> {
        self.has_room(lane, payload.capacity())?;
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

    fn flush(&mut self, lane: usize) -> Result<(), Error> {
        let peer = self.addresses.peer(lane)?;
        peer.handshake.status()?;
        if peer.handshake.is_flushed() {
            Ok(())
        } else {
            peer.check_open().and(Err(Error::WouldBlock))
        }
    }

    #[inline]
    fn counts(&self, lane: usize) -> (u64, u64) {
        self.addresses.peers().get(lane).map_or((0, 0), |peer| peer.handshake.counts())
    }

    #[inline]
    fn has_frame(&self, lane: usize) -> bool {
        self.addresses.peers().get(lane).is_some_and(|peer| !peer.epoch.inbox.is_empty())
    }

    #[inline]
    fn peek(&mut self, lane: usize) -> Result<Incoming, Error> {
        let peer = self.addresses.peer(lane)?;
        peer.handshake.status()?;
        let Some(&(label, len)) = peer.epoch.inbox.front() else {
            return peer.check_open().and(Err(Error::WouldBlock));
        };
        let place = Place::at(lane * LANE_SIZE + peer.epoch.slot(0) * MAX_PAYLOAD);
        Ok(Incoming { label, len: len.into(), place })
    }

    #[inline]
    fn read(&self, _: usize, place: Place, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        Ok(self.lanes.read(place.payload + offset, buffer)?)
    }

    #[inline]
    fn consume(&mut self, lane: usize, _: Place) {
        if let Ok(peer) = self.addresses.peer(lane) {
            peer.epoch.consume();
        }
    }

    #[inline]
    fn acknowledge(&mut self, lane: usize) {
        self.tend(lane);
    }

    fn arm(&mut self, lane: usize, wants: Wants) -> bool {
        self.tend(lane);
        let has_room = !self.driver.is_full();
        self.was_full |= wants.room.is_some() && !has_room;
        self.addresses.peer(lane).is_ok_and(|peer| {
            let epoch = &peer.epoch;
            let has_frame = match epoch.fetch {
                Fetch::Pending(_) => false,
                Fetch::Starved => has_room,
                Fetch::Idle | Fetch::Done(_) => !epoch.inbox.is_empty() || epoch.is_closed,
            };
            let can_send = epoch.is_closed || (peer.can_send() && has_room);
            let is_ready = (wants.frame && has_frame)
                || (wants.room.is_some() && can_send)
                || (wants.confirmation && (epoch.is_closed || peer.handshake.is_flushed()));
            !is_ready && !peer.handshake.has_news() && epoch.results.is_empty()
        })
    }

    fn arm_progress(&mut self) -> bool {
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
}
