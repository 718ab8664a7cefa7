//! The memory that `memory.x` sets aside for the host.

use lapwing::port::Memory;

unsafe extern "C" {
    static mut _inbox_start: u32;
    static mut _inbox_end: u32;
    static mut _outbox_start: u32;
    static mut _outbox_end: u32;
}

/// The memory of the channel on which files come in.
pub fn inbox() -> Memory {
    // SAFETY: the symbols bound a part of `SHARED`.
    unsafe { between(&raw mut _inbox_start, &raw mut _inbox_end) }
}

/// The memory of the channel on which answers go out.
pub fn outbox() -> Memory {
    // SAFETY: the symbols bound a part of `SHARED`.
    unsafe { between(&raw mut _outbox_start, &raw mut _outbox_end) }
}

/// # Safety
/// `start..end` lies within the region `SHARED`, and `start` is aligned.
unsafe fn between(start: *mut u32, end: *mut u32) -> Memory {
    // SAFETY: the region is RAM, not at address 0, and holds no Rust value. It is coherent, as the
    // host's own processor runs this guest.
    unsafe { Memory::new(start, end.addr() - start.addr()) }
}
