//! A wrapper for volatile accesses that need no alignment.

/// A `T` at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Unaligned<T>(T);
