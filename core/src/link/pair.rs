//! Two links as one.

use core::ptr::NonNull;

use super::{Editable, Frames, Incoming, Label, Link, Offload, Place, Source, Transfer, Wants};
use crate::bat::{Entry, Key, Remote};
use crate::{Error, Refusal};

/// Calls a method on the half that has the lane.
macro_rules! route {
    ($pair:ident.$method:ident($lane:ident $(, $argument:expr)*)) => {
        match $lane.checked_sub($pair.0.lanes()) {
            None => $pair.0.$method($lane $(, $argument)*),
            Some(lane) => $pair.1.$method(lane $(, $argument)*),
        }
    };
}

impl<A: Link, B: Link> Link for (A, B) {}

impl<A: Editable, B: Editable> Editable for (A, B) {}

// `is_full` stays false: one half that is full must not hold up the other.
impl<A: Link, B: Link> Frames for (A, B) {
    #[inline]
    fn lanes(&self) -> usize {
        self.0.lanes() + self.1.lanes()
    }

    fn max_frame(&self, lane: usize) -> usize {
        route!(self.max_frame(lane))
    }

    fn incarnation(&self) -> u32 {
        self.0.incarnation().wrapping_add(self.1.incarnation())
    }

    fn claim(&mut self, lane: usize, has_endpoint: bool) -> Result<(), Error> {
        route!(self.claim(lane, has_endpoint))
    }

    fn progress(&mut self, elapsed: u32) {
        self.0.progress(elapsed);
        self.1.progress(elapsed);
    }

    fn conclude(&mut self) -> Option<u32> {
        self.0.conclude().into_iter().chain(self.1.conclude()).min()
    }

    fn hang_up(&mut self) {
        self.0.hang_up();
        self.1.hang_up();
    }

    fn is_lingering(&self) -> bool {
        self.0.is_lingering() || self.1.is_lingering()
    }

    fn take_news(&mut self) -> bool {
        self.0.take_news() | self.1.take_news()
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        route!(self.connect(lane))
    }

    fn reset(&mut self, lane: usize) -> u64 {
        route!(self.reset(lane))
    }

    fn is_gone(&mut self, lane: usize) -> Option<bool> {
        route!(self.is_gone(lane))
    }

    #[cfg_attr(not(small), inline(always))]
    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Source) -> Result<(), Error> {
        route!(self.send(lane, label, payload))
    }

    fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error> {
        route!(self.has_room(lane, len))
    }

    fn flush(&mut self, lane: usize) -> Result<(), Error> {
        route!(self.flush(lane))
    }

    fn counts(&self, lane: usize) -> (u64, u64) {
        route!(self.counts(lane))
    }

    #[cfg_attr(not(small), inline(always))]
    fn has_frame(&self, lane: usize) -> bool {
        route!(self.has_frame(lane))
    }

    #[cfg_attr(not(small), inline(always))]
    fn peek(&mut self, lane: usize) -> Result<Incoming, Error> {
        route!(self.peek(lane))
    }

    #[cfg_attr(not(small), inline(always))]
    fn read(
        &self,
        lane: usize,
        place: Place,
        offset: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        route!(self.read(lane, place, offset, buffer))
    }

    #[cfg_attr(not(small), inline(always))]
    fn consume(&mut self, lane: usize, place: Place) {
        route!(self.consume(lane, place));
    }

    #[inline]
    fn acknowledge(&mut self, lane: usize) {
        route!(self.acknowledge(lane));
    }

    fn arm(&mut self, lane: usize, wants: Wants) -> bool {
        route!(self.arm(lane, wants))
    }

    fn arm_progress(&mut self) -> bool {
        self.0.arm_progress() && self.1.arm_progress()
    }
}

impl<A: Link, B: Link> Offload for (A, B) {
    const HAS_DEVICE: bool = A::HAS_DEVICE || B::HAS_DEVICE;

    fn regions(&self) -> usize {
        self.0.regions().min(self.1.regions())
    }

    /// Memory counts as mapped only if every device reaches it.
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64> {
        let (first, second) = (self.0.translate(memory), self.1.translate(memory));
        if A::HAS_DEVICE && B::HAS_DEVICE { first.and(second) } else { first.or(second) }
    }

    fn publish(&mut self, index: usize, slot: Option<(Key, Entry, NonNull<[u8]>)>) {
        self.0.publish(index, slot);
        self.1.publish(index, slot);
    }

    fn writes(&self, index: usize) -> u32 {
        self.0.writes(index).wrapping_add(self.1.writes(index))
    }

    fn take_writes(&mut self) -> bool {
        self.0.take_writes() | self.1.take_writes()
    }

    fn watch_writes(&mut self, watch: bool) {
        self.0.watch_writes(watch);
        self.1.watch_writes(watch);
    }

    fn is_direct(&self, lane: usize) -> bool {
        route!(self.is_direct(lane))
    }

    fn post(&mut self, lane: usize, remote: Remote, transfer: Transfer<'_>) -> Result<(), Error> {
        route!(self.post(lane, remote, transfer))
    }

    fn finished(&mut self, lane: usize) -> Option<Result<u64, Refusal>> {
        route!(self.finished(lane))
    }

    fn offer(
        &mut self,
        lane: usize,
        label: Label,
        head: &[u8],
        memory: NonNull<[u8]>,
    ) -> Result<(), Error> {
        route!(self.offer(lane, label, head, memory))
    }

    fn withdraw(&mut self, lane: usize) {
        route!(self.withdraw(lane));
    }

    fn fetch(&mut self, lane: usize, from: Remote, into: NonNull<[u8]>) -> Result<(), Error> {
        route!(self.fetch(lane, from, into))
    }

    fn has_fetched(&self, lane: usize) -> bool {
        route!(self.has_fetched(lane))
    }

    fn stage(&mut self, lane: usize, from: Remote, len: usize) -> Result<Place, Error> {
        route!(self.stage(lane, from, len))
    }

    fn batch(&mut self, is_open: bool) {
        self.0.batch(is_open);
        self.1.batch(is_open);
    }

    fn begin_fence(&mut self) {
        self.0.begin_fence();
        self.1.begin_fence();
    }

    fn has_passed_fence(&mut self) -> bool {
        self.0.has_passed_fence() & self.1.has_passed_fence()
    }

    fn shut(&mut self) -> bool {
        self.0.shut() & self.1.shut()
    }
}
