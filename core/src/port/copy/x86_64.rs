//! What the wide copy needs from x86-64.

use core::arch::asm;
use core::arch::x86_64::{__cpuid, __m128i};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::unaligned::Unaligned;

pub(super) type Vector = __m128i;

// On a target without an operating system, this is true only if AVX is enabled at compile time.
cpufeatures::new!(avx, "avx");

#[inline]
pub(super) fn has_avx() -> bool {
    avx::get()
}

/// Whether the processor is Intel's. A hypervisor takes microseconds to say, so it is asked once.
#[inline]
pub(super) fn is_intel() -> bool {
    static VENDOR: AtomicU32 = AtomicU32::new(0);
    if VENDOR.load(Relaxed) == 0 {
        VENDOR.store(__cpuid(0).ebx | 1, Relaxed);
    }
    VENDOR.load(Relaxed).to_le_bytes() == *b"Genu"
}

/// A volatile store. The compiler's own goes through the stack when it is unaligned, and the store
/// buffer is what limits the rate of small messages.
#[inline(always)]
pub(super) unsafe fn store<T: Copy>(to: *mut Unaligned<T>, from: *const Unaligned<T>) {
    // SAFETY: the caller vouches for a `T` at both ends, and each instruction moves just that.
    unsafe {
        match size_of::<T>() {
            8 => {
                let value = from.cast::<u64>().read_unaligned();
                asm!("mov [{}], {}", in(reg) to, in(reg) value, options(nostack, preserves_flags));
            }
            16 => {
                let value = from.cast::<Vector>().read_unaligned();
                asm!("movups [{}], {}", in(reg) to, in(xmm_reg) value, options(nostack, preserves_flags));
            }
            _ => to.write_volatile(from.read()),
        }
    }
}

/// Asks for a line, to write it if `WRITE`.
#[inline(always)]
pub(super) fn prefetch<const WRITE: bool>(line: *const u8) {
    // SAFETY: a prefetch changes nothing and never faults. Every core since 2006 has
    // `prefetchw`, or ignores it.
    unsafe {
        if WRITE {
            asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        } else {
            asm!("prefetcht0 [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }
}
