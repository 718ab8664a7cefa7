//! Put, get and atomic operations, on the side whose poll carries them out.
//!
//! A peer has at most [`MAX_ACCESSES`] under way, and each lane has room for that many replies. So
//! a request is always taken at once, and two sides whose links are full of requests both go on.

use heapless::Deque;

use super::Domain;
use super::peer::State;
use super::wire::{self, MAX_FRAGMENT, RANGE_SIZE};
use crate::bat::{Access, Remote};
use crate::link::{Incoming, Label, Link, MAX_ACCESSES};
use crate::{Error, Refusal, Violation};

/// What is left of a range that a peer has asked for.
#[derive(Clone, Copy)]
pub(super) struct Range {
    remote: Remote,
    len: u32,
}

impl Range {
    /// What is left after `len` bytes more, which the caller has checked.
    fn after(self, len: usize) -> Self {
        let remote = self.remote.key.at(self.remote.address.wrapping_add(len as u64));
        Self { remote, len: self.len - len as u32 }
    }
}

/// A put whose bytes are still coming, and its outcome so far.
pub(super) type Put = (Range, Result<(), Refusal>);

#[derive(Clone, Copy)]
enum Reply {
    Done(Result<u64, Refusal>),
    Data(Range),
}

/// The replies that a lane owes.
#[derive(Default)]
pub(super) struct Replies {
    queue: Deque<Reply, MAX_ACCESSES>,
    /// The lane's count of frames after the last one that was a reply.
    frames: u64,
    /// One has found no room while other frames did. They wait until it has gone.
    pub(super) have_turn: bool,
}

impl<L: Link, B> Domain<'_, L, B> {
    /// Acts on a frame that is no part of a message.
    #[inline(never)]
    pub(super) fn take_access(&mut self, lane: usize, frame: Incoming) -> Result<(), Error> {
        let peer = self.books.peers.get_mut(lane).ok_or(Error::Stale)?;
        let is_connected = peer.state == State::Connected;
        let reply = match (frame.label.kind, peer.inbound.put.take()) {
            (wire::DATA | wire::DONE, put) => {
                peer.inbound.put = put;
                // The accesses of a peer that has gone have failed already.
                return if is_connected { self.take_reply(lane, frame) } else { Ok(()) };
            }
            (wire::PUT, None) if frame.len >= RANGE_SIZE => {
                let head = Incoming { len: RANGE_SIZE, ..frame };
                let (remote, len) = wire::decode_range(self.read_exactly(lane, head)?);
                self.take_put(lane, frame, RANGE_SIZE, (Range { remote, len }, Ok(())))?
            }
            (wire::PUT_MORE, Some(put)) => self.take_put(lane, frame, 0, put)?,
            (wire::GET, None) => {
                let (remote, len) = wire::decode_range(self.read_exactly(lane, frame)?);
                Some(Reply::Data(Range { remote, len }))
            }
            (wire::ATOMIC, None) => {
                let request = wire::decode_atomic(frame.label.tag, self.read_exactly(lane, frame)?);
                let (remote, atomic) = request.ok_or(Violation::Access)?;
                Some(Reply::Done(self.regions.apply(remote, atomic)))
            }
            (wire::PUT..=wire::ATOMIC, _) => return Err(Violation::Access.into()),
            _ => return Err(Violation::Fragment.into()),
        };
        self.books.changed = true;
        match (reply, self.books.peers.get_mut(lane)) {
            (Some(reply), Some(peer)) if is_connected => {
                peer.outbound.replies.queue.push_back(reply).or(Err(Violation::Access.into()))
            }
            _ => Ok(()),
        }
    }

    /// The bytes of a frame that must have `N`.
    pub(super) fn read_exactly<const N: usize>(
        &self,
        lane: usize,
        frame: Incoming,
    ) -> Result<[u8; N], Error> {
        let mut bytes = [0; N];
        if frame.len != N {
            return Err(Violation::Access.into());
        }
        self.link.read(lane, frame.place, 0, &mut bytes).map(|()| bytes)
    }

    /// Stores the bytes of `frame` from `start` on. Returns the reply if they end the put.
    fn take_put(
        &mut self,
        lane: usize,
        frame: Incoming,
        start: usize,
        (range, outcome): Put,
    ) -> Result<Option<Reply>, Error> {
        let len = frame.len - start;
        if len > range.len as usize {
            return Err(Violation::Access.into());
        }
        // All that is left is checked each time, so a put that is refused writes nothing.
        let mut span = outcome
            .and_then(|()| self.regions.resolve(range.remote, range.len as usize, Access::WRITE));
        let rest = range.after(len);
        if let Ok(span) = &mut span {
            span.fill(len, |at, room| self.link.read(lane, frame.place, start + at, room))?;
            if rest.len == 0 {
                span.count();
            }
        }
        let outcome = span.map(drop);
        let inbound = &mut self.books.peers.get_mut(lane).ok_or(Error::Stale)?.inbound;
        inbound.put = (rest.len > 0).then_some((rest, outcome));
        Ok((rest.len == 0).then_some(Reply::Done(outcome.map(|()| 0))))
    }

    /// Sends up to a quota of frames for the replies that the lane owes.
    #[inline]
    pub(super) fn reply(&mut self, lane: usize) {
        if self.books.peers.get(lane).is_some_and(|peer| !peer.outbound.replies.queue.is_empty()) {
            self.link.batch(true);
            let outcome = (0..self.config.quota.get()).try_for_each(|_| self.reply_once(lane));
            self.link.batch(false);
            outcome.unwrap_or_else(|error| self.trouble(lane, error, true));
        }
    }

    #[inline(never)]
    fn reply_once(&mut self, lane: usize) -> Result<(), Error> {
        let outbound = &mut self.books.peers.get_mut(lane).ok_or(Error::Stale)?.outbound;
        let reply = *outbound.replies.queue.front().ok_or(Error::WouldBlock)?;
        let (frames, most) =
            (self.link.counts(lane).0, self.link.max_frame(lane).min(MAX_FRAGMENT));
        // The frames of a message stay together, so that messages can be counted.
        if outbound.partial.is_some() {
            outbound.replies.have_turn = true;
            return Err(Error::WouldBlock);
        }
        let mut send = |kind: u16, tag: u16, mut bytes: &[u8]| {
            let sent = self.link.send(lane, Label { kind, tag }, &mut bytes);
            sent.inspect_err(|_| {
                outbound.want_room(bytes.len());
                outbound.replies.have_turn |= frames > outbound.replies.frames;
            })
        };
        let mut done = |result: Result<u64, Refusal>| {
            let (tag, value) = (Refusal::encode(result.map(drop)), result.unwrap_or(0));
            send(wire::DONE, tag, &value.to_le_bytes()).map(|()| None)
        };
        let rest = match reply {
            Reply::Done(result) => done(result)?,
            Reply::Data(range) => {
                match self.regions.resolve(range.remote, range.len as usize, Access::READ) {
                    Ok(span) if range.len > 0 => {
                        let len = span.lend(most, |bytes| send(wire::DATA, 0, bytes))?;
                        Some(range.after(len)).filter(|rest| rest.len > 0)
                    }
                    span => done(span.map(|_| 0))?,
                }
            }
        };
        let replies = &mut outbound.replies;
        match (rest, replies.queue.front_mut()) {
            (Some(rest), Some(reply)) => *reply = Reply::Data(rest),
            _ => _ = replies.queue.pop_front(),
        }
        (replies.frames, replies.have_turn) = (frames + 1, false);
        outbound.overhead += 1;
        self.books.changed = true;
        Ok(())
    }
}
