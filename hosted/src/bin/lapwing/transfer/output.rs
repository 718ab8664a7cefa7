//! Where `recv` puts the data.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, PROC_SUPER_MAGIC};
use tempfile::TempPath;

use super::file::Patient;
use super::terminal::Escaper;
use crate::link::Link;

/// An output that is known to be usable, as far as that can be told without blocking.
pub(super) struct Sink {
    target: Target,
    /// The start of every error about it.
    context: String,
}

enum Target {
    Stdout(File),
    /// A device, a pipe or a descriptor. Opening a pipe waits for its reader, so the worker does
    /// that.
    InPlace {
        path: PathBuf,
        append: bool,
    },
    Temporary(File),
}

/// A file under a temporary name. Dropping it removes the file.
pub(super) struct Staged {
    temporary: TempPath,
    path: PathBuf,
    context: String,
}

/// Prepares to write to `path`, or to standard output.
pub(super) fn prepare(path: Option<PathBuf>, link: &Link) -> Result<(Sink, Option<Staged>)> {
    let name = path.as_ref().map_or("standard output".to_owned(), |path| format!("{path:?}"));
    let context = format!("cannot write {name}");
    let (target, staged) = choose(path, link).context(context.clone())?;
    let staged =
        staged.map(|(temporary, path)| Staged { temporary, path, context: context.clone() });
    Ok((Sink { target, context }, staged))
}

fn choose(path: Option<PathBuf>, link: &Link) -> Result<(Target, Option<(TempPath, PathBuf)>)> {
    // Not `Stdout`, whose line buffer would hold data back.
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let existing = match path.as_ref().map_or_else(|| stdout.metadata(), fs::metadata) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        result => Some(result?),
    };
    ensure!(!existing.as_ref().is_some_and(|file| link.is(file)), "it is the link itself");
    let Some(path) = path else { return Ok((Target::Stdout(stdout), None)) };
    let is_folder = existing.as_ref().is_some_and(Metadata::is_dir)
        || path.as_os_str().as_bytes().ends_with(b"/");
    ensure!(!is_folder, "it is a directory");

    let is_special = existing.as_ref().is_some_and(|existing| !existing.is_file());
    let Some(path) = follow_links(path.clone()).filter(|_| !is_special) else {
        return Ok((Target::InPlace { path, append: !is_special }, None));
    };
    if existing.is_some() {
        // A rename would replace a file that its owner has protected.
        rustix::fs::access(&path, Access::WRITE_OK).map_err(io::Error::from)?;
    }
    let mut builder = tempfile::Builder::new();
    builder.prefix(".lapwing-").suffix(".part");
    let mode = existing.as_ref().map(|existing| Permissions::from_mode(existing.mode() & 0o777));
    // A new file gets what the umask leaves, and one that replaces another gets exactly its mode.
    let mut options = File::options();
    options.write(true).create_new(true).mode(mode.as_ref().map_or(0o666, Permissions::mode));
    let temporary = builder.make_in(folder(&path), |name| options.open(name))?;
    let (file, temporary) = temporary.into_parts();
    mode.map_or(Ok(()), |mode| file.set_permissions(mode))?;
    Ok((Target::Temporary(file), Some((temporary, path))))
}

/// The name that writing to `path` would reach, whether or not it exists. `None` if it leads to an
/// open descriptor, as `/dev/stdout` does: renaming to that file's name would take it from its
/// user.
fn follow_links(mut path: PathBuf) -> Option<PathBuf> {
    // A longer chain has already failed in `fs::metadata`.
    for _ in 0..40 {
        let Ok(target) = fs::read_link(&path) else { break };
        if rustix::fs::statfs(folder(&path)).is_ok_and(|system| system.f_type == PROC_SUPER_MAGIC) {
            return None;
        }
        path = folder(&path).join(target);
    }
    Some(path)
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Sink {
    pub(super) fn open(self) -> Result<Writer> {
        let Self { target, context } = self;
        let sync = matches!(target, Target::Temporary(_));
        let escaper =
            matches!(&target, Target::Stdout(file) if file.is_terminal()).then(Escaper::default);
        let file = match target {
            Target::Stdout(file) | Target::Temporary(file) => file,
            Target::InPlace { path, append } => {
                File::options().write(true).append(append).open(path).context(context.clone())?
            }
        };
        Ok(Writer { file: Patient(file), escaper, sync, context })
    }
}

/// An open output.
pub(super) struct Writer {
    file: Patient,
    /// On a terminal, where bytes from the peer must not act as commands.
    escaper: Option<Escaper>,
    sync: bool,
    context: String,
}

impl Writer {
    pub(super) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let result = match &mut self.escaper {
            Some(escaper) => self.file.write_all(escaper.push(bytes).as_bytes()),
            None => self.file.write_all(bytes),
        };
        result.with_context(|| self.context.clone())
    }

    /// Makes sure that all is stored, as some file systems report a full disk only now.
    pub(super) fn finish(mut self) -> Result<()> {
        let result = match self.escaper {
            Some(escaper) => self.file.write_all(escaper.finish().as_bytes()),
            None if self.sync => self.file.0.sync_all(),
            None => Ok(()),
        };
        result.context(self.context)
    }
}

impl Staged {
    /// Gives the file its name.
    pub(super) fn commit(self) -> Result<()> {
        self.temporary
            .persist(&self.path)
            .map_err(|failure| failure.error)
            .context(self.context)?;
        // The data is whole under its name, even if the folder cannot be read or synced.
        let _ = File::open(folder(&self.path)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}
