//! Memory that a device reads and writes by itself.
//!
//! An [`Area`] owns its memory for good, and the parts that are taken from it never overlap.
#![allow(unsafe_code)]

use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;

use stable_deref_trait::StableDeref;

use super::{OutOfRange, Window, Words, check_range};
use crate::{ConfigError, Error};

/// A byte buffer that can be lent to a device.
///
/// Its bytes stay where they are while it moves, and are never freed if it is forgotten.
///
/// `&'static [u8]`, `&'static mut [u8]` and `Scb<'static>` are buffers, and with the `alloc`
/// feature so are `Vec<u8>` and `Box<[u8]>`. Another type becomes one by implementing
/// [`StableDeref`]. Memory on the stack is none:
///
/// ```compile_fail,E0597
/// # use lapwing::port::Dma;
/// fn post(dma: &impl Dma) {
///     let bytes = [0_u8; 64];
///     dma.address_of(&&bytes[..]);
/// }
/// ```
pub trait Buffer: StableDeref<Target = [u8]> + 'static {}

impl<B: StableDeref<Target = [u8]> + 'static> Buffer for B {}

/// Translation from the processor's addresses to one device's DMA addresses.
///
/// A driver gives a device only the addresses of [`Buffer`]s that it owns. It does not look at,
/// hand back or drop one until the device has finished with it, or has stopped. A buffer that the
/// device writes must also be `DerefMut`.
///
/// # Safety
/// An address that [`translate`](Self::translate) returns leads the device to exactly those bytes,
/// coherently with the processor, for as long as they are allocated.
pub unsafe trait Dma {
    /// Returns the device's address for `memory`, if the device reaches all of it in one piece.
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64>;

    /// Returns the device's address for `buffer`.
    ///
    /// # Errors
    /// [`Error::Unmapped`].
    fn address_of(&self, buffer: &impl Buffer) -> Result<u64, Error> {
        self.translate(NonNull::from(&**buffer)).ok_or(Error::Unmapped)
    }
}

// SAFETY: it gives the answers of `D`.
unsafe impl<D: Dma> Dma for &D {
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64> {
        D::translate(self, memory)
    }
}

/// Memory that a driver shares with its device for good, such as a FIFO: a [`Window`] and the
/// device's address for it. [`fifo`](crate::fifo) has an example.
#[derive(Clone, Debug)]
pub struct Area<W = Words<'static>> {
    window: W,
    start: usize,
    size: usize,
    address: u64,
}

impl Area {
    /// Creates an area from the whole, aligned words of `memory`.
    ///
    /// # Errors
    /// [`Error::Unmapped`] if the device cannot reach it, or [`Error::OutOfRange`] if it ends
    /// before its first word begins.
    pub fn new(memory: &'static mut [u8], dma: &impl Dma) -> Result<Self, Error> {
        let (words, address) = whole_words(memory.into(), dma)?;
        // SAFETY: the words are aligned and live for ever, and their only reference ends here.
        Ok(Self::from_window(Words::new(unsafe { words.as_ref() }), address))
    }
}

#[cfg(feature = "cas")]
impl Area<super::Memory> {
    /// Like `new`, with copies that are wide and not atomic.
    ///
    /// # Safety
    /// `memory` is valid and has no other user while the area, or the device, uses it. No write
    /// through the area or its parts races with another access through them.
    pub(crate) unsafe fn from_raw(memory: NonNull<[u8]>, dma: &impl Dma) -> Result<Self, Error> {
        let (words, address) = whole_words(memory, dma)?;
        // SAFETY: the words are aligned and within `memory`, which the caller vouches for.
        Ok(Self::from_window(
            unsafe { super::Memory::new(words.as_ptr().cast(), 4 * words.len()) },
            address,
        ))
    }
}

/// The whole words of `memory`, and the device's address for them.
fn whole_words(
    memory: NonNull<[u8]>,
    dma: &impl Dma,
) -> Result<(NonNull<[AtomicU32]>, u64), Error> {
    let skip = memory.addr().get().wrapping_neg() % 4;
    let size = memory.len().checked_sub(skip).ok_or(Error::OutOfRange)?;
    let address = dma.translate(memory).ok_or(Error::Unmapped)?;
    let first = memory.cast().map_addr(|start| start.saturating_add(skip));
    Ok((NonNull::slice_from_raw_parts(first, size / 4), address.wrapping_add(skip as u64)))
}

impl<W: Window> Area<W> {
    /// Creates an area from all of `window`, which the device sees at `address`.
    ///
    /// This is for memory that needs a window of its own kind. `address` comes under the safety
    /// promise that was made for the device's registers.
    pub fn from_window(window: W, address: u64) -> Self {
        Self { start: 0, size: window.size(), window, address }
    }

    /// Returns the device's address for the area's first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Removes the first `size` bytes, and returns them as an area.
    ///
    /// # Errors
    /// There are fewer, or `size` is no multiple of 4.
    pub fn take_front(&mut self, size: usize) -> Result<Self, OutOfRange>
    where
        W: Clone,
    {
        let rest = self.size.checked_sub(size).filter(|_| size.is_multiple_of(4));
        let rest = rest.ok_or(OutOfRange)?;
        let first = Self { size, ..self.clone() };
        self.start += size;
        self.size = rest;
        self.address = self.address.wrapping_add(size as u64);
        Ok(first)
    }

    #[inline]
    fn at(&self, offset: usize, len: usize) -> Result<usize, OutOfRange> {
        check_range(offset, len, self.size).map(|()| self.start + offset)
    }
}

impl<W: Window> Window for Area<W> {
    #[inline]
    fn size(&self) -> usize {
        self.size
    }

    #[inline]
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.window.load_acquire(self.at(offset, 4)?)
    }

    #[inline]
    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.window.store_release(self.at(offset, 4)?, value)
    }

    #[inline]
    fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), OutOfRange> {
        self.window.read(self.at(offset, buffer.len())?, buffer)
    }

    #[inline]
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
        self.window.write(self.at(offset, bytes.len())?, bytes)
    }

    #[inline]
    fn fence(&self) {
        self.window.fence();
    }

    #[inline]
    fn load_own(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.window.load_own(self.at(offset, 4)?)
    }

    #[inline]
    fn load_any(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.window.load_any(self.at(offset, 4)?)
    }

    #[inline]
    fn line_size(&self) -> Result<usize, ConfigError> {
        let line = self.window.line_size()?;
        let is_whole = (self.start | self.size) & line.wrapping_sub(1) == 0;
        if is_whole { Ok(line) } else { Err(ConfigError::Misaligned) }
    }
}
