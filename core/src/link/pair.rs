//! Two links as one.

use super::{Incoming, Label, Lanes, Link, Place, Source, Wants};
use crate::Error;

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

// `is_full` stays false: one half that is full must not hold up the other.
impl<A: Link, B: Link> Lanes for (A, B) {
    fn lanes(&self) -> usize {
        self.0.lanes() + self.1.lanes()
    }

    fn max_frame(&self, lane: usize) -> usize {
        route!(self.max_frame(lane))
    }

    fn progress(&mut self) {
        self.0.progress();
        self.1.progress();
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        route!(self.connect(lane))
    }

    fn reset(&mut self, lane: usize) -> u64 {
        route!(self.reset(lane))
    }

    fn is_gone(&self, lane: usize) -> Option<bool> {
        route!(self.is_gone(lane))
    }

    #[inline]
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

    #[inline]
    fn has_frame(&self, lane: usize) -> bool {
        route!(self.has_frame(lane))
    }

    #[inline]
    fn peek(&mut self, lane: usize) -> Result<Incoming, Error> {
        route!(self.peek(lane))
    }

    #[inline]
    fn read(
        &self,
        lane: usize,
        place: Place,
        offset: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        route!(self.read(lane, place, offset, buffer))
    }

    #[inline]
    fn consume(&mut self, lane: usize, place: Place) {
        route!(self.consume(lane, place));
    }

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
