//! What a side has to spare. That must be the same at the start of each of its epochs.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

// A side is one thread, and the harness has another that allocates when it likes.
thread_local!(static HEAP: Cell<isize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.set(HEAP.get().wrapping_add_unsigned(layout.size()));
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP.set(HEAP.get().wrapping_sub_unsigned(layout.size()));
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Audit {
    /// What the pool gave before it ran out.
    bounce_buffers: usize,
    scbs: usize,
    /// What the process holds.
    heap: isize,
    descriptors: usize,
}

impl Audit {
    pub(crate) fn new(bounce_buffers: usize, scbs: usize) -> Self {
        assert!(bounce_buffers > 0 && scbs > 0, "the pool is empty");
        let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().count();
        Self { bounce_buffers, scbs, heap: HEAP.get(), descriptors }
    }
}
