//! A pair of links as one link, whose lanes are those of the first and then those of the second.

use core::ptr::NonNull;

use super::dma::{DmaEngine, Internal, Kind, Transfer};
use super::frame::{Frame, Label};
use super::interface::{Backlog, Editable, Interest, Link, Presence};
use super::payload::Payload;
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

impl<A: Editable, B: Editable> Editable for (A, B) {}

// `is_full` stays false: one half that is full must not hold up the other.
impl<A: Link, B: Link> Link for (A, B) {
    fn max_frame(&self, lane: usize) -> usize {
        route!(self.max_frame(lane))
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        route!(self.connect(lane))
    }

    fn reset(&mut self, lane: usize) -> u64 {
        route!(self.reset(lane))
    }

    fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error> {
        route!(self.has_room(lane, len))
    }

    #[inline(always)]
    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Payload) -> Result<(), Error> {
        route!(self.send(lane, label, payload))
    }

    fn confirmed(&self, lane: usize) -> u64 {
        route!(self.confirmed(lane))
    }

    #[inline(always)]
    fn peek(&mut self, lane: usize) -> Result<Frame, Error> {
        route!(self.peek(lane))
    }

    #[inline(always)]
    fn read(
        &self,
        lane: usize,
        frame: &Frame,
        offset: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        route!(self.read(lane, frame, offset, buffer))
    }

    #[inline(always)]
    fn consume(&mut self, lane: usize, frame: &Frame) {
        route!(self.consume(lane, frame));
    }

    #[inline]
    fn lanes(&self) -> usize {
        self.0.lanes() + self.1.lanes()
    }

    fn peek_after(&mut self, lane: usize, previous: &Frame) -> Result<Frame, Error> {
        route!(self.peek_after(lane, previous))
    }

    #[inline(always)]
    fn has_frame(&self, lane: usize) -> bool {
        route!(self.has_frame(lane))
    }

    #[inline]
    fn acknowledge(&mut self, lane: usize) {
        route!(self.acknowledge(lane));
    }

    fn acknowledge_now(&mut self, lane: usize) {
        route!(self.acknowledge_now(lane));
    }

    fn request_confirmation(&mut self, lane: usize) -> Result<(), Error> {
        route!(self.request_confirmation(lane))
    }

    fn backlog(&self, lane: usize) -> Backlog {
        route!(self.backlog(lane))
    }

    fn probe(&mut self, lane: usize) -> Result<Presence, Error> {
        route!(self.probe(lane))
    }

    fn begin_poll(&mut self, elapsed_micros: u32) -> bool {
        self.0.begin_poll(elapsed_micros) | self.1.begin_poll(elapsed_micros)
    }

    fn end_poll(&mut self) -> Option<u32> {
        self.0.end_poll().into_iter().chain(self.1.end_poll()).min()
    }

    fn arm(&mut self, lane: usize, interest: &Interest) -> bool {
        route!(self.arm(lane, interest))
    }

    fn arm_poll(&mut self) -> bool {
        self.0.arm_poll() && self.1.arm_poll()
    }

    fn open_lane(&mut self, lane: usize) -> Result<(), Error> {
        route!(self.open_lane(lane))
    }

    fn close_lane(&mut self, lane: usize) {
        route!(self.close_lane(lane));
    }

    fn hang_up(&mut self) {
        self.0.hang_up();
        self.1.hang_up();
    }

    fn is_lingering(&self) -> bool {
        self.0.is_lingering() || self.1.is_lingering()
    }

    fn incarnation(&self) -> Option<u32> {
        [self.0.incarnation(), self.1.incarnation()].into_iter().flatten().reduce(u32::wrapping_add)
    }

    #[inline(always)]
    fn kind(internal: Internal) -> Kind {
        A::kind(internal).followed_by(B::kind(internal))
    }

    #[inline(always)]
    fn dma(&mut self, internal: Internal) -> Option<&mut dyn DmaEngine> {
        if Self::kind(internal).has_dma() { Some(self) } else { None }
    }
}

