//! The shared memory that holds a fake device. `docs/formats.md` has its layout.
//!
//! A [`Board`] owns the mapping and its checked sizes. A board is replaced only while no device or
//! port has a lock on it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use super::shape::{self, PAGE, SHARES, Shape};
use crate::bell::Bell;
use crate::error::invalid;
use crate::file::Access;
use crate::lock::Claim;
use crate::{Error, Mapping, MemoryKind, file};

/// The word that is 1 while a thread or process runs the device.
pub(super) const RUNNING: usize = 0x40;
/// The word that is 1 while the device sleeps.
pub(super) const ASLEEP: usize = 0x80;
/// The futex that wakes the device.
const BELL: usize = 0xC0;

/// The lock slot of the device. Those of the nodes' shares follow it.
pub(super) const DEVICE_SLOT: u64 = 0;

/// The registers, IOMMU and DMA memory of each node of a fake device; see [the module](super).
///
/// Clones share the mapping. Memory takes up room only once it has been allocated.
#[derive(Clone, Debug)]
pub struct Board {
    mapping: Mapping,
    shape: Shape,
    /// The mapping is private, so what is written to it reaches nobody.
    is_view: bool,
}

impl Board {
    /// The most nodes that a board can have.
    pub const MAX_NODES: u16 = shape::MAX_NODES;
    /// The most DMA memory that one node can have, in bytes.
    pub const MAX_MEMORY: usize = shape::MAX_MEMORY;
    /// The bytes of registers that each node has.
    pub const REGISTERS: usize = shape::REGISTERS;
    /// The device's address for the first byte of a node's memory.
    pub const MEMORY_ADDRESS: u64 = 1 << 32;

    /// Creates a board in new memory, with at least `memory` bytes for each node. Another process
    /// can [map](Self::from_fd) its [descriptor](AsFd).
    ///
    /// # Errors
    /// A number is out of range, or the system has no memory or descriptor to spare.
    pub fn memfd(nodes: u16, memory: usize) -> Result<Self, Error> {
        let shape = Shape::new(nodes, memory)?;
        Self::from_fd(file::sealed(|file| shape.write(file))?)?.allocate_control()
    }

    /// Creates a board in a file with mode 0600. A board of the same sizes that is
    /// there already is kept, so its nodes go on. One of other sizes is replaced.
    ///
    /// # Errors
    /// [`Error::NotARegion`] if the file holds something else; an error if the board to replace is
    /// in use; or as for `memfd`.
    pub fn create(path: impl AsRef<Path>, nodes: u16, memory: usize) -> Result<Self, Error> {
        let path = path.as_ref();
        let shape = Shape::new(nodes, memory)?;
        let mut file = create_file(path)?;
        if file.metadata()?.len() > 0 && Shape::read(&file, 0).or(Err(Error::NotARegion))? != shape
        {
            let _all = claim_all(&file, 0)?;
            // Shortening the file would kill whoever has it mapped.
            std::fs::remove_file(path.canonicalize()?)?;
            file = create_file(path)?;
        }
        shape.write(&file)?;
        Self::from_fd(file)?.allocate_control()
    }

    /// Creates a board at `offset` of a file that has other uses, such as the RAM of
    /// an emulator. The range is used whatever it holds. The file grows if it must, and never
    /// shrinks.
    ///
    /// # Errors
    /// The offset is no multiple of 4,096, or the board to replace is in use; or as for `memfd`.
    pub fn create_at(
        path: impl AsRef<Path>,
        offset: u64,
        nodes: u16,
        memory: usize,
    ) -> Result<Self, Error> {
        let shape = Shape::new(nodes, memory)?;
        check_offset(offset)?;
        let end = Mapping::check_range(offset, shape.size())?;
        let file = create_file(path.as_ref())?;
        file::allocate(&file, offset, PAGE)?;
        if Shape::read(&file, offset).ok() != Some(shape) {
            let _all = claim_all(&file, offset)?;
            shape.overwrite(&file, offset)?;
        }
        file::allocate(&file, end - PAGE as u64, PAGE)?;
        Self::map(file, offset, shape)?.allocate_control()
    }

