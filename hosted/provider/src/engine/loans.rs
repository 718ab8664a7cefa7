//! Heap memory for Lapwing, which borrows all of its storage.
#![allow(unsafe_code)]

use std::any::Any;
use std::ptr::NonNull;

/// Heap memory that is lent as `'static`, and freed with this.
#[derive(Default)]
pub(super) struct Loans(Vec<Box<dyn Any>>);

// SAFETY: it only frees memory, which `lend` has required to be `Send`.
unsafe impl Send for Loans {}

struct Loan<T>(NonNull<[T]>);

impl Loans {
    /// Keeps `items`, and returns the only reference to them.
    ///
    /// # Safety
    /// The reference is not used once `self` has been dropped.
    pub(super) unsafe fn lend<T: Send + 'static>(&mut self, items: Box<[T]>) -> &'static mut [T] {
        let mut items = NonNull::from(Box::leak(items));
        self.0.push(Box::new(Loan(items)));
        // SAFETY: this is the only reference, and the caller bounds its life.
        unsafe { items.as_mut() }
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and its borrower has finished.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
