//! The NIC link, and the work that spans its lanes: received packets, results and credits.
//!
//! The lanes share the reception FIFO, so it is emptied at once, into room that each lane has for a
//! window of frames. A peer sends no more than that before it has a credit.

mod dma;
mod frames;
mod lifecycle;
mod peers;

use core::fmt;

use super::address::Address;
use super::config::{Config, LANE_SIZE};
use super::driver::{Area, Contexts, Driver, Finished, Local, Purpose, Ticket};
use super::format::{Header, MAX_PAYLOAD, ONE, Work};
use super::lane::{CLOSE, Fetch, Lane, WINDOW};
use super::platform::Platform;
use super::registers::Context;
use super::vector::AddressVector;
use crate::bat::KeyGenerator;
use crate::fifo::Header as _;
use crate::link::{Label, Lanes};
use crate::port::{Loan, Window};
use crate::{Cause, Error};

const PACKETS_PER_POLL: usize = 64;
const NO_PAYLOAD: Local = Local { address: ONE, len: 0 };

/// A link on a NIC, in the DMA memory `M`, with a lane for each entry of its [`AddressVector`].
///
/// It takes a transmit and a receive context, and gives them back when it is dropped. A frame holds
/// 512 bytes, and a lane has up to 32 under way. When the device faults, resets or lies, every lane
/// ends its epoch with [`Cause::Device`], and the link starts it again.
///
/// If the device does not stop when the link is dropped, the memory and the contexts are leaked.
pub struct Nic<P: Platform, M = &'static mut [u8], S: Lanes<Lane> = [Lane; 1]> {
    driver: Driver<P>,
    addresses: AddressVector<S>,
    /// The received frames and the staging area of each lane.
    lane_memory: Area,
    config: Config,
    /// Makes the keys of rendezvous buffers.
    keys: KeyGenerator,
    address: Address,
    /// What the device may use, until it is known to have stopped.
    lent: Option<(Loan<M>, Contexts)>,
    /// The lane of the last packet, which the next is likely to share.
    last_lane: usize,
    /// A lane may owe its peer a hello or a credit.
    control_is_due: bool,
    /// Something has found the injection FIFO full since the last poll began.
    was_full: bool,
    /// Since the domain last asked, a peer has reached a barrier or a descriptor has had a result.
    has_events: bool,
    is_shut_down: bool,
    /// The device's count of writes when the domain last asked.
    writes_seen: u32,
    wakes_on_writes: bool,
}

impl<P: Platform, M, S: Lanes<Lane>> Nic<P, M, S> {
    /// Returns the platform that the link runs on.
    pub fn platform(&self) -> &P {
        self.driver.platform()
    }

    /// Returns the address at which peers reach this link.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Returns the registers of the link's receive context, which has its interrupt.
    pub fn context(&self) -> Context {
        self.driver.context()
    }

    /// Returns the addresses of the link's peers.
    pub fn addresses(&self) -> &AddressVector<S> {
        &self.addresses
    }

    fn poll_device(&mut self) {
        self.was_full = false;
        self.receive(PACKETS_PER_POLL);
        self.reap();
        if !self.driver.is_running() && !self.is_shut_down {
            // Until this works, `arm_poll` asks for another poll.
            let _ = self.driver.start();
        }
        if self.control_is_due {
            self.send_all_control();
        }
    }

    /// Stops the device, and ends every epoch. The next poll starts the device again.
    #[cold]
    fn handle_device_fault(&mut self) {
        self.driver.stop();
        self.addresses.peers_mut().iter_mut().for_each(|peer| peer.fail(Cause::Device));
        (0..self.addresses.lanes()).for_each(|lane| self.revoke_finished_adverts(lane));
        self.control_is_due = true;
        self.has_events = true;
    }

    /// Moves every packet in the reception FIFO to its lane.
    fn receive_all(&mut self) {
        self.receive(self.config.sizes(self.addresses.lanes()).reception / Header::UNIT);
    }

    /// Moves up to `most` packets to their lanes.
    fn receive(&mut self, most: usize) {
        if self.driver.is_running()
            && (self.driver.has_faulted() || self.demultiplex(most).is_err())
        {
            self.handle_device_fault();
        }
    }

    fn demultiplex(&mut self, most: usize) -> Result<(), Error> {
        for _ in 0..most {
            let packet = match self.driver.reception().recv_packet() {
                Err(Error::WouldBlock) => break,
                packet => packet?,
            };
            let from = packet.header().from;
            if self.addresses.lookup(self.last_lane) != Ok(from) {
                let Some(lane) = self.addresses.lane(from) else { continue };
                self.last_lane = lane;
            }
            let lane = self.last_lane;
            let peer = self.addresses.peer(lane)?;
            let was_blocked = peer.barrier().is_blocked();
            if let Some(slot) = peer.receive(packet.header()) {
                let mut payload = [0; MAX_PAYLOAD];
                let payload = payload.get_mut(..packet.len()).ok_or(Error::OutOfRange)?;
                packet.read(0, payload)?;
                self.lane_memory.write(lane * LANE_SIZE + slot * MAX_PAYLOAD, payload)?;
            }
            self.control_is_due |= peer.owes_hello();
            self.has_events |= was_blocked && !peer.barrier().is_blocked();
            drop(packet);
            self.revoke_finished_adverts(lane);
        }
        self.driver.reception().ring()
    }

