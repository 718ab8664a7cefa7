//! Mappings of named files, and the rules that keep a user's data safe from them.
#![allow(unsafe_code)]

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;

use lapwing::channel::{Layout, MAGIC, Snapshot};
use memmap2::MmapOptions;
use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags};

use crate::error::invalid;
use crate::{Error, Mapping, MemoryKind};

/// The part of a file that holds a region.
///
/// Giving an offset or a size vouches for the range: whatever it holds may be overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Range {
    /// Where the region starts: a multiple of 4. The default is 0.
    pub offset: Option<u64>,
    /// Its size in bytes. The default is the rest of the file.
    pub size: Option<usize>,
    /// The size if none is given, and the file has nothing there.
    pub default_size: usize,
}

impl Range {
    /// `size` bytes at `offset`.
    pub const fn new(offset: u64, size: usize) -> Self {
        Self { offset: Some(offset), size: Some(size), default_size: size }
    }

    /// All of the file, which gets `default_size` bytes if it is new.
    pub const fn whole(default_size: usize) -> Self {
        Self { offset: None, size: None, default_size }
    }
}

impl Mapping {
    /// Maps `range` of a regular file or a character device. Both sides call this, in any order.
    ///
    /// A file that does not exist is created with mode 0600. A regular file grows to hold the
    /// range, and never shrinks. A device is never resized, needs a size, and is
    /// [`MemoryKind::Device`].
    ///
    /// ```
    /// use lapwing::port::Window;
    /// use lapwing_hosted::{Error, Mapping, Range};
    /// # let folder = tempfile::tempdir()?;
    /// # let (link, notes) = (folder.path().join("link"), folder.path().join("notes.txt"));
    ///
    /// assert_eq!(Mapping::open(&link, Range::whole(65536))?.size(), 65536);
    ///
    /// std::fs::write(&notes, "not a region")?;
    /// assert!(matches!(Mapping::open(&notes, Range::whole(65536)), Err(Error::NotARegion)));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NotARegion`] if nothing vouches for the range and the file is neither empty nor a
    /// region; [`Error::Io`] otherwise.
    pub fn open(path: impl AsRef<Path>, range: Range) -> Result<Self, Error> {
        let (offset, default_size) = (range.offset.unwrap_or(0), range.default_size);
        Self::check_range(offset, range.size.unwrap_or(default_size))?;
        let file = open(path.as_ref(), OpenOptions::new().write(true).create(true).mode(0o600))?;
        if !file.metadata()?.is_file() {
            let size = range.size.ok_or_else(|| invalid("a device needs a size"))?;
            return Self::from_fd(file, offset, size, MemoryKind::Device);
        }

        // Two sides that start at once need no lock: they write the same bytes, and only ever grow
        // the file. It is marked before it grows, so it never looks like someone else's.
        let len = file.metadata()?.len();
        if range == Range::whole(default_size) {
            match len {
                0 => file.write_all_at(&MAGIC, 0)?,
                _ if !is_region(&file)? => return Err(Error::NotARegion),
                _ => {}
            }
        }
        let rest = usize::try_from(len.saturating_sub(offset)).unwrap_or(usize::MAX);
        let size = range.size.unwrap_or(if rest <= MAGIC.len() { default_size } else { rest });
        if rest < size {
            allocate(&file, offset, size)?;
        }
        Self::from_fd(file, offset, size, MemoryKind::Normal)
    }

    /// Maps the region at `offset` of a file or device in order to look at it, as far as it is
    /// there.
    ///
    /// The file is opened read-only. The mapping follows its changes, and never makes any.
    ///
    /// # Errors
    /// [`Error::NotARegion`] if no channel starts there; [`Error::Io`] otherwise.
    pub fn inspect(path: impl AsRef<Path>, offset: u64) -> Result<Self, Error> {
        let path = path.as_ref();
        let blocks = Self::view(path, offset, Snapshot::SIZE)?;
        let snapshot = Snapshot::read(&blocks).or(Err(Error::NotARegion))?;
        let sides =
            [lapwing::channel::Side::A, lapwing::channel::Side::B].map(|side| snapshot.side(side));
        let size = sides
            .iter()
            .flatten()
            .map(|side| side.layout.region_size())
            .max()
            .ok_or(Error::NotARegion)?;
        Self::view(path, offset, size.clamp(Snapshot::SIZE, Layout::fit(usize::MAX).region_size()))
    }

    /// Maps up to `size` bytes privately, so that safe code can write to them without a fault.
    pub(crate) fn view(path: &Path, offset: u64, mut size: usize) -> Result<Self, Error> {
        Self::check_range(offset, size)?;
        let file = open(path, &mut OpenOptions::new())?;
        let metadata = file.metadata()?;
        if metadata.is_file() {
            size = size
                .min(usize::try_from(metadata.len().saturating_sub(offset)).unwrap_or(usize::MAX));
        }
        if size < Snapshot::SIZE {
            return Err(Error::NotARegion);
        }
        // SAFETY: the map becomes a raw one at once, so no slice of the changing file is formed.
        let map = unsafe {
            MmapOptions::new().offset(offset).len(size).no_reserve_swap().map_copy(&file)
        }?;
        let kind = if metadata.is_file() { MemoryKind::Normal } else { MemoryKind::Device };
        Self::new(map.into(), file, offset, kind)
    }
}

/// Gives a range room now, which turns a full disk into an error instead of a `SIGBUS` later.
pub(crate) fn allocate(file: &File, offset: u64, len: usize) -> io::Result<()> {
    Ok(rustix::fs::fallocate(file, FallocateFlags::empty(), offset, len as u64)?)
}

/// A file in memory, which keeps the size that `fill` gives it.
pub(crate) fn sealed(fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(rustix::fs::memfd_create("lapwing", flags)?);
    fill(&file)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Opens a regular file or a character device.
pub(crate) fn open(path: &Path, options: &mut OpenOptions) -> Result<File, Error> {
    // Without `O_NONBLOCK` a pipe given by mistake would hang here. `O_SYNC` makes `/dev/mem`
    // uncached.
    let file = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_SYNC)
        .open(path)?;
    let kind = file.metadata()?.file_type();
    if kind.is_file() || kind.is_char_device() {
        Ok(file)
    } else {
        Err(invalid("not a regular file or a character device"))
    }
}

/// Whether either control block is marked.
fn is_region(file: &File) -> io::Result<bool> {
    let mut start = [0; Snapshot::SIZE];
    file.read_at(&mut start, 0)?;
    Ok(start.chunks(Snapshot::SIZE / 2).any(|block| block.starts_with(&MAGIC)))
}
