//! What a domain can do only on a NIC.

use super::peer::State;
use super::{Domain, Endpoint};
use crate::Error;
use crate::link::Nic;
use crate::link::nic::{Address, Peers, Platform};

impl<P: Platform, M, S: Peers, B> Domain<'_, Nic<P, M, S>, B> {
    /// Adds `address` to the link's vector, and returns its lane.
    ///
    /// # Errors
    /// Those of [`AddressVector::insert`](crate::link::nic::AddressVector::insert).
    pub fn insert_address(&mut self, address: Address) -> Result<usize, Error> {
        self.books.changed = true;
        self.link.insert_address(address)
    }

    /// Frees `lane` for another address, and returns the one that it had.
    ///
    /// # Errors
    /// Those of [`AddressVector::remove`](crate::link::nic::AddressVector::remove).
    pub fn remove_address(&mut self, lane: usize) -> Result<Address, Error> {
        self.link.remove_address(lane)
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
        for lane in 0..self.books.peers.len() {
            let peer = self.books.peers.get(lane).filter(|peer| peer.state != State::Vacant);
            let Some(generation) = peer.map(|peer| peer.generation) else { continue };
            if !self.link.reach_barrier(lane) && matches!(outcome, Ok(()) | Err(Error::WouldBlock))
            {
                let endpoint = Endpoint { lane: lane as u16, generation };
                outcome = self.admit(endpoint).and(Err(Error::WouldBlock));
            }
        }
        outcome.map(|()| self.link.leave_barrier())
    }
}
