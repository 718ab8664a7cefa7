//! A fake device's access to the registers and memory of its board.
//!
//! A [`Bus`] hands out a [`View`] of memory only if the IOMMU maps all its pages at that moment.
//! No access through a view leaves the board's mapping.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use lapwing::bat::Atomic;
use lapwing::port::{Direct, OutOfRange, Register, Window};
use lapwing::{ConfigError, Refusal};

use super::board::Board;
use super::shape::PAGE;
use crate::{Mapping, bell};

/// A fake device's access to each node's registers and interrupts, and to its memory through the
/// IOMMU.
#[derive(Clone, Copy, Debug)]
pub struct Bus<'a>(&'a Board);

/// The error for an address that the IOMMU does not map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the address is not mapped")]
pub struct Unmapped;

impl Board {
    /// Returns the board as its device sees it.
    pub fn bus(&self) -> Bus<'_> {
        Bus(self)
    }
}

impl<'a> Bus<'a> {
    /// Returns the number of nodes on the board.
    pub fn nodes(self) -> u16 {
        self.0.nodes()
    }

    /// Returns the registers of `node`, all of which the device may read and write.
    ///
    /// The view is empty if there is no such node.
    pub fn registers(self, node: u16) -> View<'a> {
        let (node, size) = if node < self.nodes() { (node, Board::REGISTERS) } else { (0, 0) };
        View { mapping: self.0.mapping(), start: self.0.registers_at(node), size }
    }

    /// Returns `len` bytes of the memory of `node`, at the device address `address`.
    ///
    /// An empty range is valid at any address.
    ///
    /// # Errors
    /// One of their pages is not in a [`DmaBuffer`](super::DmaBuffer) of that node.
    pub fn memory(self, node: u16, address: u64, len: usize) -> Result<View<'a>, Unmapped> {
        let board = self.0;
        let mapping = self.0.mapping();
        if len == 0 {
            return Ok(View { mapping, start: 0, size: 0 });
        }
        let start = address.checked_sub(Board::MEMORY_ADDRESS).ok_or(Unmapped)?;
        let start = usize::try_from(start).or(Err(Unmapped))?;
        let end =
            start.checked_add(len).filter(|&end| end <= board.memory() && node < self.nodes());
        let is_mapped =
            |page: usize| mapping.load_acquire(board.iommu_at(node) + 4 * page) == Ok(1);
        if !(start / PAGE..end.ok_or(Unmapped)?.div_ceil(PAGE)).all(is_mapped) {
            return Err(Unmapped);
        }
        Ok(View { mapping, start: board.memory_at(node) + start, size: len })
    }

    /// Adds 1 to the register of `node` at `offset`, and wakes whoever
    /// [waits](super::Port::wait_for_interrupt) on it.
    pub fn interrupt(self, node: u16, offset: usize) {
        let word = self.registers(node).at(offset, 4).ok();
        let Some(word) = word.and_then(|at| self.0.mapping().futex_word(at)) else { return };
        // A register is little-endian, so the processor's own addition will not do.
        let add = |count| u32::from_le(count).wrapping_add(1).to_le();
        word.update(Ordering::Release, Ordering::Relaxed, add);
        bell::wake(word);
    }
}

/// A range of registers or memory on a [`Bus`].
///
/// Words are aligned by their address, not their offset.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    mapping: &'a Mapping,
    start: usize,
    size: usize,
}

impl View<'_> {
    /// Reads a register, even a write-only one. A register outside the view reads as 0.
    pub fn get<T: From<u32>, const R: bool, const W: bool>(
        &self,
        register: Register<T, R, W>,
    ) -> T {
        self.load_acquire(register.offset()).unwrap_or(0).into()
    }

    /// Writes a register, even a read-only one. A write outside the view is ignored.
    pub fn set<T: Into<u32>, const R: bool, const W: bool>(
        &self,
        register: Register<T, R, W>,
        value: T,
    ) {
        let _ = self.store_release(register.offset(), value.into());
    }

    /// Reads an address from its low and high halves.
    pub fn address<const R: bool, const W: bool>(
        &self,
        [low, high]: [Register<u32, R, W>; 2],
    ) -> u64 {
        u64::from(self.get(low)) | u64::from(self.get(high)) << 32
    }

    /// Copies the first `len` bytes of `source` to this view, with `memmove`.
    ///
    /// # Errors
    /// Either view is shorter.
    pub fn copy_from(&self, source: &Self, len: usize) -> Result<(), OutOfRange> {
        let from = source.pointer(len)?;
        let to = self.pointer(len)?;
        // SAFETY: both ranges are in mappings, and nothing here looks at the bytes. Whoever
        // allocated a buffer there has promised that it is not borrowed meanwhile.
        unsafe { from.copy_to(to, len) };
        Ok(())
    }

    /// Applies `atomic` to the view's first word, and returns its result.
    ///
    /// # Errors
    /// [`Refusal::Range`] or [`Refusal::Align`].
    pub fn apply(&self, atomic: Atomic) -> Result<u64, Refusal> {
        let word = self.pointer(atomic.size()).or(Err(Refusal::Range))?;
        // SAFETY: the word is in the mapping, which is no Rust value; and as above.
        unsafe { atomic.apply(word) }
    }

    /// The address of the first `len` bytes.
    fn pointer(&self, len: usize) -> Result<NonNull<u8>, OutOfRange> {
        let end = self.at(0, len)? + len;
        let bytes = self.mapping.bytes().filter(|bytes| end <= bytes.len()).ok_or(OutOfRange)?;
        // SAFETY: the start is within the mapping.
        Ok(unsafe { bytes.cast().add(self.start) })
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> Result<usize, OutOfRange> {
        let fits = offset.checked_add(len).is_some_and(|end| end <= self.size);
        fits.then(|| self.start + offset).ok_or(OutOfRange)
    }
}

impl Window for View<'_> {
    #[inline]
    fn size(&self) -> usize {
        self.size
    }

    #[inline]
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.mapping.load_acquire(self.at(offset, 4)?)
    }

    #[inline]
    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.mapping.store_release(self.at(offset, 4)?, value)
    }

    #[inline]
    fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), OutOfRange> {
        self.mapping.read(self.at(offset, buffer.len())?, buffer)
    }

    #[inline]
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
        self.mapping.write(self.at(offset, bytes.len())?, bytes)
    }

    #[inline]
    fn fence(&self) {
        self.mapping.fence();
    }

    #[inline]
    fn line_size(&self) -> Result<usize, ConfigError> {
        self.mapping.line_size()
    }
}
