//! The reference count of a flush group, and the hand-over from one group to the next.
//!
//! A [`Group`] owns its count, its failure flags and the completion of its flush.
//!
//! A group's count is its outstanding operations, plus one while it is open, plus one until its
//! predecessor has finished. Whoever takes it to zero calls the completion, and only then
//! decrements the successor. So flushes finish in order, and the groups can be used in rotation.
#![allow(unsafe_code)]

use core::fmt;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::task::Poll;

use super::{Completion, Outcome};
use crate::sync::{AtomicU32, UnsafeCell, const_new};

/// The group is open, or its completion has not been taken yet.
const BUSY: u32 = 1 << 31;
/// One of the group's operations failed, or the group was cancelled.
const FAILED: u32 = 1 << 30;
/// The previous flush failed.
const INHERITED: u32 = 1 << 29;
const COUNT: u32 = INHERITED - 1;

/// The operations between two flushes. The caller lends some to [`Chain::new`](super::Chain::new).
pub struct Group<C> {
    state: AtomicU32,
    /// The next group of the chain's slice, or its first. Fixed while the chain lives.
    successor: *const Self,
    /// Written by the owner while the group is open, and taken by whoever finishes it.
    completion: UnsafeCell<Option<C>>,
}

// SAFETY: the pointer is followed only while a chain borrows all its groups.
unsafe impl<C: Send> Send for Group<C> {}
// SAFETY: the count hands the completion from the owner to one other thread, as a mutex would.
unsafe impl<C: Send> Sync for Group<C> {}

impl<C> Group<C> {
    const_new! {
        /// Creates an unused group.
        {
            Self {
                state: AtomicU32::new(0),
                successor: ptr::null(),
                completion: UnsafeCell::new(None),
            }
        }
    }

    /// Fails the group's flush. On a free group this has no effect, as opening it clears the flag.
    pub(super) fn fail(&self) {
        self.state.fetch_or(FAILED, Relaxed);
    }
}

impl<C> Default for Group<C> {
    fn default() -> Self {
        Self::new()
    }
}

impl<C> fmt::Debug for Group<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("count", &(self.state.load(Relaxed) & COUNT))
            .finish_non_exhaustive()
    }
}

/// A counted reference to a group of a chain. Leaking it only keeps the group from finishing.
#[derive(Debug)]
pub(super) struct Hold<'a, C> {
    group: &'a Group<C>,
}

impl<'a, C: Completion> Hold<'a, C> {
    #[inline]
    fn successor(&self) -> &'a Group<C> {
        // SAFETY: `Open::first` pointed it into the slice that is borrowed for `'a`.
        unsafe { &*self.group.successor }
    }

    /// Decrements the group's count, and finishes each group that this leaves at zero.
    #[inline]
    pub(super) fn release(mut self, outcome: Outcome) {
        if outcome == Outcome::Failed {
            self.group.fail();
        }
        loop {
            // Acquire, so that a completion sees what every operation before it did.
            let state = self.group.state.fetch_sub(1, AcqRel);
            if state & COUNT != 1 {
                return;
            }
            self = self.finish(state & (FAILED | INHERITED) != 0);
        }
    }

    /// Frees a group whose count is zero, and calls its completion. Returns its hold on the
    /// successor.
    fn finish(self, failed: bool) -> Self {
        let successor = self.successor();
        // SAFETY: the count reached zero once, after the owner's write, and the group is still
        // busy.
        let completion =
            self.group.completion.with_mut(|completion| unsafe { (*completion).take() });
        // These come first, so that whoever receives the outcome finds a free group and a clean
        // start.
        self.group.state.store(0, Release);
        if failed {
            successor.state.fetch_or(INHERITED, Relaxed);
        }
        if let Some(completion) = completion {
            completion.complete(if failed { Outcome::Failed } else { Outcome::Done });
        }
        Self { group: successor }
    }
}

/// The owner's hold on the open group. A chain has one.
#[derive(Debug)]
pub(super) struct Open<'a, C> {
    hold: Hold<'a, C>,
}

impl<'a, C: Completion> Open<'a, C> {
    /// Links `groups` into a circle, and opens the first.
    pub(super) fn first(groups: &'a mut [Group<C>]) -> Option<(&'a [Group<C>], Self)> {
        let start = groups.as_mut_ptr();
        let len = groups.len();
        for index in 0..len {
            let successor = start.wrapping_add(if index + 1 == len { 0 } else { index + 1 });
            // SAFETY: the index is in the slice. Every access from here on derives from `start`, so
            // the stored pointers stay valid.
            unsafe { *start.add(index) = Group { successor, ..Group::new() } };
        }
        // SAFETY: this is the slice, given up for `'a`.
        let groups = unsafe { core::slice::from_raw_parts(start, len) };
        let first = groups.first()?;
        first.state.store(BUSY | 1, Relaxed);
        Some((groups, Self { hold: Hold { group: first } }))
    }

    fn state(&self) -> &AtomicU32 {
        &self.hold.group.state
    }

    pub(super) fn is_of(&self, group: &Group<C>) -> bool {
        ptr::eq(self.hold.group, group)
    }

    /// Returns another hold on the open group, unless the count is at its limit.
    #[inline]
    pub(super) fn share(&mut self) -> Option<Hold<'a, C>> {
        // Only the owner counts up, so the count cannot pass the limit between these two.
        if self.state().load(Relaxed) & COUNT == COUNT {
            return None;
        }
        self.state().fetch_add(1, Relaxed);
        Some(Hold { group: self.hold.group })
    }

    /// Returns and clears the outcome of the open group, once it has no outstanding operation.
    #[inline]
    pub(super) fn take_outcome(&mut self) -> Poll<Outcome> {
        let state = self.state().load(Acquire);
        if state & COUNT != 1 {
            return Poll::Pending;
        }
        self.state().store(BUSY | 1, Relaxed);
        Poll::Ready(if state & FAILED == 0 { Outcome::Done } else { Outcome::Failed })
    }

    /// Gives the group its completion, and opens the next, unless that is still in use.
    pub(super) fn close(&mut self, completion: C) -> Result<(), C> {
        let successor = self.hold.successor();
        if successor.state.load(Acquire) & BUSY != 0 {
            return Err(completion);
        }
        successor.state.store(BUSY | 2, Relaxed);
        // SAFETY: while the group is open its count is above zero, so nobody else uses the cell.
        self.hold.group.completion.with_mut(|cell| unsafe { *cell = Some(completion) });
        // A failure from before this flush began has been reported by an earlier one.
        self.state().fetch_and(!INHERITED, Relaxed);
        let closed = core::mem::replace(&mut self.hold, Hold { group: successor });
        closed.release(Outcome::Done);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_count_stops_short_of_the_flags() {
        let mut groups = [Group::<fn(Outcome)>::new()];
        let (_, mut open) = Open::first(&mut groups).unwrap();
        open.state().store(BUSY | (COUNT - 1), Relaxed);
        assert_eq!([(); 2].map(|()| open.share().is_some()), [true, false]);
    }
}
