//! A window on memory behind a data cache that the peer cannot see into.
//!
//! No line is dirty between two calls, and no data-path call invalidates a line that this side
//! writes.

use super::{OutOfRange, Window, check_range, word_index};
use crate::ConfigError;

/// The maintenance of one side's data cache, for the memory of one window.
///
/// [`Cached`] does the rounding: a range is never empty, lies within the window, and has an offset
/// and a length that are multiples of the line size. A hook must act on every line of it, in steps
/// of its smallest, at every level between this side and the point of coherency: it cleans from the
/// inner level out, and invalidates from the outer level in.
///
/// Each hook is also a barrier, to the compiler too: it starts after all earlier accesses, and has
/// finished when it returns. On Arm that takes a `dsb` on either side. The two halves of a channel
/// may call hooks at the same time, or one may interrupt the other.
pub trait Cache {
    /// Returns the bytes in a cache line: a power of two from 8 to 128 that never changes.
    ///
    /// If the levels differ, it is the largest.
    fn line_size(&self) -> usize;

    /// Returns the address of the window's first byte, only to check the alignment.
    fn address(&self) -> usize;

    /// Writes the dirty lines of the range to memory, and waits until they are there. They may stay
    /// in the cache. A write-through cache only has to drain its write buffer.
    fn clean(&self, offset: usize, len: usize);

    /// Drops the lines of the range, so that a later load sees nothing older than this call.
    ///
    /// It should discard a dirty line. A processor that can only write it back first may do that,
    /// if nothing but the window has written to the memory since the cache was enabled.
    fn invalidate(&self, offset: usize, len: usize);

    /// Writes the dirty lines of the range to memory, and then drops all its lines.
    ///
    /// Only [`Window::load_any`] calls this. The default takes two steps, which is right under
    /// interrupts. If a thread of this side can stop halfway through a write between those steps,
    /// use the processor's combined operation, such as `DCCIMVAC` or `cbo.flush`.
    fn clean_and_invalidate(&self, offset: usize, len: usize) {
        self.clean(offset, len);
        self.invalidate(offset, len);
    }
}

/// A window that keeps a [`Cache`] in step with memory, for a peer that is not coherent with it.
/// With one that is, invalidating could discard the peer's writes.
///
/// It cleans after each write, and invalidates before each read but [`load_own`](Window::load_own).
/// So no line is dirty between calls, and a line that is prefetched at any moment does no harm. It
/// has no state and takes no lock, and an interrupt may use a clone. It lends no slices.
///
/// ```
/// use lapwing::ConfigError;
/// use lapwing::port::{Cache, Cached, Direct, Region};
/// use lapwing::ring::{Layout, Producer};
/// # fn clean_dcache_by_address(_: usize, _: usize) {}
/// # fn invalidate_dcache_by_address(_: usize, _: usize) {}
///
/// #[derive(Clone, Copy)]
/// struct CortexM7 {
///     base: usize,
/// }
///
/// impl Cache for CortexM7 {
///     fn line_size(&self) -> usize {
///         32
///     }
///     fn address(&self) -> usize {
///         self.base
///     }
///     fn clean(&self, offset: usize, len: usize) {
///         clean_dcache_by_address(self.base + offset, len);
///     }
///     fn invalidate(&self, offset: usize, len: usize) {
///         invalidate_dcache_by_address(self.base + offset, len);
///     }
/// }
///
/// static RAM: Region<1024> = Region::new();
/// let base = RAM.window().bytes().unwrap().addr().get();
/// let window = Cached::new(RAM.window(), CortexM7 { base })?;
///
/// let producer = |line| Producer::new(window, Layout::new(512).with_line(line));
/// assert_eq!(producer(16).err(), Some(ConfigError::CacheLine { size: 32 }));
/// assert!(producer(32).is_ok());
/// # Ok::<(), ConfigError>(())
/// ```
///
/// # What the caller must see to
///
/// - No line has two writers. Rings, channels and FIFOs keep to that, and refuse a layout or an
///   area that cannot. A side does not notice if something else overwrites its lines.
/// - Lines that this side writes are read only with [`load_own`](Window::load_own) or
///   [`load_any`](Window::load_any), as rings, channels and snapshots do.
/// - Only the window is maintained, and not the buffers that descriptors in it point to.
#[derive(Clone, Copy, Debug)]
pub struct Cached<W, C> {
    window: W,
    cache: C,
}

impl<W: Window, C: Cache> Cached<W, C> {
    /// Puts `window` under `cache`, and invalidates all of it.
    ///
    /// A dirty line left by start-up code, or by this side before it restarted, could otherwise
    /// land on the peer's data at any time. Many Cortex-A cores write such a line back instead of
    /// discarding it, so there must be none.
    ///
    /// So clone the result, rather than build another while it is in use.
    ///
    /// # Errors
    /// [`ConfigError::Line`], or [`ConfigError::Misaligned`] unless the window is whole lines, as
    /// invalidating would destroy its neighbours. The cache is not touched.
    pub fn new(window: W, cache: C) -> Result<Self, ConfigError> {
        let line = cache.line_size();
        let size = window.size();
        if !line.is_power_of_two() || !(8..=128).contains(&line) {
            return Err(ConfigError::Line);
        }
        if (cache.address() | size) & (line - 1) != 0 {
            return Err(ConfigError::Misaligned);
        }
        let cached = Self { window, cache };
        cached.maintain(C::invalidate, 0, size);
        Ok(cached)
    }

    /// Calls `hook` for the lines, if any, of a range within the window.
    #[inline]
    fn maintain(&self, hook: impl FnOnce(&C, usize, usize), offset: usize, len: usize) {
        if len > 0 {
            let mask = self.cache.line_size() - 1;
            let first = offset & !mask;
            let last = (offset + len - 1) | mask;
            hook(&self.cache, first, last - first + 1);
        }
    }
}

// The word copies are left to their defaults, which go through `read` and `write`.
impl<W: Window, C: Cache> Window for Cached<W, C> {
    #[inline]
    fn size(&self) -> usize {
        self.window.size()
    }

    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        word_index(offset, self.size() / 4)?;
        self.maintain(C::invalidate, offset, 4);
        self.window.load_acquire(offset)
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.window.store_release(offset, value)?;
        self.maintain(C::clean, offset, 4);
        Ok(())
    }

    fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), OutOfRange> {
        check_range(offset, buffer.len(), self.size())?;
        // Any earlier, a prefetch could bring a line back before the peer had written it.
        self.maintain(C::invalidate, offset, buffer.len());
        self.window.read(offset, buffer)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
        self.window.write(offset, bytes)?;
        // This cannot wait for the next `store_release`: a FIFO publishes by a register.
        self.maintain(C::clean, offset, bytes.len());
        Ok(())
    }

    #[inline]
    fn fence(&self) {
        self.window.fence();
    }

    #[inline]
    fn load_own(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.window.load_own(offset)
    }

    fn load_any(&self, offset: usize) -> Result<u32, OutOfRange> {
        word_index(offset, self.size() / 4)?;
        self.maintain(C::clean_and_invalidate, offset, 4);
        self.window.load_acquire(offset)
    }

    #[inline]
    fn line_size(&self) -> Result<usize, ConfigError> {
        Ok(self.window.line_size()?.max(self.cache.line_size()))
    }
}
