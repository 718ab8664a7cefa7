//! The sizes of a board, which its first page records, and the offsets that follow from them.
//!
//! A [`Shape`] has been checked: the whole board fits the address space.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::Error;
use crate::error::invalid;

pub(super) const PAGE: usize = 4096;
/// How many equal parts of a node can be locked, each by a process of its own.
pub(super) const SHARES: u16 = 8;
pub(super) const MAX_NODES: u16 = 64;
pub(super) const MAX_MEMORY: usize = 1 << 30;
pub(super) const REGISTERS: usize = 2 * PAGE;

/// The first bytes of a board. The version, the count of nodes and each node's pages follow.
const MAGIC: [u8; 4] = *b"LWFD";
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) nodes: u16,
    /// The pages of memory that each node has.
    pub(super) pages: usize,
}

impl Shape {
    pub(super) fn new(nodes: u16, memory: usize) -> Result<Self, Error> {
        if !(1..=MAX_NODES).contains(&nodes) {
            return Err(invalid(format!("a device has 1 to 64 nodes, not {nodes}")));
        }
        if !(1..=MAX_MEMORY).contains(&memory) {
            return Err(invalid(format!("a node has up to 1 GiB of memory, not {memory} bytes")));
        }
        let shape = Self { nodes, pages: memory.div_ceil(PAGE).next_multiple_of(SHARES.into()) };
        let size =
            shape.node_size().checked_mul(nodes.into()).and_then(|size| size.checked_add(PAGE));
        size.map(|_| shape).ok_or_else(|| invalid("the device does not fit the address space"))
    }

    pub(super) fn read(file: &File, offset: u64) -> Result<Self, Error> {
        let mut header = [0; 16];
        file.read_at(&mut header, offset)?;
        let words = header.as_chunks().0;
        let [version, nodes, pages] = [1, 2, 3].map(|index| u32::from_le_bytes(words[index]));
        let memory = (pages as usize).saturating_mul(PAGE);
        let shape = Self::new(nodes.try_into().unwrap_or(0), memory).ok();
        shape.filter(|_| (words[0], version) == (MAGIC, VERSION)).ok_or(Error::NoDevice)
    }

    /// Makes an empty file a board.
    pub(super) fn write(self, file: &File) -> io::Result<()> {
        self.write_header(file, 0)?;
        file.set_len(self.size() as u64)
    }

    /// Makes a board of whatever is at `offset`. A port clears memory as it allocates it.
    pub(super) fn overwrite(self, file: &File, offset: u64) -> io::Result<()> {
        let zeros = vec![0; self.control_size()];
        file.write_all_at(&zeros[..PAGE], offset)?;
        for node in 0..self.nodes {
            file.write_all_at(&zeros, offset + self.node_at(node) as u64)?;
        }
        self.write_header(file, offset)
    }

    fn write_header(self, file: &File, offset: u64) -> io::Result<()> {
        let words = [u32::from_le_bytes(MAGIC), VERSION, self.nodes.into(), self.pages as u32];
        file.write_all_at(words.map(u32::to_le_bytes).as_flattened(), offset)
    }

    /// Returns the size of a node's registers and IOMMU, which has a word for each page.
    pub(super) fn control_size(self) -> usize {
        REGISTERS + (4 * self.pages).next_multiple_of(PAGE)
    }

    fn node_size(self) -> usize {
        self.control_size() + self.pages * PAGE
    }

    pub(super) fn node_at(self, node: u16) -> usize {
        PAGE + usize::from(node) * self.node_size()
    }

    pub(super) fn size(self) -> usize {
        self.node_at(self.nodes)
    }
}
