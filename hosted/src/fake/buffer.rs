//! The DMA memory of a port.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use lapwing::port::StableDeref;

use super::Port;
use super::board::PAGE;
use crate::Error;

/// The ranges of pages that are free: the end of each, by its start.
#[derive(Debug)]
pub(super) struct Pages(Mutex<BTreeMap<usize, usize>>);

impl Pages {
    pub(super) fn new(all: Range<usize>) -> Self {
        Self(Mutex::new([(all.start, all.end)].into()))
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<usize, usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take(&self, count: usize) -> Option<Range<usize>> {
        let mut free = self.lock();
        let (&start, &end) = free.iter().find(|&(start, end)| end - start >= count)?;
        free.remove(&start);
        free.extend((start + count < end).then_some((start + count, end)));
        Some(start..start + count)
    }

    fn give_back(&self, pages: Range<usize>) {
        let mut free = self.lock();
        let end = free.remove(&pages.end).unwrap_or(pages.end);
        let before = free.range(..pages.start).next_back().filter(|&(_, &end)| end == pages.start);
        let start = before.map_or(pages.start, |(&start, _)| start);
        free.insert(start, end);
    }
}

/// Bytes that a fake device can reach, from [`Port::alloc`]. It is a
/// [`Buffer`](lapwing::port::Buffer).
///
/// Dropping it unmaps it, so the IOMMU faults a device that still has its address.
pub struct DmaBuffer {
    port: Port,
    pages: Range<usize>,
    bytes: NonNull<[u8]>,
}

// SAFETY: it owns its bytes, as a `Box` does.
unsafe impl Send for DmaBuffer {}
// SAFETY: as above.
unsafe impl Sync for DmaBuffer {}
// SAFETY: the bytes are in the mapping, which the port keeps where it is.
unsafe impl StableDeref for DmaBuffer {}

impl DmaBuffer {
    /// # Safety
    /// As for [`Port::alloc`].
    pub(super) unsafe fn new(port: &Port, len: usize) -> Result<Self, Error> {
        let share = &*port.0;
        let taken =
            share.memory().and_then(|at| Some((at, share.pages.take(len.div_ceil(PAGE).max(1))?)));
        let (memory, pages) = taken.ok_or_else(|| {
            let message = format!("node {} has no {len} bytes of DMA memory free", share.node);
            io::Error::new(io::ErrorKind::OutOfMemory, message)
        })?;
        // SAFETY: the pages are within the node's memory.
        let bytes = NonNull::slice_from_raw_parts(unsafe { memory.add(pages.start * PAGE) }, len);
        let buffer = Self { port: port.clone(), pages: pages.clone(), bytes };
        let at = share.board.memory_at(share.node) + pages.start * PAGE;
        share.board.mapping.allocate(at, pages.len() * PAGE)?;
        // SAFETY: the range is within the mapping, and no reference points into it yet.
        unsafe { bytes.cast::<u8>().write_bytes(0, len) };
        share.map(pages, true);
        Ok(buffer)
    }

    /// Keeps it, and so its port's share of the node, for as long as the process runs.
    pub fn leak(self) -> &'static mut [u8] {
        Box::leak(Box::new(self)).deref_mut()
    }
}

impl Deref for DmaBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the port's claim and its free list give these bytes to this buffer alone, and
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
        self.port.0.map(self.pages.clone(), false);
        self.port.0.pages.give_back(self.pages.clone());
    }
}

impl fmt::Debug for DmaBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DmaBuffer").field("len", &self.bytes.len()).finish_non_exhaustive()
    }
}
