//! Sending: the program's messages, and the provider's own.

use lapwing::domain::{Completion, Endpoint as Lane};
use lapwing::{Error, Returned};

use super::connect::{Connection, Route};
use super::memory::Bytes;
use super::protocol::{self, BODY, Header, MAX_EAGER, Offer, cost};
use super::traffic::Turn;
use super::{Entry, Envelope, MAX_MESSAGE, Memory, Request};
use crate::abi::*;
use crate::error::{Errno, Result};

/// How many operations an endpoint can have under way, long messages without a receive included.
const MAX_OPERATIONS: usize = 1 << 20;
/// The context of a message that ends no operation.
const NO_OPERATION: u64 = u64::MAX;

/// A send, read or write that has not completed.
pub(super) struct Operation {
    pub(super) entry: Entry,
    pub(super) stage: Stage,
}

pub(super) enum Stage {
    /// It ends with Lapwing's completion.
    Last,
    /// A long message that waits for its receive.
    Offered { lane: Lane, bytes: Bytes, is_injected: bool },
    /// A read into a copy, for memory in several parts.
    Scatter(Memory),
    /// A write of which the peer's program is to hear next.
    Announce(Route, u64),
}

impl Operation {
    pub(super) fn is_offered_on(&self, lane: Lane) -> bool {
        matches!(self.stage, Stage::Offered { lane: own, .. } if own == lane)
    }

    /// Whether the program takes it for sent, though its bytes are still here.
    pub(super) fn is_injected(&self) -> bool {
        matches!(self.stage, Stage::Offered { is_injected: true, .. })
    }
}

/// A message of the provider's own, which cannot be refused.
pub(super) struct Outgoing {
    tag: u16,
    bytes: Bytes,
    pub(super) operation: Option<usize>,
}

