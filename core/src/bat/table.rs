//! A copy of a BAT in shared memory. `docs/formats.md` has its bytes.
//!
//! Each entry has a sequence number, which is odd while the entry is being written. Every word is
//! stored with release and loaded with acquire ordering. So a reader that sees any word of an
//! update also sees a sequence number other than the one that it began with.

use super::{Access, Entry, Key, Mirror};
use crate::port::{OutOfRange, Window};
use crate::{Error, Refusal};

const SEQUENCE: usize = 0;
const FLAGS: usize = 4;
/// The key, the virtual address, the device address and the length, each in two words.
const VALUES: usize = 8;
static_assertions::const_assert!(VALUES + 4 * 8 <= ENTRY_SIZE);

/// The flags that lie above those of `Access`.
const PRESENT: u32 = 1 << 31;
const MAPPED: u32 = 1 << 30;

/// The size in bytes of one entry of a [`Table`].
pub const ENTRY_SIZE: usize = 64;

/// A [`Mirror`] in shared memory, with one writer. A device or another core reads it through a
/// `Table` of its own, without a lock, and never sees half an entry.
///
/// Its memory starts as zeros. [The module](super) has an example.
#[derive(Clone, Copy, Debug)]
pub struct Table<W>(W);

impl<W: Window> Table<W> {
    /// Creates a view of the table that fills `window`.
    pub const fn new(window: W) -> Self {
        Self(window)
    }

    /// Reads a slot of the table, without retrying.
    ///
    /// # Errors
    /// [`Error::OutOfRange`], or [`Error::WouldBlock`] if it is being written. That lasts for ever
    /// if the writer has died.
    pub fn read(&self, index: usize) -> Result<Option<(Key, Entry)>, Error> {
        let at = self.locate(index)?;
        let word = |offset: usize| self.0.load_acquire(at + offset);
        let sequence = word(SEQUENCE)?;
        let flags = word(FLAGS)?;
        let mut values = [0; 4];
        for (value, offset) in values.iter_mut().zip((VALUES..).step_by(8)) {
            *value = u64::from(word(offset)?) | u64::from(word(offset + 4)?) << 32;
        }
        if sequence % 2 == 1 || word(SEQUENCE)? != sequence {
            return Err(Error::WouldBlock);
        }
        let [key, address, device, len] = values;
        let device = (flags & MAPPED != 0).then_some(device);
        let entry = Entry::new(address, device, len, Access::from_bits_truncate(flags as u16));
        Ok((flags & PRESENT != 0).then_some((Key::from_bits(key), entry)))
    }

    /// Looks up the entry of `key`.
    ///
    /// # Errors
    /// [`Refusal::Key`], also while the entry is just coming or going.
    pub fn get(&self, key: Key) -> Result<Entry, Refusal> {
        match self.read(key.index()) {
            Ok(Some((found, entry))) if found == key => Ok(entry),
            _ => Err(Refusal::Key),
        }
    }

    fn locate(&self, index: usize) -> Result<usize, OutOfRange> {
        if index < self.capacity() { Ok(index * ENTRY_SIZE) } else { Err(OutOfRange) }
    }
}

impl<W: Window> Mirror for Table<W> {
    fn capacity(&self) -> usize {
        self.0.size() / ENTRY_SIZE
    }

    fn write(&mut self, index: usize, slot: Option<(Key, Entry)>) -> Result<(), OutOfRange> {
        let at = self.locate(index)?;
        let store = |offset: usize, word: u32| self.0.store_release(at + offset, word);
        let sequence = self.0.load_own(at + SEQUENCE)? | 1;
        store(SEQUENCE, sequence)?;
        match slot {
            None => store(FLAGS, 0)?,
            Some((key, Entry { address, device, len, access })) => {
                store(FLAGS, PRESENT | device.map_or(0, |_| MAPPED) | u32::from(access.bits()))?;
                let values = [key.to_bits(), address, device.unwrap_or(0), len];
                for (value, offset) in values.into_iter().zip((VALUES..).step_by(8)) {
                    store(offset, value as u32)?;
                    store(offset + 4, (value >> 32) as u32)?;
                }
            }
        }
        store(SEQUENCE, sequence.wrapping_add(1))?;
        self.0.fence();
        Ok(())
    }
}
