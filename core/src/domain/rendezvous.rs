//! Long messages that the receiver gets by DMA.
//!
//! The sender's one frame offers its buffer. The receiver consumes that frame only when it has all
//! the bytes, so the frame's confirmation is the message's, and nothing needs to be sent back.

use core::ptr::NonNull;

use super::engine::Engine;
use super::job::Job;
use super::peer::{Peer, State};
use super::receive::Piece;
use super::wire::{self, OFFER_SIZE};
use crate::bat::Key;
use crate::bytes::Reader;
use crate::link::{Incoming, Label, Link};
use crate::port::Buffer;
use crate::{Error, Violation};

impl<B: Buffer> Job<B> {
    /// Sends the frame that offers the buffer.
    pub(super) fn offer(&mut self, link: &mut impl Link) -> Result<(), Error> {
        let memory = NonNull::from(self.buffer.as_deref().unwrap_or_default());
        let label = Label { kind: wire::OFFER, tag: self.tag };
        link.offer(self.endpoint.lane(), label, &self.len.to_le_bytes(), memory)?;
        (self.offset, self.is_exposed) = (self.len, true);
        Ok(())
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// The next piece of the message that `frame` offers; `None` once it has all gone straight to a
    /// lent buffer.
    #[inline(never)]
    pub(super) fn take_offer(
        &mut self,
        peer: &mut Peer<'a>,
        frame: &Incoming,
    ) -> Result<Option<Piece>, Error> {
        let (lane, tag) = (peer.lane(), frame.label.tag);
        let bytes: [u8; OFFER_SIZE] = self.read_exactly(lane, frame)?;
        let mut bytes = Reader::new(&bytes);
        let (total, key) = (bytes.u32(), Key::from_bits(bytes.u64()));
        let offset = peer.inbound.offset;
        if peer.state == State::Draining {
            // The bytes have gone with the peer.
            return Err(peer.error);
        }
        if offset >= total || (offset > 0 && total != peer.inbound.total) {
            return Err(Violation::Fragment.into());
        }
        peer.inbound.is_fetching = true;
        if offset == 0
            && let Some(scb) = peer.inbound.lent.pop_front()
        {
            let job = self.books.jobs.of(&scb);
            let step = fetch(&mut self.link, lane, job, (tag, total, key));
            let is_exposed = job.is_exposed;
            let inbound = &mut peer.inbound;
            // The frame has a taker now, so the end of its fetch must keep this side awake.
            (inbound.filling, inbound.held_back) = (is_exposed, false);
            if step.is_ok() {
                self.consume(peer, frame.place, true);
                self.complete(peer, scb, Ok(()));
                return Ok(None);
            }
            inbound.lent.push_front(scb);
            if step != Err(Error::Unmapped) {
                return step.map(|()| None);
            }
        }
        let left = (total - offset) as usize;
        let place = self.link.stage(lane, key.at(offset.into()), left)?;
        let len = left.min(self.link.max_frame(lane)) as u32;
        Ok(Some(Piece { place, offset, len, total, tag, is_staged: true }))
    }
}

/// Has the device fill the buffer of `job`. [`Error::Unmapped`] if it cannot.
fn fetch<B>(
    link: &mut impl Link,
    lane: usize,
    job: &mut Job<B>,
    (tag, total, key): (u16, u32, Key),
) -> Result<(), Error> {
    if !job.is_exposed {
        let room = job.room().and_then(|room| room.get_mut(..total as usize));
        link.fetch(lane, key.at(0), room.ok_or(Error::Unmapped)?.into())?;
        (job.tag, job.len) = (tag, total);
    }
    job.is_exposed = !link.has_fetched(lane);
    if job.is_exposed { Err(Error::WouldBlock) } else { Ok(()) }
}
