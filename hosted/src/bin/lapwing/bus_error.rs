//! Ending with a message, and no file left behind, when mapped memory goes away.
//!
//! If someone shortens a mapped file, the next access raises `SIGBUS`. The access cannot be resumed
//! with the right bytes, so the handler exits.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

const MESSAGE: &[u8] =
    b"lapwing: the link's file was shortened while in use, or its memory has failed\n";

static TEMPORARY_FILE: OnceLock<CString> = OnceLock::new();

/// Makes `SIGBUS` print its likely cause and exit with 1.
pub(crate) fn catch() {
    // SAFETY: the handler makes only calls that are safe in one.
    unsafe { libc::signal(libc::SIGBUS, exit as *const () as libc::sighandler_t) };
}

/// Names the process's one temporary file, which the handler removes.
pub(crate) fn remove_on_exit(path: &Path) {
    if let Ok(path) = CString::new(path.as_os_str().as_bytes()) {
        let _ = TEMPORARY_FILE.set(path);
    }
}

extern "C" fn exit(_signal: libc::c_int) {
    static HAS_REPORTED: AtomicBool = AtomicBool::new(false);
    // SAFETY: each pointer is to static bytes, and POSIX allows each call in a handler.
    unsafe {
        // Another thread has faulted first, and is about to end the process.
        while HAS_REPORTED.swap(true, Ordering::Relaxed) {
            libc::pause();
        }
        if let Some(path) = TEMPORARY_FILE.get() {
            libc::unlink(path.as_ptr());
        }
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1);
    }
}
