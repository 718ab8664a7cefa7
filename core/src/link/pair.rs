//! Two links as one.

use super::{Incoming, Label, Lanes, Link, Source, Wants};
use crate::Error;

#[derive(Clone, Copy)]
pub(crate) enum Either<A, B> {
    First(A),
    Second(B),
}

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
    type Place = Either<A::Place, B::Place>;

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
    fn peek(&mut self, lane: usize) -> Result<Incoming<Self::Place>, Error> {
        fn wrap<P, Q>(frame: Incoming<P>, half: fn(P) -> Q) -> Incoming<Q> {
            Incoming { label: frame.label, len: frame.len, place: half(frame.place) }
        }
        match lane.checked_sub(self.0.lanes()) {
            None => Ok(wrap(self.0.peek(lane)?, Either::First)),
            Some(lane) => Ok(wrap(self.1.peek(lane)?, Either::Second)),
        }
    }

    #[inline]
    fn read(
        &self,
        lane: usize,
        place: Self::Place,
        offset: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        match place {
            Either::First(place) => self.0.read(lane, place, offset, buffer),
            Either::Second(place) => self.1.read(lane - self.0.lanes(), place, offset, buffer),
        }
    }

    #[inline]
    fn consume(&mut self, lane: usize, place: Self::Place) {
        match place {
            Either::First(place) => self.0.consume(lane, place),
            Either::Second(place) => self.1.consume(lane - self.0.lanes(), place),
        }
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
