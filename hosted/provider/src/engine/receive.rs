//! Receiving: what the program posts, and what peers send.
//!
//! A function that returns `None` has caught the peer breaking the protocol.

use lapwing::Error;
use lapwing::domain::{Endpoint as Lane, Message};

use super::matching::{Arrival, Body, Head, Receive};
use super::memory::Copied;
use super::protocol::{BODY, HEADER, Header, MAX_EAGER, OFFER, Offer, cost};
use super::traffic::Turn;
use super::transport::Core;
use super::{Entry, Envelope, MIN_CREDIT, Memory, Pattern, Request};
use crate::abi::*;
use crate::error::{Errno, Result};

/// A receive that waits for `len` bytes of a long message.
pub(super) struct Pull {
    receive: Receive,
    head: Head,
    len: usize,
}

/// The flags of an entry for a message.
#[inline(always)]
fn kind(envelope: Envelope) -> u64 {
    let kind = if envelope.tag.is_some() { FI_TAGGED } else { FI_MSG };
    FI_RECV | kind | envelope.data.map_or(0, |_| FI_REMOTE_CQ_DATA)
}

/// Reads the message in hand: from its `copy` if it came in fragments, or else from the link.
#[inline(always)]
fn read(core: &Core, copy: Option<&[u8]>, offset: usize, into: &mut [u8]) -> Copied {
    let Some(copy) = copy else { return core.read(offset, into) };
    into.copy_from_slice(copy.get(offset..offset + into.len()).ok_or(Error::OutOfRange)?);
    Ok(())
}

