//! Put, get and atomic operations, on the side whose poll carries them out.
//!
//! A peer has at most [`MAX_ACCESSES`] under way, and each lane has room for that many replies. So
//! a request is always taken at once, and two sides whose links are full of requests both go on.

use heapless::Deque;

use super::engine::Engine;
use super::peer::{Peer, State};
use super::wire::{self, MAX_FRAGMENT, RANGE_SIZE};
use crate::bat::{Access, Key, Remote};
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

/// A put whose bytes are still coming, unless none are left.
pub(super) struct Put {
    left: Range,
    /// Whether it has been refused, and why.
    is_refused: bool,
    refusal: Refusal,
}

impl Put {
    pub(super) const NONE: Self = Self {
        left: Range { remote: Key::fixed(0).at(0), len: 0 },
        is_refused: false,
        refusal: Refusal::Key,
    };
}

#[derive(Clone, Copy)]
enum Reply {
    Done(Result<u64, Refusal>),
    Data(Range),
}

/// The replies that a lane owes.
pub(super) struct Replies {
    queue: Deque<Reply, MAX_ACCESSES>,
    /// The lane's count of frames after the last one that was a reply.
    frames: u64,
    /// One has found no room while other frames did. They wait until it has gone.
    pub(super) have_turn: bool,
}

impl Replies {
    pub(super) const NONE: Self = Self { queue: Deque::new(), frames: 0, have_turn: false };

    #[inline]
    pub(super) fn are_owed(&self) -> bool {
        !self.queue.is_empty()
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// Acts on a frame of a peer's access.
    pub(super) fn take_request(
        &mut self,
        peer: &mut Peer<'a>,
        frame: &Incoming,
    ) -> Result<(), Error> {
        let lane = peer.lane();
        let reply = match (frame.label.kind, peer.inbound.put.left.len) {
            (wire::PUT, 0) if frame.len >= RANGE_SIZE => {
                let head = Incoming { len: RANGE_SIZE, ..*frame };
                let (remote, len) = wire::decode_range(self.read_exactly(lane, &head)?);
                peer.inbound.put = Put { left: Range { remote, len }, ..Put::NONE };
                self.take_put(peer, frame, RANGE_SIZE)?
            }
            (wire::PUT_MORE, 1..) => self.take_put(peer, frame, 0)?,
            (wire::GET, 0) => {
                let (remote, len) = wire::decode_range(self.read_exactly(lane, frame)?);
                Some(Reply::Data(Range { remote, len }))
            }
            (wire::ATOMIC, 0) => {
                let request = wire::decode_atomic(frame.label.tag, self.read_exactly(lane, frame)?);
                let (remote, atomic) = request.ok_or(Violation::Access)?;
                Some(Reply::Done(self.regions.apply(remote, atomic)))
            }
            _ => return Err(Violation::Access.into()),
        };
        self.books.changed = true;
        match reply.filter(|_| peer.state == State::Connected) {
            Some(reply) => {
                peer.outbound.replies.queue.push_back(reply).or(Err(Violation::Access.into()))
            }
            None => Ok(()),
        }
    }

    /// The bytes of a frame that must have `N`.
    pub(super) fn read_exactly<const N: usize>(
        &self,
        lane: usize,
        frame: &Incoming,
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
        peer: &mut Peer<'a>,
        frame: &Incoming,
        start: usize,
    ) -> Result<Option<Reply>, Error> {
        let (lane, len) = (peer.lane(), frame.len - start);
        let Put { left: range, is_refused, refusal } = peer.inbound.put;
        if len > range.len as usize {
            return Err(Violation::Access.into());
        }
        // All that is left is checked each time, so a put that is refused writes nothing.
        let mut span = match is_refused {
            true => Err(refusal),
            false => self.regions.resolve(range.remote, range.len as usize, Access::WRITE),
        };
        let rest = range.after(len);
        if let Ok(span) = &mut span {
            span.fill(len, |at, room| self.link.read(lane, frame.place, start + at, room))?;
            if rest.len == 0 {
                span.count();
            }
        }
        let outcome = span.map(drop);
        let (is_refused, refusal) = (outcome.is_err(), outcome.err().unwrap_or(refusal));
        peer.inbound.put = Put { left: rest, is_refused, refusal };
        Ok((rest.len == 0).then_some(Reply::Done(outcome.map(|()| 0))))
    }

    /// Sends up to a quota of frames for the replies that the lane owes.
    pub(super) fn reply(&mut self, peer: &mut Peer<'a>) {
        self.link.batch(true);
        let outcome = (0..self.config.quota.get()).try_for_each(|_| self.reply_once(peer));
        self.link.batch(false);
        outcome.unwrap_or_else(|error| self.trouble(peer, &error, true));
    }

    fn reply_once(&mut self, peer: &mut Peer<'a>) -> Result<(), Error> {
        let (lane, outbound) = (peer.lane(), &mut peer.outbound);
        let reply = *outbound.replies.queue.front().ok_or(Error::WouldBlock)?;
        let (frames, most) =
            (self.link.counts(lane).0, self.link.max_frame(lane).min(MAX_FRAGMENT));
        // The frames of a message stay together, so that messages can be counted.
        if outbound.partial.is_some() {
            outbound.replies.have_turn = true;
            return Err(Error::WouldBlock);
        }
        let mut send = |kind: u16, tag: u16, bytes: &[u8]| {
            let sent = self.link.send(lane, Label { kind, tag }, &mut (&[][..], bytes));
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
                        self.books.statistics.answered += u64::from(len == range.len as usize);
                        Some(range.after(len)).filter(|rest| rest.len > 0)
                    }
                    span => {
                        let outcome = span.map(|_| 0);
                        done(outcome).inspect(|_| {
                            self.books.statistics.answered += u64::from(outcome.is_ok())
                        })?
                    }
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
