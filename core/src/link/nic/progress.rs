//! The work of a NIC link that belongs to no one lane.
//!
//! The lanes share the reception FIFO, so it is emptied at once, into room that each lane has for a
//! window of frames. A peer sends no more than that before it has a credit.

use super::config::LANE_SIZE;
use super::driver::{Finished, Local, Purpose, Ticket};
use super::lane::{CLOSE, Fetch, WINDOW};
use super::{Header, Lane, MAX_PAYLOAD, Nic, ONE, Platform, Work};
use crate::bat::Mirror;
use crate::fifo::Header as _;
use crate::link::Label;
use crate::link::Lanes;
use crate::port::Window;
use crate::{Cause, Error};

/// How many packets one `progress` takes.
const PACKETS: usize = 64;
/// The local bytes of a packet that has none.
const NOTHING: Local = (ONE, 0);

impl<P: Platform, M, S: Lanes<Lane>> Nic<P, M, S> {
    pub(super) fn run(&mut self) {
        self.was_full = false;
        self.receive(PACKETS);
        self.reap();
        if !self.driver.is_running && !self.is_shut {
            // Until this works, `arm_progress` asks for another poll.
            let _ = self.driver.start();
        }
        if self.is_due {
            self.tend_all();
        }
    }

    /// Gives up on the device, and so on every epoch.
    #[cold]
    pub(super) fn fail(&mut self) {
        self.driver.stop();
        self.addresses.peers_mut().iter_mut().for_each(|peer| peer.fail(Cause::Device));
        (0..self.addresses.peers().len()).for_each(|lane| self.sweep(lane));
        (self.is_due, self.has_news) = (true, true);
    }

    /// Moves up to `most` packets to their lanes.
    pub(super) fn receive(&mut self, most: usize) {
        if self.driver.is_running && (self.driver.has_faulted() || self.sort(most).is_err()) {
            self.fail();
        }
    }

    fn sort(&mut self, most: usize) -> Result<(), Error> {
        for _ in 0..most {
            let packet = match self.driver.reception.recv_packet() {
                Err(Error::WouldBlock) => break,
                packet => packet?,
            };
            let from = packet.header().from;
            if self.addresses.lookup(self.recent) != Ok(from) {
                let Some(lane) = self.addresses.lane(from) else { continue };
                self.recent = lane;
            }
            let (lane, peer) = (self.recent, self.addresses.peer(self.recent)?);
            let was_blocked = peer.barrier.is_blocked();
            if let Some(slot) = peer.receive(packet.header()) {
                let mut payload = [0; MAX_PAYLOAD];
                let payload = payload.get_mut(..packet.len()).ok_or(Error::OutOfRange)?;
                packet.read(0, payload)?;
                self.lanes.write(lane * LANE_SIZE + slot * MAX_PAYLOAD, payload)?;
            }
            self.is_due |= peer.handshake.hello_due;
            self.has_news |= was_blocked && !peer.barrier.is_blocked();
            drop(packet);
            self.sweep(lane);
        }
        self.driver.reception.ring()
    }

    /// Gives the results of finished descriptors to their lanes. Returns whether there were any.
    pub(super) fn reap(&mut self) -> bool {
        let mut has_reaped = false;
        // Nothing is posted meanwhile, so this ends.
        while self.driver.is_running {
            let Finished { ticket, result, target_was_stopped } = match self.driver.reap() {
                Ok(finished) => finished,
                Err(Error::WouldBlock) => return has_reaped,
                Err(_) => {
                    self.fail();
                    return true;
                }
            };
            let Ticket { purpose, lane, serial } = ticket;
            has_reaped = true;
            self.has_news |= purpose != Purpose::Packet;
            if target_was_stopped {
                // A peer that has closed said so before it stopped.
                self.receive(self.config.sizes(self.addresses.lanes()).reception / Header::UNIT);
            }
            let peer = self.addresses.peer(lane.into()).ok().filter(|peer| peer.serial == serial);
            let Some(peer) = peer else { continue };
            match (purpose, peer.epoch.fetch) {
                // The domain posts no more than there is room for.
                (Purpose::Access, _) if !target_was_stopped || peer.epoch.is_closed => {
                    _ = peer.epoch.results.push_back(result)
                }
                (Purpose::Fetch, Fetch::Pending(fetched)) if result.is_ok() => {
                    peer.epoch.fetch = Fetch::Done(fetched);
                }
                (Purpose::Access | Purpose::Fetch, _) => {
                    // A peer stops its context, or revokes a buffer, only as it ends the epoch.
                    peer.fail(Cause::Peer);
                    self.is_due = true;
                    self.sweep(lane.into());
                }
                // A context that takes no packets has closed, or will say hello.
                (Purpose::Packet, _) => {}
            }
        }
        has_reaped
    }

