//! Opening a link's file without trusting what other users have planted on its path.
//!
//! Anyone can create a name in a folder such as `/tmp` or `/dev/shm`. Another user's file there
//! would show them the data, and their symbolic link would aim the writes at a file of their choice.
//! So the path is followed one name at a time, through descriptors, and what is checked is always
//! what has been opened.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, PROC_SUPER_MAGIC};
use rustix::io::Errno;
use rustix::process::{Gid, getegid, geteuid, getgroups};

/// The most symbolic links on one path, as in the kernel.
const MAX_LINKS: usize = 40;

/// Opens `path` with `flags`. With `CREATE`, a missing file is created with mode 0600.
///
/// Fails with `PermissionDenied` if a user other than root could have planted the file, or a link
/// that leads to it.
pub(crate) fn open_trusted(path: &Path, flags: OFlags) -> io::Result<File> {
    let mut folder = Folder::start(if path.is_absolute() { "/" } else { "." })?;
    // The names that are still to be followed, the next one last.
    let mut names = reversed_names(path.as_os_str());
    let mut links = 0;
    while let Some(name) = names.pop() {
        let is_last = names.is_empty();
        let mut entry = match open_at(&folder.file, &name, OFlags::PATH | OFlags::NOFOLLOW) {
            Err(Errno::NOENT) if is_last && flags.contains(OFlags::CREATE) => {
                match open_at(&folder.file, &name, flags | OFlags::EXCL) {
                    // The peer was quicker, or someone else.
                    Err(Errno::EXIST) => names.push(name),
                    created => return Ok(created?),
                }
                continue;
            }
            entry => entry?,
        };
        let metadata = entry.metadata()?;
        let mut follow = OFlags::NOFOLLOW;
        if metadata.is_symlink() {
            folder.check(&name, &metadata)?;
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            if rustix::fs::fstatfs(&entry)?.f_type != PROC_SUPER_MAGIC {
                let target = rustix::fs::readlinkat(&entry, "", Vec::new())?;
                if target.as_bytes().starts_with(b"/") {
                    folder = Folder::start("/")?;
                }
                names.extend(reversed_names(OsStr::from_bytes(target.as_bytes())));
                continue;
            }
            // Only the kernel can follow a link such as `/proc/self/fd/3`.
            follow = OFlags::empty();
            entry = open_at(&folder.file, &name, OFlags::PATH)?;
        }
        if is_last {
            // Without `CREATE`, as `fs.protected_regular` would refuse even a file that is shared.
            let file = open_at(&folder.file, &name, flags.difference(OFlags::CREATE) | follow)?;
            folder.check(&name, &file.metadata()?)?;
            return Ok(file);
        }
        folder = folder.enter(entry)?;
    }
    Err(Errno::NOENT.into())
}

/// A folder on the path.
struct Folder {
    file: File,
    /// Whether a stranger can have put names in it.
    is_public: bool,
}

impl Folder {
    fn start(path: &str) -> io::Result<Self> {
        let file = open_at(CWD, path.as_ref(), OFlags::PATH)?;
        Ok(Self { is_public: is_open_to_all(&file.metadata()?), file })
    }

    /// Enters a subfolder. One that another user may have planted counts as public too.
    fn enter(self, file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let is_planted = self.is_public && !is_trusted(&metadata);
        Ok(Self { file, is_public: is_planted || is_open_to_all(&metadata) })
    }

    /// Refuses an entry of this folder that a stranger may have planted.
    fn check(&self, name: &OsStr, entry: &Metadata) -> io::Result<()> {
        if !self.is_public || is_trusted(entry) {
            return Ok(());
        }
        let owner = entry.uid();
        let message = if entry.is_symlink() {
            format!("{name:?} is a symbolic link of another user (uid {owner}) in a public folder")
        } else {
            format!(
                "{name:?} belongs to another user (uid {owner}), who could read the data; \
                 to share it, its owner gives it a group of yours and mode 0660"
            )
        };
        Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
    }
}

/// Whether a folder is sticky, or anyone can write to it.
fn is_open_to_all(folder: &Metadata) -> bool {
    Mode::from_raw_mode(folder.mode()).intersects(Mode::SVTX | Mode::WOTH)
}

/// Whether a file is ours or root's, or is shared with a group of ours and with nobody else.
fn is_trusted(file: &Metadata) -> bool {
    let mode = Mode::from_raw_mode(file.mode());
    let is_for_group = mode.contains(Mode::WGRP) && !mode.intersects(Mode::ROTH | Mode::WOTH);
    file.uid() == 0 || file.uid() == geteuid().as_raw() || is_for_group && is_our_group(file.gid())
}

fn is_our_group(group: u32) -> bool {
    let is_it = |ours: &Gid| ours.as_raw() == group;
    is_it(&getegid()) || getgroups().is_ok_and(|groups| groups.iter().any(is_it))
}

fn open_at(folder: impl AsFd, name: &OsStr, flags: OFlags) -> Result<File, Errno> {
    let mode = if flags.contains(OFlags::CREATE) { Mode::RUSR | Mode::WUSR } else { Mode::empty() };
    rustix::fs::openat(folder, name, flags | OFlags::CLOEXEC, mode).map(File::from)
}

/// The names on `path`, from the last to the first. A slash at the end asks for a folder.
fn reversed_names(path: &OsStr) -> Vec<OsString> {
    let path = path.as_bytes();
    let dot = path.ends_with(b"/").then_some(&b"."[..]);
    let names = path.rsplit(|&byte| byte == b'/').filter(|name| !name.is_empty());
    dot.into_iter().chain(names).map(|name| OsStr::from_bytes(name).to_owned()).collect()
}
