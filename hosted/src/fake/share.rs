//! One process's share of a node: the lock that keeps others out, and its DMA memory.
//!
//! A [`Share`] owns the list of its free pages, and their words in the IOMMU. A page is never both
//! free and mapped, and is handed out to one user at a time.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lapwing::port::{Direct, Window};

use super::board::{Board, DEVICE_SLOT, share_slot};
use super::shape::{PAGE, SHARES};
use crate::error::{Error, invalid};
use crate::lock::Claim;

#[derive(Debug)]
pub(super) struct Share {
    board: Board,
    node: u16,
    /// Which eighths of the node it has.
    eighths: Range<u16>,
    /// The end of each free range of pages, by its start.
    free: Mutex<BTreeMap<usize, usize>>,
    claim: Claim,
}

impl Share {
    /// Takes the share of one of `processes` on `node`, and unmaps what its last user left mapped.
    pub(super) fn take(
        board: &Board,
        node: u16,
        process: u16,
        processes: u16,
    ) -> Result<Self, Error> {
        if node >= board.nodes() {
            let last = board.nodes() - 1;
            return Err(invalid(format!("there is no node {node}; the device has 0 to {last}")));
        }
        if process >= processes || processes > SHARES {
            return Err(invalid(format!(
                "there is no process {process} among {processes}, of at most 8"
            )));
        }
        let eighths = process * (SHARES / processes)..(process + 1) * (SHARES / processes);
        let slots = share_slot(node, eighths.start)..share_slot(node, eighths.end);
        let claim = board.claim(slots)?.ok_or(Error::NodeTaken(node))?;
        let page = |eighth: u16| board.memory() / PAGE * usize::from(eighth) / usize::from(SHARES);
        let pages = page(eighths.start)..page(eighths.end);
        let free = Mutex::new([(pages.start, pages.end)].into());
        let share = Self { board: board.clone(), node, eighths, free, claim };
        share.set_mapped(pages, false);
        Ok(share)
    }

    /// Takes all of `node` for a driver that does its own allocating, and maps its memory as it is.
    pub(super) fn for_firmware(board: &Board, node: u16) -> Result<Self, Error> {
        let share = Self::take(board, node, 0, 1)?;
        board.mapping().allocate(board.memory_at(node), board.memory())?;
        share.free_pages().clear();
        share.set_mapped(0..board.memory() / PAGE, true);
        Ok(share)
    }

    #[inline]
    pub(super) fn board(&self) -> &Board {
        &self.board
    }

    #[inline]
    pub(super) fn node(&self) -> u16 {
        self.node
    }

    /// Returns whether this process only inherited the share from its parent.
    #[inline]
    pub(super) fn is_forked_copy(&self) -> bool {
        self.claim.is_forked_copy()
    }

    pub(super) fn device_is_gone(&self) -> bool {
        self.claim.is_taken(DEVICE_SLOT).is_ok_and(|is_taken| !is_taken)
    }

    /// Returns whether any process, this one included, has that eighth of `node`.
    pub(super) fn is_taken(&self, node: u16, eighth: u16) -> Option<bool> {
        let is_own = node == self.node && self.eighths.contains(&eighth);
        if is_own { Some(true) } else { self.claim.is_taken(share_slot(node, eighth)).ok() }
    }

    /// Returns the start of the node's memory.
    #[inline]
    pub(super) fn memory(&self) -> Option<NonNull<u8>> {
        let at = self.board.memory_at(self.node);
        let bytes = self.board.mapping().bytes()?;
        // SAFETY: the offset is within the mapping.
        (at + self.board.memory() <= bytes.len()).then(|| unsafe { bytes.cast().add(at) })
    }

    /// Allocates and maps the pages for `len` zeroed bytes. Returns the pages, and those bytes.
    pub(super) fn alloc(&self, len: usize) -> Result<(Range<usize>, NonNull<[u8]>), Error> {
        let no_memory = || {
            let message = format!("node {} has no {len} bytes of DMA memory free", self.node);
            io::Error::new(io::ErrorKind::OutOfMemory, message)
        };
        // A forked child has a copy of the free list, and would hand out its parent's pages.
        if self.is_forked_copy() {
            return Err(invalid("the port belongs to the process that this one was forked from"));
        }
        let memory = self.memory().ok_or_else(no_memory)?;
        let pages = self.take_pages(len.div_ceil(PAGE).max(1)).ok_or_else(no_memory)?;
        let at = self.board.memory_at(self.node) + pages.start * PAGE;
        let allocated = self.board.mapping().allocate(at, pages.len() * PAGE);
        allocated.inspect_err(|_| self.free(pages.clone()))?;
        // SAFETY: the pages are within the node's memory.
        let start = unsafe { memory.add(pages.start * PAGE) };
        // SAFETY: they were free, so no reference points into them.
        unsafe { start.write_bytes(0, len) };
        self.set_mapped(pages.clone(), true);
        Ok((pages, NonNull::slice_from_raw_parts(start, len)))
    }

    /// Unmaps and frees pages that came from [`alloc`](Self::alloc).
    pub(super) fn free(&self, pages: Range<usize>) {
        if self.is_forked_copy() {
            return;
        }
        self.set_mapped(pages.clone(), false);
        let mut free = self.free_pages();
        let end = free.remove(&pages.end).unwrap_or(pages.end);
        let before = free.range(..pages.start).next_back().filter(|&(_, &end)| end == pages.start);
        let start = before.map_or(pages.start, |(&start, _)| start);
        free.insert(start, end);
    }

    fn take_pages(&self, count: usize) -> Option<Range<usize>> {
        let mut free = self.free_pages();
        let (&start, &end) = free.iter().find(|&(start, end)| end - start >= count)?;
        free.remove(&start);
        if start + count < end {
            free.insert(start + count, end);
        }
        Some(start..start + count)
    }

    fn free_pages(&self) -> MutexGuard<'_, BTreeMap<usize, usize>> {
        self.free.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_mapped(&self, pages: Range<usize>, is_mapped: bool) {
        for page in pages {
            // Each page has a word in the IOMMU, so this cannot fail.
            let word = self.board.iommu_at(self.node) + 4 * page;
            let _ = self.board.mapping().store_release(word, is_mapped.into());
        }
    }
}
