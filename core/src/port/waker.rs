//! A waker for firmware that has no executor.
#![allow(unsafe_code)]

use core::task::{RawWaker, RawWakerVTable, Waker};

// A `static`, as a pool knows a waker that it already has by the address of its table.
static TABLE: RawWakerVTable = RawWakerVTable::new(clone, call, call, drop);

/// Creates a waker that calls `wake`, for a main loop that waits on a pool or a domain.
///
/// It may be called wherever an SCB is dropped, interrupts included.
///
/// ```
/// use core::sync::atomic::{AtomicBool, Ordering};
///
/// static HAS_WORK: AtomicBool = AtomicBool::new(false);
/// let waker = lapwing::port::waker(|| HAS_WORK.store(true, Ordering::Release));
/// waker.clone().wake();
/// assert!(HAS_WORK.load(Ordering::Acquire));
/// ```
pub const fn waker(wake: fn()) -> Waker {
    // SAFETY: the data is as `call` expects, can go to any thread, and needs no count of its users.
    unsafe { Waker::new(wake as *const (), &TABLE) }
}

fn clone(wake: *const ()) -> RawWaker {
    RawWaker::new(wake, &TABLE)
}

unsafe fn call(wake: *const ()) {
    // SAFETY: the data of each waker with this table came from a `fn()`.
    unsafe { core::mem::transmute::<*const (), fn()>(wake)() }
}
