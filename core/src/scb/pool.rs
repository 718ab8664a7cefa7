//! The owner's side of a pool: its free lists, and what it hands out.
#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ptr;
use core::task::{Context, Poll, Waker};

use super::returns::Owner;
use super::{Anchor, Config, Placement, Queue, Scb, Slot};
use crate::port::copy_prefix;
use crate::{ConfigError, Error};

/// The owner's handle on a pool of SCBs; see [the module](super).
///
/// Allocation takes constant time, plus a step for each SCB that has come back since the last time
/// that the pool looked. The SCB and buffer freed last are used first, as they are still in cache.
#[derive(Debug)]
pub struct Pool<'a> {
    returns: Owner<'a>,
    slots: &'a [Slot],
    /// The bounce buffers, then the immediate areas.
    arena: *mut u8,
    config: Config,
    /// Each slot in this list points at its immediate area.
    free: Option<&'a Slot>,
    free_scbs: usize,
    /// The height of the stack in the slots' `spare` fields.
    free_buffers: usize,
    /// SCBs have been collected since `wake_on_release` last looked.
    collected: bool,
    lent: PhantomData<&'a mut [u8]>,
}

// SAFETY: `arena` stands for the `&mut [u8]` that it came from.
unsafe impl Send for Pool<'_> {}

impl<'a> Pool<'a> {
    /// Builds a pool in memory that the caller lends: one slot for each SCB, and an arena.
    ///
    /// [`Config::arena_size`] bytes are always enough. `Storage` bundles the three for a `static`.
    ///
    /// ```
    /// use lapwing::scb::{Anchor, Config, Pool, Slot};
    ///
    /// let config = Config::new(4096).with_immediate(128).with_buffers(1024, 8192);
    /// let mut anchor = Anchor::new();
    /// let mut slots: Vec<_> = (0..config.scbs()).map(|_| Slot::new()).collect();
    /// let mut arena = vec![0; config.arena_size()];
    /// let mut pool = Pool::new(&mut anchor, &mut slots, &mut arena, config)?;
    /// assert_eq!(pool.available_buffers(), 1024);
    /// # Ok::<(), lapwing::ConfigError>(())
    /// ```
    ///
    /// # Errors
    /// The configuration is invalid, or needs more slots or a larger arena.
    #[inline(always)]
    pub fn new(
        anchor: &'a mut Anchor,
        slots: &'a mut [Slot],
        arena: &'a mut [u8],
        config: Config,
    ) -> Result<Self, ConfigError> {
        let arena = config.carve(arena)?.as_mut_ptr();
        let slots =
            slots.get(..config.scbs()).ok_or(ConfigError::TooFewScbs { needed: config.scbs() })?;
        let returns = Owner::new(anchor);
        let free = link(slots, returns.anchor, arena, &config);
        let (free_scbs, free_buffers) = (config.scbs(), config.buffers());
        Ok(Self {
            returns,
            slots,
            arena,
            config,
            free,
            free_scbs,
            free_buffers,
            collected: false,
            lent: PhantomData,
        })
    }

