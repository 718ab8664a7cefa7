//! A link of shared-memory channels.

use core::marker::PhantomData;

use super::{Incoming, Label, Lanes, Link, Offload, Place, Source, Wants};
use crate::Error;
use crate::channel::Channel;
use crate::port::{Doorbell, NoDoorbell, Window};
use crate::ring::{Consume, Inlet, Outlet, Produce};

/// A link with a lane for each of its channels, which are in an array, a slice or a `Vec`.
#[derive(Debug)]
pub struct Shm<W: Window, D: Doorbell = NoDoorbell, S = [Channel<W, D>; 1]> {
    channels: S,
    item: PhantomData<fn() -> Channel<W, D>>,
}

impl<W: Window, D: Doorbell, S: AsRef<[Channel<W, D>]> + AsMut<[Channel<W, D>]>> Shm<W, D, S> {
    /// A link on `channels`, which have carried no message yet.
    pub fn new(channels: S) -> Self {
        Self { channels, item: PhantomData }
    }

    /// The channels, by lane.
    #[inline(always)]
    pub fn channels(&self) -> &[Channel<W, D>] {
        self.channels.as_ref()
    }

    #[inline(always)]
    fn channel(&mut self, lane: usize) -> Result<&mut Channel<W, D>, Error> {
        self.channels.as_mut().get_mut(lane).ok_or(Error::OutOfRange)
    }
}

impl<W: Window, D: Doorbell, S: AsRef<[Channel<W, D>]> + AsMut<[Channel<W, D>]>> Link
    for Shm<W, D, S>
{
}

impl<W: Window, D: Doorbell, S> Offload for Shm<W, D, S> {}

impl<W: Window, D: Doorbell, S: AsRef<[Channel<W, D>]> + AsMut<[Channel<W, D>]>> Lanes
    for Shm<W, D, S>
{
    #[inline]
    fn lanes(&self) -> usize {
        self.channels().len()
    }

    #[inline]
    fn max_frame(&self, lane: usize) -> usize {
        self.channels().get(lane).map_or(0, Produce::max_payload)
    }

    fn incarnation(&self) -> u32 {
        // Each id grows with every start.
        self.channels().iter().fold(0, |sum: u32, channel| sum.wrapping_add(channel.id()))
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        self.channel(lane)?.poll().map(drop)
    }

    fn reset(&mut self, lane: usize) -> u64 {
        self.channel(lane).map_or(0, Channel::reset)
    }

    fn is_gone(&mut self, lane: usize) -> Option<bool> {
        self.channels().get(lane)?.doorbell().peer_is_gone()
    }

    #[cfg_attr(not(small), inline(always))]
    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Source) -> Result<(), Error> {
        let (channel, tag) =
            (self.channel(lane)?, u32::from(label.kind) << 16 | u32::from(label.tag));
        if let Some(bytes) = payload.as_slice() {
            return channel.send(tag, bytes);
        }
        let mut reservation = channel.reserve(payload.capacity())?;
        let len = payload.pack(&mut reservation)?;
        reservation.commit(tag, len)
    }

    fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error> {
        self.channel(lane)?.reserve(len).map(drop)
    }

    fn flush(&mut self, lane: usize) -> Result<(), Error> {
        self.channel(lane)?.flush()
    }

    fn counts(&self, lane: usize) -> (u64, u64) {
        self.channels().get(lane).map_or((0, 0), |channel| (channel.sent(), channel.confirmed()))
    }

    #[inline(always)]
    fn has_frame(&self, lane: usize) -> bool {
        self.channels().get(lane).is_some_and(Consume::has_message)
    }

    #[inline(always)]
    fn peek(&mut self, lane: usize) -> Result<Incoming, Error> {
        let frame = self.channel(lane)?.recv()?;
        let label = Label { kind: (frame.tag() >> 16) as u16, tag: frame.tag() as u16 };
        let (len, entry) = (frame.len(), frame.into_entry());
        Ok(Incoming { label, len, place: Place { payload: entry.payload, next: entry.next } })
    }

    #[inline(always)]
    fn read(
        &self,
        lane: usize,
        place: Place,
        offset: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        let channel = self.channels().get(lane).ok_or(Error::OutOfRange)?;
        Ok(channel.producer().end.window.read(place.payload + offset, buffer)?)
    }

    #[inline(always)]
    fn consume(&mut self, lane: usize, place: Place) {
        if let Ok(channel) = self.channel(lane) {
            channel.consumer_mut().take(place.next);
        }
    }

    #[inline]
    fn acknowledge(&mut self, lane: usize) {
        if let Ok(channel) = self.channel(lane) {
            channel.acknowledge();
        }
    }

    fn arm(&mut self, lane: usize, wants: Wants) -> bool {
        self.channel(lane).is_ok_and(|channel| {
            (!wants.frame || channel.arm_recv())
                && wants.room.is_none_or(|len| channel.arm_send(len))
                && (!wants.confirmation || channel.arm_flush())
        })
    }
}
