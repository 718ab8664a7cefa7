//! A simulator of memory behind write-back caches that are not coherent.
//!
//! All handles share one state, and check each range before they pass it on. The same seed and the
//! same accesses give the same history.

mod hazard;
mod state;

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use lapwing::ConfigError;
use lapwing::port::{Cache, Cached, OutOfRange, Window};

pub use self::hazard::Hazard;
use self::state::State;

/// Simulated memory, which each [`SimSide`] sees through a write-back cache of its own, or through
/// none.
///
/// The caches know nothing of each other. At every access by any side, each of them may evict one
/// line and prefetch another, as the seed decides. A mistake then shows as wrong data in some runs,
/// and two kinds are also reported as a [`Hazard`] in every run. Accesses are never reordered, so a
/// missing barrier does not show. Clones are handles on the same memory.
///
/// ```
/// use lapwing::port::Window;
/// use lapwing::ring::{Consume, Consumer, Layout, Produce, Producer};
/// use lapwing_hosted::sim::{Hazard, SimMemory};
///
/// let memory = SimMemory::new(1, 1024);
/// let (core, device) = (memory.cached_side(32), memory.uncached_side());
/// let window = core.maintained()?;
///
/// let layout = Layout::new(512).with_line(32);
/// let mut producer = Producer::new(window.clone(), layout)?;
/// let mut consumer = Consumer::new(device.clone(), layout)?;
/// producer.send(7, b"hello")?;
/// assert_eq!(consumer.recv(&mut [0; 8])?, (7, 5));
/// assert_eq!(memory.take_hazards(), []);
///
/// // Two flags of your own, too close together.
/// device.store_release(1000, 1)?;
/// window.store_release(1004, 1)?;
/// assert_eq!(memory.take_hazards(), [Hazard::TwoWriters { line: 992..1024, sides: [0, 1] }]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct SimMemory(Rc<RefCell<State>>);

impl SimMemory {
    /// Creates `size` bytes of zeros at address 0, with no sides yet.
    pub fn new(seed: u64, size: usize) -> Self {
        Self(Rc::new(RefCell::new(State::new(seed, size))))
    }

    /// Adds a side whose cache has lines of `line_size` bytes, and room for all of them.
    ///
    /// # Panics
    /// `line_size` is not a power of two from 8 up that divides the size of the memory.
    pub fn cached_side(&self, line_size: usize) -> SimSide {
        SimSide { memory: self.clone(), number: self.0.borrow_mut().add_side(Some(line_size)) }
    }

    /// Adds a side with no cache, such as a device.
    pub fn uncached_side(&self) -> SimSide {
        SimSide { memory: self.clone(), number: self.0.borrow_mut().add_side(None) }
    }

    /// Sets the chance that a cache evicts at an access, and the same for a prefetch. It starts at
    /// 0.1. Try several: calm caches keep stale lines longer, and busy ones write back sooner.
    pub fn set_activity(&self, chance: f64) {
        self.0.borrow_mut().set_activity(chance);
    }

    /// Returns the distinct hazards since the last call, oldest first.
    pub fn take_hazards(&self) -> Vec<Hazard> {
        self.0.borrow_mut().take_hazards()
    }
}

/// One side of a [`SimMemory`]. Clones share its cache, as a task and an interrupt do.
///
/// As a [`Window`] it makes plain loads and stores, with no maintenance. As a [`Cache`] it has the
/// hooks, which take any range within the memory, and do nothing on a side without a cache.
#[derive(Clone, Debug)]
pub struct SimSide {
    memory: SimMemory,
    number: usize,
}

impl SimSide {
    /// Returns the side's number: how many sides were added before it.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Returns the [`Cached`] window that firmware on this side would build when it starts.
    ///
    /// # Errors
    /// Those of [`Cached::new`].
    pub fn maintained(&self) -> Result<Cached<Self, Self>, ConfigError> {
        Cached::new(self.clone(), self.clone())
    }

    /// Empties this side's cache, writing back the dirty lines.
    pub fn evict_all(&self) {
        self.memory.0.borrow_mut().evict_all(self.number);
    }

    fn range(&self, offset: usize, len: usize) -> Result<Range<usize>, OutOfRange> {
        let end = offset.checked_add(len).filter(|&end| end <= self.size());
        end.map(|end| offset..end).ok_or(OutOfRange)
    }
}

fn aligned(offset: usize) -> Result<usize, OutOfRange> {
    if offset.is_multiple_of(4) { Ok(offset) } else { Err(OutOfRange) }
}

impl Window for SimSide {
    fn size(&self) -> usize {
        self.memory.0.borrow().size()
    }

    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.read_word(aligned(offset)?)
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.write_word(aligned(offset)?, value)
    }

    fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), OutOfRange> {
        let range = self.range(offset, buffer.len())?;
        self.memory.0.borrow_mut().read(self.number, range, buffer);
        Ok(())
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
        let range = self.range(offset, bytes.len())?;
        self.memory.0.borrow_mut().write(self.number, range, bytes);
        Ok(())
    }

    fn fence(&self) {}
}

impl Cache for SimSide {
    fn line_size(&self) -> usize {
        self.memory.0.borrow().line_size(self.number)
    }

    fn address(&self) -> usize {
        0
    }

    fn clean(&self, offset: usize, len: usize) {
        let range = self.range(offset, len).expect("cleaned outside the memory");
        self.memory.0.borrow_mut().clean(self.number, range);
    }

    fn invalidate(&self, offset: usize, len: usize) {
        let range = self.range(offset, len).expect("invalidated outside the memory");
        self.memory.0.borrow_mut().invalidate(self.number, range);
    }
}

impl fmt::Debug for SimMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimMemory").field("size", &self.0.borrow().size()).finish_non_exhaustive()
    }
}
