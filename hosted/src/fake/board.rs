//! The one mapping of a fake device. `docs/formats.md` has its layout.

use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use super::Bus;
use crate::bell::Bell;
use crate::error::invalid;
use crate::lock::Claim;
use crate::{Error, Mapping, MemoryKind, file};

pub(super) const PAGE: usize = 4096;
/// The first page starts with this, the version, the nodes and the pages of memory of each.
const MAGIC: [u8; 4] = *b"LWFD";
const VERSION: u32 = 1;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Shape {
    nodes: u16,
    pages: usize,
}

impl Shape {
    fn new(nodes: u16, memory: usize) -> Result<Self, Error> {
        if !(1..=Board::MAX_NODES).contains(&nodes) {
            return Err(invalid(format!("a device has 1 to 64 nodes, not {nodes}")));
        }
        if !(1..=Board::MAX_MEMORY).contains(&memory) {
            return Err(invalid(format!("a node has up to 1 GiB of memory, not {memory} bytes")));
        }
        let shape = Self { nodes, pages: memory.div_ceil(PAGE).next_multiple_of(SHARES.into()) };
        let size =
            shape.node_size().checked_mul(nodes.into()).and_then(|size| size.checked_add(PAGE));
        size.map(|_| shape).ok_or_else(|| invalid("the device does not fit the address space"))
    }

    fn read(file: &File, offset: u64) -> Result<Self, Error> {
        let mut words = [[0; 4]; 4];
        file.read_at(words.as_flattened_mut(), offset)?;
        let [_, version, nodes, pages] = words.map(u32::from_le_bytes);
        let memory = (pages as usize).saturating_mul(PAGE);
        let shape = Self::new(nodes.try_into().unwrap_or(0), memory).ok();
        shape.filter(|_| (words[0], version) == (MAGIC, VERSION)).ok_or(Error::NoDevice)
    }

    /// Makes an empty file a board.
    fn write(self, file: &File) -> io::Result<()> {
        let words = [u32::from_le_bytes(MAGIC), VERSION, self.nodes.into(), self.pages as u32];
        file.write_all_at(words.map(u32::to_le_bytes).as_flattened(), 0)?;
        file.set_len(self.size() as u64)
    }

    /// The registers, and then the IOMMU's word for each page.
    fn control_size(self) -> usize {
        Board::REGISTERS + (4 * self.pages).next_multiple_of(PAGE)
    }

    fn node_size(self) -> usize {
        self.control_size() + self.pages * PAGE
    }

    fn size(self) -> usize {
        PAGE + usize::from(self.nodes) * self.node_size()
    }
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
        let (path, shape) = (path.as_ref(), Shape::new(nodes, memory)?);
        let create = || file::open(path, OpenOptions::new().write(true).create(true).mode(0o600));
        let mut file = create()?;
        if !file.metadata()?.is_file() {
            return Err(invalid("not a regular file"));
        }
        if file.metadata()?.len() > 0 {
            let old = Shape::read(&file, 0).or(Err(Error::NotARegion))?;
            if old != shape {
                let mapping = Mapping::from_fd(file, 0, 4, MemoryKind::Normal)?;
                let Some(_all) = Claim::take(&mapping, DEVICE..place(old.nodes, 0))? else {
                    let Shape { nodes, pages } = old;
                    let memory = pages * PAGE;
                    return Err(invalid(format!(
                        "it is in use, with {nodes} nodes of {memory} bytes each"
                    )));
                };
                // Shortening the file would kill whoever has it mapped.
                std::fs::remove_file(path.canonicalize()?)?;
                file = create()?;
            }
        }
        shape.write(&file)?;
        Self::from_fd(file)?.allocate_control()
    }

    /// Maps the board in a file.
    ///
    /// # Errors
    /// [`Error::NoDevice`] if the file is missing, empty or unfinished; [`Error::NotARegion`] if it
    /// holds something else; [`Error::Io`] otherwise.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        match file::open(path.as_ref(), OpenOptions::new().write(true)) {
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::NoDevice)
            }
            file => Self::from_fd(file?),
        }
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
        if len < shape.size() as u64 {
            return Err(Error::NoDevice);
        }
        Ok(Self {
            mapping: Mapping::from_fd(file, 0, shape.size(), MemoryKind::Normal)?,
            shape,
            is_view: false,
        })
    }

    /// Maps the board at `offset` of a file in order to look at it, as far as it is there. The file
    /// is opened read-only, and no device or port can be made on the result.
    ///
    /// # Errors
    /// [`Error::NoDevice`] if none starts there; [`Error::Io`] otherwise.
    pub fn inspect(path: impl AsRef<Path>, offset: u64) -> Result<Self, Error> {
        let shape = Shape::read(&file::open(path.as_ref(), &mut OpenOptions::new())?, offset)?;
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
        PAGE + usize::from(node) * self.shape.node_size()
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

impl AsFd for Board {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.mapping.as_fd()
    }
}
