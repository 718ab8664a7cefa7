//! C's memory, as a buffer that a domain can own.

use core::ffi::c_void;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use lapwing::port::StableDeref;

use crate::argument::span;
use crate::status::lapwing_status;

/// Bytes that C has lent. It is no reference, as C may use a region between calls, and may lend
/// the same constant data to several sends.
pub(crate) struct Lent {
    bytes: NonNull<[u8]>,
    /// The pointer as C gave it, which for no bytes may be null.
    pub(super) address: *mut c_void,
}

impl Lent {
    /// # Safety
    /// Unless they are refused, the bytes are valid for as long as the result exists, and nothing
    /// else writes them while it is dereferenced. If that is ever done mutably, they are writable,
    /// and nothing else reads them meanwhile.
    pub(super) unsafe fn new(start: *const c_void, len: usize) -> Result<Self, lapwing_status> {
        Ok(Self { bytes: span(start, len)?, address: start.cast_mut() })
    }
}

impl Deref for Lent {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `new` was promised this.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for Lent {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `new` was promised this for a buffer to be filled. Registering also comes here,
        // perhaps with constant data, but only takes the address.
        unsafe { self.bytes.as_mut() }
    }
}

// SAFETY: the bytes do not move with the pointer.
unsafe impl StableDeref for Lent {}
