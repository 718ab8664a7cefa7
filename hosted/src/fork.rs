//! What a forked child inherits, and must leave alone.
//!
//! A child gets a copy of every value and descriptor of its parent. An [`Origin`] lets a value tell
//! that it is such a copy, and a [`PrivateFile`] is a descriptor that the child does not keep.
//!
//! This module owns the process's `pthread_atfork` handlers. They hold the list of private
//! descriptors across each fork, so a child never keeps one that another thread was just opening.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// How many forks lie between this process and the first that installed the handlers.
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// The descriptors of this process's [`PrivateFile`]s.
static PRIVATE: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    /// The lock on `PRIVATE`, while this thread forks. It has no destructor, so that it can be
    /// reached even while the thread ends.
    static FORK_GUARD: ManuallyDrop<RefCell<Option<MutexGuard<'static, Vec<RawFd>>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// The process that a value belongs to.
#[derive(Debug)]
pub(crate) struct Origin {
    generation: AtomicU32,
}

impl Origin {
    /// The calling process.
    pub(crate) fn new() -> Self {
        install_handlers();
        Self { generation: AtomicU32::new(GENERATION.load(Ordering::Relaxed)) }
    }

    /// Whether the calling process only inherited the value. This makes no system call.
    #[inline]
    pub(crate) fn is_forked_copy(&self) -> bool {
        self.generation.load(Ordering::Relaxed) != GENERATION.load(Ordering::Relaxed)
    }

    /// Makes the value the calling process's own, as for a daemon that carries on in its child.
    #[inline]
    pub(crate) fn adopt(&self) {
        self.generation.store(GENERATION.load(Ordering::Relaxed), Ordering::Relaxed);
    }
}

/// A descriptor that is closed in every forked child, so that it ends with this process.
#[derive(Debug)]
pub(crate) struct PrivateFile {
    file: ManuallyDrop<File>,
    origin: Origin,
}

impl PrivateFile {
    /// Takes the descriptor that `open` returns. No thread forks in the meantime.
    pub(crate) fn open<F: Into<OwnedFd>>(open: impl FnOnce() -> io::Result<F>) -> io::Result<Self> {
        let origin = Origin::new();
        let mut private = lock_private();
        let file = File::from(open()?.into());
        private.push(file.as_raw_fd());
        Ok(Self { file: ManuallyDrop::new(file), origin })
    }

    /// The open file, or `None` in a forked child.
    pub(crate) fn get(&self) -> Option<&File> {
        (!self.origin.is_forked_copy()).then_some(&self.file)
    }
}

impl Drop for PrivateFile {
    fn drop(&mut self) {
        if self.origin.is_forked_copy() {
            return;
        }
        let mut private = lock_private();
        private.retain(|&fd| fd != self.file.as_raw_fd());
        // SAFETY: the file is not used again, and no fork has closed it in this process.
        unsafe { ManuallyDrop::drop(&mut self.file) };
    }
}

fn lock_private() -> MutexGuard<'static, Vec<RawFd>> {
    PRIVATE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn install_handlers() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        // SAFETY: the handlers do not unwind, and the child's neither allocates nor waits.
        let status =
            unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
        assert_eq!(status, 0, "out of memory");
    });
}

extern "C" fn before_fork() {
    FORK_GUARD.with(|guard| guard.replace(Some(lock_private())));
}

extern "C" fn in_parent() {
    FORK_GUARD.with(|guard| drop(guard.take()));
}

extern "C" fn in_child() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
    if let Some(mut private) = FORK_GUARD.with(|guard| guard.take()) {
        for fd in private.drain(..) {
            // SAFETY: its `PrivateFile` is a forked copy from now on, so it neither lends nor closes
            // the descriptor.
            unsafe { libc::close(fd) };
        }
    }
}
