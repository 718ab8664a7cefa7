//! A driver's access to one node of a fake device: its registers, interrupts and DMA memory.
//!
//! The clones of a [`Port`] share one lock on the node. Every register write wakes the device.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use lapwing::port::{Dma, OutOfRange, Registers, Window};

use super::board::{ASLEEP, Board, RUNNING};
use super::buffer::DmaBuffer;
use super::share::Share;
use crate::Error;
use crate::bell::Bell;

/// Register and DMA access to one node of a [`Board`], for a driver.
///
/// It holds its share of the node against other processes, until it, its clones and its buffers
/// have all been dropped. A forked child's copy can neither write a register nor allocate, so a
/// child opens a port of its own. `docs/driver.md` has an example.
#[derive(Clone, Debug)]
pub struct Port {
    share: Arc<Share>,
    /// Wakes the device.
    doorbell: Bell,
}

impl Port {
    /// Opens all of `node`, for one process.
    ///
    /// # Errors
    /// As for [`shared`](Self::shared).
    pub fn new(board: &Board, node: u16) -> Result<Self, Error> {
        Self::shared(board, node, 0, 1)
    }

    /// Opens the share of one of up to 8 `processes` on `node`, which divide its memory equally.
    ///
    /// What the last user of that share had mapped is unmapped.
    ///
    /// # Errors
    /// A number is out of range, or [`Error::NodeTaken`].
    pub fn shared(board: &Board, node: u16, process: u16, processes: u16) -> Result<Self, Error> {
        let share = Arc::new(Share::take(board, node, process, processes)?);
        Ok(Self { share, doorbell: board.bell() })
    }

    /// Returns the number of the port's node.
    pub fn node(&self) -> u16 {
        self.share.node()
    }

    /// Allocates `len` zeroed bytes of DMA memory, in whole pages, and maps them for the device.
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
        unsafe { DmaBuffer::new(&self.share, len) }
    }

    /// Sleeps for up to `time`, unless the register at `offset` has been
    /// [raised](super::Bus::interrupt) since it held `seen`. It may return early.
    pub fn wait_for_interrupt(&self, offset: usize, seen: u32, time: Duration) {
        self.interrupt(offset).sleep(Some(seen.to_le()), time);
    }

    /// Returns whether the board has no [`Device`](super::Device).
    pub fn device_is_gone(&self) -> bool {
        self.share.device_is_gone()
    }

    /// Returns whether the device moves by itself, and is not stepped by hand.
    pub(super) fn device_runs(&self) -> bool {
        self.share.board().mapping().load_acquire(RUNNING) == Ok(1) && !self.device_is_gone()
    }

    /// Returns whether this process only inherited the port from its parent.
    #[inline]
    pub(super) fn is_forked_copy(&self) -> bool {
        self.share.is_forked_copy()
    }

    /// Returns whether any port has that eighth of `node`.
    pub(super) fn is_taken(&self, node: u16, eighth: u16) -> Option<bool> {
        self.share.is_taken(node, eighth)
    }

    pub(super) fn interrupt(&self, offset: usize) -> Bell {
        let board = self.share.board();
        let word = board.registers_at(self.node()) + offset.min(Board::REGISTERS);
        Bell::at(board.mapping().clone(), word)
    }
}

impl Registers for Port {
    #[inline]
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.share.board().bus().registers(self.share.node()).load_acquire(offset)
    }

    #[inline]
    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        if self.is_forked_copy() {
            return Err(OutOfRange);
        }
        self.share.board().bus().registers(self.share.node()).store_release(offset, value)?;
        // A real device sees each write. This one may be asleep. Only it clears the flag: after a
        // driver that did so and was killed before ringing, no other would ever ring.
        self.fence();
        if self.share.board().mapping().load_acquire(ASLEEP)? != 0 {
            self.doorbell.ring();
        }
        Ok(())
    }

    #[inline]
    fn fence(&self) {
        self.share.board().mapping().fence();
    }
}

// SAFETY: the bus turns the address back into the same offset of the node's memory.
unsafe impl Dma for Port {
    #[inline]
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64> {
        let offset = memory.addr().get().checked_sub(self.share.memory()?.addr().get())?;
        let fits = offset.checked_add(memory.len())? <= self.share.board().memory();
        fits.then_some(Board::MEMORY_ADDRESS + offset as u64)
    }
}
