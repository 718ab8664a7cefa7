//! Receiving: into the handler, a lent buffer, or the caller's own.

use core::ops::DerefMut;

use super::job::Job;
use super::peer::State;
use super::wire::{self, TOTAL_SIZE};
use super::{Domain, Endpoint, Event, Kept, Message, Task};
use crate::link::{Incoming, Link, Place};
use crate::port::{Buffer, check_range, copy_prefix};
use crate::{Error, Violation};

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
    message: Message,
    place: Place,
    /// Where its bytes start in the frame.
    start: usize,
    /// They have come by DMA, and the frame that offers them stays until the last.
    is_staged: bool,
}

impl Piece {
    pub(super) fn staged(message: Message, place: Place) -> Self {
        Self { message, place, start: 0, is_staged: true }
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
        self.read_piece(self.offered()?, offset, buffer)
    }

    /// In a handler: copies the message or fragment to an SCB, to be dropped later.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] if the pool has none to spare, which [defers](Self::defer) it, so that
    /// nothing is lost; [`Error::TooBig`] if it exceeds the pool's payloads; or as for
    /// [`read`](Self::read).
    pub fn keep(&mut self) -> Result<Kept<'a>, Error> {
        let (piece, headroom) = (self.offered()?, usize::from(self.config.headroom));
        let scb = self.books.alloc_spare(headroom + piece.message.len);
        if let Err(Error::WouldBlock) = scb {
            self.books.statistics.waited += 1;
            self.defer();
        }
        let mut kept = Kept { scb: scb?, headroom };
        self.read_piece(piece, 0, kept.bytes_mut().get_mut(headroom..).unwrap_or_default())?;
        Ok(kept)
    }

    /// In a handler: has the same message, fragment or work offered again in the next poll.
    ///
    /// This is the answer to a reply that would block. A domain may sleep on a deferred message
    /// until an SCB is freed; to wait for anything else, [`pause`](Self::pause) too.
    pub fn defer(&mut self) {
        self.offer.iter_mut().for_each(|offer| offer.deferred = true);
    }

    /// A handler for callers that want none: it leaves each message to
    /// [`try_recv`](Self::try_recv).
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
    pub fn lend(&mut self, endpoint: Endpoint, buffer: B, context: u64) -> Result<(), (Error, B)>
    where
        B: Buffer + DerefMut,
    {
        let job = Job::new(endpoint, Task::Receive, Some(context)).writable();
        let job = self.admit_receiver(endpoint).map(|_| job);
        let (_, scb) = self.books.open_with(job, buffer)?;
        if let Ok(peer) = self.peer(endpoint) {
            peer.inbound.lent.push_back(scb);
        }
        self.books.changed = true;
        Ok(())
    }

    /// Whether a frame seems to wait on the endpoint. This is cheap enough to spin on, and does
    /// none of the work of a poll.
    #[inline(always)]
    pub fn has_frame(&self, endpoint: Endpoint) -> bool {
        self.link.has_frame(endpoint.lane())
    }

    /// Tells the peer now of every message taken, as each poll does.
    #[inline]
    pub fn acknowledge(&mut self, endpoint: Endpoint) {
        if self.peer(endpoint).is_ok() {
            self.link.acknowledge(endpoint.lane());
        }
    }

    /// Describes the next frame of a paused endpoint, and leaves it there.
    ///
    /// # Errors
    /// See [the module](super#errors).
    pub fn peek(&mut self, endpoint: Endpoint) -> Result<Message, Error> {
        self.pull(endpoint).map(|piece| piece.message)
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
    pub fn try_recv(
        &mut self,
        endpoint: Endpoint,
        buffer: &mut [u8],
    ) -> Result<(u16, usize), Error> {
        let (lane, is_busy) = (endpoint.lane(), self.offer.is_some());
        let peer = self.peer(endpoint)?;
        if peer.state == State::Connected && peer.inbound.is_idle() && !is_busy {
            match self.link.peek(lane) {
                Ok(Incoming { label, len, place }) => {
                    if let (wire::WHOLE, Some(buffer)) = (label.kind, buffer.get_mut(..len)) {
                        self.link.read(lane, place, 0, buffer)?;
                        self.consume(lane, place, true);
                        return Ok((label.tag, len));
                    }
                }
                Err(Error::WouldBlock) => return Err(Error::WouldBlock),
                Err(error) => return Err(self.refuse(endpoint, error, false)),
            }
        }
        self.recv_slowly(endpoint, buffer)
    }

    #[cold]
    #[inline(never)]
    fn recv_slowly(
        &mut self,
        endpoint: Endpoint,
        buffer: &mut [u8],
    ) -> Result<(u16, usize), Error> {
        // Each turn takes a frame, and the message is no longer than an SCB.
        loop {
            let piece = self.pull(endpoint)?;
            let Message { tag, offset, len, total, .. } = piece.message;
            let whole = buffer.get_mut(..total).ok_or(Error::BufferTooSmall { needed: total })?;
            if len == total {
                self.read_piece(piece, 0, whole)?;
                self.take(piece);
                return Ok((tag, total));
            }
            let mut scb = match self.peer(endpoint)?.inbound.assembly.take() {
                Some(scb) => scb,
                None if offset == 0 => {
                    self.books.open(Job::new(endpoint, Task::Receive, None), total)?
                }
                // The handler has had the start of this message, and must be given the rest.
                None => return Err(Error::InUse),
            };
            let room = scb.payload_mut().get_mut(offset..offset + len).ok_or(Error::OutOfRange);
            let copied =
                room.and_then(|room| self.read_piece(piece, 0, room)).map(|()| self.take(piece));
            if copied.is_ok() && piece.message.is_last() {
                copy_prefix(whole, &scb);
                self.books.retire(scb);
                return Ok((tag, total));
            }
            self.peer(endpoint)?.inbound.assembly = Some(scb);
            self.books.changed = true;
            copied?;
        }
    }

    fn admit_receiver(&mut self, endpoint: Endpoint) -> Result<State, Error> {
        match self.peer(endpoint)?.state {
            State::Down => self.admit(endpoint),
            state => Ok(state),
        }
    }

    /// The next piece, for a caller that is not the handler.
    fn pull(&mut self, endpoint: Endpoint) -> Result<Piece, Error> {
        let is_offered = self.offer.as_ref().is_some_and(|offer| offer.lane == endpoint.lane());
        if self.admit_receiver(endpoint)? == State::Connecting
            || is_offered
            || self.peer(endpoint)?.inbound.is_promised()
        {
            return Err(Error::WouldBlock);
        }
        let mut pieces = (0..=self.config.quota.get()).map(|_| self.next_piece(endpoint));
        match pieces.find_map(Result::transpose).unwrap_or(Err(Error::WouldBlock)) {
            Err(error) if error != Error::WouldBlock => Err(self.refuse(endpoint, error, false)),
            piece => piece,
        }
    }

    /// Checks the next frame. `None` if it needed nobody's attention, and has been consumed.
    #[inline]
    fn next_piece(&mut self, endpoint: Endpoint) -> Result<Option<Piece>, Error> {
        let lane = endpoint.lane();
        let frame = self.link.peek(lane);
        let peer = self.peer(endpoint)?;
        let frame @ Incoming { label, len, place } = match (frame, peer.state, peer.error) {
            (Err(Error::WouldBlock), State::Draining, Some(Error::Unreachable)) => {
                return Err(Error::Unreachable);
            }
            (frame, ..) => frame?,
        };
        let (offset, total, tag) =
            (peer.inbound.offset as usize, peer.inbound.total as usize, peer.inbound.tag);
        let (message, start) = match label.kind {
            wire::WHOLE if offset == 0 => {
                (Message { endpoint, tag: label.tag, offset, len, total: len }, 0)
            }
            wire::FIRST if offset == 0 && len > TOTAL_SIZE => {
                let mut total = [0; TOTAL_SIZE];
                self.link.read(lane, place, 0, &mut total)?;
                let total = u32::from_le_bytes(total) as usize;
                (
                    Message { endpoint, tag: label.tag, offset, len: len - TOTAL_SIZE, total },
                    TOTAL_SIZE,
                )
            }
            wire::MORE if offset != 0 && len != 0 => {
                (Message { endpoint, tag, offset, len, total }, 0)
            }
            wire::OFFER if self.link.is_direct(lane) => return self.take_offer(endpoint, frame),
            kind => {
                if kind != wire::ALIVE {
                    self.take_access(lane, frame)?;
                }
                self.consume(lane, place, false);
                return Ok(None);
            }
        };
        check_range(message.offset, message.len, message.total).or(Err(Violation::Fragment))?;
        Ok(Some(Piece { message, place, start, is_staged: false }))
    }

    #[inline(always)]
    fn offered(&self) -> Result<Piece, Error> {
        match self.offer {
            Some(Offer { subject: Subject::Piece(piece), .. }) => Ok(piece),
            _ => Err(Error::Stale),
        }
    }

    #[inline(always)]
    fn read_piece(&self, piece: Piece, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        check_range(offset, buffer.len(), piece.message.len)?;
        self.link.read(piece.message.endpoint.lane(), piece.place, piece.start + offset, buffer)
    }

    #[inline(always)]
    pub(super) fn consume(&mut self, lane: usize, place: Place, ends_message: bool) {
        self.link.consume(lane, place);
        self.books.statistics.received += u64::from(ends_message);
        if let Some(peer) = self.books.peers.get_mut(lane) {
            (peer.heard, peer.inbound.held_back) = (true, false);
            peer.inbound.is_fetching &= !L::HAS_DEVICE;
        }
    }

    #[inline]
    fn take(&mut self, Piece { message, place, is_staged, .. }: Piece) {
        if !(L::HAS_DEVICE && is_staged) || message.is_last() {
            self.consume(message.endpoint.lane(), place, message.is_last());
        }
        if let Ok(peer) = self.peer(message.endpoint) {
            (peer.heard, peer.inbound.held_back) = (true, false);
            let offset = if message.is_last() { 0 } else { message.offset + message.len };
            (peer.inbound.offset, peer.inbound.total, peer.inbound.tag) =
                (offset as u32, message.total as u32, message.tag);
        }
    }

    /// Delivers up to a quota of frames, and returns why it stopped.
    #[inline]
    pub(super) fn deliver(
        &mut self,
        endpoint: Endpoint,
        handler: &mut impl FnMut(&mut Self, Event),
    ) -> Result<(), Error> {
        for _ in 0..self.config.quota.get() {
            let Some(piece) = self.next_piece(endpoint)? else { continue };
            let peer = self.peer(endpoint)?;
            let inbound = &peer.inbound;
            let is_taken = if inbound.is_promised() {
                self.fill(piece)?;
                continue;
            } else if peer.paused || inbound.assembly.is_some() {
                false
            } else {
                self.offer = Some(Offer {
                    lane: endpoint.lane(),
                    subject: Subject::Piece(piece),
                    deferred: false,
                });
                handler(self, Event::Message(piece.message));
                // The offer is gone if the handler has ended the epoch.
                let Some(offer) = self.offer.take() else { break };
                !offer.deferred
            };
            if !is_taken {
                let is_news =
                    !core::mem::replace(&mut self.peer(endpoint)?.inbound.held_back, true);
                self.books.changed |= is_news;
                break;
            }
            self.take(piece);
        }
        Ok(())
    }

    /// Copies a piece to the first lent buffer, or hands that back if it is too small.
    fn fill(&mut self, piece: Piece) -> Result<(), Error> {
        let Message { endpoint, tag, offset, len, total } = piece.message;
        let scb = self.peer(endpoint)?.inbound.lent.pop_front().ok_or(Error::Stale)?;
        let job = self.books.job(&scb).ok_or(Error::Stale)?;
        (job.tag, job.len) = (tag, total as u32);
        let room = job.room().and_then(|room| room.get_mut(..total)?.get_mut(offset..offset + len));
        let room = room.ok_or(Error::BufferTooSmall { needed: total });
        let result =
            room.and_then(|room| self.link.read(endpoint.lane(), piece.place, piece.start, room));
        let result = result.map(|()| self.take(piece));

        let inbound = &mut self.peer(endpoint)?.inbound;
        inbound.filling = result.is_ok() && !piece.message.is_last();
        if inbound.filling {
            inbound.lent.push_front(scb);
        } else {
            self.books.complete(scb, result);
        }
        Ok(())
    }
}
