//! What the wide copy needs from AArch64.

use super::unaligned::Unaligned;

pub(super) type Vector = core::arch::aarch64::uint8x16_t;

/// A volatile store.
#[inline(always)]
pub(super) unsafe fn store<T: Copy>(to: *mut Unaligned<T>, from: *const Unaligned<T>) {
    // SAFETY: the caller vouches for a `T` at both ends.
    unsafe { to.write_volatile(from.read()) }
}

/// Prefetching is left to the hardware, as no measurement on such a core says otherwise.
#[inline(always)]
pub(super) fn prefetch<const WRITE: bool>(_: *const u8) {}
