//! Copies between private memory and normal shared memory.
//!
//! The shared side is volatile. A plain copy would let the compiler validate one read of a byte and
//! use another.
#![allow(unsafe_code)]

/// Whether the target has fast unaligned 16-byte accesses. Others get one small loop.
const WIDE: bool = cfg!(any(
    all(target_arch = "x86_64", target_feature = "sse2"),
    all(target_arch = "aarch64", target_feature = "neon"),
));

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
type Vector = core::arch::x86_64::__m128i;
#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
type Vector = u128;

/// Fills `buffer` from shared memory.
///
/// # Safety
/// `from` is valid for reads of `buffer.len()` bytes, and does not overlap `buffer`.
#[inline(always)]
pub(super) unsafe fn read(from: *const u8, buffer: &mut [u8]) {
    // SAFETY: the caller vouches for `from`, and the slice for itself.
    unsafe { Transfer::<false> { from, to: buffer.as_mut_ptr() }.run(buffer.len()) }
}

/// Copies `bytes` to shared memory.
///
/// # Safety
/// `to` is valid for writes of `bytes.len()` bytes, and does not overlap `bytes`.
#[inline(always)]
pub(super) unsafe fn write(to: *mut u8, bytes: &[u8]) {
    // SAFETY: the caller vouches for `to`, and the slice for itself.
    unsafe { Transfer::<true> { from: bytes.as_ptr(), to }.run(bytes.len()) }
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// A copy in progress: into shared memory if `OUT`, otherwise from it.
///
/// Every method requires that the bytes it names are valid at both ends, which do not overlap.
#[derive(Clone, Copy)]
struct Transfer<const OUT: bool> {
    from: *const u8,
    to: *mut u8,
}

impl<const OUT: bool> Transfer<OUT> {
    #[inline(always)]
    unsafe fn run(self, len: usize) {
        // SAFETY: each arm stays within `len`, which the caller vouches for.
        unsafe {
            match len {
                _ if !WIDE => self.narrow(len),
                8..=16 => self.ends::<u64>(len),
                17..=32 => self.ends::<Vector>(len),
                33..=64 => {
                    self.ends::<Vector>(32);
                    self.piece::<Vector>(len - 32);
                    self.piece::<Vector>(len - 16);
                }
                4..=7 => self.ends::<u32>(len),
                1..=3 => {
                    self.piece::<u8>(len / 2);
                    self.ends::<u8>(len);
                }
                0 => {}
                _ => self.bulk(len),
            }
        }
    }

    /// Copies the `T` at `offset`.
    #[inline(always)]
    unsafe fn piece<T: Copy>(self, offset: usize) {
        // SAFETY: the caller vouches for the bytes, and `Unaligned` needs no alignment.
        unsafe {
            let from = self.from.add(offset).cast::<Unaligned<T>>();
            let to = self.to.add(offset).cast::<Unaligned<T>>();
            if OUT { to.write_volatile(from.read()) } else { to.write(from.read_volatile()) }
        }
    }

    /// Copies the first and last `T` of `len` bytes, which may overlap.
    #[inline(always)]
    unsafe fn ends<T: Copy>(self, len: usize) {
        // SAFETY: the caller vouches for `len` bytes, at least one `T`.
        unsafe {
            self.piece::<T>(0);
            self.piece::<T>(len - size_of::<T>());
        }
    }

    /// Copies more than 64 bytes.
    #[inline(never)]
    unsafe fn bulk(self, len: usize) {
        // SAFETY: the caller vouches for `len` bytes.
        unsafe {
            core::arch::asm!("rep movsb", inout("rsi") self.from => _, inout("rdi") self.to => _, inout("rcx") len => _, options(nostack, preserves_flags));
        }
    }

    /// Copies by words that are aligned on the shared side, and by bytes around them.
    #[inline(never)]
    unsafe fn narrow(self, len: usize) {
        let shared = if OUT { self.to.addr() } else { self.from.addr() };
        let mut at = 0;
        while at < len {
            // SAFETY: the word or byte lies within `len`, and the volatile word is aligned.
            unsafe {
                if (shared + at).is_multiple_of(4) && len - at >= 4 {
                    let (from, to) =
                        (self.from.add(at).cast::<u32>(), self.to.add(at).cast::<u32>());
                    if OUT {
                        to.write_volatile(from.read_unaligned());
                    } else {
                        to.write_unaligned(from.read_volatile());
                    }
                    at += 4;
                } else {
                    self.piece::<u8>(at);
                    at += 1;
                }
            }
        }
    }
}
