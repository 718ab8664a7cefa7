//! A link of shared-memory channels.

use core::marker::PhantomData;

use super::{Editable, Frames, Incoming, Label, Lanes, Link, Offload, Place, Source, Wants};
use crate::Error;
use crate::channel::Channel;
use crate::port::{Doorbell, NoDoorbell, Window};
use crate::ring::{Consume, Inlet, Outlet, Produce};

/// A link with a lane for each of its channels, which are in an array, a slice or a `Vec`; or for
/// each of its [`Slots`], if channels come and go.
#[derive(Debug)]
pub struct Shm<W: Window, D: Doorbell = NoDoorbell, S = [Channel<W, D>; 1]> {
    channels: S,
    incarnation: u32,
    item: PhantomData<fn() -> Channel<W, D>>,
}

/// The lanes of a link from [`Shm::with_slots`].
#[derive(Debug)]
pub struct Slots<S> {
    slots: S,
}

/// The channels of an [`Shm`] link, by lane: any [`Lanes`] of channels, or [`Slots`].
#[expect(clippy::len_without_is_empty, reason = "it is a bound, and not a collection to use")]
pub trait ChannelTable<W: Window, D: Doorbell> {
    /// Whether a lane can be waiting for its channel.
    const HAS_GAPS: bool;

    /// The number of lanes.
    fn len(&self) -> usize;
    /// The channel of a lane, if it has one.
    fn get(&self, lane: usize) -> Option<&Channel<W, D>>;
    /// The channel of a lane, to use.
    fn get_mut(&mut self, lane: usize) -> Option<&mut Channel<W, D>>;
}

impl<W: Window, D: Doorbell, S> ChannelTable<W, D> for S
where
    S: Lanes<Channel<W, D>>,
{
    const HAS_GAPS: bool = false;

    #[inline(always)]
    fn len(&self) -> usize {
        self.as_ref().len()
    }

    #[inline(always)]
    fn get(&self, lane: usize) -> Option<&Channel<W, D>> {
        self.as_ref().get(lane)
    }

    #[inline(always)]
    fn get_mut(&mut self, lane: usize) -> Option<&mut Channel<W, D>> {
        self.as_mut().get_mut(lane)
    }
}

impl<W: Window, D: Doorbell, S> ChannelTable<W, D> for Slots<S>
where
    S: Lanes<Option<Channel<W, D>>>,
{
    const HAS_GAPS: bool = true;

    #[inline(always)]
    fn len(&self) -> usize {
        self.slots.as_ref().len()
    }

    #[inline(always)]
    fn get(&self, lane: usize) -> Option<&Channel<W, D>> {
        self.slots.as_ref().get(lane)?.as_ref()
    }

    #[inline(always)]
    fn get_mut(&mut self, lane: usize) -> Option<&mut Channel<W, D>> {
        self.slots.as_mut().get_mut(lane)?.as_mut()
    }
}

impl<W: Window, D: Doorbell, S: Lanes<Channel<W, D>>> Shm<W, D, S> {
    /// A link on `channels`, which have carried no message yet.
    ///
    /// Its incarnation, by which a domain refuses the [keys](crate::bat::Key) of an earlier one,
    /// comes from a count of starts in the shared memory.
    pub fn new(channels: S) -> Self {
        let ids = channels.as_ref().iter().map(Channel::id);
        Self { incarnation: ids.fold(0, u32::wrapping_add), channels, item: PhantomData }
    }

    /// Sets the incarnation, for memory that loses its contents when this side restarts: to a
    /// random number, or a boot counter.
    #[must_use]
    pub fn with_incarnation(self, incarnation: u32) -> Self {
        Self { incarnation, ..self }
    }

    /// The channels, by lane.
    #[inline(always)]
    pub fn channels(&self) -> &[Channel<W, D>] {
        self.channels.as_ref()
    }
}

impl<W: Window, D: Doorbell, S: Lanes<Option<Channel<W, D>>>> Shm<W, D, Slots<S>> {
    /// A link with a lane for each of `slots`, in an array, a slice or a `Vec`. The endpoint of an
    /// empty one waits for a channel as it would for a peer, and until then no frame fits it.
    ///
    /// `incarnation` must differ from that of this side's earlier links: a random number, or a boot
    /// counter. [`Domain::link_mut`](crate::domain::Domain::link_mut) has an example.
    pub fn with_slots(slots: S, incarnation: u32) -> Self {
        Self { channels: Slots { slots }, incarnation, item: PhantomData }
    }

    /// The slots, by lane. Put in only channels that have carried no message, and destroy a lane's
    /// endpoint before taking its channel out.
    pub fn slots_mut(&mut self) -> &mut [Option<Channel<W, D>>] {
        self.channels.slots.as_mut()
    }
}

impl<W: Window, D: Doorbell, S: ChannelTable<W, D>> Shm<W, D, S> {
    /// The doorbell of each channel that the link has now.
    pub fn doorbells(&self) -> impl Iterator<Item = &D> {
        (0..self.channels.len()).filter_map(|lane| self.channels.get(lane)).map(Channel::doorbell)
    }

    #[inline(always)]
    fn channel(&mut self, lane: usize) -> Result<&mut Channel<W, D>, Error> {
        self.channels.get_mut(lane).ok_or(if S::HAS_GAPS {
            Error::NotConnected
        } else {
            Error::OutOfRange
        })
    }
}

impl<W: Window, D: Doorbell, S: ChannelTable<W, D>> Link for Shm<W, D, S> {}

impl<W: Window, D: Doorbell, S: ChannelTable<W, D>> Editable for Shm<W, D, S> {}

impl<W: Window, D: Doorbell, S> Offload for Shm<W, D, S> {}

impl<W: Window, D: Doorbell, S: ChannelTable<W, D>> Frames for Shm<W, D, S> {
    #[inline]
    fn lanes(&self) -> usize {
        self.channels.len()
    }

    #[inline]
    fn max_frame(&self, lane: usize) -> usize {
        self.channels.get(lane).map_or(0, Produce::max_payload)
    }

    fn incarnation(&self) -> u32 {
        self.incarnation
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        self.channel(lane)?.poll().map(drop)
    }

    fn reset(&mut self, lane: usize) -> u64 {
        self.channel(lane).map_or(0, Channel::reset)
    }

    fn is_gone(&mut self, lane: usize) -> Option<bool> {
        self.channels.get(lane)?.doorbell().peer_is_gone()
    }

    #[cfg_attr(not(small), inline(always))]
    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Source) -> Result<(), Error> {
        let (channel, tag) =
            (self.channel(lane)?, u32::from(label.kind) << 16 | u32::from(label.tag));
        if let Some(bytes) = payload.as_slice() {
            return channel.send(tag, bytes);
        }
        if let Some((front, rest)) = payload.as_pair()
            && channel.send_plain(tag, front, rest)?
        {
            return Ok(());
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
        self.channels.get(lane).map_or((0, 0), |channel| (channel.sent(), channel.confirmed()))
    }

    #[inline(always)]
    fn has_frame(&self, lane: usize) -> bool {
        self.channels.get(lane).is_some_and(Consume::has_message)
    }

    #[inline(always)]
    fn peek(&mut self, lane: usize) -> Result<Incoming, Error> {
        let frame = self.channel(lane)?.recv_frame()?;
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
        let channel = self.channels.get(lane).ok_or(Error::OutOfRange)?;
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
        self.channels.get_mut(lane).is_none_or(|channel| {
            (!wants.frame || channel.arm_recv())
                && wants.room.is_none_or(|len| channel.arm_send(len))
                && (!wants.confirmation || channel.arm_flush())
        })
    }
}
