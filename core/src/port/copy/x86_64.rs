//! What the wide copy needs from x86-64.

use core::arch::asm;
use core::arch::x86_64::{__cpuid, __m128i, __m256i};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Transfer;
use super::unaligned::{LONG, Unaligned};

pub(super) type Vector = __m128i;

// On a target without an operating system, this is true only if AVX is enabled at compile time.
cpufeatures::new!(avx, "avx");

/// Whether the processor is Intel's. A hypervisor takes microseconds to say, so it is asked once.
#[inline]
fn is_intel() -> bool {
    static VENDOR: AtomicU32 = AtomicU32::new(0);
    if VENDOR.load(Relaxed) == 0 {
        VENDOR.store(__cpuid(0).ebx | 1, Relaxed);
    }
    VENDOR.load(Relaxed).to_le_bytes() == *b"Genu"
}

/// Copies more than a line. When the lines are in another cache, a vector loop beats `rep movsb`,
/// except for a long read on Intel's cores.
#[inline(never)]
pub(super) unsafe fn bulk<const OUT: bool>(transfer: Transfer<OUT>, len: usize) {
    #[target_feature(enable = "avx")]
    unsafe fn with_avx<const OUT: bool>(transfer: Transfer<OUT>, len: usize) {
        // SAFETY: the caller vouches for `len` bytes.
        unsafe { transfer.lines::<__m256i>(len) }
    }
    if !OUT && len >= LONG && is_intel() {
        // SAFETY: the caller vouches for `len` bytes, and the direction flag is clear in Rust code.
        return unsafe {
            asm!("rep movsb", inout("rdi") transfer.to => _, inout("rsi") transfer.from => _, inout("rcx") len => _, options(nostack, preserves_flags));
        };
    }
    // SAFETY: the caller vouches for `len` bytes, and AVX is used only where it is there.
    unsafe { if avx::get() { with_avx(transfer, len) } else { transfer.lines::<Vector>(len) } }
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
