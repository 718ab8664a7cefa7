//! The queue of finished operations, from which one can be taken by age or by context.
//!
//! Each SCB has an [`Entry`], by which it is linked into two lists while it is queued. One holds
//! all completions in the order in which they came. The other is a bucket of a hash table on the
//! context, in the same order. So taking a completion costs constant time on average.

use crate::scb::Scb;

/// The index of an SCB, or none at the end of a list.
type Index = Option<u16>;

/// The ends of a list of entries.
#[derive(Clone, Copy, Debug, Default)]
struct List {
    oldest: Index,
    newest: Index,
}

/// The place of one SCB in the queue, and one bucket of the hash table.
#[derive(Debug, Default)]
pub(in crate::domain) struct Entry<'a> {
    /// The SCB, while it is queued.
    scb: Option<Scb<'a>>,
    older: Index,
    newer: Index,
    /// The bucket that the SCB is in, and the next newer SCB there.
    home: u16,
    newer_in_bucket: Index,
    /// The bucket that has this entry's index. It has nothing to do with this entry's SCB.
    bucket: List,
}

/// The finished operations of a domain.
#[derive(Debug)]
pub(super) struct CompletionQueue<'a> {
    entries: &'a mut [Entry<'a>],
    all: List,
}

impl<'a> CompletionQueue<'a> {
    /// Creates an empty queue, given an entry for each SCB of the pool.
    pub(super) fn new(entries: &'a mut [Entry<'a>]) -> Self {
        Self { entries, all: List::default() }
    }

    /// Adds a finished operation as the newest.
    pub(super) fn push(&mut self, scb: Scb<'a>, context: u64) {
        let index = Some(scb.index() as u16);
        let home = self.bucket_of(context);
        let older = core::mem::replace(&mut self.all.newest, index);
        match self.entry(older) {
            Some(older) => older.newer = index,
            None => self.all.oldest = index,
        }
        if let Some(Entry { bucket, .. }) = self.entry(Some(home)) {
            bucket.oldest = bucket.oldest.or(index);
            let older_in_bucket = core::mem::replace(&mut bucket.newest, index);
            if let Some(older) = self.entry(older_in_bucket) {
                older.newer_in_bucket = index;
            }
        }
        if let Some(entry) = self.entry(index) {
            entry.scb = Some(scb);
            entry.older = older;
            entry.newer = None;
            entry.home = home;
            entry.newer_in_bucket = None;
        }
    }

    /// Returns the indices of the queued SCBs, from the oldest.
    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        core::iter::successors(self.all.oldest.map(usize::from), |&index| self.newer_than(index))
    }

    /// Returns the index of the SCB that was queued next after this one.
    pub(super) fn newer_than(&self, index: usize) -> Option<usize> {
        self.entries.get(index)?.newer.map(usize::from)
    }

    /// Returns the indices of the SCBs that may have been queued with `context`, from the oldest.
    pub(super) fn candidates(&self, context: u64) -> impl Iterator<Item = usize> {
        self.bucket(self.bucket_of(context)).map(usize::from)
    }

    /// Takes the SCB with this index out of the queue, if it is there.
    pub(super) fn remove(&mut self, index: usize) -> Option<Scb<'a>> {
        let entry = self.entries.get_mut(index)?;
        let scb = entry.scb.take()?;
        let Entry { older, newer, home, newer_in_bucket, .. } = *entry;
        match self.entry(older) {
            Some(older) => older.newer = newer,
            None => self.all.oldest = newer,
        }
        match self.entry(newer) {
            Some(newer) => newer.older = older,
            None => self.all.newest = older,
        }

        let older_in_bucket = self.bucket(home).take_while(|&at| usize::from(at) != index).last();
        match self.entry(older_in_bucket) {
            Some(older) => older.newer_in_bucket = newer_in_bucket,
            None => self.entry(Some(home))?.bucket.oldest = newer_in_bucket,
        }
        if newer_in_bucket.is_none() {
            self.entry(Some(home))?.bucket.newest = older_in_bucket;
        }
        Some(scb)
    }

    fn entry(&mut self, index: Index) -> Option<&mut Entry<'a>> {
        self.entries.get_mut(usize::from(index?))
    }

    fn bucket(&self, home: u16) -> impl Iterator<Item = u16> {
        let entry = |index: u16| self.entries.get(usize::from(index));
        let oldest = entry(home).and_then(|entry| entry.bucket.oldest);
        core::iter::successors(oldest, move |&index| entry(index)?.newer_in_bucket)
    }

    /// Fibonacci hashing spreads counters and addresses alike. It needs no division.
    fn bucket_of(&self, context: u64) -> u16 {
        let hash = context.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        ((hash * self.entries.len() as u64) >> 32) as u16
    }
}
