//! The calls that libfabric makes. Each checks its arguments, and catches panics.
//!
//! # Safety
//!
//! Every `unsafe fn` here has one contract: its arguments are as libfabric's manual says for the
//! call. So an object is one that this provider has opened and not closed, of the class whose table
//! the function is in, and a pointer is valid or, where that is checked, null.
#![allow(unsafe_code)]
#![allow(unsafe_op_in_unsafe_fn, reason = "each function rests on the contract above alone")]
#![allow(clippy::too_many_arguments, reason = "libfabric sets the signatures")]

mod address;
mod counter;
mod domain;
mod endpoint;
mod event;
mod fabric;
mod info;
mod message;
mod object;
mod offer;
mod queue;
mod region;
mod rma;
mod vector;

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int};
use std::time::Duration;

use crate::abi::*;
use crate::error::{Errno, Result, guard};

/// libfabric keeps its own notes in this.
struct Provider(UnsafeCell<fi_provider>);

// SAFETY: only libfabric touches it, under its own lock.
unsafe impl Sync for Provider {}

const fn number(digits: &str) -> u32 {
    let Ok(number) = u32::from_str_radix(digits, 10) else { panic!("not a version") };
    number
}

static PROVIDER: Provider = Provider(UnsafeCell::new(fi_provider {
    version: version(
        number(env!("CARGO_PKG_VERSION_MAJOR")),
        number(env!("CARGO_PKG_VERSION_MINOR")),
    ),
    // A provider is hidden from programs that ask for a later version. Those of 2.x only append.
    fi_version: version(2, 0xFFFF),
    context: [0; 4],
    name: c"lapwing".as_ptr(),
    getinfo: info::get,
    fabric: fabric::open,
    cleanup: None,
}));

/// What libfabric calls when it has loaded the library.
#[unsafe(no_mangle)]
extern "C" fn fi_prov_ini() -> *mut fi_provider {
    PROVIDER.0.get()
}

/// Runs a call that returns a count or a negative error.
#[inline(always)]
fn count(call: impl FnOnce() -> Result<usize>) -> isize {
    match guard(call) {
        Ok(count) => count as isize,
        Err(error) => -error.number() as isize,
    }
}

/// Runs a call that returns 0 or a negative error.
#[inline(always)]
fn status(call: impl FnOnce() -> Result) -> c_int {
    count(|| call().map(|()| 0)) as c_int
}

extern "C" fn unsupported() -> isize {
    count(|| Err(Errno::NOSYS))
}

unsafe fn given<'a, T>(pointer: *const T) -> Result<&'a T> {
    pointer.as_ref().ok_or(Errno::INVAL)
}

unsafe fn place<'a, T>(pointer: *mut T) -> Result<&'a mut T> {
    pointer.as_mut().ok_or(Errno::INVAL)
}

#[inline]
unsafe fn array<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    match (len, start.is_null()) {
        (0, _) => Ok(&[]),
        (_, true) => Err(Errno::INVAL),
        (_, false) => Ok(std::slice::from_raw_parts(start, len)),
    }
}

unsafe fn text<'a>(text: Text) -> Result<Option<&'a str>> {
    (!text.is_null()).then(|| CStr::from_ptr(text).to_str().or(Err(Errno::INVAL))).transpose()
}

/// Copies as much of `text` as fits in `len` bytes, with a zero after it.
unsafe fn put_text(text: &str, buffer: *mut c_char, len: usize) {
    if let Some(room) = len.checked_sub(1).filter(|_| !buffer.is_null()) {
        buffer.copy_from_nonoverlapping(text.as_ptr().cast(), room.min(text.len()));
        buffer.add(room.min(text.len())).write(0);
    }
}

/// A negative timeout is none.
fn limit(milliseconds: c_int) -> Option<Duration> {
    milliseconds.try_into().ok().map(Duration::from_millis)
}

/// Checks a wait object. None has a descriptor, as waiting is polling.
fn check_wait(object: c_int) -> Result {
    Errno::NOSYS.unless([FI_WAIT_NONE, FI_WAIT_UNSPEC, FI_WAIT_YIELD].contains(&object))
}

/// `fi_cq_strerror` and `fi_eq_strerror`. A provider's error number is libfabric's.
unsafe extern "C" fn describe(
    _: Fid,
    error: c_int,
    _: Any,
    buffer: *mut c_char,
    len: usize,
) -> Text {
    let text = match Errno::new(error) {
        Errno::ACCES => c"the peer has no region with that key, range and rights",
        Errno::CANCELED => c"the receive was cancelled",
        Errno::CONNABORTED => c"the peer broke the protocol, or has another version",
        Errno::CONNRESET => c"the peer closed or restarted",
        Errno::HOSTUNREACH => c"the peer died, or was absent or silent for FI_LAPWING_TIMEOUT",
        Errno::NOMSG => c"no message matches",
        Errno::TRUNC => c"the message is longer than the buffer",
        _ => c"unknown error",
    };
    put_text(text.to_str().unwrap_or_default(), buffer, len);
    text.as_ptr()
}
