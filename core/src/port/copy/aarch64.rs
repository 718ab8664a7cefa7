//! What the wide copy needs from AArch64.

use super::Transfer;
use super::unaligned::Unaligned;

pub(super) type Vector = core::arch::aarch64::uint8x16_t;

/// Copies more than a line.
#[inline(never)]
pub(super) unsafe fn bulk<const OUT: bool>(transfer: Transfer<OUT>, len: usize) {
    // SAFETY: the caller vouches for `len` bytes.
    unsafe { transfer.lines::<Vector>(len) }
}

/// A volatile store.
#[inline(always)]
pub(super) unsafe fn store<T: Copy>(to: *mut Unaligned<T>, from: *const Unaligned<T>) {
    // SAFETY: the caller vouches for a `T` at both ends.
    unsafe { to.write_volatile(from.read()) }
}

/// Prefetching is left to the hardware, as no measurement on such a core says otherwise.
#[inline(always)]
pub(super) fn prefetch<const WRITE: bool>(_: *const u8) {}
