//! The buffers that the checks lend to a domain.

use std::ops::{Deref, DerefMut};

use lapwing::port::StableDeref;

use crate::fake::DmaBuffer;

/// A buffer that a device can reach, or one that it cannot.
#[derive(Debug)]
pub enum Bytes {
    /// Memory that no device reaches.
    Heap(Vec<u8>),
    /// DMA memory of a fake device.
    Dma(DmaBuffer),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Dma(bytes) => bytes,
        }
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Dma(bytes) => bytes,
        }
    }
}

#[allow(unsafe_code)]
// SAFETY: both kinds are stable.
unsafe impl StableDeref for Bytes {}
