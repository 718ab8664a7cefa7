//! All that a platform supplies: a [`Window`] on shared memory and a [`Doorbell`]; a device's
//! [`Registers`] and [`Dma`]; a [`Wire`]; or an [`Exchange`] of datagrams.
//!
//! Most platforms need no code of their own:
//!
//! | The memory is | Use |
//! |---|---|
//! | A Rust value that both sides can borrow | [`Region`] |
//! | Coherent RAM at a known address | [`Memory`] |
//! | RAM behind a cache that is not coherent | [`Cached`], with two hooks |
//! | Mapped as a device, or behind a bus | [`Device`] |
//! | A device's registers | [`Mmio`] |
//!
//! Any closure is a doorbell.
//!
//! # Example
//!
//! ```
//! use lapwing::port::{OutOfRange, Region, Window};
//!
//! let region = Region::<64>::new();
//! let window = region.window();
//! window.write(4, b"ready")?;
//! window.store_release(0, 5)?;
//!
//! let mut text = [0; 5];
//! assert_eq!(window.load_acquire(0)?, 5);
//! window.read(4, &mut text)?;
//! assert_eq!(&text, b"ready");
//! assert_eq!(window.read(60, &mut text), Err(OutOfRange));
//! # Ok::<(), OutOfRange>(())
//! ```

mod barrier;
mod cached;
pub(crate) mod copy;
mod device;
mod dma;
mod exchange;
#[cfg(feature = "cas")]
mod loan;
mod memory;
mod mmio;
mod observer;
mod region;
mod registers;
#[cfg(feature = "embedded-io")]
mod serial;
mod trusted;
mod waker;
mod wire;
mod wordwise;

use core::fmt;

use crate::{ConfigError, Fault};

#[doc(hidden)]
pub use bitflags::bitflags;
pub use cached::{Cache, Cached};
pub use device::Device;
pub use dma::{Area, Buffer, Dma};
pub use exchange::{DATAGRAM_SIZE, Exchange, PostError, Posted, Target};
#[cfg(feature = "cas")]
pub(crate) use loan::Loan;
pub use memory::Memory;
pub use mmio::Mmio;
pub(crate) use observer::Observer;
pub use region::{Region, Words};
pub use registers::{ReadOnly, ReadWrite, Register, Registers, WriteOnly};
#[cfg(feature = "embedded-io")]
pub use serial::{Serial, serial_buffer_size};
pub use stable_deref_trait::StableDeref;
pub use trusted::{Direct, Trusted};
pub use waker::waker;
pub use wire::Wire;

/// Access to memory that a peer can change at any time.
///
/// Offsets count bytes. A word is 32 bits, little-endian in memory, at a multiple of 4. Each method
/// includes whatever barriers and cache maintenance its ordering takes.
///
/// A window is a handle: its clones reach the same memory.
pub trait Window {
    /// The size in bytes. It never changes.
    fn size(&self) -> usize;

    /// Loads a word in one access. What the peer wrote before it stored that value is then visible.
    ///
    /// # Errors
    /// The word is misaligned or outside the window.
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange>;

    /// Stores a word in one access, after all earlier reads and writes.
    ///
    /// # Errors
    /// The word is misaligned or outside the window.
    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange>;

    /// Copies bytes out. Whatever the peer does, `buffer` does not change afterwards.
    ///
    /// # Errors
    /// The range is outside the window. Nothing is copied.
    fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), OutOfRange>;

    /// Copies bytes in. A later [`store_release`](Self::store_release) makes them visible.
    ///
    /// The other bytes of a word that is written in part may be read and written back, so no word
    /// may have two writers.
    ///
    /// # Errors
    /// The range is outside the window. Nothing is copied.
    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange>;

    /// Makes earlier stores visible to the peer before any later access.
    fn fence(&self);

    /// [`load_acquire`](Self::load_acquire) for a word in a line that this side writes.
    ///
    /// A window that maintains a cache must not invalidate that line, as an interrupted store to it
    /// would be lost.
    ///
    /// # Errors
    /// The word is misaligned or outside the window.
    #[inline]
    fn load_own(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.load_acquire(offset)
    }

    /// Loads a word from a line that either side may be writing, as a
    /// [`Snapshot`](crate::channel::Snapshot) does.
    ///
    /// A window that maintains a cache must write that line back before it invalidates it, and a
    /// wrapper around such a window must pass this call on.
    ///
    /// # Errors
    /// The word is misaligned or outside the window; or the window has a
    /// [line size](Self::line_size) and does not implement this.
    #[inline]
    fn load_any(&self, offset: usize) -> Result<u32, OutOfRange> {
        if self.line_size() == Ok(1) { self.load_acquire(offset) } else { Err(OutOfRange) }
    }

    /// [`read`](Self::read) for one word, which a window can often do faster.
    ///
    /// # Errors
    /// The word is outside the window. A misaligned one may be refused too.
    #[inline]
    fn read_word(&self, offset: usize) -> Result<u32, OutOfRange> {
        let mut bytes = [0; 4];
        self.read(offset, &mut bytes)?;
        Ok(u32::from_le_bytes(bytes))
    }

    /// [`write`](Self::write) for one word, which a window can often do faster.
    ///
    /// # Errors
    /// The word is outside the window. A misaligned one may be refused too.
    #[inline]
    fn write_word(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.write(offset, &value.to_le_bytes())
    }

    /// The size of the cache lines that this window maintains, a power of two; 1 if it maintains
    /// none. Rings, channels and FIFOs check it when they are built, so a wrapper must pass it on.
    ///
    /// # Errors
    /// [`ConfigError::Misaligned`] if the window starts or ends within a line.
    #[inline]
    fn line_size(&self) -> Result<usize, ConfigError> {
        Ok(1)
    }
}

