//! An entry of the table: one range of memory, and the check of an access to it.

use crate::Refusal;

bitflags::bitflags! {
    /// What peers may do with the memory of an [`Entry`], and how they address it.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u16 {
        /// Peers may get from the memory.
        const READ = 1 << 0;
        /// Peers may put to the memory.
        const WRITE = 1 << 1;
        /// Peers may apply atomic operations, which both read and write.
        const ATOMIC = 1 << 2;
        /// Peers address the memory by virtual address, and not by offset.
        const VIRTUAL = 1 << 3;
    }
}

/// A range of memory that peers may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The virtual address of the memory's first byte.
    pub address: u64,
    /// The device's address for the first byte, if a device can reach the memory.
    pub device: Option<u64>,
    /// The length of the memory in bytes.
    pub len: u64,
    /// What peers may do with the memory.
    pub access: Access,
}

impl Entry {
    /// Creates an entry for `len` bytes at the virtual `address`, and at `device` for the device.
    pub const fn new(address: u64, device: Option<u64>, len: u64, access: Access) -> Self {
        Self { address, device, len, access }
    }

    /// Checks an access of `len` bytes at `address` that needs `rights`, and returns its offset.
    /// That plus either address of the entry does not overflow.
    ///
    /// # Errors
    /// [`Refusal::Rights`] or [`Refusal::Range`].
    pub fn check(&self, address: u64, len: u64, rights: Access) -> Result<u64, Refusal> {
        if !self.access.contains(rights) {
            return Err(Refusal::Rights);
        }
        let base = if self.access.contains(Access::VIRTUAL) { self.address } else { 0 };
        let fits = |offset: &u64| offset.checked_add(len).is_some_and(|end| end <= self.len);
        address.checked_sub(base).filter(fits).filter(|_| self.is_valid()).ok_or(Refusal::Range)
    }

    /// Whether both of its ranges end within 64 bits.
    pub(super) fn is_valid(&self) -> bool {
        self.address.max(self.device.unwrap_or(0)).checked_add(self.len).is_some()
    }
}
