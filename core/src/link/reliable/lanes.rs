//! The frames of a reliable link.

use super::flow::Flow;
use super::format::{Flags, OVERHEAD};
use super::timer::NEVER;
use super::{Lane, PACKETS, Reliable};
use crate::Error;
use crate::link::{self, Incoming, Label, Lanes, Place, Source, Wants};
use crate::port::{Wire, copy_prefix};

impl<'a, X: Wire, S: Lanes<Lane<'a>>> Reliable<'a, X, S> {
    #[inline]
    fn lane(&mut self, lane: usize) -> Result<&mut Lane<'a>, Error> {
        self.lanes.as_mut().get_mut(lane).ok_or(Error::OutOfRange)
    }

    #[inline]
    fn flow(&self, lane: usize) -> Option<&Flow<'a>> {
        self.lanes.as_ref().get(lane)?.flow.as_ref()
    }
}

impl<'a, X: Wire, S: Lanes<Lane<'a>>> link::Frames for Reliable<'a, X, S> {
    #[inline]
    fn lanes(&self) -> usize {
        self.lanes.as_ref().len()
    }

    #[inline]
    fn max_frame(&self, _: usize) -> usize {
        usize::from(self.outlet.mtu) - OVERHEAD
    }

    fn incarnation(&self) -> u32 {
        self.outlet.config.incarnation
    }

    fn claim(&mut self, lane: usize, has_endpoint: bool) -> Result<(), Error> {
        // The lane's next endpoint may be for another peer.
        if !has_endpoint {
            self.lane(lane)?.mismatch = None;
        }
        Ok(())
    }

    fn progress(&mut self, elapsed: u32) {
        self.outlet.is_polling = true;
        let lanes = Self::used(&mut self.lanes, self.unused);
        let flows = lanes.iter_mut().filter_map(|lane| lane.flow.as_mut());
        flows.for_each(|flow| flow.sender.path.tick(elapsed));
        self.outlet.entropy = super::echo::mix(self.outlet.entropy, elapsed);
        (0..PACKETS).try_for_each(|_| self.receive());
        self.check_wire();
        let lanes = Self::used(&mut self.lanes, self.unused);
        lanes.iter_mut().for_each(|lane| lane.expire(elapsed, &self.outlet));
    }

    fn conclude(&mut self) -> Option<u32> {
        self.send_all();
        self.outlet.is_polling = false;
        let lanes = Self::used(&mut self.lanes, self.unused);
        let delays = lanes.iter_mut().map(|lane| lane.schedule(&self.outlet));
        Some(delays.fold(NEVER, u32::min)).filter(|&delay| delay != NEVER)
    }

    fn hang_up(&mut self) {
        self.send_all();
        self.lanes.as_mut().iter_mut().for_each(Lane::close);
        self.send_all();
    }

    fn is_lingering(&self) -> bool {
        self.lanes.as_ref().iter().any(Lane::is_lingering)
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        self.use_lane(lane);
        let lane = self.lane(lane)?;
        lane.is_wanted = true;
        lane.status().map(drop)
    }

    fn reset(&mut self, lane: usize) -> u64 {
        let confirmed = self.lane(lane).map_or(0, |lane| lane.leave(Flags::empty()));
        self.send_now(lane);
        confirmed
    }

    #[inline]
    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Source) -> Result<(), Error> {
        self.has_room(lane, payload.capacity())?;
        let flow = self.lanes.as_mut().get_mut(lane).ok_or(Error::OutOfRange)?.status()?;
        flow.sender.push(label, payload, &mut self.outlet.pool, self.outlet.mtu.into())?;
        self.send_now(lane);
        Ok(())
    }

    #[inline]
    fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error> {
        let (max, share) = (self.max_frame(lane), self.outlet.share);
        if len > max {
            return Err(Error::TooBig { len, max });
        }
        let flow = self.lane(lane)?.status()?;
        if flow.ending.is_none() && flow.sender.has_room(len, share) {
            Ok(())
        } else {
            Err(flow.refusal())
        }
    }

    fn flush(&mut self, lane: usize) -> Result<(), Error> {
        let flow = self.lane(lane)?.status()?;
        if flow.sender.is_confirmed() {
            return Ok(());
        }
        flow.sender.flush();
        let error = flow.refusal();
        self.send_now(lane);
        Err(error)
    }

    #[inline]
    fn counts(&self, lane: usize) -> (u64, u64) {
        self.lanes.as_ref().get(lane).map_or((0, 0), Lane::counts)
    }

    #[inline]
    fn has_frame(&self, lane: usize) -> bool {
        self.flow(lane).is_some_and(|flow| flow.receiver.peek().is_some())
    }

    #[inline]
    fn peek(&mut self, lane: usize) -> Result<Incoming, Error> {
        let flow = self.lane(lane)?.status()?;
        flow.receiver.peek().ok_or_else(|| flow.refusal())
    }

    #[inline]
    fn read(
        &self,
        lane: usize,
        place: Place,
        offset: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        let bytes = self
            .flow(lane)
            .and_then(|flow| flow.receiver.bytes(place.payload + offset)?.get(..buffer.len()));
        bytes.map(|bytes| copy_prefix(buffer, bytes)).ok_or(Error::OutOfRange)
    }

    #[inline]
    fn consume(&mut self, lane: usize, _: Place) {
        let Some(Lane { flow: Some(flow), .. }) = self.lanes.as_mut().get_mut(lane) else { return };
        flow.receiver.consume(&mut self.outlet.pool);
        if flow.receiver.has_much_credit() {
            self.send_now(lane);
        }
    }

    #[inline]
    fn acknowledge(&mut self, lane: usize) {
        self.send_now(lane);
    }

    fn arm(&mut self, lane: usize, wants: Wants) -> bool {
        let share = self.outlet.share;
        let Ok(lane) = self.lane(lane) else { return false };
        let is_ready =
            lane.flow.as_ref().is_some_and(|Flow { sender, receiver, ending, .. }| {
                let has_ended = ending.is_some();
                (wants.frame && (has_ended || receiver.peek().is_some()))
                    || wants.room.is_some_and(|len| has_ended || sender.has_room(len, share))
                    || (wants.confirmation && (has_ended || sender.is_confirmed()))
            });
        !is_ready && !lane.has_news()
    }

    fn arm_progress(&mut self) -> bool {
        let lanes = self.lanes.as_ref();
        let has_packet = lanes.iter().any(Lane::has_packet);
        lanes.iter().all(Lane::is_scheduled) && self.arm_wire(has_packet)
    }
}
