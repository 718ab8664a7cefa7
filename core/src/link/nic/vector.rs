//! The table of a NIC link's peers.
//!
//! An [`AddressVector`] owns the lanes. Each of its addresses exists on the fabric, and has one
//! lane.

use core::num::NonZeroU32;

use super::address::{Address, Name};
use super::geometry::Geometry;
use super::lane::Lane;
use crate::Error;
use crate::link::Lanes;

/// The table that maps each lane of a NIC link to a peer's address.
///
/// An address gets the first free lane. Each call takes a step for each lane.
///
/// ```
/// use lapwing::link::nic::{AddressVector, Fifos, Geometry, Lane};
///
/// let fifos = Fifos { count: 8, reserved: 0 };
/// let geometry = Geometry::new([2; 5], 32, fifos, fifos)?.with_processes(2)?;
/// let mut vector = AddressVector::new(geometry, [const { Lane::new() }; 4]);
/// assert_eq!(vector.insert_name("1.1.1.1.1.0")?, 0);
/// vector.insert_symmetric("0.0.0.0.1.1", 3)?;
/// assert_eq!(geometry.name(vector.lookup(2)?)?.to_string(), "0.0.0.1.0.0");
/// vector.remove(2)?;
/// # Ok::<(), lapwing::Error>(())
/// ```
#[derive(Debug)]
pub struct AddressVector<S = [Lane; 1]> {
    geometry: Geometry,
    peers: S,
}

impl<S: Lanes<Lane>> AddressVector<S> {
    /// Creates an empty vector, with a lane for each of `peers`.
    pub fn new(geometry: Geometry, mut peers: S) -> Self {
        peers.as_mut().fill_with(Lane::new);
        Self { geometry, peers }
    }

    /// Returns the number of lanes, with an address or without.
    pub fn lanes(&self) -> usize {
        self.peers().len()
    }

    /// Adds `address`, and returns its lane.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if no process has that address, [`Error::InUse`] if it has a lane, or
    /// [`Error::Exhausted`].
    pub fn insert(&mut self, address: Address) -> Result<usize, Error> {
        self.geometry.locate(address)?;
        if self.lane(address).is_some() {
            return Err(Error::InUse);
        }
        let mut peers = self.peers.as_mut().iter_mut().enumerate();
        let (lane, peer) =
            peers.find(|(_, peer)| peer.address().is_none()).ok_or(Error::Exhausted)?;
        peer.set_address(address);
        Ok(lane)
    }

    /// Adds the process that has this [`Name`], and returns its lane.
    ///
    /// # Errors
    /// [`Error::BadName`], or as for [`insert`](Self::insert).
    pub fn insert_name(&mut self, name: &str) -> Result<usize, Error> {
        self.insert(self.geometry.resolve(name.parse()?)?)
    }

    /// Adds `count` processes: `first`, the rest of its node, and then all those of the next nodes.
    ///
    /// # Errors
    /// As for [`insert_name`](Self::insert_name). None is added.
    pub fn insert_symmetric(&mut self, first: &str, count: usize) -> Result<(), Error> {
        let first: Name = first.parse()?;
        let geometry = self.geometry;
        let node = geometry.locate(geometry.resolve(first)?)?.0;
        let processes = NonZeroU32::from(geometry.processes_nonzero());
        let mut addresses = (node * processes.get() + u32::from(first.process)..)
            .map(|rank| geometry.address(rank / processes, (rank % processes) as u16))
            .take(count);
        if count > self.peers().iter().filter(|peer| peer.address().is_none()).count() {
            return Err(Error::Exhausted);
        }
        for address in addresses.clone() {
            self.lane(address?).map_or(Ok(()), |_| Err(Error::InUse))?;
        }
        addresses.try_for_each(|address| self.insert(address?).map(drop))
    }

    /// Returns the address of `lane`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if it has none.
    pub fn lookup(&self, lane: usize) -> Result<Address, Error> {
        self.peers().get(lane).and_then(Lane::address).ok_or(Error::OutOfRange)
    }

    /// Returns the lane of `address`, if it has one.
    pub fn lane(&self, address: Address) -> Option<usize> {
        self.peers().iter().position(|peer| peer.address() == Some(address))
    }

    /// Frees `lane`, and returns the address that it had.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if it has none, or [`Error::InUse`] while it has an endpoint.
    pub fn remove(&mut self, lane: usize) -> Result<Address, Error> {
        let address = self.lookup(lane)?;
        let peer = self.peer(lane)?;
        if peer.has_endpoint() {
            return Err(Error::InUse);
        }
        peer.clear_address();
        Ok(address)
    }

    #[inline]
    pub(super) fn peers(&self) -> &[Lane] {
        self.peers.as_ref()
    }

    pub(super) fn peers_mut(&mut self) -> &mut [Lane] {
        self.peers.as_mut()
    }

    #[inline]
    pub(super) fn peer(&mut self, lane: usize) -> Result<&mut Lane, Error> {
        self.peers.as_mut().get_mut(lane).ok_or(Error::OutOfRange)
    }
}
