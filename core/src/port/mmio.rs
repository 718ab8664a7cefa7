//! Memory-mapped registers.
//!
//! Each access is range-checked, and is one plain instruction that a hypervisor can emulate.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{OutOfRange, Registers, barrier, word_index};

/// Memory-mapped [`Registers`], uncached and at a known address.
///
/// | Target | Before a write | After a read |
/// |---|---|---|
/// | x86 | Compiler barrier | Compiler barrier |
/// | AArch64 | `dmb osh` | `dmb oshld` |
/// | 32-bit Arm | `dsb sy` | `dsb sy` |
/// | RISC-V | `fence iorw, o` | `fence i, iorw` |
///
/// Each access is one instruction on one register. [`register_map!`](crate::register_map) has an
/// example.
#[derive(Clone, Copy, Debug)]
pub struct Mmio {
    base: NonNull<u32>,
    words: usize,
}

// SAFETY: `new` is promised registers that any thread may use.
unsafe impl Send for Mmio {}
// SAFETY: as above; a shared handle can do no more than a copy of it.
unsafe impl Sync for Mmio {}

impl Mmio {
    /// Creates a handle on the registers within `size` bytes at `base`.
    ///
    /// # Safety
    /// For as long as the handle or a copy of it is used:
    /// - `base` is aligned and not null, and the range is valid for volatile 32-bit accesses from
    ///   any thread;
    /// - no Rust reference points into the range, and if it is part of a Rust allocation, accesses
    ///   to it do not race;
    /// - whoever gets the handle points the device only at memory that has been given up to it, as
    ///   [`Dma`](super::Dma) describes. The drivers of this crate do.
    pub const unsafe fn new(base: *mut u32, size: usize) -> Self {
        // SAFETY: the caller vouches that it is not null.
        let base = unsafe { NonNull::new_unchecked(base) };
        Self { base, words: size / 4 }
    }

    #[inline]
    fn register(&self, offset: usize) -> Result<NonNull<u32>, OutOfRange> {
        word_index(offset, self.words)?;
        // `byte_add` needs an allocation, and registers may lie outside all of them.
        let register = self.base.as_ptr().wrapping_byte_add(offset);
        // SAFETY: the offset is within the range that `new` was promised, so it does not wrap.
        Ok(unsafe { NonNull::new_unchecked(register) })
    }
}

impl Registers for Mmio {
    #[inline]
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        // SAFETY: the register is aligned and in range.
        let value = unsafe { load(self.register(offset)?) };
        barrier::after_read();
        Ok(u32::from_le(value))
    }

    #[inline]
    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        let register = self.register(offset)?;
        barrier::before_write();
        // SAFETY: the register is aligned and in range.
        unsafe { store(register, value.to_le()) };
        Ok(())
    }

    #[inline]
    fn fence(&self) {
        barrier::system();
    }
}

// On Arm a volatile access may compile to a form with writeback, whose trap a hypervisor cannot
// decode. On x86 it may be folded into an instruction that a hypervisor does not emulate.

/// Loads a word of a device with a plain load instruction.
///
/// # Safety
/// `word` is aligned, and valid for a volatile read.
#[inline]
pub(super) unsafe fn load(word: NonNull<u32>) -> u32 {
    let value: u32;
    // SAFETY: the caller vouches for the word, and nothing else is touched.
    unsafe {
        cfg_select! {
            all(target_arch = "aarch64", target_pointer_width = "64") => {
                core::arch::asm!("ldr {:w}, [{}]", out(reg) value, in(reg) word.as_ptr(), options(nostack, preserves_flags));
            }
            target_arch = "arm" => {
                core::arch::asm!("ldr {}, [{}]", out(reg) value, in(reg) word.as_ptr(), options(nostack, preserves_flags));
            }
            any(target_arch = "x86", all(target_arch = "x86_64", target_pointer_width = "64")) => {
                core::arch::asm!("mov {:e}, [{}]", out(reg) value, in(reg) word.as_ptr(), options(nostack, preserves_flags));
            }
            _ => {
                value = volatile::VolatilePtr::new(word).read();
            }
        }
    }
    value
}

/// Stores a word of a device with a plain store instruction.
///
/// # Safety
/// `word` is aligned, and valid for a volatile write.
#[inline]
pub(super) unsafe fn store(word: NonNull<u32>, value: u32) {
    // SAFETY: the caller vouches for the word, and nothing else is touched.
    unsafe {
        cfg_select! {
            all(target_arch = "aarch64", target_pointer_width = "64") => {
                core::arch::asm!("str {:w}, [{}]", in(reg) value, in(reg) word.as_ptr(), options(nostack, preserves_flags));
            }
            target_arch = "arm" => {
                core::arch::asm!("str {}, [{}]", in(reg) value, in(reg) word.as_ptr(), options(nostack, preserves_flags));
            }
            _ => {
                volatile::VolatilePtr::new(word).write(value);
            }
        }
    }
}
