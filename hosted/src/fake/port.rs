//! A board as one driver sees it.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use lapwing::port::{Direct, Dma, OutOfRange, Registers, Window};

use super::board::{self, ASLEEP, DEVICE, PAGE, RUNNING, SHARES};
use super::buffer::Pages;
use super::{Board, DmaBuffer};
use crate::Error;
use crate::bell::Bell;
use crate::error::invalid;
use crate::lock::Claim;

/// One process's [`Registers`] and [`Dma`] on a node of a [`Board`].
///
/// It holds its share of the node against other processes, until it, its clones and its buffers
/// have all been dropped. A forked child's copy can write no register, so a child opens a port of
/// its own. `docs/driver.md` has an example.
#[derive(Clone, Debug)]
pub struct Port(pub(super) Arc<Share>);

#[derive(Debug)]
pub(super) struct Share {
    pub(super) board: Board,
    pub(super) node: u16,
    pub(super) pages: Pages,
    /// Which eighths of the node it has.
    shares: Range<u16>,
    claim: Claim,
    device: Bell,
}

impl Port {
    /// The port of the one process on `node`.
    ///
    /// # Errors
    /// As for [`shared`](Self::shared).
    pub fn new(board: &Board, node: u16) -> Result<Self, Error> {
        Self::shared(board, node, 0, 1)
    }

    /// The port of one of up to 8 `processes` on `node`, which share its memory equally. What the
    /// last user of that share had mapped is unmapped.
    ///
    /// # Errors
    /// A number is out of range, or [`Error::NodeTaken`].
    pub fn shared(board: &Board, node: u16, process: u16, processes: u16) -> Result<Self, Error> {
        if node >= board.nodes() {
            let last = board.nodes() - 1;
            return Err(invalid(format!("there is no node {node}; the device has 0 to {last}")));
        }
        if process >= processes || processes > SHARES {
            return Err(invalid(format!(
                "there is no process {process} among {processes}, of at most 8"
            )));
        }
        let shares = process * (SHARES / processes)..(process + 1) * (SHARES / processes);
        let places = board::place(node, shares.start)..board::place(node, shares.end);
        let claim = board.claim(places)?.ok_or(Error::NodeTaken(node))?;
        let page = |share: u16| board.memory() / PAGE * usize::from(share) / usize::from(SHARES);
        let pages = page(shares.start)..page(shares.end);
        let (board, device) = (board.clone(), board.bell());
        let share = Share { board, node, pages: Pages::new(pages.clone()), shares, claim, device };
        share.map(pages, false);
        Ok(Self(Arc::new(share)))
    }

    /// Holds `node` for a driver that does its own allocating, and maps all its memory as it is.
    pub(super) fn for_firmware(board: &Board, node: u16) -> Result<Self, Error> {
        let port = Self::new(board, node)?;
        board.mapping.allocate(board.memory_at(node), board.memory())?;
        port.0.map(0..board.memory() / PAGE, true);
        Ok(port)
    }

    /// The number of its node.
    pub fn node(&self) -> u16 {
        self.0.node
    }

    /// Takes `len` zeroed bytes of DMA memory, in whole pages, and maps them for the device.
    ///
    /// # Errors
    /// The port has no free range that long, or the system no memory.
    ///
    /// # Safety
    /// While a slice of the buffer is in use, nothing else writes its bytes, and while a mutable
    /// one is, nothing else reads them. That covers the device, a [`Bus`](super::Bus), and all who
    /// have the board's file.
    ///
    /// It holds if the board is used only by its device and by drivers that keep the rule of
    /// [`Dma`], as Lapwing's do, and the device touches only what it is pointed at, as
    /// [`FakeNic`](super::FakeNic) does.
    pub unsafe fn alloc(&self, len: usize) -> Result<DmaBuffer, Error> {
        // SAFETY: the caller makes the same promise.
        unsafe { DmaBuffer::new(self, len) }
    }

    /// Sleeps for up to `time`, unless the register at `offset` has been
    /// [raised](super::Bus::interrupt) since it held `seen`. It may return early.
    pub fn wait_for_interrupt(&self, offset: usize, seen: u32, time: Duration) {
        self.interrupt(offset).sleep(Some(seen.to_le()), time);
    }

    /// Whether the board has no [`Device`](super::Device).
    pub fn device_is_gone(&self) -> bool {
        self.0.claim.is_taken(DEVICE).is_ok_and(|is_taken| !is_taken)
    }

    /// Whether the device moves by itself, and is not stepped by hand.
    pub(super) fn device_runs(&self) -> bool {
        self.0.board.mapping.load_acquire(RUNNING) == Ok(1) && !self.device_is_gone()
    }

    /// Whether this process only inherited the port from its parent.
    #[inline]
    pub(super) fn is_forked_copy(&self) -> bool {
        self.0.claim.is_forked_copy()
    }

    /// Whether any port has that eighth of `node`.
    pub(super) fn is_taken(&self, node: u16, share: u16) -> Option<bool> {
        let is_own = node == self.0.node && self.0.shares.contains(&share);
        if is_own { Some(true) } else { self.0.claim.is_taken(board::place(node, share)).ok() }
    }

    pub(super) fn interrupt(&self, offset: usize) -> Bell {
        let Share { board, node, .. } = &*self.0;
        Bell::at(board.mapping.clone(), board.registers_at(*node) + offset.min(Board::REGISTERS))
    }
}

impl Share {
    /// Maps or unmaps `pages` in the IOMMU.
    pub(super) fn map(&self, pages: Range<usize>, is_mapped: bool) {
        if self.claim.is_forked_copy() {
            return;
        }
        for page in pages {
            // Each page has a word.
            let word = self.board.iommu_at(self.node) + 4 * page;
            let _ = self.board.mapping.store_release(word, is_mapped.into());
        }
    }

    /// The node's memory.
    pub(super) fn memory(&self) -> Option<NonNull<u8>> {
        let at = self.board.memory_at(self.node);
        let bytes = self.board.mapping.bytes()?;
        // SAFETY: the offset is within the mapping.
        (at + self.board.memory() <= bytes.len()).then(|| unsafe { bytes.cast().add(at) })
    }
}

impl Registers for Port {
    #[inline]
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.0.board.bus().registers(self.0.node).load_acquire(offset)
    }

    #[inline]
    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        if self.is_forked_copy() {
            return Err(OutOfRange);
        }
        self.0.board.bus().registers(self.0.node).store_release(offset, value)?;
        // A real device sees each write. This one may be asleep. Only it clears the flag: after a
        // driver that did so and was killed before ringing, no other would ever ring.
        self.fence();
        if self.0.board.mapping.load_acquire(ASLEEP)? != 0 {
            self.0.device.ring();
        }
        Ok(())
    }

    #[inline]
    fn fence(&self) {
        self.0.board.mapping.fence();
    }
}

// SAFETY: the bus turns the address back into the same offset of the node's memory.
unsafe impl Dma for Port {
    #[inline]
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64> {
        let offset = memory.addr().get().checked_sub(self.0.memory()?.addr().get())?;
        let fits = offset.checked_add(memory.len())? <= self.0.board.memory();
        fits.then_some(Board::MEMORY_ADDRESS + offset as u64)
    }
}
