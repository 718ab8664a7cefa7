//! What the wide copy shares with the code for each architecture.

/// From this length on, a copy is taken to be part of a stream.
pub(super) const LONG: usize = 8 << 10;

/// A `T` at any address.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Unaligned<T>(T);
