//! DMA memory that a program can use as a slice.
//!
//! A [`DmaBuffer`] owns its pages until it is dropped, and keeps their share of the node alive.
#![allow(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::Arc;

use lapwing::port::StableDeref;

use super::share::Share;
use crate::Error;

/// Bytes that a fake device can reach, from [`Port::alloc`](super::Port::alloc). It is a
/// [`Buffer`](lapwing::port::Buffer).
///
/// Dropping it unmaps it, so the IOMMU faults a device that still has its address.
pub struct DmaBuffer {
    share: Arc<Share>,
    pages: Range<usize>,
    bytes: NonNull<[u8]>,
}

// SAFETY: it owns its bytes, as a `Box` does.
unsafe impl Send for DmaBuffer {}
// SAFETY: as above.
unsafe impl Sync for DmaBuffer {}
// SAFETY: the bytes are in the mapping, which the share keeps where it is.
unsafe impl StableDeref for DmaBuffer {}

impl DmaBuffer {
    /// # Safety
    /// As for [`Port::alloc`](super::Port::alloc).
    pub(super) unsafe fn new(share: &Arc<Share>, len: usize) -> Result<Self, Error> {
        let (pages, bytes) = share.alloc(len)?;
        Ok(Self { share: Arc::clone(share), pages, bytes })
    }

    /// Leaks the buffer, which keeps its port's share of the node for as long as the process runs.
    pub fn leak(self) -> &'static mut [u8] {
        Box::leak(Box::new(self)).deref_mut()
    }
}

impl Deref for DmaBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the share's lock and its free list give these bytes to this buffer alone, and
        // whoever allocated it has promised that nothing else touches them while they are borrowed.
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for DmaBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { self.bytes.as_mut() }
    }
}

impl Drop for DmaBuffer {
    fn drop(&mut self) {
        self.share.free(self.pages.clone());
    }
}

impl fmt::Debug for DmaBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DmaBuffer").field("len", &self.bytes.len()).finish_non_exhaustive()
    }
}