    /// Gives the results of finished descriptors to their lanes. Returns whether there were any.
    fn reap(&mut self) -> bool {
        let mut has_reaped = false;
        // Nothing is posted meanwhile, so this ends.
        while self.driver.is_running() {
            match self.driver.reap() {
                // A context that takes no packets has closed, or will say hello.
                Ok(finished) if finished.ticket.purpose == Purpose::Packet => {}
                Ok(finished) => self.finish_transfer(finished),
                Err(Error::WouldBlock) => break,
                Err(_) => self.handle_device_fault(),
            }
            has_reaped = true;
        }
        has_reaped
    }

    /// Gives the result of an access or a fetch to its lane, unless its epoch has ended.
    fn finish_transfer(&mut self, Finished { ticket, result, target_was_stopped }: Finished) {
        self.has_events = true;
        if target_was_stopped {
            // A peer that has closed said so before it stopped.
            self.receive_all();
        }
        let lane = ticket.lane.into();
        let peer = self.addresses.peer(lane).ok().filter(|peer| peer.serial() == ticket.serial);
        let Some(peer) = peer else { return };
        match (ticket.purpose, peer.fetch()) {
            (Purpose::Access, _) if !target_was_stopped || peer.is_closed() => {
                peer.push_result(result);
            }
            (Purpose::Fetch, Fetch::Pending(range)) if result.is_ok() => {
                peer.set_fetch(Fetch::Done(range));
            }
            _ => {
                // A peer stops its context, or revokes a buffer, only as it ends the epoch.
                peer.fail(Cause::Peer);
                self.control_is_due = true;
                self.revoke_finished_adverts(lane);
            }
        }
    }

    /// Succeeds if a descriptor can be posted. This may end any epoch.
    #[inline]
    fn make_room(&mut self) -> Result<(), Error> {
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
    fn post_for(
        &mut self,
        lane: usize,
        purpose: Purpose,
        work: Work,
        local: Local,
    ) -> Result<(), Error> {
        let serial = self.addresses.peer(lane)?.serial();
        let ticket = Ticket { purpose, lane: lane as u16, serial };
        self.driver.post(self.addresses.lookup(lane)?, work, local, ticket)
    }

    #[inline]
    fn post_packet(&mut self, lane: usize, label: Label, local: Local) -> Result<(), Error> {
        let envelope = self.addresses.peer(lane)?.envelope(label);
        self.post_for(lane, Purpose::Packet, Work::Send(envelope), local)?;
        self.addresses.peer(lane).map(|peer| peer.on_posted(label))
    }

    /// Posts the hello or credit that a lane owes, or leaves it for the next poll.
    #[inline]
    fn send_control(&mut self, lane: usize) {
        let due = |link: &Self| link.addresses.peers().get(lane)?.control_due();
        if due(self).is_some() {
            // Making room can change what is due.
            let posted = self.make_room().and_then(|()| match due(self) {
                Some(label) => self.post_packet(lane, label, NO_PAYLOAD),
                None => Ok(()),
            });
            self.control_is_due |= posted.is_err();
        }
    }

    fn send_all_control(&mut self) {
        self.control_is_due = false;
        let was_batching = self.driver.begin_batch();
        (0..self.addresses.lanes()).for_each(|lane| self.send_control(lane));
        self.driver.set_batching(was_batching);
    }

    /// Returns the entry of the BAT for the buffer that the frame in `slot` of a lane advertises.
    fn advert_index(&self, lane: usize, slot: usize) -> usize {
        self.config.entries(lane) + slot
    }

    /// Revokes the keys of buffers whose frames have been confirmed, or whose epoch has ended.
    #[inline]
    fn revoke_finished_adverts(&mut self, lane: usize) {
        let slots = self.addresses.peer(lane).map_or(0, Lane::take_finished_adverts);
        if slots != 0 {
            self.revoke_adverts(lane, slots);
        }
    }

    /// Revokes the keys of the buffers in a set of `slots` of a lane's window.
    fn revoke_adverts(&mut self, lane: usize, slots: u32) {
        for slot in (0..WINDOW).filter(|slot| slots >> slot & 1 != 0) {
            // The table has an entry for each slot.
            let _ = self.driver.write_entry(self.advert_index(lane, slot), None);
        }
    }

    /// Sends a peer that has said hello its last credit, and a close. Returns false if the FIFO is
    /// full.
    fn send_close(&mut self, lane: usize) -> bool {
        self.send_control(lane);
        let knows_peer = self.addresses.peer(lane).is_ok_and(|peer| peer.knows_peer());
        !knows_peer || self.post_packet(lane, CLOSE, NO_PAYLOAD).is_ok()
    }

    /// Sends a close on each lane, and waits for the device for as long as the platform allows.
    fn close_all(&mut self) {
        let mut lane = 0;
        let mut pauses = 0;
        loop {
            self.reap();
            while lane < self.addresses.lanes() && self.send_close(lane) {
                lane += 1;
            }
            pauses += 1;
            if self.driver.is_idle() || !self.driver.is_running() || !self.platform().pause(pauses)
            {
                return;
            }
        }
    }
}

impl<P: Platform, M, S: Lanes<Lane>> fmt::Debug for Nic<P, M, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nic").field("address", &self.address).finish_non_exhaustive()
    }
}
