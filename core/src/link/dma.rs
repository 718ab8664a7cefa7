//! DMA offload: what a link can do with a device that reads and writes memory by itself.
//!
//! A domain frees buffers on the word of these methods, so only this crate's links may implement them.
//! The items here are `pub` only to appear in hidden methods of [`Link`](super::Link). They are not
//! exported, so no other crate can name them, and so none can override or call those methods.
#![allow(unreachable_pub, missing_debug_implementations)]

use core::ptr::NonNull;

use super::frame::{Frame, Label};
use crate::bat::{Atomic, Entry, Key, Remote};
use crate::{Error, Refusal};

/// How many puts, gets and atomics a lane may have under way.
pub(crate) const MAX_ACCESSES: usize = 8;

/// The argument that seals a method of a public trait.
#[derive(Clone, Copy)]
pub struct Internal;

/// What a domain must know at compile time about a type of link.
#[derive(Clone, Copy)]
pub struct Kind {
    has_dma: bool,
    /// The link's number of lanes can be trusted not to change.
    has_fixed_lanes: bool,
    /// The lanes of its devices can be trusted to keep their numbers.
    has_fixed_dma_lanes: bool,
}

impl Kind {
    /// A link of another crate.
    pub(super) const FOREIGN: Self = Self { has_fixed_lanes: false, ..Self::PLAIN };
    /// A link of this crate that has no DMA engine.
    pub(super) const PLAIN: Self = Self { has_dma: false, ..Self::DMA };
    /// A link of this crate that has one.
    pub(crate) const DMA: Self =
        Self { has_dma: true, has_fixed_lanes: true, has_fixed_dma_lanes: true };

    /// Returns the kind of a pair of this link and `second`, whose lanes follow this one's.
    #[inline(always)]
    pub(super) const fn followed_by(self, second: Self) -> Self {
        Self {
            has_dma: self.has_dma || second.has_dma,
            has_fixed_lanes: self.has_fixed_lanes && second.has_fixed_lanes,
            has_fixed_dma_lanes: self.has_fixed_dma_lanes
                && second.has_fixed_dma_lanes
                && (self.has_fixed_lanes || !second.has_dma),
        }
    }

    #[inline(always)]
    pub(crate) const fn has_dma(self) -> bool {
        self.has_dma
    }

    /// Returns whether any of the lanes belong to a link of another crate.
    #[inline(always)]
    pub(crate) const fn has_foreign_lanes(self) -> bool {
        !self.has_fixed_lanes
    }

    /// Returns false if a foreign link could renumber a device's lanes. The domain would then take
    /// one lane's results for another's, and free a buffer that the device still uses.
    #[inline(always)]
    pub(crate) const fn has_fixed_dma_lanes(self) -> bool {
        self.has_fixed_dma_lanes
    }
}

/// A put, get or atomic operation for a device to carry out.
#[derive(Clone, Copy)]
pub enum Transfer<'a> {
    /// A put of bytes that the link copies: at most a frame.
    Copy(&'a [u8]),
    Put(NonNull<[u8]>),
    Get(NonNull<[u8]>),
    Atomic(Atomic),
}

/// The DMA engine of a link.
///
/// Memory that is passed to a method belongs to the device until that method's result has come, or
/// else until a fence that began later has passed. The caller keeps the memory valid, and does not
/// look at it. A method returns [`Error::Unmapped`] for memory that the device cannot reach.
pub trait DmaEngine {
    /// Returns whether the device serves this lane. In a pair of links, it serves only some.
    fn serves(&mut self, lane: usize) -> bool;

    /// Returns the device's address for `memory`.
    fn translate(&mut self, memory: NonNull<[u8]>) -> Option<u64>;

    /// Returns how many of the domain's regions the device's table can hold.
    fn max_regions(&mut self) -> usize;

    /// Copies a slot of the domain's BAT to the device. A slot that has been cleared is out of use
    /// once a fence has passed.
    fn publish_region(&mut self, index: usize, slot: Option<(Key, Entry, NonNull<[u8]>)>);

    /// Returns how many puts and atomics the device has ever applied through a slot, wrapping.
    fn write_count(&mut self, index: usize) -> u32;

    /// Returns whether any write count has changed since the last call.
    fn take_writes(&mut self) -> bool;

    /// Sets whether a change of a write count wakes this side.
    fn wake_on_writes(&mut self, wakes: bool);

    /// Begins a put, get or atomic, behind the frames that have been sent.
    fn post(&mut self, lane: usize, remote: Remote, transfer: Transfer<'_>) -> Result<(), Error>;

    /// Takes the result of the lane's oldest posted access in this epoch, once that has ended.
    fn take_result(&mut self, lane: usize) -> Option<Result<u64, Refusal>>;

    /// Sends a frame of `head` and then a key, with which the peer can fetch `memory`. The key is
    /// withdrawn when the frame is confirmed.
    fn advertise(
        &mut self,
        lane: usize,
        label: Label,
        head: &[u8],
        memory: NonNull<[u8]>,
    ) -> Result<(), Error>;

    /// Withdraws the keys of all the memory that has been advertised on the lane.
    fn withdraw_adverts(&mut self, lane: usize);

    /// Begins to fetch the memory that the lane's oldest frame advertises.
    fn fetch(&mut self, lane: usize, from: Remote, into: NonNull<[u8]>) -> Result<(), Error>;

    /// Returns whether the fetch has ended, in the epoch in which it began.
    fn has_fetched(&mut self, lane: usize) -> bool;

    /// Fetches the start of the `len` bytes at `from` into the link's own staging memory. Once they
    /// are there, returns a frame from which [`Link::read`](super::Link::read) gives them.
    fn stage(&mut self, lane: usize, from: Remote, len: usize) -> Result<Frame, Error>;

    /// Holds the device's doorbell back while `is_batching`, so that one ring covers many posts.
    fn set_batching(&mut self, is_batching: bool);

    /// Begins a fence, when the last has passed. It passes once the device has finished with all
    /// that was posted, cleared or withdrawn before it.
    fn begin_fence(&mut self);

    /// Returns whether the last fence has passed.
    fn has_passed_fence(&mut self) -> bool;

    /// Closes the lanes and stops the device for good. Returns whether the device has stopped.
    fn shut_down(&mut self) -> bool;
}