    /// The sizes of the pool.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Takes an SCB with a payload of `len` bytes: in its immediate area if that holds it, and in a
    /// bounce buffer otherwise. With 0 it is bufferless, until [`attach`](Self::attach).
    ///
    /// # Errors
    /// [`Error::TooBig`], or [`Error::WouldBlock`] until SCBs come back.
    #[inline]
    pub fn alloc(&mut self, len: usize) -> Result<Scb<'a>, Error> {
        if !cfg!(small) && len <= self.config.immediate() && self.free_scbs > self.config.scbs() / 2
        {
            // SAFETY: the count is above zero, so the list has a slot.
            unsafe { core::hint::assert_unchecked(self.free.is_some()) };
            return self.take(len, false);
        }
        core::hint::cold_path();
        self.alloc_slowly(len)
    }

    #[cfg_attr(not(small), inline(never))]
    fn alloc_slowly(&mut self, len: usize) -> Result<Scb<'a>, Error> {
        let bounce = self.needs_buffer(len)?;
        if self.secure(true, bounce) { self.take(len, bounce) } else { Err(Error::WouldBlock) }
    }

    /// Like [`alloc`](Self::alloc), if that leaves so many `scbs`, and so many `buffers` or as many
    /// as there were.
    #[inline]
    pub(crate) fn alloc_leaving(
        &mut self,
        len: usize,
        scbs: usize,
        buffers: usize,
    ) -> Result<Scb<'a>, Error> {
        let bounce = self.needs_buffer(len)?;
        self.collect();
        if self.free_scbs <= scbs || (bounce && self.free_buffers <= buffers) {
            return Err(Error::WouldBlock);
        }
        self.take(len, bounce)
    }

    /// Takes the first free SCB. If `bounce`, a buffer is free.
    #[inline]
    fn take(&mut self, len: usize, bounce: bool) -> Result<Scb<'a>, Error> {
        let slot = self.free.ok_or(Error::WouldBlock)?;
        // SAFETY: the free list links slots of this pool.
        self.free = unsafe { slot.next.get().as_ref() };
        self.free_scbs -= 1;
        slot.ack_requested.set(self.free_scbs < self.config.scbs() / 2);
        slot.len.set(len as u32);
        if bounce {
            self.give_buffer(slot);
        }
        // SAFETY: the slot has left the free list, and its area or buffer holds `len` bytes.
        Ok(unsafe { Scb::from_slot(slot) })
    }

    /// Takes an SCB that holds a copy of up to [`Scb::TINY`] bytes, and uses no arena.
    ///
    /// # Errors
    /// [`Error::TooBig`], or [`Error::WouldBlock`] until SCBs come back.
    #[inline]
    pub fn alloc_tiny(&mut self, payload: &[u8]) -> Result<Scb<'a>, Error> {
        if payload.len() > Scb::TINY {
            return Err(Error::TooBig { len: payload.len(), max: Scb::TINY });
        }
        let mut scb = self.alloc(0)?;
        scb.slot().use_tiny();
        scb.slot().len.set(payload.len() as u32);
        copy_prefix(scb.payload_mut(), payload);
        Ok(scb)
    }

    /// Takes up to `count` SCBs of `len` bytes each, stopping at the first shortage. The queue's
    /// length tells how many.
    ///
    /// # Errors
    /// Not even one could be taken; see [`alloc`](Self::alloc).
    pub fn alloc_chain(&mut self, count: usize, len: usize) -> Result<Queue<'a>, Error> {
        let mut chain = Queue::new();
        while chain.len() < count {
            match self.alloc(len) {
                Ok(scb) => chain.push_back(scb),
                Err(error) if chain.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        Ok(chain)
    }

    /// Gives `scb` a payload of `len` bytes in the arena, which starts with the bytes that it had.
    /// It takes a bounce buffer if it needs one, and keeps one that it has.
    ///
    /// # Errors
    /// [`Error::TooBig`]; [`Error::WouldBlock`] until a buffer comes back; or [`Error::OutOfRange`]
    /// for an SCB of another pool. The SCB is unchanged.
    pub fn attach(&mut self, scb: &mut Scb<'a>, len: usize) -> Result<(), Error> {
        if !self.owns(scb) {
            return Err(Error::OutOfRange);
        }
        let bounce = self.needs_buffer(len)?;
        match scb.placement() {
            Placement::Bounce => scb.slot().len.set(len as u32),
            Placement::Immediate if !bounce => scb.slot().len.set(len as u32),
            _ if !self.secure(false, bounce) => return Err(Error::WouldBlock),
            _ => {
                let old = scb.payload_ptr();
                if bounce {
                    self.give_buffer(scb.slot())
                } else {
                    self.give_area(scb.slot())
                }
                scb.slot().len.set(len as u32);
                // SAFETY: the old payload is still this SCB's, and lies apart from the new one.
                copy_prefix(scb.payload_mut(), unsafe { &*old });
            }
        }
        Ok(())
    }

    /// Empties the payload of `scb`, and frees its bounce buffer if it has one. An SCB of another
    /// pool is left alone.
    pub fn detach(&mut self, scb: &mut Scb<'a>) {
        if self.owns(scb) {
            let had_buffer = scb.placement() == Placement::Bounce;
            self.give_area(scb.slot());
            scb.slot().len.set(0);
            if had_buffer {
                self.returns.notify();
            }
        }
    }

    /// Has the next drop of an SCB wake `waker`. Returns false if one was dropped since the last
    /// call.
    pub(crate) fn wake_on_release(&mut self, waker: &Waker) -> bool {
        self.collect();
        !core::mem::take(&mut self.collected) && self.returns.wait(waker)
    }

    /// Releases `scb` without an atomic read-modify-write, which makes it faster than dropping it.
    /// An SCB of another pool goes back to that one.
    #[cfg_attr(not(small), inline)]
    #[cfg_attr(small, inline(never))]
    pub fn release(&mut self, scb: Scb<'a>) {
        if self.owns(&scb) {
            self.recycle(scb.into_slot());
            self.returns.notify();
        } else {
            core::hint::cold_path();
        }
    }

    /// How many SCBs are free.
    pub fn available(&mut self) -> usize {
        self.collect();
        self.free_scbs
    }

    /// Whether every SCB is free, and no release will touch the pool's memory again.
    ///
    /// A release that wakes the owner still does after its SCB is back. That matters only to a
    /// caller that reuses the memory without the borrow checker, as a binding for C does.
    #[doc(hidden)]
    pub fn is_idle(&mut self) -> bool {
        self.available() == self.config.scbs() && self.returns.settle()
    }

    /// How many bounce buffers are free.
    pub fn available_buffers(&mut self) -> usize {
        self.collect();
        self.free_buffers
    }

    /// Whether [`alloc`](Self::alloc) would succeed for `len` bytes.
    pub fn can_alloc(&mut self, len: usize) -> bool {
        self.needs_buffer(len).is_ok_and(|bounce| self.secure(true, bounce))
    }

    /// Is ready when [`alloc`](Self::alloc) would succeed for `len` bytes. Otherwise the next
    /// release wakes the task, whether an SCB or only a bounce buffer was lacking.
    ///
    /// The pool remembers one waker, the latest. A release calls it, so it must be fit to call
    /// wherever SCBs are dropped.
    ///
    /// # Errors
    /// [`Error::TooBig`].
    pub fn poll_available(&mut self, cx: &mut Context<'_>, len: usize) -> Poll<Result<(), Error>> {
        let bounce = self.needs_buffer(len)?;
        // Each further turn has collected an SCB, so there are at most as many turns as SCBs.
        while !self.secure(true, bounce) {
            if self.returns.wait(cx.waker()) {
                return Poll::Pending;
            }
        }
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn owns(&self, scb: &Scb<'a>) -> bool {
        ptr::eq(scb.slot().home.get(), self.returns.anchor)
    }

    #[inline]
    fn needs_buffer(&self, len: usize) -> Result<bool, Error> {
        if len <= self.config.immediate() {
            Ok(false)
        } else if len <= self.config.buffer_size() {
            Ok(true)
        } else {
            Err(Error::TooBig { len, max: self.config.max_payload() })
        }
    }

    /// Whether an SCB and a buffer are free, as far as each is wanted.
    ///
    /// It collects the returns already when taking one would leave under half. Otherwise SCBs that
    /// are back but not yet counted would cause needless requests for acknowledgements.
    #[inline]
    fn secure(&mut self, scb: bool, buffer: bool) -> bool {
        let plenty = (!scb || self.free_scbs > self.config.scbs() / 2)
            && (!buffer || self.free_buffers > self.config.buffers() / 2);
        plenty || {
            self.collect();
            (!scb || self.free_scbs > 0) && (!buffer || self.free_buffers > 0)
        }
    }

    /// Moves the returned SCBs and their buffers to the free lists.
    #[inline(never)]
    fn collect(&mut self) {
        let mut next = self.returns.take();
        // SAFETY: the return list links slots of this pool, and has handed them over.
        while let Some(slot) = unsafe { next.as_ref() } {
            next = slot.next.get();
            self.collected = true;
            self.recycle(slot);
        }
    }

    #[inline]
    fn recycle(&mut self, slot: &'a Slot) {
        if slot.placement.get() != Placement::Immediate {
            core::hint::cold_path();
            self.give_area(slot);
        }
        slot.next.set(self.free.replace(slot).map_or(ptr::null(), ptr::from_ref));
        self.free_scbs += 1;
    }

    /// Points a slot at its immediate area, and frees its bounce buffer if it has one.
    #[inline(never)]
    fn give_area(&mut self, slot: &Slot) {
        if slot.placement.get() == Placement::Bounce
            && let Some(top) = self.slots.get(self.free_buffers)
        {
            top.spare.set(slot.buffer.get());
            self.free_buffers += 1;
        }
        slot.use_area(self.arena, &self.config);
    }

    /// Points a slot without a bounce buffer at one. There must be a free one.
    #[inline]
    fn give_buffer(&mut self, slot: &Slot) {
        self.free_buffers -= 1;
        // SAFETY: there are no more buffers than slots.
        let buffer = unsafe { self.slots.get_unchecked(self.free_buffers) }.spare.get();
        let is_scarce = self.free_buffers < self.config.buffers() / 2;
        slot.ack_requested.set(slot.ack_requested.get() || is_scarce);
        slot.buffer.set(buffer);
        slot.placement.set(Placement::Bounce);
        slot.data.set(self.arena.wrapping_add(usize::from(buffer) * self.config.buffer_size()));
    }
}

/// Numbers the slots and the bounce buffers, and makes the free list.
#[inline(always)]
fn link<'a>(
    slots: &'a [Slot],
    anchor: &Anchor,
    arena: *mut u8,
    config: &Config,
) -> Option<&'a Slot> {
    let mut free = None;
    for (index, slot) in slots.iter().enumerate().rev() {
        slot.next.set(free.replace(slot).map_or(ptr::null(), ptr::from_ref));
        slot.home.set(anchor);
        slot.index.set(index as u16);
        slot.spare.set(config.buffers().saturating_sub(index + 1) as u16);
        slot.use_area(arena, config);
    }
    free
}
