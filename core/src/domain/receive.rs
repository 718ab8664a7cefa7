//! Receiving: into the handler, a lent buffer, or the caller's own.

use core::ops::DerefMut;

use super::engine::Engine;
use super::peer::{Peer, State};
use super::wire::{self, TOTAL_SIZE};
use super::{Domain, Endpoint, Event, Kept, Message, Task};
use crate::link::{Incoming, Link, Place};
use crate::port::{Buffer, check_range, copy_prefix};
use crate::scb::Pool;
use crate::{Error, Returned, Violation};

/// What the handler is being called for.
pub(super) struct Offer {
    pub(super) lane: usize,
    pub(super) subject: Subject,
    pub(super) deferred: bool,
}

pub(super) enum Subject {
    Piece(Piece),
    Work,
}

/// A frame of a message, checked against those before it.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    /// Where its bytes start.
    pub(super) place: Place,
    /// Where they lie in the message.
    pub(super) offset: u32,
    pub(super) len: u32,
    pub(super) total: u32,
    pub(super) tag: u16,
    /// They have come by DMA, and the frame that offers them stays until the last.
    pub(super) is_staged: bool,
}

impl Piece {
    #[inline(always)]
    fn message(&self, endpoint: Endpoint) -> Message {
        let (offset, len, total) = (self.offset as usize, self.len as usize, self.total as usize);
        Message { endpoint, tag: self.tag, offset, len, total }
    }

    #[inline(always)]
    fn is_last(&self) -> bool {
        self.offset + self.len == self.total
    }
}

