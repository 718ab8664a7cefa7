//! Opening, creating and allocating the files that back shared memory.
//!
//! Nothing here shortens a file, as that would kill every process that has it mapped.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use rustix::fs::{FallocateFlags, FsWord, MemfdFlags, Mode, OFlags, SealFlags};
use rustix::io::Errno;

use crate::error::{Error, invalid};
use crate::path;

/// The `f_type` of sysfs, from `linux/magic.h`.
const SYSFS_MAGIC: FsWord = 0x6265_6572;

/// What a file is opened for.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Read,
    /// Reading and writing.
    Write,
    /// Reading and writing, after creating a missing file with mode 0600.
    Create,
}

/// What kind of memory a mapping of a file reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backing {
    /// The pages of a regular file, which can grow and have holes.
    Storage,
    /// Memory of a driver, such as a UIO map or a dma-buf.
    Device,
    /// A PCI BAR, which looks like a regular file in sysfs. No other kind of file there can be both
    /// mapped and written.
    PciBar,
}

impl Backing {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        if !file.metadata()?.is_file() {
            Ok(Self::Device)
        } else if rustix::fs::fstatfs(file)?.f_type == SYSFS_MAGIC {
            Ok(Self::PciBar)
        } else {
            Ok(Self::Storage)
        }
    }
}

/// Opens a regular file or a character device. One that a stranger has planted can only be read.
pub(crate) fn open(path: &Path, access: Access) -> Result<File, Error> {
    // Without `O_NONBLOCK` a pipe given by mistake would hang here. `O_SYNC` makes `/dev/mem`
    // uncached.
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::SYNC | OFlags::CLOEXEC;
    let file = match access {
        Access::Read => {
            rustix::fs::open(path, flags, Mode::empty()).map_err(io::Error::from)?.into()
        }
        Access::Write => path::open_trusted(path, flags | OFlags::RDWR)?,
        Access::Create => path::open_trusted(path, flags | OFlags::RDWR | OFlags::CREATE)?,
    };
    let kind = file.metadata()?.file_type();
    if kind.is_file() || kind.is_char_device() {
        Ok(file)
    } else {
        Err(invalid("not a regular file or a character device"))
    }
}

/// Reserves space for a range, and grows the file to hold it. This turns a full disk into an error
/// now instead of a `SIGBUS` later.
pub(crate) fn allocate(file: &File, offset: u64, len: usize) -> io::Result<()> {
    let fallocate = || rustix::fs::fallocate(file, FallocateFlags::empty(), offset, len as u64);
    match rustix::io::retry_on_intr(fallocate) {
        Err(Errno::OPNOTSUPP | Errno::NODEV | Errno::NOSYS) => grow(file, offset + len as u64),
        result => Ok(result?),
    }
}

/// Grows a file to `end` bytes where space cannot be reserved, as on ramfs. `ftruncate` could
/// shorten a file that another process has just grown further.
fn grow(file: &File, end: u64) -> io::Result<()> {
    if file.metadata()?.len() < end { file.write_all_at(&[0], end - 1) } else { Ok(()) }
}

/// Creates a file in memory, which keeps the size that `fill` gives it.
pub(crate) fn sealed(fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(rustix::fs::memfd_create("lapwing", flags)?);
    fill(&file)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_sysfs_is_no_ordinary_file() {
        let backing = |path| Backing::of(&File::open(path).unwrap()).unwrap();
        // Few test machines have a BAR that can be opened, and all of sysfs looks alike.
        assert_eq!(backing("/sys/devices/system/cpu/online"), Backing::PciBar);
        assert_eq!(backing("/dev/zero"), Backing::Device);
        assert_eq!(backing(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")), Backing::Storage);
    }
}
