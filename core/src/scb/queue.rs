//! A queue of SCBs, linked through their own slots.
//!
//! The queue owns every SCB in it. `tail` is `None` exactly when `head` is, and the last `next` is
//! null.
#![allow(unsafe_code)]

use core::fmt;

use super::{Scb, Slot};
use crate::arbiter;

/// A first-in, first-out queue that owns its SCBs and needs no memory of its own.
///
/// Every public operation takes constant time. Dropping the queue releases what is in it.
///
/// ```
/// # use lapwing::scb::*;
/// # let storage = Storage::<4, 0>::new();
/// # let mut pool = storage.take(Config::new(4))?;
/// let mut unacknowledged = Queue::new();
/// unacknowledged.push_back(pool.alloc_tiny(b"first")?);
/// unacknowledged.push_back(pool.alloc_tiny(b"second")?);
/// assert_eq!(&unacknowledged.pop_front().unwrap()[..], b"first");
/// assert_eq!(unacknowledged.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Queue<'a> {
    /// The first SCB. It owns the others, through each slot's `next`.
    head: Option<Scb<'a>>,
    tail: Option<&'a Slot>,
    len: usize,
}

impl<'a> Queue<'a> {
    /// Creates an empty queue.
    pub const fn new() -> Self {
        Self { head: None, tail: None, len: 0 }
    }

    /// Returns the number of SCBs in the queue.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether the queue is empty.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the SCB at the front of the queue.
    pub fn front(&self) -> Option<&Scb<'a>> {
        self.head.as_ref()
    }

    /// Adds `scb` to the back of the queue.
    #[inline]
    pub fn push_back(&mut self, scb: Scb<'a>) {
        scb.slot().next.set(core::ptr::null());
        match self.tail.replace(scb.slot()) {
            Some(tail) => tail.next.set(scb.into_slot()),
            None => self.head = Some(scb),
        }
        self.len += 1;
    }

    /// Adds `scb` to the front of the queue.
    #[inline]
    pub fn push_front(&mut self, scb: Scb<'a>) {
        let slot = scb.slot();
        let old_head = self.head.replace(scb);
        slot.next.set(old_head.map_or(core::ptr::null(), |next| next.into_slot()));
        self.tail.get_or_insert(slot);
        self.len += 1;
    }

    /// Inserts `scb` at `index`. This takes linear time, except at the back.
    pub(crate) fn insert(&mut self, index: usize, scb: Scb<'a>) {
        if index >= self.len {
            return self.push_back(scb);
        }
        match index.checked_sub(1).and_then(|last| self.slots().nth(last)) {
            Some(last) => {
                scb.slot().next.set(last.next.get());
                last.next.set(scb.into_slot());
                self.len += 1;
            }
            None => self.push_front(scb),
        }
    }

    /// Returns the payload of the SCB at `index`. This takes linear time, except at the back.
    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut [u8]> {
        let slot = if index + 1 == self.len { self.tail } else { self.slots().nth(index) };
        // SAFETY: the queue owns the payload, and is borrowed exclusively.
        slot.map(|slot| unsafe { &mut *slot.payload() })
    }

    /// Returns the payloads, from front to back.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: the queue owns the payloads, and is borrowed.
        self.slots().map(|slot| unsafe { &*slot.payload() })
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        // SAFETY: `next` is null, or a slot whose handle was given to this queue.
        core::iter::successors(self.head.as_ref().map(Scb::slot), |slot| unsafe {
            slot.next.get().as_ref()
        })
    }

    /// Removes and returns the SCB at the front of the queue.
    #[inline]
    pub fn pop_front(&mut self) -> Option<Scb<'a>> {
        let first = self.head.take()?;
        // SAFETY: `next` is null, or a slot whose handle was given to this queue.
        self.head = unsafe { first.slot().next.get().as_ref().map(|next| Scb::from_slot(next)) };
        self.tail = self.tail.filter(|_| self.head.is_some());
        self.len -= 1;
        Some(first)
    }
}

impl<'a> arbiter::Queue for Queue<'a> {
    type Item = Scb<'a>;

    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn push_back(&mut self, scb: Scb<'a>) -> Result<(), Scb<'a>> {
        self.push_back(scb);
        Ok(())
    }

    #[inline]
    fn push_front(&mut self, scb: Scb<'a>) -> Result<(), Scb<'a>> {
        self.push_front(scb);
        Ok(())
    }

    #[inline]
    fn pop_front(&mut self) -> Option<Scb<'a>> {
        self.pop_front()
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        while self.pop_front().is_some() {}
    }
}

impl fmt::Debug for Queue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("len", &self.len).finish_non_exhaustive()
    }
}