impl Turn<'_> {
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        to: u64,
        envelope: Envelope,
        memory: &Memory,
        request: Request,
    ) -> Result {
        let (len, connection) = (memory.len(), self.admit(to, memory.len())?);
        let is_long =
            len > MAX_EAGER || request.has(FI_MATCH_COMPLETE) || connection.is_short_of(len);
        let (lane, cost) = (connection.route.lane, cost(if is_long { 0 } else { len }));
        let credit = connection.credit.checked_sub(cost).ok_or(Errno::AGAIN)?;
        let kind = if envelope.tag.is_some() { FI_TAGGED } else { FI_MSG };
        if is_long {
            self.offer_long(lane, envelope, memory, request, FI_SEND | kind)?;
        } else {
            self.send_eager(lane, envelope, memory, request, FI_SEND | kind)?;
        }
        self.traffic.count(lane, len);
        self.traffic.connection(lane).ok_or(Errno::AGAIN).map(|to| to.credit = credit)
    }

    /// Returns the connection for an operation of `len` bytes, if that can begin now.
    #[inline(always)]
    pub(super) fn admit(&mut self, to: u64, len: usize) -> Result<&mut Connection> {
        Errno::MSGSIZE.unless(len <= MAX_MESSAGE)?;
        Errno::AGAIN.unless(self.traffic.operations.len() < MAX_OPERATIONS)?;
        let lane = match self.traffic.routes.get(to as usize) {
            Some(&Some(lane)) => lane,
            _ => self.find_route(to)?,
        };
        self.traffic.connection(lane).filter(|to| to.backlog.is_empty()).ok_or(Errno::AGAIN)
    }

    #[inline(always)]
    fn send_eager(
        &mut self,
        lane: Lane,
        envelope: Envelope,
        memory: &Memory,
        request: Request,
        kind: u64,
    ) -> Result {
        let (tag, header) = Header::Eager(envelope).encode();
        let is_tracked = request.has(FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE);
        if let Some(bytes) = memory.as_slice().filter(|_| !is_tracked)
            && is_sent(self.core.try_send(lane, tag, (&header[..], bytes)))?
        {
            self.reporter().complete(request.entry(kind));
            return Ok(());
        }
        self.send_tracked(lane, envelope, memory, request.entry(kind))
    }

    /// Sends a short message that completes when the peer has taken it.
    #[inline(never)]
    fn send_tracked(
        &mut self,
        lane: Lane,
        envelope: Envelope,
        memory: &Memory,
        entry: Entry,
    ) -> Result {
        let ((tag, header), id) = (Header::Eager(envelope).encode(), self.next_id());
        let sent = memory
            .as_slice()
            .map(|bytes| self.core.send_tracked(lane, tag, (&header[..], bytes), id));
        if !sent.map_or(Ok(false), |sent| is_sent(sent.map(drop)))? {
            later(self.core.send_buffer(lane, tag, memory.gather(&header)?, id))?;
        }
        self.traffic.operations.insert(Operation { entry, stage: Stage::Last });
        Ok(())
    }

    #[inline(never)]
    fn offer_long(
        &mut self,
        lane: Lane,
        envelope: Envelope,
        memory: &Memory,
        request: Request,
        kind: u64,
    ) -> Result {
        let bytes = if request.has(FI_INJECT) { memory.gather(&[])? } else { memory.lend()? };
        let offer = Offer { id: self.next_id() as u32, len: bytes.len() as u32 }.encode();
        let (tag, header) = Header::Long(envelope).encode();
        if !is_sent(self.core.try_send(lane, tag, (&header[..], &offer[..])))? {
            let copy = Bytes::Owned([&header[..], &offer].concat());
            later(self.core.send_buffer(lane, tag, copy, NO_OPERATION))?;
        }
        let stage = Stage::Offered { lane, bytes, is_injected: request.has(FI_INJECT) };
        self.traffic.operations.insert(Operation { entry: request.entry(kind), stage });
        Ok(())
    }

    /// The id that the next operation will have.
    #[inline]
    pub(super) fn next_id(&self) -> u64 {
        self.traffic.operations.vacant_key() as u64
    }

    /// Sends as much of a long message as the peer has asked for. `None` if it has no right to.
    pub(super) fn send_body(&mut self, lane: Lane, Offer { id, len }: Offer) -> Option<()> {
        let (id, len) = (id as usize, len as usize);
        let stage = &mut self.traffic.operations.get_mut(id)?.stage;
        let is_valid = matches!(stage, Stage::Offered { lane: own, bytes: all, .. } if *own == lane && len <= all.len());
        let Stage::Offered { mut bytes, .. } =
            is_valid.then(|| std::mem::replace(stage, Stage::Last))?
        else {
            return None;
        };
        bytes.truncate(len);
        self.post(lane, Outgoing { tag: BODY, bytes, operation: Some(id) });
        Some(())
    }

    pub(super) fn post_header(&mut self, lane: Lane, header: Header, operation: Option<usize>) {
        let (tag, bytes): (u16, [u8; protocol::HEADER]) = header.encode();
        let is_clear = self.traffic.connection(lane).is_some_and(|to| to.backlog.is_empty());
        let outgoing = || Outgoing { tag, bytes: Bytes::Owned(bytes.into()), operation };
        match (is_clear && operation.is_none())
            .then(|| is_sent(self.core.try_send(lane, tag, &bytes)))
        {
            Some(Ok(true)) => {}
            None | Some(Ok(false)) => self.post(lane, outgoing()),
            // The epoch has ended, and this must not get into the next.
            Some(Err(_)) => self.hold(lane, outgoing()),
        }
    }

    fn post(&mut self, lane: Lane, outgoing: Outgoing) {
        let is_clear = self.traffic.connection(lane).is_some_and(|to| to.backlog.is_empty());
        let refused = if is_clear { self.try_post(lane, outgoing).err() } else { Some(outgoing) };
        refused.into_iter().for_each(|outgoing| self.hold(lane, outgoing));
    }

    fn hold(&mut self, lane: Lane, outgoing: Outgoing) {
        match self.traffic.connection(lane) {
            Some(connection) => {
                connection.backlog.push_back(outgoing);
                self.traffic.has_backlog = true;
            }
            None => outgoing
                .operation
                .into_iter()
                .for_each(|id| self.end_operation(id, Err(Errno::CONNRESET))),
        }
    }

    fn try_post(&mut self, lane: Lane, outgoing: Outgoing) -> std::result::Result<(), Outgoing> {
        let Outgoing { tag, bytes, operation } = outgoing;
        let context = operation.map_or(NO_OPERATION, |id| id as u64);
        self.core
            .send_buffer(lane, tag, bytes, context)
            .map_err(|Returned { value: bytes, .. }| Outgoing { tag, bytes, operation })
    }

    #[cold]
    pub(super) fn send_backlogs(&mut self) {
        self.traffic.has_backlog = false;
        for index in 0..self.traffic.lanes.len() {
            let lane = self.traffic.lanes[index];
            while let Some(next) =
                self.traffic.connection(lane).and_then(|to| to.backlog.pop_front())
            {
                if let Err(refused) = self.try_post(lane, next)
                    && let Some(connection) = self.traffic.connection(lane)
                {
                    connection.backlog.push_front(refused);
                    self.traffic.has_backlog = true;
                    break;
                }
            }
        }
    }

    /// Takes the next step of the operation that Lapwing has completed.
    #[inline(never)]
    pub(super) fn finish(&mut self, completion: Completion<Bytes>) {
        let id = completion.context as usize;
        let Some(operation) = self.traffic.operations.get_mut(id) else { return };
        match (std::mem::replace(&mut operation.stage, Stage::Last), completion.result) {
            (Stage::Announce(route, data), Ok(())) => {
                if self.traffic.connection(route.lane).is_none_or(|to| to.route != route) {
                    return self.end_operation(id, Err(Errno::CONNRESET));
                }
                let wrote = Header::Wrote { data, len: completion.len as u32 };
                return self.post_header(completion.endpoint, wrote, Some(id));
            }
            (Stage::Scatter(memory), Ok(())) => {
                memory.scatter(completion.buffer.as_deref().unwrap_or_default());
            }
            _ => {}
        }
        self.end_operation(id, completion.result.map_err(Errno::from));
    }

    pub(super) fn end_operation(&mut self, id: usize, result: Result) {
        if let Some(Operation { entry, .. }) = self.traffic.operations.try_remove(id) {
            self.reporter().complete(Entry { result, ..entry });
        }
    }
}

/// Whether Lapwing has taken a message without a buffer of its own.
#[inline(always)]
fn is_sent(result: std::result::Result<(), Error>) -> Result<bool> {
    match result {
        Ok(()) => Ok(true),
        Err(Error::WouldBlock | Error::TooBig { .. }) => Ok(false),
        // The connection is ending, and the next try makes another.
        Err(_) => Err(Errno::AGAIN),
    }
}

/// Lapwing has no room, or the connection is ending.
pub(super) fn later(queued: std::result::Result<(), Returned<Bytes>>) -> Result {
    queued.or(Err(Errno::AGAIN))
}
