//! The size of a fabric, and each process's share of its node.
//!
//! A [`Geometry`] has been checked, so an [`Address`] can name every FIFO that it counts.

use core::num::NonZeroU16;

use super::address::{Address, MAX_FIFOS, MAX_SHAPE, Name};
use super::fifos::Fifos;
use super::register_layout::{IDENTITY, MAGIC};
use crate::port::Registers;
use crate::{Error, Field, Mismatch};

/// The nodes of a fabric, their FIFOs, and the processes that share each node equally.
///
/// Nodes are numbered by their coordinates, the last fastest. A transmit context takes two
/// injection FIFOs; a receive context takes one, and a reception FIFO.
///
/// ```
/// use lapwing::link::nic::{Fifos, Geometry};
///
/// let (injection, reception) = (Fifos { count: 544, reserved: 32 }, Fifos { count: 272, reserved: 16 });
/// let geometry = Geometry::new([4, 4, 4, 8, 2], 1024, injection, reception)?.with_processes(16)?;
/// assert_eq!((geometry.tx_max(4), geometry.rx_max(10)), (14, 12));
///
/// // The sixteen receive contexts of a process are a scalable endpoint.
/// let process = geometry.resolve("1.2.3.4.1.15".parse()?)?;
/// assert_eq!(geometry.rx_addr(process, 15)?.to_bits(), 0x7108_313F);
/// assert!(geometry.rx_addr(process, 16).is_err());
/// # Ok::<(), lapwing::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    shape: [u8; 5],
    nodes: u32,
    injection: Fifos,
    reception: Fifos,
    processes: NonZeroU16,
}

impl Geometry {
    /// Describes the first `nodes` nodes of a torus of this `shape`, with one process on each.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] unless the shape is at most 16 × 16 × 16 × 16 × 2 and holds the nodes,
    /// and 1 to 512 FIFOs of each kind are not reserved.
    pub fn new(
        shape: [u8; 5],
        nodes: u32,
        injection: Fifos,
        reception: Fifos,
    ) -> Result<Self, Error> {
        let is_valid = shape.into_iter().zip(MAX_SHAPE).all(|(size, most)| size <= most)
            && (1..=shape.into_iter().map(u32::from).product()).contains(&nodes)
            && [injection, reception].iter().all(|fifos| (1..=MAX_FIFOS).contains(&fifos.usable()));
        let geometry = Self { shape, nodes, injection, reception, processes: NonZeroU16::MIN };
        is_valid.then_some(geometry).ok_or(Error::OutOfRange)
    }

    /// Reads the geometry that a device reports, and the number of its own node.
    ///
    /// # Errors
    /// [`Error::Mismatch`] if it is no such NIC, or as for [`new`](Self::new).
    pub fn read(device: &impl Registers) -> Result<(Self, u32), Error> {
        let theirs = IDENTITY.magic.read(device)?;
        if theirs != MAGIC {
            return Err(Error::Mismatch(Mismatch { field: Field::Magic, ours: MAGIC, theirs }));
        }
        let bits = IDENTITY.shape.read(device)?;
        let shape = [0, 5, 10, 15, 20].map(|shift| (bits >> shift) as u8 & 31);
        let injection = IDENTITY.injection.read(device)?;
        let reception = IDENTITY.reception.read(device)?;
        let geometry = Self::new(shape, IDENTITY.nodes.read(device)?, injection, reception)?;
        Ok((geometry, IDENTITY.node.read(device)?))
    }

    /// Shares each node among `processes`. Every process on the fabric must use the same number.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if there are none, or more than reception FIFOs.
    pub fn with_processes(self, processes: u16) -> Result<Self, Error> {
        let processes = NonZeroU16::new(processes).filter(|_| processes <= self.reception.usable());
        processes.map(|processes| Self { processes, ..self }).ok_or(Error::OutOfRange)
    }

    /// Returns the number of nodes on the fabric.
    pub fn nodes(&self) -> u32 {
        self.nodes
    }

    /// Returns how many processes share each node.
    pub fn processes(&self) -> u16 {
        self.processes.get()
    }

    /// Returns how many injection FIFOs a node has.
    pub fn injection(&self) -> Fifos {
        self.injection
    }

    /// Returns how many reception FIFOs a node has.
    pub fn reception(&self) -> Fifos {
        self.reception
    }

    /// Returns the most transmit contexts that a process can have beside `rx_count` receive ones.
    pub fn tx_max(&self, rx_count: u16) -> u16 {
        self.injection_share().saturating_sub(rx_count) / 2
    }

    /// Returns the most receive contexts that a process can have beside `tx_count` transmit ones.
    pub fn rx_max(&self, tx_count: u16) -> u16 {
        let spare = self.injection_share().saturating_sub(tx_count.saturating_mul(2));
        self.reception_share().get().min(spare)
    }

    /// Returns the address of a process, which is that of its first receive context.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if there is no such node or process.
    pub fn address(&self, node: u32, process: u16) -> Result<Address, Error> {
        let mut coordinates = self.shape;
        let mut rest = node;
        for coordinate in coordinates.iter_mut().rev() {
            let size = u32::from(*coordinate).max(1);
            *coordinate = (rest % size) as u8;
            rest /= size;
        }
        let exists = node < self.nodes && process < self.processes();
        let address = || Address::new(coordinates, process * self.reception_share().get());
        exists.then(address).ok_or(Error::OutOfRange)
    }

    /// Returns the address of the process called `name`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if there is none.
    pub fn resolve(&self, name: Name) -> Result<Address, Error> {
        self.address(self.node(name.coordinates)?, name.process)
    }

    /// Returns the name of the process that has `address`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if there is none.
    pub fn name(&self, address: Address) -> Result<Name, Error> {
        let process = self.locate(address)?.1 / self.reception_share();
        Ok(Name { coordinates: address.coordinates(), process })
    }

    /// Returns the node of `address`, and the number of its reception FIFO there.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if no process has that address.
    pub fn locate(&self, address: Address) -> Result<(u32, u16), Error> {
        let coordinates = address.coordinates();
        let fifo = address.fifo();
        if address != Address::new(coordinates, fifo)
            || fifo / self.reception_share() >= self.processes()
        {
            return Err(Error::OutOfRange);
        }
        Ok((self.node(coordinates)?, fifo))
    }

    /// Returns the address of the receive context that comes `index` after `address` in the same
    /// process.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if that process can have no such context.
    pub fn rx_addr(&self, address: Address, index: u16) -> Result<Address, Error> {
        let fifo = self.locate(address)?.1;
        let share = self.reception_share();
        let exists = index < share.get() - fifo % share;
        exists.then(|| Address::new(address.coordinates(), fifo + index)).ok_or(Error::OutOfRange)
    }

    pub(super) fn processes_nonzero(&self) -> NonZeroU16 {
        self.processes
    }

    pub(super) fn injection_share(&self) -> u16 {
        self.injection.usable() / self.processes
    }

    fn reception_share(&self) -> NonZeroU16 {
        NonZeroU16::new(self.reception.usable() / self.processes).unwrap_or(NonZeroU16::MIN)
    }

    fn node(&self, coordinates: [u8; 5]) -> Result<u32, Error> {
        let node =
            coordinates.into_iter().zip(self.shape).try_fold(0, |node, (coordinate, size)| {
                (coordinate < size).then(|| node * u32::from(size) + u32::from(coordinate))
            });
        node.filter(|&node| node < self.nodes).ok_or(Error::OutOfRange)
    }
}
