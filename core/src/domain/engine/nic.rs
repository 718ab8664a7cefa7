//! The calls that only a domain on a NIC has: addresses and barriers.

use super::Domain;
use crate::Error;
use crate::domain::connection::State;
use crate::link::nic::{Address, Lane, Platform};
use crate::link::{Lanes, Nic};

impl<P: Platform, M, S: Lanes<Lane>, B> Domain<'_, Nic<P, M, S>, B> {
    /// Adds `address` to the link's vector, and returns its lane.
    ///
    /// # Errors
    /// Those of [`AddressVector::insert`](crate::link::nic::AddressVector::insert).
    pub fn insert_address(&mut self, address: Address) -> Result<usize, Error> {
        self.engine.note_progress(true);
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
    /// [`Error::WouldBlock`] until then, or [an error](crate::domain#errors) of an endpoint whose
    /// peer has not come. This side stays at the barrier: call again to wait for a peer that
    /// restarts, or destroy its endpoint to go on without it.
    pub fn barrier(&mut self) -> Result<(), Error> {
        let mut outcome = Ok(());
        for lane in self.lanes.iter_mut().filter(|lane| lane.connection.state() != State::Vacant) {
            let has_come = self.engine.link.reach_barrier(lane.number());
            if !has_come && matches!(outcome, Ok(()) | Err(Error::WouldBlock)) {
                outcome = self.engine.admit_send(lane).and(Err(Error::WouldBlock));
            }
        }
        outcome?;
        self.engine.link.leave_barrier();
        Ok(())
    }
}
