//! The calls to the system that have no safe wrapper.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal, set_parent_process_death_signal};

const LIMIT_SECONDS: u32 = 60;

/// Ends the process after a minute. This bounds every wait, with no clock in any loop.
pub fn limit_time() {
    // SAFETY: `alarm` touches no memory, and the signal's default action runs no code.
    unsafe { libc::alarm(LIMIT_SECONDS) };
}

/// How often this thread has gone to sleep. A yield or a preemption does not count.
pub(crate) fn sleeps() -> io::Result<u64> {
    let mut usage = MaybeUninit::uninit();
    // SAFETY: the pointer is to room for one `rusage`.
    if unsafe { libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call succeeded, so it has filled `usage`.
    Ok(unsafe { usage.assume_init() }.ru_nvcsw as u64)
}

/// Forks. Returns the child to the parent, and `None` to the child, which does not outlive it.
pub(crate) fn fork() -> Result<Option<Pid>> {
    ensure!(std::fs::read_dir("/proc/self/task")?.count() == 1, "a fork needs a lone thread");
    // SAFETY: there is no other thread, so the child inherits no held lock or half-made change.
    let pid = unsafe { libc::fork() };
    ensure!(pid >= 0, io::Error::last_os_error());
    if pid == 0 {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        limit_time();
    }
    Ok(Pid::from_raw(pid))
}
