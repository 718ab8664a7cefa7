//! The memory of a pool, for a `static`.
//!
//! [`Storage`] owns the memory, and lends it to at most one pool.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::fmt;
use core::sync::atomic::Ordering;

use portable_atomic::AtomicBool;

use super::{Anchor, Config, Pool, Slot};
use crate::ConfigError;
use crate::sync::const_new;

/// The memory of a pool of `SCBS` SCBs, with an arena of `ARENA` bytes.
///
/// It starts as zeros, so a `static` one costs no flash. [The module](super) has an example.
pub struct Storage<const SCBS: usize, const ARENA: usize> {
    taken: AtomicBool,
    parts: UnsafeCell<Parts<SCBS, ARENA>>,
}

/// The memory that [`Pool::new`] borrows.
struct Parts<const SCBS: usize, const ARENA: usize> {
    anchor: Anchor,
    slots: [Slot; SCBS],
    arena: [u8; ARENA],
}

// SAFETY: the parts are `Send`, and `taken` gives them to one caller.
unsafe impl<const SCBS: usize, const ARENA: usize> Sync for Storage<SCBS, ARENA> {}

impl<const SCBS: usize, const ARENA: usize> Storage<SCBS, ARENA> {
    const_new! {
        /// Creates unused storage.
        {
            let slots = cfg_select! {
                loom => core::array::from_fn(|_| Slot::new()),
                _ => [const { Slot::new() }; SCBS],
            };
            Self {
                taken: AtomicBool::new(false),
                parts: UnsafeCell::new(Parts { anchor: Anchor::new(), slots, arena: [0; ARENA] }),
            }
        }
    }

    /// Builds the pool in this storage, which succeeds once.
    ///
    /// # Errors
    /// [`ConfigError::Taken`], or an error of [`Pool::new`], which leaves the storage unused.
    pub fn take(&self, config: Config) -> Result<Pool<'_>, ConfigError> {
        self.build(None, config)
    }

    #[inline(always)]
    fn build<'a>(
        &'a self,
        lent: Option<&'a mut [u8]>,
        config: Config,
    ) -> Result<Pool<'a>, ConfigError> {
        if self.taken.swap(true, Ordering::Acquire) {
            return Err(ConfigError::Taken);
        }
        // SAFETY: the flag was clear, so nothing else refers to the parts until it is clear again.
        let Parts { anchor, slots, arena } = unsafe { &mut *self.parts.get() };
        Pool::new(anchor, slots, lent.unwrap_or(arena), config)
            .inspect_err(|_| self.taken.store(false, Ordering::Release))
    }
}

impl<const SCBS: usize> Storage<SCBS, 0> {
    /// Builds the pool with an arena from elsewhere, such as a device's DMA memory.
    ///
    /// # Errors
    /// As for [`take`](Self::take).
    pub fn take_with<'a>(
        &'a self,
        arena: &'a mut [u8],
        config: Config,
    ) -> Result<Pool<'a>, ConfigError> {
        self.build(Some(arena), config)
    }
}

impl<const SCBS: usize, const ARENA: usize> Default for Storage<SCBS, ARENA> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const SCBS: usize, const ARENA: usize> fmt::Debug for Storage<SCBS, ARENA> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").field("taken", &self.taken).finish_non_exhaustive()
    }
}
