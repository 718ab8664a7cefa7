//! C's wake callback, as the waker that the core's pool takes.

use core::ptr;
use core::task::{RawWaker, RawWakerVTable, Waker};

use lapwing::port::Doorbell;

use crate::port::Callback;

// A `static`, as the pool knows a waker that it already has by the address of its table.
static TABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake, drop);

pub(super) fn waker(signal: &'static Callback) -> Waker {
    // SAFETY: the data is a reference that needs no count, to a callback that the header says must
    // be fit to run wherever SCBs are released.
    unsafe { Waker::from_raw(clone(ptr::from_ref(signal).cast())) }
}

fn clone(signal: *const ()) -> RawWaker {
    RawWaker::new(signal, &TABLE)
}

unsafe fn wake(signal: *const ()) {
    // SAFETY: the data of each such waker came from a `&'static Callback`.
    unsafe { &*signal.cast::<Callback>() }.ring();
}
