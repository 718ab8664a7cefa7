//! DMA memory for the tests that run on a fake device.
#![allow(unsafe_code)]

use lapwing_hosted::Error;
use lapwing_hosted::fake::{DmaBuffer, NicPort, Port};

/// Allocates DMA memory on a node of the fake NIC.
pub(crate) fn dma_buffer(port: &NicPort, len: usize) -> DmaBuffer {
    // SAFETY: a test borrows a buffer only while no descriptor or table entry names it.
    unsafe { port.alloc(len) }.unwrap()
}

/// Allocates DMA memory on a board that has no running device.
pub(crate) fn try_dma_buffer(port: &Port, len: usize) -> Result<DmaBuffer, Error> {
    // SAFETY: as above.
    unsafe { port.alloc(len) }
}
