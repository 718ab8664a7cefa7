//! Registers that are one byte wide, which the 32-bit accesses of `Mmio` cannot reach.

use lapwing::port::{OutOfRange, Registers};

/// Consecutive byte registers, each shown as the low byte of a word: offset `4 * n` is byte `n`.
///
/// Many chips wire a 16550 in just that way, so its driver runs unchanged on their `Mmio`.
pub struct ByteRegisters {
    base: *mut u8,
    count: usize,
}

impl ByteRegisters {
    /// # Safety
    /// The `count` bytes at `base` are the registers of a device that does not access memory.
    pub const unsafe fn new(base: *mut u8, count: usize) -> Self {
        Self { base, count }
    }

    fn register(&self, offset: usize) -> Result<*mut u8, OutOfRange> {
        let exists = offset.is_multiple_of(4) && offset / 4 < self.count;
        exists.then(|| self.base.wrapping_add(offset / 4)).ok_or(OutOfRange)
    }
}

impl Registers for ByteRegisters {
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        // SAFETY: it is one of the registers that `new` was promised.
        let value = unsafe { self.register(offset)?.read_volatile() };
        self.fence();
        Ok(value.into())
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.fence();
        // SAFETY: it is one of the registers that `new` was promised.
        unsafe { self.register(offset)?.write_volatile(value as u8) };
        Ok(())
    }

    fn fence(&self) {
        // Unlike an atomic fence, this orders device accesses too.
        riscv::asm::fence();
    }
}
