//! An SCB: the [`Slot`] with its metadata, and the handle that owns it.
//!
//! At any time a slot belongs to exactly one of the pool's free list, a handle, a queue, or the
//! return list. Only that owner touches it, which is what makes its plain cells sound.
#![allow(unsafe_code)]

use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::ptr::{self, NonNull};

use super::config::Config;
use super::returns::Anchor;
use crate::port::StableDeref;
use crate::sync::{Cell, const_new};

/// The metadata of one SCB, which the caller lends to [`Pool::new`](super::Pool::new).
pub struct Slot {
    /// The next slot in whichever list holds this one.
    pub(super) next: Cell<*const Slot>,
    /// The anchor of the pool that the slot belongs to.
    pub(super) anchor: Cell<*const Anchor>,
    /// The start of the payload.
    pub(super) data: Cell<*mut u8>,
    pub(super) len: Cell<u32>,
    pub(super) index: Cell<u16>,
    /// The bounce buffer, if `placement` says that there is one.
    pub(super) buffer: Cell<u16>,
    /// An entry of the pool's stack of free bounce buffers. Only the pool touches it, whoever owns
    /// the slot.
    pub(super) free_buffer: Cell<u16>,
    pub(super) placement: Cell<Placement>,
    pub(super) ack_requested: Cell<bool>,
    tiny: core::cell::UnsafeCell<[u8; Scb::TINY]>,
}

// SAFETY: the pointers are followed only by a pool that borrows the slot, and it sets them first.
unsafe impl Send for Slot {}
// SAFETY: a shared reference gives users no access, and this module's rule governs the crate's.
unsafe impl Sync for Slot {}

impl Slot {
    const_new! {
        /// Creates an unused slot, which is all zeros.
        {
            Self {
                next: Cell::new(ptr::null()),
                anchor: Cell::new(ptr::null()),
                data: Cell::new(ptr::null_mut()),
                len: Cell::new(0),
                index: Cell::new(0),
                buffer: Cell::new(0),
                free_buffer: Cell::new(0),
                placement: Cell::new(Placement::Tiny),
                ack_requested: Cell::new(false),
                tiny: core::cell::UnsafeCell::new([0; Scb::TINY]),
            }
        }
    }

    /// Points the payload at the slot's immediate area in `arena`.
    #[inline]
    pub(super) fn use_area(&self, arena: *mut u8, config: &Config) {
        let offset = config.bounce_bytes() + usize::from(self.index.get()) * config.immediate();
        self.placement.set(Placement::Immediate);
        self.data.set(arena.wrapping_add(offset));
    }

    /// Points the payload at the bytes within the slot.
    #[inline]
    pub(super) fn use_tiny(&self) {
        self.placement.set(Placement::Tiny);
        self.data.set(self.tiny.get().cast());
    }

    #[inline]
    pub(super) fn payload(&self) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.data.get(), self.len.get() as usize)
    }
}

impl Default for Slot {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}

/// Where the payload of an [`Scb`] lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// In the SCB's [`Slot`], outside the arena. A driver copies it into its descriptor.
    Tiny,
    /// In the SCB's own area of the arena.
    Immediate,
    /// In a bounce buffer.
    Bounce,
}

/// A send control block. Dropping it returns it to its pool, from any core or interrupt.
///
/// It dereferences to its payload, which holds what an earlier SCB left there until it is written.
/// It cannot be released twice:
///
/// ```compile_fail,E0382
/// # use lapwing::scb::*;
/// # let storage = Storage::<1, 0>::new();
/// # let mut pool = storage.take(Config::new(1)).unwrap();
/// let scb = pool.alloc(0).unwrap();
/// pool.release(scb);
/// drop(scb);
/// ```
pub struct Scb<'a> {
    slot: NonNull<Slot>,
    pool: PhantomData<&'a Slot>,
}

// SAFETY: the handle owns its slot and payload, and the anchor that it points to is `Sync`.
unsafe impl Send for Scb<'_> {}
// SAFETY: through a shared handle, they are only read.
unsafe impl Sync for Scb<'_> {}

impl<'a> Scb<'a> {
    /// The longest payload of a tiny SCB.
    pub const TINY: usize = 8;

    /// # Safety
    /// The caller gives up a slot of a pool whose memory lives for `'a`. Its `data`, `len` and
    /// `placement` describe a payload that nothing else uses.
    #[inline]
    pub(super) unsafe fn from_slot(slot: &'a Slot) -> Self {
        Self { slot: NonNull::from(slot), pool: PhantomData }
    }

    /// Takes over the slot without releasing it.
    #[inline]
    pub(super) fn into_slot(self) -> &'a Slot {
        ManuallyDrop::new(self).slot()
    }

    #[inline]
    pub(super) fn slot(&self) -> &'a Slot {
        // SAFETY: the pointer was such a reference.
        unsafe { self.slot.as_ref() }
    }

    #[inline]
    pub(super) fn payload_ptr(&self) -> *mut [u8] {
        self.slot().payload()
    }

    #[inline]
    pub(crate) fn payload(&self) -> &[u8] {
        // SAFETY: the handle owns these initialised bytes.
        unsafe { &*self.payload_ptr() }
    }

    #[inline]
    pub(crate) fn payload_mut(&mut self) -> &mut [u8] {
        // SAFETY: the handle owns these initialised bytes, and is borrowed exclusively.
        unsafe { &mut *self.payload_ptr() }
    }

    /// Shortens the payload to at most `len` bytes. Its placement does not change.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.slot().len.set(len.min(self.payload().len()) as u32);
    }

    /// Returns where the payload lies.
    #[inline]
    pub fn placement(&self) -> Placement {
        self.slot().placement.get()
    }

    /// Returns whether allocating this SCB left fewer than half of the SCBs or buffers free.
    ///
    /// If so, the sender should ask the receiver for an acknowledgement, to get some back.
    #[inline]
    pub fn ack_requested(&self) -> bool {
        self.slot().ack_requested.get()
    }

    /// Returns the SCB's index in its pool, as a key for the caller's own tables.
    ///
    /// It is below [`Config::scbs`](super::Config::scbs).
    #[inline]
    pub fn index(&self) -> usize {
        self.slot().index.get().into()
    }
}

impl Deref for Scb<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.payload()
    }
}

impl DerefMut for Scb<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.payload_mut()
    }
}

// SAFETY: the payload lies in the slot or the arena, and neither moves with the handle.
unsafe impl StableDeref for Scb<'_> {}

impl Drop for Scb<'_> {
    #[inline]
    fn drop(&mut self) {
        let slot = self.slot();
        let set_next = |next: *const ()| slot.next.set(next.cast());
        // SAFETY: the pool pointed `anchor` at an anchor that lives for `'a`, and the handle ends
        // here.
        unsafe { (*slot.anchor.get()).push(ptr::from_ref(slot).cast(), set_next) }
    }
}

impl fmt::Debug for Scb<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scb")
            .field("index", &self.index())
            .field("placement", &self.placement())
            .field("len", &self.payload().len())
            .finish_non_exhaustive()
    }
}
