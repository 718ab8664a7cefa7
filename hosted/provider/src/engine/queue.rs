//! Completion queues and counters, and which of them hears of an operation.

use std::collections::VecDeque;

use slab::Slab;

use super::{Name, Vector};
use crate::abi::*;
use crate::error::{Errno, Result};

/// An operation, as the program asked for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) context: usize,
    /// With `FI_COMPLETION` if success is to have an entry.
    pub(crate) flags: u64,
}

impl Request {
    #[inline(always)]
    pub(super) fn has(self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// Its entry, with the `flags` that say what it was.
    #[inline(always)]
    pub(super) fn entry(self, flags: u64) -> Entry {
        Entry { context: self.context, flags: flags | self.flags & FI_COMPLETION, ..Entry::NONE }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) context: usize,
    pub(crate) flags: u64,
    pub(crate) len: usize,
    pub(crate) buffer: usize,
    pub(crate) data: u64,
    pub(crate) tag: u64,
    pub(crate) source: u64,
    /// The bytes that did not fit.
    pub(crate) overflow: u32,
    pub(crate) result: Result,
}

impl Entry {
    pub(super) const NONE: Self = Self {
        context: 0,
        flags: 0,
        len: 0,
        buffer: 0,
        data: 0,
        tag: 0,
        source: FI_ADDR_NOTAVAIL,
        overflow: 0,
        result: Ok(()),
    };
}

/// A completion queue. It grows rather than lose the entry of an operation of this side.
#[derive(Debug)]
pub(crate) struct Queue {
    entries: VecDeque<Entry>,
    /// The entries of remote writes wait while it holds this many.
    size: usize,
    pub(crate) is_signalled: bool,
}

impl Queue {
    pub(crate) fn new(size: usize) -> Self {
        Self { entries: VecDeque::new(), size, is_signalled: false }
    }

    /// Gives `write` up to `most` entries, with the number of each, as far as the first error.
    #[inline(always)]
    pub(crate) fn read(
        &mut self,
        most: usize,
        mut write: impl FnMut(usize, &Entry),
    ) -> Result<usize> {
        self.entries.front().ok_or(Errno::AGAIN)?.result.or(Err(Errno::AVAIL))?;
        let mut count = 0;
        while let Some(entry) =
            self.entries.front().filter(|entry| count < most && entry.result.is_ok())
        {
            write(count, entry);
            self.entries.pop_front();
            count += 1;
        }
        Ok(count)
    }

    pub(crate) fn read_error(&mut self) -> Result<Entry> {
        let index = self.entries.iter().position(|entry| entry.result.is_err());
        index.and_then(|index| self.entries.remove(index)).ok_or(Errno::AGAIN)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub(crate) succeeded: u64,
    pub(crate) failed: u64,
}

/// The objects of a domain that its endpoints share.
#[derive(Debug, Default)]
pub(crate) struct Objects {
    pub(crate) queues: Slab<Queue>,
    pub(crate) counters: Slab<Counts>,
    pub(crate) vectors: Slab<Vector>,
}

/// The operations that a counter can be bound for, in the order of [`Bindings::counters`].
pub(super) const COUNTED: [u64; 6] =
    [FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE];

/// The objects that an endpoint is bound to.
#[derive(Debug, Default)]
pub(super) struct Bindings {
    pub(super) vector: Option<usize>,
    pub(super) tx_queue: Option<usize>,
    pub(super) rx_queue: Option<usize>,
    pub(super) counters: [Option<usize>; COUNTED.len()],
    /// The operations that have one.
    pub(super) counted: u64,
    /// The program wants `FI_SOURCE`.
    pub(super) tells_source: bool,
}

impl Bindings {
    pub(super) fn remote_reads(&self) -> Option<usize> {
        self.counters[COUNTED.len() - 2]
    }

    pub(super) fn remote_writes(&self) -> Option<usize> {
        self.counters[COUNTED.len() - 1]
    }
}

/// Where the operations of one endpoint end.
pub(super) struct Reporter<'a> {
    pub(super) objects: &'a mut Objects,
    pub(super) bindings: &'a Bindings,
}

impl Reporter<'_> {
    /// Counts an operation of this side, and queues its entry.
    #[inline(always)]
    pub(super) fn complete(&mut self, entry: Entry) {
        if entry.flags & self.bindings.counted != 0 {
            self.count(entry.flags, entry.result.is_ok());
        }
        self.tell(entry);
    }

    #[inline(never)]
    fn count(&mut self, flags: u64, is_ok: bool) {
        let kind = COUNTED.iter().position(|&kind| flags & kind != 0);
        if let Some(counter) = kind.and_then(|kind| self.bindings.counters[kind]) {
            let Counts { succeeded, failed } = &mut self.objects.counters[counter];
            let count = if is_ok { succeeded } else { failed };
            *count = count.wrapping_add(1);
        }
    }

    /// Queues an entry that has `FI_COMPLETION`, has failed, or gives a shared buffer back.
    #[inline(always)]
    pub(super) fn tell(&mut self, entry: Entry) {
        let is_received = entry.flags & (FI_RECV | FI_REMOTE_WRITE) != 0;
        let queue = if is_received { self.bindings.rx_queue } else { self.bindings.tx_queue };
        let is_wanted = entry.flags & (FI_COMPLETION | FI_MULTI_RECV) != 0 || entry.result.is_err();
        if let Some(queue) = queue.filter(|_| is_wanted) {
            let entry = Entry { flags: entry.flags & !FI_COMPLETION, ..entry };
            self.objects.queues[queue].entries.push_back(entry);
        }
    }

    pub(super) fn has_room_for_remote_entry(&self) -> bool {
        let queue = self.bindings.rx_queue.map(|queue| &self.objects.queues[queue]);
        queue.is_none_or(|queue| queue.entries.len() < queue.size)
    }

    #[inline(always)]
    pub(super) fn name(&self, address: u64) -> Result<Name> {
        self.objects.vectors[self.bindings.vector.ok_or(Errno::NOAV)?].name(address)
    }

    #[inline(always)]
    pub(super) fn source(&self, name: Name) -> u64 {
        let vector = self.bindings.vector.filter(|_| self.bindings.tells_source);
        let address = vector.and_then(|vector| self.objects.vectors[vector].address(name));
        address.unwrap_or(FI_ADDR_NOTAVAIL)
    }
}
