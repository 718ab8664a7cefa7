//! The interface to a device's copy of a table.

use super::entry::Entry;
use super::key::Key;
use crate::port::OutOfRange;

/// A device's copy of a [`Bat`](super::Bat). `()` is the mirror of a table that no device reads.
pub trait Mirror {
    /// Returns the number of slots in the mirror.
    fn capacity(&self) -> usize;

    /// Writes or clears a slot, so that no access which begins later sees the old entry, and none
    /// sees half of one.
    ///
    /// # Errors
    /// The device has no such slot.
    fn write(&mut self, index: usize, slot: Option<(Key, Entry)>) -> Result<(), OutOfRange>;
}

impl Mirror for () {
    fn capacity(&self) -> usize {
        usize::MAX
    }

    fn write(&mut self, _: usize, _: Option<(Key, Entry)>) -> Result<(), OutOfRange> {
        Ok(())
    }
}