    /// Succeeds if a descriptor can be posted. This may end any epoch.
    #[inline]
    pub(super) fn make_room(&mut self) -> Result<(), Error> {
        if self.driver.is_full() {
            // Even if there is room now: what is reaped here needs a poll, and raises no interrupt.
            self.was_full = true;
            if !self.reap() || self.driver.is_full() {
                return Err(Error::WouldBlock);
            }
        }
        Ok(())
    }

    /// Posts a descriptor for a lane, once there is room.
    #[inline]
    pub(super) fn post_for(
        &mut self,
        lane: usize,
        purpose: Purpose,
        work: Work,
        local: Local,
    ) -> Result<(), Error> {
        let ticket =
            Ticket { purpose, lane: lane as u16, serial: self.addresses.peer(lane)?.serial };
        self.driver.post(self.addresses.lookup(lane)?, work, local, ticket)
    }

    #[inline]
    pub(super) fn post_packet(
        &mut self,
        lane: usize,
        label: Label,
        local: Local,
    ) -> Result<(), Error> {
        let envelope = self.addresses.peer(lane)?.seal(label);
        self.post_for(lane, Purpose::Packet, Work::Send(envelope), local)?;
        self.addresses.peer(lane).map(|peer| peer.posted(label))
    }

    /// Posts the hello or credit that a lane owes, or leaves it for the next `progress`.
    #[inline]
    pub(super) fn tend(&mut self, lane: usize) {
        let due = |link: &Self| link.addresses.peers().get(lane)?.due();
        if due(self).is_some() {
            let posted = self.make_room().and_then(|()| match due(self) {
                Some(label) => self.post_packet(lane, label, NOTHING),
                None => Ok(()),
            });
            self.is_due |= posted.is_err();
        }
    }

    pub(super) fn tend_all(&mut self) {
        self.is_due = false;
        let was_batching = core::mem::replace(&mut self.driver.is_batching, true);
        (0..self.addresses.peers().len()).for_each(|lane| self.tend(lane));
        self.driver.is_batching = was_batching;
        self.driver.ring();
    }

    /// The entry of the BAT for a frame in `slot` of the lane's window.
    pub(super) fn offer_index(&self, lane: usize, slot: usize) -> usize {
        self.config.entries(lane) + slot
    }

    /// Withdraws the offers of frames that have been confirmed, or whose epoch has ended.
    #[inline]
    pub(super) fn sweep(&mut self, lane: usize) {
        if let Some(peer) = self.addresses.peers().get(lane).filter(|peer| peer.offers != 0) {
            self.keep_offers(lane, peer.unconfirmed());
        }
    }

    /// Withdraws a lane's offers, but for those in the slots `kept`.
    pub(super) fn keep_offers(&mut self, lane: usize, kept: u32) {
        let Ok(peer) = self.addresses.peer(lane) else { return };
        let stale = peer.offers & !kept;
        peer.offers &= kept;
        for slot in (0..WINDOW).filter(|slot| stale >> slot & 1 != 0) {
            // The table has an entry for each slot.
            let _ = self.driver.table.write(self.offer_index(lane, slot), None);
        }
    }

    /// Gives a peer that has been heard from its last credit, and the news that the lane has
    /// closed. Returns false if the FIFO is full.
    pub(super) fn close(&mut self, lane: usize) -> bool {
        self.tend(lane);
        let is_known = self.addresses.peer(lane).is_ok_and(|peer| peer.handshake.peer_id != 0);
        !is_known || self.post_packet(lane, CLOSE, NOTHING).is_ok()
    }

    /// Closes each lane, as far as the platform has patience.
    pub(super) fn say_goodbye(&mut self) {
        let (mut lane, mut pauses) = (0, 0);
        loop {
            self.reap();
            while lane < self.addresses.lanes() && self.close(lane) {
                lane += 1;
            }
            pauses += 1;
            if self.driver.is_idle() || !self.driver.is_running || !self.platform().pause(pauses) {
                return;
            }
        }
    }
}
