//! The calls that only a domain on a NIC has: adding and removing peers, and barriers.

use super::Nic;
use crate::Error;
use crate::link::Lanes;
use crate::link::nic::{Address, Lane, Platform};

impl<P: Platform, M, S: Lanes<Lane>> Nic<P, M, S> {
    pub(crate) fn insert_address(&mut self, address: Address) -> Result<usize, Error> {
        self.control_is_due = true;
        self.addresses.insert(address)
    }

    pub(crate) fn remove_address(&mut self, lane: usize) -> Result<Address, Error> {
        if self.addresses.peer(lane).is_ok_and(|peer| !peer.has_endpoint()) {
            // If the FIFO is full, the peer finds this side silent instead.
            self.send_close(lane);
        }
        self.addresses.remove(lane)
    }

    /// Reaches the next barrier on `lane`, if this side has not. Returns whether the peer has too.
    pub(crate) fn reach_barrier(&mut self, lane: usize) -> bool {
        let has_arrived = self.addresses.peer(lane).is_ok_and(|peer| peer.barrier().reach());
        self.send_control(lane);
        has_arrived
    }

    pub(crate) fn leave_barrier(&mut self) {
        self.addresses.peers_mut().iter_mut().for_each(|peer| peer.barrier().leave());
    }
}
