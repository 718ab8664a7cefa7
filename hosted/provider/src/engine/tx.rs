//! The transmit side of an endpoint: sends, reads and writes.
//!
//! It owns the operations that have not completed. Each ends exactly once, in
//! [`complete`](Transmitter::complete), and its index is its context in Lapwing. A short send that
//! finds room completes at once and is no operation; its connection remembers it.

use lapwing::bat::{Key, Remote};
use lapwing::domain::{Completion, Endpoint as Lane};
use slab::Slab;

use super::completion::{Entry, Reporter, Request};
use super::connection::{Connection, ConnectionId, Connections, Control, NO_OPERATION};
use super::context::Context;
use super::memory::{Bytes, Memory};
use super::transport::Core;
use crate::abi::*;
use crate::error::{Errno, Result, log};
use crate::protocol::{BODY, Checked, Envelope, Header, MAX_EAGER, Rendezvous, Violation, cost};

/// How many operations an endpoint can have under way, long messages without a receive included.
const MAX_OPERATIONS: usize = 1 << 20;

/// A place in a peer's region.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub(crate) peer: u64,
    pub(crate) key: u64,
    pub(crate) offset: u64,
}

impl Target {
    fn remote(self) -> Remote {
        Key::from_bits(self.key).at(self.offset)
    }
}

/// A send, read or write that has not completed.
struct Operation {
    entry: Entry,
    state: State,
    /// Closing the endpoint waits for it, and fails if it does. That is so for all but reads, and
    /// sends that the program knows to need a matching receive.
    must_deliver: bool,
}

enum State {
    /// The operation ends with Lapwing's completion.
    InFlight,
    /// A message that waits here until the peer has a receive for it.
    AwaitingMatch { lane: Lane, bytes: Bytes },
    /// A read into a copy, for memory in several parts.
    ReadingCopy(Memory),
    /// A write with remote CQ data, which a notice to the peer follows.
    WritingWithData { connection: ConnectionId, data: u64 },
}

/// The outstanding operations of an endpoint.
#[derive(Default)]
pub(super) struct Transmitter {
    operations: Slab<Operation>,
    /// How many of them need not be delivered.
    droppable: usize,
    /// Why a message or write was last not delivered.
    failure: Option<Errno>,
}