/// Returns the DMA engines of the halves that have one.
fn engines(pair: &mut (impl Link, impl Link)) -> impl Iterator<Item = &mut dyn DmaEngine> {
    [pair.0.dma(Internal), pair.1.dma(Internal)].into_iter().flatten()
}

/// Returns the DMA engine of the half that has `lane`, and the lane's number within that half.
fn engine_of(
    pair: &mut (impl Link, impl Link),
    lane: usize,
) -> Result<(&mut dyn DmaEngine, usize), Error> {
    let (engine, lane) = match lane.checked_sub(pair.0.lanes()) {
        None => (pair.0.dma(Internal), lane),
        Some(lane) => (pair.1.dma(Internal), lane),
    };
    Ok((engine.ok_or(Error::Unmapped)?, lane))
}

impl<A: Link, B: Link> DmaEngine for (A, B) {
    fn serves(&mut self, lane: usize) -> bool {
        engine_of(self, lane).is_ok_and(|(engine, lane)| engine.serves(lane))
    }

    /// Memory counts as mapped only if every device reaches it.
    fn translate(&mut self, memory: NonNull<[u8]>) -> Option<u64> {
        engines(self).map(|engine| engine.translate(memory)).reduce(Option::and)?
    }

    fn max_regions(&mut self) -> usize {
        engines(self).map(|engine| engine.max_regions()).fold(usize::MAX, usize::min)
    }

    fn publish_region(&mut self, index: usize, slot: Option<(Key, Entry, NonNull<[u8]>)>) {
        engines(self).for_each(|engine| engine.publish_region(index, slot));
    }

    fn write_count(&mut self, index: usize) -> u32 {
        engines(self).map(|engine| engine.write_count(index)).fold(0, u32::wrapping_add)
    }

    fn take_writes(&mut self) -> bool {
        engines(self).fold(false, |any, engine| any | engine.take_writes())
    }

    fn wake_on_writes(&mut self, wakes: bool) {
        engines(self).for_each(|engine| engine.wake_on_writes(wakes));
    }

    fn post(&mut self, lane: usize, remote: Remote, transfer: Transfer<'_>) -> Result<(), Error> {
        let (engine, lane) = engine_of(self, lane)?;
        engine.post(lane, remote, transfer)
    }

    fn take_result(&mut self, lane: usize) -> Option<Result<u64, Refusal>> {
        let (engine, lane) = engine_of(self, lane).ok()?;
        engine.take_result(lane)
    }

    fn advertise(
        &mut self,
        lane: usize,
        label: Label,
        head: &[u8],
        memory: NonNull<[u8]>,
    ) -> Result<(), Error> {
        let (engine, lane) = engine_of(self, lane)?;
        engine.advertise(lane, label, head, memory)
    }

    fn withdraw_adverts(&mut self, lane: usize) {
        if let Ok((engine, lane)) = engine_of(self, lane) {
            engine.withdraw_adverts(lane);
        }
    }

    fn fetch(&mut self, lane: usize, from: Remote, into: NonNull<[u8]>) -> Result<(), Error> {
        let (engine, lane) = engine_of(self, lane)?;
        engine.fetch(lane, from, into)
    }

    fn has_fetched(&mut self, lane: usize) -> bool {
        engine_of(self, lane).is_ok_and(|(engine, lane)| engine.has_fetched(lane))
    }

    fn stage(&mut self, lane: usize, from: Remote, len: usize) -> Result<Frame, Error> {
        let (engine, lane) = engine_of(self, lane)?;
        engine.stage(lane, from, len)
    }

    fn set_batching(&mut self, is_batching: bool) {
        engines(self).for_each(|engine| engine.set_batching(is_batching));
    }

    fn begin_fence(&mut self) {
        engines(self).for_each(|engine| engine.begin_fence());
    }

    fn has_passed_fence(&mut self) -> bool {
        engines(self).fold(true, |all, engine| all & engine.has_passed_fence())
    }

    fn shut_down(&mut self) -> bool {
        engines(self).fold(true, |all, engine| all & engine.shut_down())
    }
}
