//! The one mapping of a fake device. `docs/formats.md` has its layout.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use super::Bus;
use super::shape::Shape;
use crate::bell::Bell;
use crate::error::invalid;
use crate::file::Access;
use crate::lock::Claim;
use crate::{Error, Mapping, MemoryKind, file};

pub(super) const PAGE: usize = 4096;
/// 1 while a thread or process runs the device, and while that sleeps; and the futex that wakes it.
pub(super) const RUNNING: usize = 0x40;
pub(super) const ASLEEP: usize = 0x80;
const BELL: usize = 0xC0;

/// The place that the device claims. Each node then has one for each of its shares.
pub(super) const DEVICE: u64 = 0;
pub(super) const SHARES: u16 = 8;

/// The registers, IOMMU and DMA memory of each node of a fake device; see [the module](super).
///
/// Clones share the mapping. Memory takes up room only once it has been allocated.
#[derive(Clone, Debug)]
pub struct Board {
    pub(super) mapping: Mapping,
    shape: Shape,
    /// The mapping is private, so what is written to it reaches nobody.
    is_view: bool,
}

impl Board {
    /// The most nodes.
    pub const MAX_NODES: u16 = 64;
    /// The most DMA memory of one node.
    pub const MAX_MEMORY: usize = 1 << 30;
    /// The bytes of registers that each node has.
    pub const REGISTERS: usize = 2 * PAGE;
    /// The device's address for the first byte of a node's memory.
    pub const MEMORY_ADDRESS: u64 = 1 << 32;

    /// A board in new memory, with at least `memory` bytes for each node. Another process can
    /// [map](Self::from_fd) its [descriptor](AsFd).
    ///
    /// # Errors
    /// A number is out of range, or the system has no memory or descriptor to spare.
    pub fn memfd(nodes: u16, memory: usize) -> Result<Self, Error> {
        let shape = Shape::new(nodes, memory)?;
        Self::from_fd(file::sealed(|file| shape.write(file))?)?.allocate_control()
    }

    /// Like [`memfd`](Self::memfd), in a file with mode 0600. A board of the same sizes that is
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

    /// Like [`create`](Self::create), at `offset` of a file that has other uses, such as the RAM of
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

    /// Like [`open`](Self::open), for a descriptor that is open for reading and writing.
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

    /// How many nodes it has.
    pub fn nodes(&self) -> u16 {
        self.shape.nodes
    }

    /// The bytes of DMA memory of each.
    pub fn memory(&self) -> usize {
        self.shape.pages * PAGE
    }

    /// The board as its device sees it.
    pub fn bus(&self) -> Bus<'_> {
        Bus::new(self)
    }

    /// Returns `None` if any of the `places` is taken.
    pub(super) fn claim(&self, places: Range<u64>) -> Result<Option<Claim>, Error> {
        if self.is_view {
            return Err(invalid("the board is open only to be looked at"));
        }
        Ok(Claim::take(&self.mapping, places)?)
    }

    fn allocate_control(self) -> Result<Self, Error> {
        self.mapping.allocate(0, PAGE)?;
        for node in 0..self.nodes() {
            self.mapping.allocate(self.registers_at(node), self.shape.control_size())?;
        }
        Ok(self)
    }

    /// The offsets of a node's parts.
    pub(super) fn registers_at(&self, node: u16) -> usize {
        self.shape.node_at(node)
    }

    pub(super) fn iommu_at(&self, node: u16) -> usize {
        self.registers_at(node) + Self::REGISTERS
    }

    pub(super) fn memory_at(&self, node: u16) -> usize {
        self.registers_at(node) + self.shape.control_size()
    }

    /// What wakes the device.
    pub(super) fn bell(&self) -> Bell {
        Bell::at(self.mapping.clone(), BELL)
    }
}

/// The place that the user of a share of a node claims.
pub(super) fn place(node: u16, share: u16) -> u64 {
    DEVICE + 1 + u64::from(node * SHARES + share)
}

/// Keeps every device and port off the board at `offset`, while that is replaced.
fn claim_all(file: &File, offset: u64) -> Result<Claim, Error> {
    let mapping = Mapping::from_fd(file.try_clone()?, offset, 4, MemoryKind::Normal)?;
    Claim::take(&mapping, DEVICE..place(Board::MAX_NODES, 0))?.ok_or_else(|| {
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
