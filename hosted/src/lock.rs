//! Which process has which side of a region.
//!
//! A side holds a lock on one byte of the file. The kernel frees it however the process ends, so
//! it both keeps a second process out and tells the peer of a death.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use lapwing::channel::Side;

use crate::{Error, Mapping};

/// The claim to one side of a region.
#[derive(Debug)]
pub(crate) struct SideLock {
    file: File,
    region: u64,
    side: Side,
}

impl SideLock {
    pub(crate) fn take(mapping: &Mapping, side: Side) -> Result<Self, Error> {
        // The lock belongs to an open file description. A descriptor that was inherited or passed
        // shares its description with the peer, so each side opens the file anew.
        let path = format!("/proc/self/fd/{}", mapping.as_fd().as_raw_fd());
        let file = File::options().read(true).write(true).open(&path);
        let file =
            file.map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))?;
        let lock = Self { file, region: mapping.offset(), side };
        match lock.fcntl(libc::F_OFD_SETLK, libc::F_WRLCK, side) {
            Ok(_) => Ok(lock),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Error::SideTaken(side)),
            Err(error) => Err(error.into()),
        }
    }

    /// Whether anyone has the other side.
    pub(crate) fn peer_is_locked(&self) -> io::Result<bool> {
        Ok(self.fcntl(libc::F_OFD_GETLK, libc::F_WRLCK, self.side.peer())? != libc::F_UNLCK)
    }

    /// Applies a lock command to the byte of `side`, and returns the type that it reports.
    fn fcntl(
        &self,
        command: libc::c_int,
        kind: libc::c_int,
        side: Side,
    ) -> io::Result<libc::c_int> {
        // SAFETY: `flock` is plain integers. These commands require that `l_pid` be zero.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = kind as _;
        lock.l_whence = libc::SEEK_SET as _;
        lock.l_start =
            (self.region + side as u64).try_into().or(Err(io::ErrorKind::InvalidInput))?;
        lock.l_len = 1;
        // SAFETY: the descriptor is open, and the command takes a pointer to a `flock`.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock.l_type.into()),
        }
    }
}

impl Drop for SideLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread is starting has a copy.
        let _ = self.fcntl(libc::F_OFD_SETLK, libc::F_UNLCK, self.side);
    }
}
