//! Which process has which place in a region: a side of a channel, or a node of a device.
//!
//! Each place is a lock on one byte of the file. The kernel frees it however the process ends, so
//! it both keeps a second process out and tells the others of a death.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};

use crate::Mapping;

/// The claim to some places in a region.
#[derive(Debug)]
pub(crate) struct Claim {
    file: File,
    region: u64,
    places: Range<u64>,
}

impl Claim {
    /// Returns `None` if any of them is taken.
    pub(crate) fn take(mapping: &Mapping, places: Range<u64>) -> io::Result<Option<Self>> {
        // The lock belongs to an open file description. A descriptor that was inherited or passed
        // shares its description with the peer, so each claim opens the file anew.
        let path = format!("/proc/self/fd/{}", mapping.as_fd().as_raw_fd());
        let file = File::options().read(true).write(true).open(&path);
        let file =
            file.map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))?;
        let claim = Self { file, region: mapping.offset(), places };
        match claim.fcntl(libc::F_OFD_SETLK, libc::F_WRLCK, &claim.places) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            result => result.map(|_| Some(claim)),
        }
    }

    /// Whether anyone else has `place`.
    pub(crate) fn is_taken(&self, place: u64) -> io::Result<bool> {
        Ok(self.fcntl(libc::F_OFD_GETLK, libc::F_WRLCK, &(place..place + 1))? != libc::F_UNLCK)
    }

    /// Runs `action` while no other claim on the file does.
    pub(crate) fn exclusively<R>(&self, action: impl FnOnce() -> R) -> io::Result<R> {
        rustix::io::retry_on_intr(|| {
            rustix::fs::flock(&self.file, rustix::fs::FlockOperation::LockExclusive)
        })?;
        let result = action();
        self.file.unlock().map(|()| result)
    }

    /// Applies a lock command to the bytes of `places`, and returns the type that it reports.
    fn fcntl(
        &self,
        command: libc::c_int,
        kind: libc::c_int,
        places: &Range<u64>,
    ) -> io::Result<libc::c_int> {
        // SAFETY: `flock` is plain integers. These commands require that `l_pid` be zero.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = kind as _;
        lock.l_whence = libc::SEEK_SET as _;
        lock.l_start =
            (self.region + places.start).try_into().or(Err(io::ErrorKind::InvalidInput))?;
        lock.l_len = (places.end - places.start) as _;
        // SAFETY: the descriptor is open, and the command takes a pointer to a `flock`.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock.l_type.into()),
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting has a copy.
        let _ = self.fcntl(libc::F_OFD_SETLK, libc::F_UNLCK, &self.places);
    }
}
