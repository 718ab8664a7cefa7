//! Whom the lanes of a NIC link lead to.

use core::num::NonZeroU32;

use super::{Address, Geometry, Lane, Name};
use crate::Error;
use crate::link::Lanes;

/// The addresses of a link's lanes.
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
    /// An empty vector, with a lane for each of `peers`.
    pub fn new(geometry: Geometry, mut peers: S) -> Self {
        peers.as_mut().fill_with(Lane::new);
        Self { geometry, peers }
    }

    /// How many lanes there are, with an address or without.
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
            peers.find(|(_, peer)| peer.address.is_none()).ok_or(Error::Exhausted)?;
        peer.address = Some(address);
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
        let (first, geometry): (Name, _) = (first.parse()?, self.geometry);
        let node = geometry.locate(geometry.resolve(first)?)?.0;
        let processes = NonZeroU32::from(geometry.processes);
        let mut addresses = (node * processes.get() + u32::from(first.process)..)
            .map(|rank| geometry.address(rank / processes, (rank % processes) as u16))
            .take(count);
        if count > self.peers().iter().filter(|peer| peer.address.is_none()).count() {
            return Err(Error::Exhausted);
        }
        for address in addresses.clone() {
            self.lane(address?).map_or(Ok(()), |_| Err(Error::InUse))?;
        }
        addresses.try_for_each(|address| self.insert(address?).map(drop))
    }

    /// The address of `lane`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if it has none.
    pub fn lookup(&self, lane: usize) -> Result<Address, Error> {
        self.peers().get(lane).and_then(|peer| peer.address).ok_or(Error::OutOfRange)
    }

    /// The lane of `address`.
    pub fn lane(&self, address: Address) -> Option<usize> {
        self.peers().iter().position(|peer| peer.address == Some(address))
    }

    /// Frees `lane`, and returns the address that it had.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if it has none, or [`Error::InUse`] while it has an endpoint.
    pub fn remove(&mut self, lane: usize) -> Result<Address, Error> {
        let (address, peer) = (self.lookup(lane)?, self.peer(lane)?);
        if peer.has_endpoint {
            return Err(Error::InUse);
        }
        peer.vacate();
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
