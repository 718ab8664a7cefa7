//! A window on device memory.
//!
//! Every access is one aligned word, and every ordered one has a full-system barrier.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{OutOfRange, Window, barrier, check_range, mmio, word_index, wordwise};

/// A window on memory that is mapped as a device, or lies behind a bus such as PCIe.
///
/// Every access is one aligned 32-bit word, the ends of a payload included, and barriers reach the
/// whole system. It never lends slices.
///
/// ```
/// use lapwing::port::{Device, Window};
///
/// // A driver takes the address from the mapping of its device.
/// let base = Box::leak(Box::new([0_u32; 256])).as_mut_ptr();
/// // SAFETY: the memory is never freed, and nothing else refers to it.
/// let window = unsafe { Device::new(base, 1024) }.with_read_back();
/// window.write(1, &[0xAB])?;
/// assert_eq!(window.load_acquire(0)?, 0xAB00);
/// # Ok::<(), lapwing::port::OutOfRange>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Device {
    base: NonNull<u32>,
    words: usize,
    read_back: bool,
}

// SAFETY: `new` is promised memory that is valid on every thread, and that no two threads race on.
unsafe impl Send for Device {}
// SAFETY: as above; a shared window can do no more than a copy of it.
unsafe impl Sync for Device {}

impl Device {
    /// Creates a window on the whole words within `size` bytes at `base`.
    ///
    /// # Safety
    /// As for [`Memory::new`](super::Memory::new), with the addition that every access is volatile:
    /// within a Rust value, even control words may not be used from two threads at once.
    /// Reading the range must have no side effect.
    pub const unsafe fn new(base: *mut u32, size: usize) -> Self {
        // SAFETY: the caller vouches that it is not null.
        let base = unsafe { NonNull::new_unchecked(base) };
        Self { base, words: size / 4, read_back: false }
    }

    /// Reads the memory before and after each [`store_release`](Window::store_release), and in each
    /// [`fence`](Window::fence).
    ///
    /// A bus may still hold posted writes after the processor's barrier. A read cannot pass them,
    /// so this brings a payload in before its header, and the header before a doorbell that takes
    /// another path. It costs two round trips for each store.
    #[must_use]
    pub const fn with_read_back(self) -> Self {
        Self { read_back: true, ..self }
    }

    #[inline]
    fn word(&self, offset: usize) -> Result<NonNull<u32>, OutOfRange> {
        word_index(offset, self.words)?;
        // SAFETY: the offset is within the range that `new` was promised.
        Ok(unsafe { self.base.byte_add(offset) })
    }

    #[inline]
    fn load(&self, offset: usize) -> Result<u32, OutOfRange> {
        // SAFETY: the word is aligned and in range.
        self.word(offset).map(|word| unsafe { mmio::load(word) })
    }

    #[inline]
    fn store(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        // SAFETY: the word is aligned and in range.
        self.word(offset).map(|word| unsafe { mmio::store(word, value) })
    }

    #[inline]
    fn flush_posted(&self, offset: usize) -> Result<(), OutOfRange> {
        barrier::system();
        if self.read_back {
            self.load_acquire(offset)?;
        }
        Ok(())
    }
}

impl Window for Device {
    #[inline]
    fn size(&self) -> usize {
        self.words * 4
    }

    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        let value = self.read_word(offset)?;
        barrier::system();
        Ok(value)
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.flush_posted(offset)?;
        self.write_word(offset, value)?;
        // Without this, a write-combining mapping may hold the word back for as long as it likes.
        self.flush_posted(offset)
    }

    fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), OutOfRange> {
        check_range(offset, buffer.len(), self.size())?;
        wordwise::read(offset, buffer, |at| self.load(at))
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
        check_range(offset, bytes.len(), self.size())?;
        wordwise::write(offset, bytes, |at| self.load(at), |at, word| self.store(at, word))
    }

    #[inline]
    fn fence(&self) {
        // An empty window has no writes to flush.
        let _ = self.flush_posted(0);
    }

    #[inline]
    fn read_word(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.load(offset).map(u32::from_le)
    }

    #[inline]
    fn write_word(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.store(offset, value.to_le())
    }
}
