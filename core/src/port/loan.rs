//! A buffer whose bytes are reached by their address.
#![allow(unsafe_code)]

use core::mem::{ManuallyDrop, MaybeUninit};
use core::ops::DerefMut;
use core::ptr::NonNull;

use super::Buffer;

/// Owns a buffer while a pointer to its bytes is in use. Moving a bare `&mut [u8]` or `Box<[u8]>`
/// would assert that nothing else points to them.
pub(crate) struct Loan<B>(MaybeUninit<B>);

impl<B: Buffer + DerefMut> Loan<B> {
    /// The pointer is valid until the loan is dropped or ended.
    pub(crate) fn new(buffer: B) -> (Self, NonNull<[u8]>) {
        let mut loan = Self(MaybeUninit::new(buffer));
        // SAFETY: it holds the buffer.
        let bytes = NonNull::from(&mut **unsafe { loan.0.assume_init_mut() });
        (loan, bytes)
    }
}

impl<B> Loan<B> {
    pub(crate) fn end(self) -> B {
        // SAFETY: it holds the buffer, and is not dropped.
        unsafe { ManuallyDrop::new(self).0.assume_init_read() }
    }
}

impl<B> Drop for Loan<B> {
    fn drop(&mut self) {
        // SAFETY: it holds the buffer.
        unsafe { self.0.assume_init_drop() }
    }
}