/// The words of a window at offsets that were checked when their ring or channel was built.
///
/// A window never changes its size, and one of its words has been read, so these cannot fail. It
/// still checks each of them, but no caller pays for a path that carries the error.
pub(crate) trait Placed: Window {
    #[inline(always)]
    fn acquire(&self, offset: usize) -> u32 {
        self.load_acquire(offset).unwrap_or(0)
    }

    #[inline(always)]
    fn recall(&self, offset: usize) -> u32 {
        self.load_own(offset).unwrap_or(0)
    }

    #[inline(always)]
    fn release(&self, offset: usize, value: u32) {
        let _ = self.store_release(offset, value);
    }

    #[inline(always)]
    fn get(&self, offset: usize) -> u32 {
        self.read_word(offset).unwrap_or(0)
    }

    #[inline(always)]
    fn set(&self, offset: usize, value: u32) {
        let _ = self.write_word(offset, value);
    }
}

impl<W: Window> Placed for W {}

/// A way to wake the peer: an interrupt, a mailbox register, a futex.
///
/// A ring means only "look again", so rings may be merged or spurious. The two halves of a channel
/// may ring at the same time.
pub trait Doorbell {
    /// Wakes the peer, and must not block.
    ///
    /// It is called after [`Window::fence`], which on normal memory does not order a write to a
    /// device. [`Mmio`] has the barrier for that; a bare write needs `dsb` or `fence w, o` first.
    fn ring(&self);

    /// Whether the peer has stopped, if the platform can tell. A domain asks ten times a second.
    fn peer_is_gone(&self) -> Option<bool> {
        None
    }

    /// Called when the handshake finds a new peer, before that peer can connect. A platform that
    /// watches peers starts here, so that it misses none that stops straight away.
    #[inline(always)]
    fn on_new_peer(&self) {}

    /// A fault of what backs the shared memory, such as a file that has been removed. A domain asks
    /// ten times a second.
    #[inline(always)]
    fn fault(&self) -> Option<Fault> {
        None
    }

    /// Whether this doorbell is the copy that a forked process has inherited. Dropping its channel
    /// then leaves the original open.
    #[inline(always)]
    fn is_forked_copy(&self) -> bool {
        false
    }

    /// What an operating system can sleep on until the peer rings: on Linux, a
    /// `lapwing_hosted::WakeSource`. Without one, a host polls the channel at intervals.
    fn wake_source(&self) -> Option<&dyn core::any::Any> {
        None
    }
}

impl<F: Fn()> Doorbell for F {
    #[inline]
    fn ring(&self) {
        self();
    }
}

/// The doorbell for a peer that polls.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoDoorbell;

impl Doorbell for NoDoorbell {
    #[inline]
    fn ring(&self) {}
}

/// An access was misaligned, or outside the memory that it was aimed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct OutOfRange;

impl fmt::Display for OutOfRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("access out of range")
    }
}

impl core::error::Error for OutOfRange {}

/// Checks that `len` bytes at `offset` lie within `size` bytes.
#[inline]
pub(crate) fn check_range(offset: usize, len: usize, size: usize) -> Result<(), OutOfRange> {
    match offset.checked_add(len) {
        Some(end) if end <= size => Ok(()),
        _ => Err(OutOfRange),
    }
}

/// Copies as much of `from` as `to` holds. Unlike `copy_from_slice`, it never links in a panic.
#[inline]
pub(crate) fn copy_prefix(to: &mut [u8], from: &[u8]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}

/// Checks that `offset` names one of `words` words, and returns its index.
#[inline]
fn word_index(offset: usize, words: usize) -> Result<usize, OutOfRange> {
    // Rotating moves any misalignment into the top bits, so one comparison checks both.
    let index = offset.rotate_right(2);
    if index < words { Ok(index) } else { Err(OutOfRange) }
}
