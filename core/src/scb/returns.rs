//! The lock-free list on which SCBs come back, and the waker of an owner that waits for them.
//!
//! Anyone pushes. Only the owner takes, and it takes the whole list with one swap, so there is no
//! ABA problem. To wait, the owner replaces the empty head with `WAITING`, and the push that
//! replaces that wakes it. One word holds both, as a separate flag would lose wake-ups.
//!
//! The list knows a slot only by its address, and leaves the links between slots to its callers.
#![allow(unsafe_code)]

use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::task::Waker;

use crate::sync::{AtomicPtr, AtomicUsize, UnsafeCell, const_new};

const EMPTY: *mut () = ptr::null_mut();
/// Misaligned, so it is no slot's address.
const WAITING: *mut () = ptr::without_provenance_mut(1);

/// The part of a pool that its SCBs point back to, which the caller lends to
/// [`Pool::new`](super::Pool::new).
#[derive(Debug)]
pub struct Anchor {
    head: AtomicPtr<()>,
    /// How many pushes have replaced `WAITING` and finished with the waker.
    wakes: AtomicUsize,
    /// Read by those pushes. The owner writes it only when none is under way or can begin.
    waker: UnsafeCell<Option<Waker>>,
}

// SAFETY: `Waker` is `Send` and `Sync`, and the rule on its field keeps reads and writes apart.
unsafe impl Sync for Anchor {}

impl Anchor {
    const_new! {
        /// Creates an unused anchor, which is all zeros.
        {
            Self {
                head: AtomicPtr::new(EMPTY),
                wakes: AtomicUsize::new(0),
                waker: UnsafeCell::new(None),
            }
        }
    }

    /// Pushes `slot` onto the return list, and wakes the owner if it waits. `set_next` links the
    /// slot to the rest of the list.
    ///
    /// # Safety
    /// The caller gives up a slot of this anchor's pool.
    #[inline]
    pub(super) unsafe fn push(&self, slot: *const (), set_next: impl Fn(*const ())) {
        let mut head = self.head.load(Relaxed);
        loop {
            set_next(if head == WAITING { EMPTY } else { head });
            // Release hands over the slot; Acquire takes over the waker from `Owner::wait`.
            match self.head.compare_exchange_weak(head, slot.cast_mut(), AcqRel, Relaxed) {
                Ok(_) => break,
                Err(now) => head = now,
            }
        }
        if head == WAITING {
            // SAFETY: the owner does not write until `wakes` has counted this push.
            unsafe { self.wake() };
            self.wakes.fetch_add(1, Release);
        }
    }

    /// Calls the owner's waker.
    ///
    /// # Safety
    /// The owner does not write the waker meanwhile.
    #[cold]
    unsafe fn wake(&self) {
        // SAFETY: the caller vouches that there are only readers.
        self.waker.with(|waker| unsafe { &*waker }.as_ref().map(Waker::wake_by_ref));
    }
}

impl Default for Anchor {
    fn default() -> Self {
        Self::new()
    }
}

/// The owner's end of an anchor. There is one, as it takes the anchor exclusively.
#[derive(Debug)]
pub(super) struct Owner<'a> {
    anchor: &'a Anchor,
    /// How often the head was set to `WAITING` and not taken back by the owner.
    waits: usize,
    /// False only if the head is not `WAITING`.
    waiting: bool,
}

impl<'a> Owner<'a> {
    pub(super) fn new(anchor: &'a mut Anchor) -> Self {
        *anchor = Anchor::new();
        Self { anchor, waits: 0, waiting: false }
    }

    #[inline]
    pub(super) fn anchor(&self) -> &'a Anchor {
        self.anchor
    }

    /// Takes every returned slot, and returns the address of the first.
    #[inline]
    pub(super) fn take(&mut self) -> *const () {
        // Only the owner empties the list, so a list seen here is still one at the swap.
        let head = self.anchor.head.load(Relaxed);
        if head == EMPTY || head == WAITING { EMPTY } else { self.anchor.head.swap(EMPTY, Acquire) }
    }

    /// Registers `waker` for the next release. Returns false if slots have come back already.
    pub(super) fn wait(&mut self, waker: &Waker) -> bool {
        self.cancel();
        let anchor = self.anchor;
        // SAFETY: only the owner writes.
        let same = anchor
            .waker
            .with(|old| unsafe { &*old }.as_ref().is_some_and(|old| old.will_wake(waker)));
        if !same {
            if anchor.wakes.load(Acquire) != self.waits {
                // A push still holds the old waker. Waiting for it could hang a core that has
                // interrupted it, so the task is polled again instead.
                waker.wake_by_ref();
                return true;
            }
            let new = Some(waker.clone());
            // SAFETY: every push that saw `WAITING` has finished, and the head is not `WAITING`.
            drop(anchor.waker.with_mut(|old| unsafe { old.replace(new) }));
        }
        self.waiting = anchor.head.compare_exchange(EMPTY, WAITING, Release, Relaxed).is_ok();
        self.waits = self.waits.wrapping_add(usize::from(self.waiting));
        self.waiting
    }

    /// Wakes the waiter, if any, for a slot that the owner itself has freed.
    #[inline]
    pub(super) fn notify(&mut self) {
        if self.waiting {
            core::hint::cold_path();
            if self.cancel() {
                // SAFETY: this is the owner.
                unsafe { self.anchor.wake() };
            }
        }
    }

    /// Ends any wait. Returns false while a push that has replaced `WAITING` uses the anchor.
    pub(super) fn stop_waiting(&mut self) -> bool {
        self.cancel();
        self.anchor.wakes.load(Acquire) == self.waits
    }

    /// Clears `WAITING` from the head. Returns false if it was not there.
    fn cancel(&mut self) -> bool {
        let cancelled = core::mem::take(&mut self.waiting)
            && self.anchor.head.compare_exchange(WAITING, EMPTY, Relaxed, Relaxed).is_ok();
        self.waits = self.waits.wrapping_sub(usize::from(cancelled));
        cancelled
    }
}
