//! This guest's node of the NIC: where its registers are, and how the device sees memory.

use core::ptr::NonNull;
use core::time::Duration;

use lapwing::fifo::RegisterMap;
use lapwing::link::nic::registers::{Fifo, FifoMap};
use lapwing::link::nic::{Budget, Geometry, Platform};
use lapwing::port::{Dma, Mmio, OutOfRange, ReadOnly, Registers};
use lapwing::{Error, register_map};
use support::clock;

// From `memory.x`.
unsafe extern "C" {
    static mut _board_header: u32;
    static mut _registers_start: u32;
    static mut _registers_end: u32;
    static mut _dma_start: u8;
    static mut _dma_end: u8;
}

register_map! {
    struct Header[0x10] {
        /// The DMA memory of each node.
        0x0C => pages: ReadOnly,
    }
}

const PAGE: usize = 4096;
/// The device's address for the first byte of DMA memory. It is wider than this core's pointers.
const DMA_ADDRESS: u64 = 1 << 32;

/// The [`Platform`] of the one driver on node 0.
pub struct Node {
    registers: Mmio,
    budget: Budget,
}

impl Node {
    /// Takes the node and its DMA memory, whose contents are arbitrary.
    ///
    /// # Errors
    /// No device is there with the sizes in `memory.x`, or it does not stop.
    ///
    /// # Safety
    /// This is called once, and whoever gets the node points the device only at memory that has
    /// been given up to it, as the drivers of `lapwing` do.
    pub unsafe fn take() -> Result<(Self, &'static mut [u8]), Error> {
        let header = &raw mut _board_header;
        let start = &raw mut _registers_start;
        let size = (&raw mut _registers_end).addr() - start.addr();
        // SAFETY: both ranges are aligned RAM, not at address 0, that holds no Rust value. The
        // caller vouches for what the device is given.
        let (header, registers) =
            unsafe { (Mmio::new(header, Header::SIZE), Mmio::new(start, size)) };
        let (geometry, number) = Geometry::read(&registers)?;
        // On a board of another size, the memory may start elsewhere.
        if Header::at(0).pages.read(&header)? as usize != dma().len() / PAGE {
            return Err(Error::Unmapped);
        }

        let node = Self { registers, budget: Budget::new(geometry, number, 0)? };
        node.stop_fifos()?;
        // SAFETY: the memory holds no Rust value, the device has stopped using it, and the caller
        // vouches that there is no other reference.
        Ok((node, unsafe { dma().as_mut() }))
    }

    /// The device outlives a boot, and goes on writing to whatever the last one gave it.
    fn stop_fifos(&self) -> Result<(), Error> {
        let geometry = self.budget.geometry();
        let injection = geometry.injection();
        let reception = geometry.reception();
        let fifos = (0..injection.count - injection.reserved).map(Fifo::injection).chain(
            (0..reception.count - reception.reserved).map(|fifo| Fifo::reception(injection, fifo)),
        );
        for mut fifo in fifos.map(|fifo| FifoMap::new(self, fifo, 0)) {
            let mut pauses = 0;
            while !fifo.stop() {
                pauses += 1;
                self.pause(pauses).then_some(()).ok_or(Error::Unreachable)?;
            }
        }
        Ok(())
    }
}

fn dma() -> NonNull<[u8]> {
    let start = NonNull::new(&raw mut _dma_start).expect("RAM is not at address 0");
    NonNull::slice_from_raw_parts(start, (&raw mut _dma_end).addr() - start.addr().get())
}

impl Registers for Node {
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.registers.load_acquire(offset)
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.registers.store_release(offset, value)
    }

    fn fence(&self) {
        self.registers.fence();
    }
}

// SAFETY: the device maps all of a firmware node's memory from `DMA_ADDRESS` on, and `take` has
// checked that this is `dma()`. It is coherent, as the host's own processor runs this guest.
unsafe impl Dma for Node {
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64> {
        let offset = memory.addr().get().checked_sub(dma().addr().get())?;
        let fits = offset.checked_add(memory.len())? <= dma().len();
        fits.then_some(DMA_ADDRESS + offset as u64)
    }
}

// SAFETY: the registers and the memory are those of one node, whose only budget this is. The device
// is never said to be gone.
unsafe impl Platform for Node {
    fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Waits for ten seconds in all. Spinning would not do, as the device is a process, which may
    /// be asleep or in need of this processor.
    fn pause(&self, pauses: u32) -> bool {
        clock::sleep_until(clock::now() + Duration::from_millis(1));
        pauses < 10_000
    }
}