    /// Maps the board in a file.
    ///
    /// # Errors
    /// [`Error::NoDevice`] if the file is missing, empty or unfinished; [`Error::NotARegion`] if it
    /// holds something else; [`Error::Io`] otherwise.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_fd(open_file(path.as_ref())?)
    }

    /// Maps the board at `offset` of a file.
    ///
    /// # Errors
    /// [`Error::NoDevice`] if no whole one is there; [`Error::Io`] otherwise.
    pub fn open_at(path: impl AsRef<Path>, offset: u64) -> Result<Self, Error> {
        check_offset(offset)?;
        let file = open_file(path.as_ref())?;
        let shape = Shape::read(&file, offset)?;
        Self::map(file, offset, shape)
    }

    /// Maps the board in a file whose descriptor is open for reading and writing.
    ///
    /// # Errors
    /// As for `open`.
    pub fn from_fd(fd: impl Into<OwnedFd>) -> Result<Self, Error> {
        let file = File::from(fd.into());
        let len = file.metadata()?.len();
        let shape = Shape::read(&file, 0)
            .map_err(|error| if len > 0 { Error::NotARegion } else { error })?;
        Self::map(file, 0, shape)
    }

    fn map(file: File, offset: u64, shape: Shape) -> Result<Self, Error> {
        if file.metadata()?.len().saturating_sub(offset) < shape.size() as u64 {
            return Err(Error::NoDevice);
        }
        let mapping = Mapping::map(file, offset, shape.size(), MemoryKind::Normal, None)?;
        Ok(Self { mapping, shape, is_view: false })
    }

    /// Maps the board at `offset` of a file in order to look at it, as far as it is there. The file
    /// is opened read-only, and no device or port can be made on the result.
    ///
    /// # Errors
    /// [`Error::NoDevice`] if none starts there; [`Error::Io`] otherwise.
    pub fn inspect(path: impl AsRef<Path>, offset: u64) -> Result<Self, Error> {
        let shape = Shape::read(&file::open(path.as_ref(), Access::Read)?, offset)?;
        Ok(Self {
            mapping: Mapping::view(path.as_ref(), offset, shape.size())?,
            shape,
            is_view: true,
        })
    }

    /// Returns the number of nodes on the board.
    pub fn nodes(&self) -> u16 {
        self.shape.nodes
    }

    /// Returns the bytes of DMA memory that each node has.
    pub fn memory(&self) -> usize {
        self.shape.pages * PAGE
    }

    #[inline]
    pub(super) fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    /// Locks `slots`, or returns `None` if any of them is taken.
    pub(super) fn claim(&self, slots: Range<u64>) -> Result<Option<Claim>, Error> {
        if self.is_view {
            return Err(invalid("the board is open only to be looked at"));
        }
        Ok(Claim::take(&self.mapping, slots)?)
    }

    fn allocate_control(self) -> Result<Self, Error> {
        self.mapping.allocate(0, PAGE)?;
        for node in 0..self.nodes() {
            self.mapping.allocate(self.registers_at(node), self.shape.control_size())?;
        }
        Ok(self)
    }

    pub(super) fn registers_at(&self, node: u16) -> usize {
        self.shape.node_at(node)
    }

    pub(super) fn iommu_at(&self, node: u16) -> usize {
        self.registers_at(node) + Self::REGISTERS
    }

    pub(super) fn memory_at(&self, node: u16) -> usize {
        self.registers_at(node) + self.shape.control_size()
    }

    /// Returns the futex that wakes the device.
    pub(super) fn bell(&self) -> Bell {
        Bell::at(self.mapping.clone(), BELL)
    }
}

/// Returns the lock slot of one share of a node.
pub(super) fn share_slot(node: u16, share: u16) -> u64 {
    DEVICE_SLOT + 1 + u64::from(node * SHARES + share)
}

/// Keeps every device and port off the board at `offset`, while that is replaced.
fn claim_all(file: &File, offset: u64) -> Result<Claim, Error> {
    let mapping = Mapping::from_fd(file.try_clone()?, offset, 4, MemoryKind::Normal)?;
    Claim::take(&mapping, DEVICE_SLOT..share_slot(Board::MAX_NODES, 0))?.ok_or_else(|| {
        Shape::read(file, offset).map_or(Error::DeviceTaken, |Shape { nodes, pages }| {
            invalid(format!("it is in use, with {nodes} nodes of {} bytes each", pages * PAGE))
        })
    })
}

fn check_offset(offset: u64) -> Result<(), Error> {
    if !offset.is_multiple_of(PAGE as u64) {
        return Err(invalid(format!("the offset {offset} is not a multiple of {PAGE}")));
    }
    Ok(())
}

fn create_file(path: &Path) -> Result<File, Error> {
    let file = file::open(path, Access::Create)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(invalid("not a regular file")) }
}

fn open_file(path: &Path) -> Result<File, Error> {
    match file::open(path, Access::Write) {
        Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => Err(Error::NoDevice),
        file => file,
    }
}

impl AsFd for Board {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.mapping.as_fd()
    }
}
