//! What a domain can do only on a NIC.

use super::Domain;
use super::peer::State;
use crate::Error;
use crate::link::nic::{Address, Lane, Platform};
use crate::link::{Lanes, Nic};

impl<P: Platform, M, S: Lanes<Lane>, B> Domain<'_, Nic<P, M, S>, B> {
    /// Adds `address` to the link's vector, and returns its lane.
    ///
    /// # Errors
    /// Those of [`AddressVector::insert`](crate::link::nic::AddressVector::insert).
    pub fn insert_address(&mut self, address: Address) -> Result<usize, Error> {
        self.engine.books.changed = true;
        self.engine.link.insert_address(address)
    }

    /// Frees `lane` for another address, and returns the one that it had.
    ///
    /// # Errors
    /// Those of [`AddressVector::remove`](crate::link::nic::AddressVector::remove).
    pub fn remove_address(&mut self, lane: usize) -> Result<Address, Error> {
        self.engine.link.remove_address(lane)
    }

    /// Reaches a barrier, and succeeds once the peer of every endpoint has reached it too. The call
    /// after that reaches the next. It flushes nothing.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] until then, or [an error](super#errors) of an endpoint whose peer has
    /// not come. This side stays at the barrier: call again to wait for a peer that restarts, or
    /// destroy its endpoint to go on without it.
    pub fn barrier(&mut self) -> Result<(), Error> {
        let mut outcome = Ok(());
        for peer in self.peers.iter_mut().filter(|peer| peer.state != State::Vacant) {
            let has_come = self.engine.link.reach_barrier(peer.lane());
            if !has_come && matches!(outcome, Ok(()) | Err(Error::WouldBlock)) {
                outcome = self.engine.admit(peer).and(Err(Error::WouldBlock));
            }
        }
        outcome.map(|()| self.engine.link.leave_barrier())
    }
}