impl Transmitter {
    /// Sends a message, eagerly or by rendezvous.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        cx: Context<'_>,
        lane: Lane,
        envelope: Envelope,
        memory: &Memory,
        request: Request,
    ) -> Result {
        let Context { core, connections, mut reporter } = cx;
        let to = self.admit(connections, lane)?;
        let len = memory.len();
        let is_eager = !needs_match(len, request) && !to.credits().is_low_for(len);
        let cost = cost(if is_eager { len } else { 0 });
        Errno::AGAIN.unless(to.credits().can_spend(cost))?;
        let is_tracked = request.has(FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE);
        let (tag, header) = Header::Eager(envelope).encode();
        if !is_eager {
            self.request_to_send(core, to, envelope, memory, request)?;
        } else if let Some(bytes) = memory.as_slice().filter(|_| !is_tracked)
            && to.try_send(core, tag, (&header[..], bytes))?
        {
            to.mark_completed();
            reporter.complete(request.entry(FI_SEND | envelope.kind()));
        } else {
            self.send_tracked(core, to, envelope, memory, request)?;
        }
        to.credits().spend(cost);
        to.count_bytes(len);
        Ok(())
    }

    /// Returns the connection of `lane`, if an operation can begin on it now.
    #[inline(always)]
    fn admit<'a>(
        &self,
        connections: &'a mut Connections,
        lane: Lane,
    ) -> Result<&'a mut Connection> {
        Errno::AGAIN.unless(self.operations.len() < MAX_OPERATIONS)?;
        connections.on_lane(lane).filter(|to| !to.has_backlog()).ok_or(Errno::AGAIN)
    }

    /// The index that the next operation will have.
    fn next_id(&self) -> u64 {
        self.operations.vacant_key() as u64
    }

    fn insert(&mut self, operation: Operation) {
        self.droppable += usize::from(!operation.must_deliver);
        self.operations.insert(operation);
    }

    /// Sends a short message that completes when the peer has taken it.
    #[inline(never)]
    fn send_tracked(
        &mut self,
        core: &mut Core,
        to: &mut Connection,
        envelope: Envelope,
        memory: &Memory,
        request: Request,
    ) -> Result {
        let (tag, header) = Header::Eager(envelope).encode();
        let id = self.next_id();
        let is_sent = match memory.as_slice() {
            Some(bytes) => to.try_send_tracked(core, tag, (&header[..], bytes), id)?,
            None => false,
        };
        if !is_sent {
            to.send_buffer(core, tag, memory.gather(&header)?, id).or(Err(Errno::AGAIN))?;
        }
        let entry = request.entry(FI_SEND | envelope.kind());
        self.insert(Operation { entry, state: State::InFlight, must_deliver: true });
        Ok(())
    }

    /// Announces a message, and keeps its payload until the peer asks for that.
    #[inline(never)]
    fn request_to_send(
        &mut self,
        core: &mut Core,
        to: &mut Connection,
        envelope: Envelope,
        memory: &Memory,
        request: Request,
    ) -> Result {
        let bytes = payload(memory, request)?;
        let rendezvous = Rendezvous { id: self.next_id() as u32, len: bytes.len() as u32 }.encode();
        let (tag, header) = Header::RequestToSend(envelope).encode();
        if !to.try_send(core, tag, (&header[..], &rendezvous[..]))? {
            let copy = Bytes::Owned([&header[..], &rendezvous].concat());
            to.send_buffer(core, tag, copy, NO_OPERATION).or(Err(Errno::AGAIN))?;
        }
        self.insert(Operation {
            entry: request.entry(FI_SEND | envelope.kind()),
            state: State::AwaitingMatch { lane: to.lane(), bytes },
            must_deliver: !needs_match(memory.len(), request),
        });
        Ok(())
    }

    /// Sends as much of an announced message as the peer has asked for.
    pub(super) fn on_clear_to_send(
        &mut self,
        cx: Context<'_>,
        from: Lane,
        wanted: Rendezvous,
    ) -> Checked {
        let id = wanted.id as usize;
        let len = wanted.len as usize;
        let state = &mut self.operations.get_mut(id).ok_or(Violation)?.state;
        match std::mem::replace(state, State::InFlight) {
            State::AwaitingMatch { lane, mut bytes } if lane == from && len <= bytes.len() => {
                bytes.truncate(len);
                let body = Control { tag: BODY, bytes, operation: Some(id) };
                cx.connections.post(cx.core, lane, body);
                Ok(())
            }
            other => {
                *state = other;
                Err(Violation)
            }
        }
    }

    /// Writes to a peer's region, with remote CQ `data` if there is any.
    pub(super) fn write(
        &mut self,
        cx: Context<'_>,
        lane: Lane,
        target: Target,
        memory: &Memory,
        data: Option<u64>,
        request: Request,
    ) -> Result {
        let to = self.admit(cx.connections, lane)?;
        let bytes = payload(memory, request)?;
        cx.core.put_buffer(lane, target.remote(), bytes, self.next_id()).or(Err(Errno::AGAIN))?;
        to.count_bytes(memory.len());
        let state = match data {
            Some(data) => State::WritingWithData { connection: to.id(), data },
            None => State::InFlight,
        };
        let entry = request.entry(FI_RMA | FI_WRITE);
        self.insert(Operation { entry, state, must_deliver: true });
        Ok(())
    }

    /// Reads from a peer's region.
    pub(super) fn read(
        &mut self,
        cx: Context<'_>,
        lane: Lane,
        target: Target,
        memory: Memory,
        request: Request,
    ) -> Result {
        let from = self.admit(cx.connections, lane)?;
        cx.core.get(lane, target.remote(), memory.lend()?, self.next_id()).or(Err(Errno::AGAIN))?;
        from.count_bytes(memory.len());
        let state =
            if memory.as_slice().is_some() { State::InFlight } else { State::ReadingCopy(memory) };
        let entry = request.entry(FI_RMA | FI_READ);
        self.insert(Operation { entry, state, must_deliver: false });
        Ok(())
    }

    /// Takes the next step of the operation that Lapwing has completed.
    #[inline(never)]
    pub(super) fn on_completion(&mut self, mut cx: Context<'_>, completion: Completion<Bytes>) {
        let id = completion.context as usize;
        let Some(operation) = self.operations.get_mut(id) else { return };
        let mut result = completion.result.map_err(Errno::from);
        match std::mem::replace(&mut operation.state, State::InFlight) {
            State::WritingWithData { connection, data } if result.is_ok() => {
                if cx.connections.get(connection).is_some() {
                    let len = completion.len as u32;
                    let (tag, bytes) = Header::WriteNotice { data, len }.encode();
                    let bytes = Bytes::Owned(bytes.into());
                    let notice = Control { tag, bytes, operation: Some(id) };
                    return cx.connections.post(cx.core, connection.lane(), notice);
                }
                result = Err(Errno::CONNRESET);
            }
            State::ReadingCopy(memory) if result.is_ok() => {
                memory.scatter(completion.buffer.as_deref().unwrap_or_default());
            }
            _ => {}
        }
        self.complete(&mut cx.reporter, id, result);
    }

    /// Ends the operation `id`, if there is one.
    pub(super) fn complete(&mut self, reporter: &mut Reporter<'_>, id: usize, result: Result) {
        let Some(operation) = self.operations.try_remove(id) else { return };
        self.droppable -= usize::from(!operation.must_deliver);
        if let Err(error) = result
            && operation.must_deliver
        {
            self.failure = Some(error);
        }
        reporter.complete(Entry { result, ..operation.entry });
    }

    /// Fails the operations of an ended connection that Lapwing does not have. If the peer's
    /// `confirmed` messages leave out a send that has completed, an entry with no context says so.
    pub(super) fn on_disconnect(
        &mut self,
        reporter: &mut Reporter<'_>,
        ended: &Connection,
        confirmed: u64,
        error: Errno,
    ) {
        let unmatched =
            self.operations.iter().filter_map(|(id, operation)| match operation.state {
                State::AwaitingMatch { lane, .. } if lane == ended.lane() => Some(id),
                _ => None,
            });
        let ids: Vec<usize> = unmatched.chain(ended.unsent_operations()).collect();
        for id in ids {
            self.complete(reporter, id, Err(error));
        }
        if ended.has_lost_a_send(confirmed) {
            log(format_args!("{} has gone, and may not have all that was sent", ended.name()));
            self.failure = Some(error);
            reporter.complete(Entry { flags: FI_SEND, result: Err(error), ..Entry::NONE });
        }
    }

    /// How many of the outstanding operations closing must wait for.
    pub(super) fn undelivered(&self) -> usize {
        self.operations.len() - self.droppable
    }

    /// Takes the reason why a message or write was last not delivered.
    pub(super) fn take_failure(&mut self) -> Option<Errno> {
        self.failure.take()
    }
}

/// Whether a send waits for its receive, however much credit there is.
#[inline(always)]
fn needs_match(len: usize, request: Request) -> bool {
    len > MAX_EAGER || request.has(FI_MATCH_COMPLETE)
}

/// The bytes of an operation that outlasts its call: a copy if the program may reuse its own.
fn payload(memory: &Memory, request: Request) -> Result<Bytes> {
    if request.has(FI_INJECT) { memory.gather(&[]) } else { memory.lend() }
}