impl<'a, L: Link, B> Domain<'a, L, B> {
    /// In a handler: fills `buffer` from `offset` of the message or fragment that it was given.
    ///
    /// A peer that lies can change the bytes between two reads, so read each once.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if the fragment ends first, or [`Error::Stale`] if there is none, or
    /// its epoch has just ended.
    #[inline(always)]
    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        let (lane, piece) = self.engine.offered()?;
        self.engine.read(lane, piece, offset, buffer)
    }

    /// In a handler: copies the message or fragment to an SCB, to be dropped later.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] if the pool has none to spare, which [defers](Self::defer) it, so that
    /// nothing is lost; [`Error::TooBig`] if it exceeds the pool's payloads; or as for
    /// [`read`](Self::read).
    pub fn keep(&mut self) -> Result<Kept<'a>, Error> {
        let engine = &mut self.engine;
        let ((lane, &piece), headroom) = (engine.offered()?, usize::from(engine.config.headroom));
        engine.parts.wait = Some(Pool::wake_on_release);
        let scb = engine.books.alloc_spare(headroom + piece.len as usize);
        if let Err(Error::WouldBlock) = scb {
            engine.books.statistics.waited += 1;
            self.defer();
        }
        let mut kept = Kept { scb: scb?, headroom };
        self.engine.read(
            lane,
            &piece,
            0,
            kept.bytes_mut().get_mut(headroom..).unwrap_or_default(),
        )?;
        Ok(kept)
    }

    /// In a handler: has the same message, fragment or work offered again in the next poll.
    ///
    /// This is the answer to a reply that would block. A domain may sleep on a deferred message
    /// until the link has room or a kept message is dropped; to wait for anything else,
    /// [`pause`](Self::pause) too.
    pub fn defer(&mut self) {
        if let Some(offer) = &mut self.engine.offer {
            offer.deferred = true;
        }
    }

    /// A handler for callers that want none: it leaves each message to
    /// [`recv`](Self::recv).
    pub fn hold(&mut self, event: Event) {
        if let Event::Connected(endpoint) | Event::Message(Message { endpoint, .. }) = event {
            self.defer();
            // The endpoint of an event exists.
            let _ = self.pause(endpoint);
        }
    }

    /// Lends `buffer` for the next message to begin on the endpoint, paused or not. Later polls
    /// fill it, and the completion hands it back. Several are filled in the order in which they
    /// came.
    ///
    /// If the message is longer, the completion says [`Error::BufferTooSmall`] and the message
    /// stays. So a handler can also look at a first fragment, lend a buffer that fits, and defer.
    ///
    /// # Errors
    /// See [the module](super#errors). The buffer comes back.
    pub fn lend(&mut self, endpoint: Endpoint, buffer: B, context: u64) -> Result<(), Returned<B>>
    where
        B: Buffer + DerefMut,
    {
        let opened = self.lane(endpoint).and_then(|(engine, peer)| {
            engine.admit_receiver(peer)?;
            Ok((engine.open_job(peer, Task::Receive, Some(context), 0)?, engine, peer))
        });
        let (scb, engine, peer) = match opened {
            Ok(opened) => opened,
            Err(error) => return Err(Returned { error, value: buffer }),
        };
        let job = engine.books.jobs.of(&scb);
        job.buffer = Some(buffer);
        job.allow_writes();
        peer.inbound.lent.push_back(scb);
        engine.parts.fill = Some(Engine::fill);
        engine.books.changed = true;
        Ok(())
    }

    /// Whether a frame seems to wait on the endpoint. This is cheap enough to spin on, and does
    /// none of the work of a poll.
    #[inline(always)]
    pub fn has_frame(&self, endpoint: Endpoint) -> bool {
        self.engine.link.has_frame(endpoint.lane())
    }

    /// Tells the peer now of every message taken, as each poll that serves the endpoint does.
    #[inline]
    pub fn acknowledge(&mut self, endpoint: Endpoint) {
        if let Ok((engine, _)) = self.lane(endpoint) {
            engine.link.acknowledge(endpoint.lane());
        }
    }

    /// Describes the next frame of a paused endpoint, and leaves it there.
    ///
    /// # Errors
    /// See [the module](super#errors).
    pub fn peek(&mut self, endpoint: Endpoint) -> Result<Message, Error> {
        let (engine, peer) = self.lane(endpoint)?;
        engine.pull(peer).map(|piece| piece.message(endpoint))
    }

    /// Copies the next message of a paused endpoint to `buffer`, and returns its tag and length.
    ///
    /// A message of several frames is put together in an SCB over several calls, so nothing is lost
    /// if the next call has another buffer. Once begun, it can only be finished here.
    ///
    /// # Errors
    /// [`Error::BufferTooSmall`], or [`Error::TooBig`] if the message is over one frame and exceeds
    /// the pool's payloads: it stays, and needs a [lent](Self::lend) buffer. See also
    /// [the module](super#errors).
    #[inline(always)]
    pub fn recv(&mut self, endpoint: Endpoint, buffer: &mut [u8]) -> Result<(u16, usize), Error> {
        let (lane, (engine, peer)) = (endpoint.lane(), self.lane(endpoint)?);
        let is_plain = peer.state == State::Connected && peer.inbound.is_idle();
        if !cfg!(small) && is_plain && engine.offer.is_none() {
            match engine.link.peek(lane) {
                Ok(Incoming { label, len, place }) => {
                    if let (wire::WHOLE, Some(buffer)) = (label.kind, buffer.get_mut(..len)) {
                        engine.link.read(lane, place, 0, buffer)?;
                        engine.consume(peer, place, true);
                        return Ok((label.tag, len));
                    }
                }
                Err(Error::WouldBlock) => return Err(Error::WouldBlock),
                Err(error) => return Err(engine.refuse(peer, error, false)),
            }
        }
        engine.recv_slowly(peer, buffer)
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    #[cold]
    #[inline(never)]
    fn recv_slowly(
        &mut self,
        peer: &mut Peer<'a>,
        buffer: &mut [u8],
    ) -> Result<(u16, usize), Error> {
        // Each turn takes a frame, and the message is no longer than an SCB.
        loop {
            let (lane, piece) = (peer.lane(), self.pull(peer)?);
            let Message { tag, offset, len, total, .. } = piece.message(peer.endpoint());
            let whole = buffer.get_mut(..total).ok_or(Error::BufferTooSmall { needed: total })?;
            if len == total {
                self.read(lane, &piece, 0, whole)?;
                self.take(peer, &piece);
                return Ok((tag, total));
            }
            let mut scb = match peer.inbound.assembly.take() {
                Some(scb) => scb,
                None if offset == 0 => self.open_job(peer, Task::Receive, None, total)?,
                // The handler has had the start of this message, and must be given the rest.
                None => return Err(Error::InUse),
            };
            let room = scb.payload_mut().get_mut(offset..offset + len).ok_or(Error::OutOfRange);
            let copied = room.and_then(|room| self.read(lane, &piece, 0, room));
            let copied = copied.map(|()| self.take(peer, &piece));
            if copied.is_ok() && piece.is_last() {
                copy_prefix(whole, &scb);
                self.books.release(peer, scb);
                return Ok((tag, total));
            }
            (peer.inbound.assembly, self.books.changed) = (Some(scb), true);
            copied?;
        }
    }

    fn admit_receiver(&mut self, peer: &mut Peer<'a>) -> Result<(), Error> {
        if peer.state == State::Down { self.admit(peer) } else { Ok(()) }
    }

    /// The next piece, for a caller that is not the handler.
    fn pull(&mut self, peer: &mut Peer<'a>) -> Result<Piece, Error> {
        let is_offered = self.offer.as_ref().is_some_and(|offer| offer.lane == peer.lane());
        self.admit_receiver(peer)?;
        if peer.state == State::Connecting || is_offered || peer.inbound.is_promised() {
            return Err(Error::WouldBlock);
        }
        for _ in 0..=self.config.quota.get() {
            match self.next_piece(peer) {
                Ok(Some(piece)) => return Ok(piece),
                Ok(None) => {}
                Err(Error::WouldBlock) => break,
                Err(error) => return Err(self.refuse(peer, error, false)),
            }
        }
        Err(Error::WouldBlock)
    }

    /// Checks the next frame. `None` if it needed nobody's attention, and has been consumed.
    #[cfg_attr(not(small), inline(always))]
    fn next_piece(&mut self, peer: &mut Peer<'a>) -> Result<Option<Piece>, Error> {
        let (lane, inbound) = (peer.lane(), &peer.inbound);
        let frame = match (self.link.peek(lane), peer.state, &peer.error) {
            (Err(Error::WouldBlock), State::Draining, Error::Unreachable) => {
                return Err(Error::Unreachable);
            }
            (frame, ..) => frame?,
        };
        let (place, offset, len, tag) =
            (frame.place, inbound.offset, frame.len as u32, frame.label.tag);
        let mut piece = Piece { place, offset, len, total: len, tag, is_staged: false };
        match frame.label.kind {
            wire::WHOLE if offset == 0 => return Ok(Some(piece)),
            wire::FIRST if offset == 0 && frame.len > TOTAL_SIZE => {
                let mut total = [0; TOTAL_SIZE];
                self.link.read(lane, place, 0, &mut total)?;
                (piece.len, piece.total) = (len - TOTAL_SIZE as u32, u32::from_le_bytes(total));
                piece.place.payload += TOTAL_SIZE;
            }
            wire::MORE if offset != 0 && len != 0 => {
                (piece.total, piece.tag) = (inbound.total, inbound.tag)
            }
            wire::OFFER if self.link.is_direct(lane) => return self.take_offer(peer, &frame),
            _ => return self.take_other(peer, &frame).map(|()| None),
        }
        // The offset is 0, or has been checked against this total.
        if piece.len > piece.total - offset {
            Err(Violation::Fragment.into())
        } else {
            Ok(Some(piece))
        }
    }

    /// Acts on a frame that is no part of a message, and consumes it.
    #[cfg_attr(not(small), inline(never))]
    fn take_other(&mut self, peer: &mut Peer<'a>, frame: &Incoming) -> Result<(), Error> {
        if frame.label.kind != wire::ALIVE {
            let part = match frame.label.kind {
                wire::PUT..=wire::ATOMIC => self.parts.take_request,
                wire::DATA | wire::DONE => self.parts.take_reply,
                _ => return Err(Violation::Fragment.into()),
            };
            part.ok_or(Violation::Access)?(self, peer, frame)?;
        }
        self.consume(peer, frame.place, false);
        Ok(())
    }

    #[inline(always)]
    fn offered(&self) -> Result<(usize, &Piece), Error> {
        match &self.offer {
            Some(Offer { lane, subject: Subject::Piece(piece), .. }) => Ok((*lane, piece)),
            _ => Err(Error::Stale),
        }
    }

    #[inline(always)]
    fn read(
        &self,
        lane: usize,
        piece: &Piece,
        offset: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        check_range(offset, buffer.len(), piece.len as usize)?;
        self.link.read(lane, piece.place, offset, buffer)
    }

    #[cfg_attr(not(small), inline(always))]
    pub(super) fn consume(&mut self, peer: &mut Peer<'a>, place: Place, ends_message: bool) {
        self.link.consume(peer.lane(), place);
        self.books.statistics.received += u64::from(ends_message);
        (peer.heard, peer.inbound.held_back) = (true, false);
        self.heat(peer);
        peer.inbound.is_fetching &= !L::HAS_DEVICE;
    }

    #[cfg_attr(not(small), inline(always))]
    fn take(&mut self, peer: &mut Peer<'a>, piece: &Piece) {
        if L::HAS_DEVICE && piece.is_staged && !piece.is_last() {
            (peer.heard, peer.inbound.held_back) = (true, false);
        } else {
            self.consume(peer, piece.place, piece.is_last());
        }
        let offset = if piece.is_last() { 0 } else { piece.offset + piece.len };
        (peer.inbound.offset, peer.inbound.total, peer.inbound.tag) =
            (offset, piece.total, piece.tag);
    }

    /// Delivers the next frame, or returns the message that the handler is to be offered.
    #[cfg_attr(not(small), inline(always))]
    #[cfg_attr(small, inline(never))]
    pub(super) fn offer_next(&mut self, peer: &mut Peer<'a>) -> Result<Option<Message>, Error> {
        let Some(piece) = self.next_piece(peer)? else { return Ok(None) };
        if peer.inbound.is_promised()
            && let Some(fill) = self.parts.fill
        {
            return fill(self, peer, &piece).map(|()| None);
        }
        if peer.paused || peer.inbound.assembly.is_some() {
            self.hold_back(peer);
            return Err(Error::WouldBlock);
        }
        self.offer =
            Some(Offer { lane: peer.lane(), subject: Subject::Piece(piece), deferred: false });
        Ok(Some(piece.message(peer.endpoint())))
    }

    /// Takes the piece that was offered, unless the handler has deferred it or ended the epoch.
    /// Returns whether it has.
    #[inline(always)]
    pub(super) fn end_offer(&mut self, peer: &mut Peer<'a>) -> bool {
        let Some(Offer { subject: Subject::Piece(piece), deferred, .. }) = self.offer.take() else {
            return false;
        };
        if deferred {
            self.hold_back(peer)
        } else {
            self.take(peer, &piece)
        }
        !deferred
    }

    #[inline]
    fn hold_back(&mut self, peer: &mut Peer<'a>) {
        self.books.changed |= !core::mem::replace(&mut peer.inbound.held_back, true);
    }

    /// Copies a piece to the first lent buffer, or hands that back if it is too small.
    fn fill(&mut self, peer: &mut Peer<'a>, piece: &Piece) -> Result<(), Error> {
        let Message { tag, offset, len, total, .. } = piece.message(peer.endpoint());
        let scb = peer.inbound.lent.pop_front().ok_or(Error::Stale)?;
        let job = self.books.jobs.of(&scb);
        (job.tag, job.len) = (tag, piece.total);
        let room = job.room().and_then(|room| room.get_mut(..total)?.get_mut(offset..offset + len));
        let room = room.ok_or(Error::BufferTooSmall { needed: total });
        let result = room.and_then(|room| self.link.read(peer.lane(), piece.place, 0, room));
        let result = result.map(|()| self.take(peer, piece));

        peer.inbound.filling = result.is_ok() && !piece.is_last();
        if peer.inbound.filling {
            peer.inbound.lent.push_front(scb);
        } else {
            self.complete(peer, scb, result);
        }
        Ok(())
    }
}