impl Turn<'_> {
    #[inline(always)]
    pub(super) fn receive(&mut self, pattern: Pattern, memory: Memory, request: Request) {
        let (matcher, receive) = (&mut self.traffic.matcher, Receive::new(request, memory));
        if matcher.has_unexpected(&pattern) {
            self.receive_late(pattern, receive);
        } else {
            matcher.post(pattern, receive);
        }
    }

    /// Gives a receive the unexpected messages that it takes, and posts what is left of it.
    #[inline(never)]
    fn receive_late(&mut self, pattern: Pattern, mut receive: Receive) {
        let mut first = 0;
        while let Some((index, head)) = self.traffic.matcher.find(&pattern, first)
            && let Some(arrival) = self.traffic.matcher.take(&pattern, index)
        {
            let Some(part) = receive.split(head.len, self.traffic.matcher.least_room) else {
                return self.deliver(receive, arrival);
            };
            self.deliver(part, arrival);
            first = index;
        }
        self.traffic.matcher.post(pattern, receive);
    }

    /// `FI_PEEK`, alone or with `FI_CLAIM` or `FI_DISCARD`.
    pub(super) fn peek(&mut self, pattern: Pattern, request: Request) -> Result {
        let matcher = &mut self.traffic.matcher;
        Errno::BUSY
            .unless(!request.has(FI_CLAIM) || !matcher.claimed.contains_key(&request.context))?;
        let Some((index, head)) = matcher.find(&pattern, 0) else {
            let (tag, result) = (pattern.tag.unwrap_or(0), Err(Errno::NOMSG));
            self.reporter().tell(Entry { tag, result, ..request.entry(FI_RECV | FI_TAGGED) });
            return Ok(());
        };
        if request.has(FI_CLAIM | FI_DISCARD)
            && let Some(arrival) = matcher.take(&pattern, index)
        {
            if request.has(FI_DISCARD) {
                self.discard(&arrival);
            } else {
                matcher.claimed.insert(request.context, arrival);
            }
        }
        self.describe(request, &head);
        Ok(())
    }

    /// `FI_CLAIM`, alone or with `FI_DISCARD`.
    pub(super) fn claim(&mut self, memory: Memory, request: Request) -> Result {
        let arrival = self.traffic.matcher.claimed.remove(&request.context).ok_or(Errno::INVAL)?;
        if request.has(FI_DISCARD) {
            self.discard(&arrival);
            self.describe(request, &arrival.head);
        } else {
            self.deliver(Receive::new(request, memory), arrival);
        }
        Ok(())
    }

    /// Only a receive that has no message yet can be cancelled.
    pub(super) fn cancel(&mut self, context: usize) {
        if let Some((Pattern { tag, .. }, receive)) = self.traffic.matcher.cancel(context) {
            let entry = receive.request.entry(kind(Envelope { tag, data: None }));
            let (flags, result) = (entry.flags | receive.release(), Err(Errno::CANCELED));
            self.reporter().complete(Entry { flags, tag: tag.unwrap_or(0), result, ..entry });
        }
    }

    #[inline(always)]
    fn entry(&mut self, request: Request, head: &Head) -> Entry {
        Entry {
            len: head.len,
            data: head.envelope.data.unwrap_or(0),
            tag: head.envelope.tag.unwrap_or(0),
            source: self.reporter().source(head.source),
            ..request.entry(kind(head.envelope))
        }
    }

    fn describe(&mut self, request: Request, head: &Head) {
        let entry = self.entry(request, head);
        self.reporter().tell(entry);
    }

    fn end_receive(&mut self, receive: Receive, head: &Head, result: Result) {
        let mut entry = self.entry(receive.request, head);
        entry.len = head.len.min(receive.memory.len());
        entry.overflow = (head.len - entry.len) as u32;
        entry.buffer = receive.memory.address();
        entry.result = result.and(Errno::TRUNC.unless(entry.overflow == 0));
        entry.flags |= receive.release();
        self.reporter().complete(entry);
    }

    fn deliver(&mut self, receive: Receive, arrival: Arrival) {
        self.forget(&arrival);
        match arrival.body {
            Body::Here(bytes) => {
                receive.memory.scatter(&bytes);
                self.end_receive(receive, &arrival.head, Ok(()));
            }
            Body::Offered(offer) => self.pull(receive, arrival.head, offer),
        }
    }

    fn discard(&mut self, arrival: &Arrival) {
        self.forget(arrival);
        if let Body::Offered(offer) = arrival.body {
            let nowhere = Receive::new(Request { context: 0, flags: FI_DISCARD }, Memory::NONE);
            self.pull(nowhere, arrival.head, offer);
        }
    }

    fn forget(&mut self, arrival: &Arrival) {
        self.traffic.unexpected -= u64::from(arrival.cost());
        self.refund(&arrival.head, arrival.cost());
    }

    /// Gives the sender of a message its credit back, a quarter of all at a time.
    #[inline(always)]
    fn refund(&mut self, head: &Head, cost: u32) {
        let (lane, batch) = (head.route.lane, self.traffic.settings.unexpected / 4);
        let Some(from) = self.traffic.connection(lane).filter(|from| from.route == head.route)
        else {
            return;
        };
        from.owed += cost;
        if from.owed >= batch {
            let credit = std::mem::take(&mut from.owed);
            from.allowed += credit;
            self.post_header(lane, Header::Credit(credit), None);
        }
    }

    /// Asks for as much of a long message as the receive holds.
    fn pull(&mut self, receive: Receive, head: Head, offer: Offer) {
        let (lane, len) = (head.route.lane, head.len.min(receive.memory.len()));
        let Some(from) = self.traffic.connection(lane).filter(|from| from.route == head.route)
        else {
            return self.end_pull(Pull { receive, head, len }, Err(Errno::CONNRESET));
        };
        from.pulls.push_back(Pull { receive, head, len });
        self.post_header(lane, Header::Pull(Offer { len: len as u32, ..offer }), None);
    }

    pub(super) fn end_pull(&mut self, Pull { receive, head, .. }: Pull, result: Result) {
        if !receive.request.has(FI_DISCARD) {
            self.end_receive(receive, &head, result);
        }
    }

    /// Takes a message of a peer, or a fragment of one.
    #[inline(always)]
    pub(super) fn take(&mut self, message: &Message) -> Option<()> {
        match message {
            Message { tag: BODY, .. } => self.take_body(message),
            Message { len, total, .. } if len == total => self.take_whole(message, None),
            _ => self.take_fragment(message),
        }
    }

    #[inline(never)]
    fn take_body(&mut self, message: &Message) -> Option<()> {
        let pulls = &mut self.traffic.connection(message.endpoint)?.pulls;
        let memory = &pulls.front().filter(|pull| pull.len == message.total)?.receive.memory;
        memory.fill(message.offset, message.len, |at, piece| self.core.read(at, piece)).ok()?;
        if let Some(pull) = pulls.pop_front_if(|_| message.is_last()) {
            self.end_pull(pull, Ok(()));
        }
        Some(())
    }

    /// A short message is matched only once it is whole, so that none is ever half unexpected.
    #[cold]
    fn take_fragment(&mut self, message: &Message) -> Option<()> {
        let assembly = &mut self.traffic.connection(message.endpoint)?.assembly;
        assembly.resize(Some(message.total).filter(|&total| total <= HEADER + MAX_EAGER)?, 0);
        self.core.read(0, &mut assembly[message.offset..][..message.len]).ok()?;
        if !message.is_last() {
            return Some(());
        }
        let copy = std::mem::take(assembly);
        self.take_whole(message, Some(&copy))
    }

    #[inline(always)]
    fn take_whole(&mut self, message: &Message, copy: Option<&[u8]>) -> Option<()> {
        let (lane, len, mut bytes) =
            (message.endpoint, message.total.checked_sub(HEADER)?, [0; HEADER]);
        read(self.core, copy, 0, &mut bytes).ok()?;
        let Header::Eager(envelope) = Header::decode(message.tag, bytes)? else {
            // A fragment that is deferred would be taken twice, and these are too short to have
            // any.
            return self.take_other(
                lane,
                Header::decode(message.tag, bytes).filter(|_| copy.is_none())?,
                len,
            );
        };
        let head = self.admit_message(
            lane,
            envelope,
            len,
            cost(Some(len).filter(|&len| len <= MAX_EAGER)?),
        )?;
        let Some((request, room)) = self.traffic.matcher.first(&head) else {
            return self.take_eager(head, copy);
        };
        read(self.core, copy, HEADER, room).ok()?;
        let buffer = room.as_ptr().expose_provenance();
        self.traffic.matcher.drop_first(&head);
        let entry = self.entry(request, &head);
        self.reporter().complete(Entry { buffer, ..entry });
        self.refund(&head, cost(len));
        Some(())
    }

    #[inline(never)]
    fn take_eager(&mut self, head: Head, copy: Option<&[u8]>) -> Option<()> {
        let Some(receive) = self.traffic.matcher.take_receive(&head) else {
            let mut payload = vec![0; head.len];
            read(self.core, copy, HEADER, &mut payload).ok()?;
            self.keep(Arrival { head, body: Body::Here(payload) });
            return Some(());
        };
        let copied =
            receive.memory.fill(0, head.len, |at, piece| read(self.core, copy, HEADER + at, piece));
        self.end_receive(receive, &head, copied.map_err(Errno::from));
        self.refund(&head, cost(head.len));
        Some(())
    }

    /// Takes a message's cost from its sender's credit.
    #[inline(always)]
    fn admit_message(
        &mut self,
        lane: Lane,
        envelope: Envelope,
        len: usize,
        cost: u32,
    ) -> Option<Head> {
        let from = self.traffic.connection(lane).filter(|from| from.is_greeted)?;
        from.allowed = from.allowed.checked_sub(cost)?;
        Some(Head { source: from.name, route: from.route, envelope, len })
    }

    fn keep(&mut self, arrival: Arrival) {
        self.traffic.unexpected += u64::from(arrival.cost());
        self.traffic.matcher.keep(arrival);
    }

    /// Acts on a header that `len` more bytes follow.
    #[inline(never)]
    fn take_other(&mut self, lane: Lane, header: Header, len: usize) -> Option<()> {
        let from = self.traffic.connection(lane)?;
        let was_greeted = std::mem::replace(&mut from.is_greeted, true);
        match (header, was_greeted, len) {
            (Header::Hello(credit), false, 0) => {
                from.credit = from.credit.checked_add(credit)?;
                from.reserve = credit / 4 + MIN_CREDIT / 4;
            }
            (Header::Credit(credit), true, 0) => from.credit = from.credit.checked_add(credit)?,
            (Header::Pull(offer), true, 0) => self.send_body(lane, offer)?,
            (Header::Long(envelope), true, OFFER) => {
                let mut bytes = [0; OFFER];
                self.core.read(HEADER, &mut bytes).ok()?;
                let offer = Offer::decode(bytes);
                let head = self.admit_message(lane, envelope, offer.len as usize, cost(0))?;
                if let Some(receive) = self.traffic.matcher.take_receive(&head) {
                    self.pull(receive, head, offer);
                    self.refund(&head, cost(0));
                } else {
                    self.keep(Arrival { head, body: Body::Offered(offer) });
                }
            }
            (Header::Wrote { data, len }, true, 0) => {
                let name = from.name;
                self.tell_of_write(name, data, len as usize);
            }
            _ => return None,
        }
        Some(())
    }
}
