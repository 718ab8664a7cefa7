//! Shared memory as a medium: records are the bytes that a turn has changed.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use rustix::process::{Flock, FlockOffsetType, FlockType, fcntl_getlk};

use crate::talk::Medium;
use crate::tape::{Record, Turn};

/// Changes with up to this many bytes between them are one record.
const GAP: usize = 12;

/// A range of a file. No mapping is used on it, as one could undo its own mistake.
pub(crate) struct Memory {
    file: File,
    start: usize,
    known: Vec<u8>,
}

impl Memory {
    pub(crate) fn new(file: impl AsFd, range: Range<usize>) -> Self {
        let file = file.as_fd().try_clone_to_owned().unwrap().into();
        let mut memory = Self { file, start: range.start, known: vec![0; range.len()] };
        memory.drain();
        memory
    }
}

impl Medium for Memory {
    fn feed(&mut self, Record { at, bytes }: &Record) {
        self.file.write_all_at(bytes, *at as u64).unwrap();
        self.known[at - self.start..][..bytes.len()].copy_from_slice(bytes);
    }

    fn drain(&mut self) -> Vec<Record> {
        let (mut now, mut runs) = (self.known.clone(), Vec::<Range<usize>>::new());
        self.file.read_exact_at(&mut now, self.start as u64).unwrap();
        for at in (0..now.len()).step_by(4).filter(|&at| now[at..at + 4] != self.known[at..at + 4])
        {
            match runs.last_mut() {
                Some(run) if at <= run.end + GAP => run.end = at + 4,
                _ => runs.push(at..at + 4),
            }
        }
        self.known = now;
        let record = |run: Range<usize>| Record {
            at: self.start + run.start,
            bytes: self.known[run].to_vec(),
        };
        runs.into_iter().map(record).collect()
    }
}

/// A file of `size` bytes, as those turns left it.
pub(crate) fn dump<'a>(
    size: usize,
    turns: impl IntoIterator<Item = &'a Turn>,
) -> tempfile::NamedTempFile {
    let dump = tempfile::NamedTempFile::new().unwrap();
    dump.as_file().set_len(size as u64).unwrap();
    for Record { at, bytes } in turns.into_iter().flat_map(|turn| &turn.sent) {
        dump.as_file().write_all_at(bytes, *at as u64).unwrap();
    }
    dump
}

/// Which of a file's first bytes have a write lock.
pub(crate) fn locked(file: impl AsFd) -> Vec<u64> {
    let (typ, offset_type) = (FlockType::ReadLock, FlockOffsetType::Set);
    let lock = |start| Flock { start, length: 1, pid: None, typ, offset_type };
    (0..32).filter(|&byte| fcntl_getlk(&file, &lock(byte)).unwrap().is_some()).collect()
}
