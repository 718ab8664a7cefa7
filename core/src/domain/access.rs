//! Put, get and atomic operations, on the side that asks.
//!
//! A lane's accesses end in the order in which they began, so each result is for the oldest.

use core::ops::DerefMut;
use core::ptr::NonNull;

use super::books::Books;
use super::dispatch::Step;
use super::engine::Engine;
use super::job::Job;
use super::peer::{Outbound, Peer, State};
use super::wire::{self, MAX_FRAGMENT, RANGE_SIZE};
use super::{Domain, Endpoint, Mapped, Task};
use crate::bat::{Atomic, Remote};
use crate::domain::Payload;
use crate::link::{Incoming, Label, Link, MAX_ACCESSES, Transfer};
use crate::port::Buffer;
use crate::scb::{Queue, Scb};
use crate::{Error, Refusal, Returned, Violation};

/// A lane's accesses, within one epoch.
pub(super) struct Accesses<'a> {
    /// How many have been queued, and how many have ended.
    pub(super) entered: u64,
    finished: u64,
    /// Those that have begun and not ended, whether a device has them, and the gets among them.
    pub(super) pending: Queue<'a>,
    are_direct: bool,
    gets: u8,
    /// How many were refused, and how many of those a flush has reported; a bit for each of the
    /// last 64 to end, from the newest; and why the last was.
    refused: u64,
    reported: u64,
    recent: u64,
    refusal: Refusal,
    pub(super) mapped: Option<&'a [Mapped<'a>]>,
}

/// Where a flush stands among its lane's accesses: how many are before it, and how many refusals
/// had been reported when it began.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mark {
    before: u64,
    reported: u64,
}

impl<'a> Accesses<'a> {
    pub(super) const NONE: Self = Self {
        entered: 0,
        finished: 0,
        pending: Queue::new(),
        are_direct: false,
        gets: 0,
        refused: 0,
        reported: 0,
        recent: 0,
        refusal: Refusal::Key,
        mapped: None,
    };

    /// Whether all have succeeded, or have been reported by a flush.
    pub(super) fn are_flushed(&self) -> bool {
        self.are_done() && self.refused == self.reported
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { before: self.entered, reported: self.reported }
    }

    /// The outcome of a flush, once the accesses before it have ended.
    fn flush(&mut self, mark: Mark) -> Result<(), Error> {
        let later = self.finished.checked_sub(mark.before).ok_or(Error::WouldBlock)?;
        let recent = self.recent & !u64::MAX.unbounded_shl(later.min(64) as u32);
        // A refusal that is too old to place counts against this flush, and the next too.
        let refused = self.refused - u64::from(recent.count_ones());
        if later <= 64 {
            self.reported = self.reported.max(refused);
        }
        if refused > mark.reported { Err(self.refusal.into()) } else { Ok(()) }
    }

    /// Whether all have ended.
    pub(super) fn are_done(&self) -> bool {
        self.entered == self.finished
    }

    /// Counts the end of the oldest, and gives `job` its result.
    pub(super) fn end<B>(&mut self, job: &mut Job<B>, result: Result<u64, Refusal>) {
        self.refused += u64::from(result.is_err());
        self.recent = self.recent << 1 | u64::from(result.is_err());
        self.refusal = result.err().unwrap_or(self.refusal);
        self.finished += 1;
        job.value = result.ok().filter(|_| job.task == Task::Atomic).unwrap_or(0);
        (job.result, job.is_exposed) = (result.map(drop).map_err(Error::from), false);
    }

    /// The oldest that has begun, if it went this way.
    fn take_oldest(&mut self, is_direct: bool) -> Option<Scb<'a>> {
        (self.are_direct == is_direct).then(|| self.pending.pop_front())?
    }

    /// Whether another can begin, and cannot take effect before an earlier one.
    fn admit(&self, task: Task, is_direct: bool) -> bool {
        // The target reads for a get only when it has room to reply, so a write could pass it.
        let is_in_order = is_direct || task == Task::Get || self.gets == 0;
        self.pending.is_empty()
            || (self.pending.len() < MAX_ACCESSES && is_direct == self.are_direct && is_in_order)
    }
}

impl<'a, L: Link, B: Buffer> Domain<'a, L, B> {
    /// Queues a put of a copy of `payload`, which is at most the pool's longest, to a peer's
    /// memory. The completion comes when the bytes are there.
    ///
    /// # Errors
    /// See [the module](super#errors).
    pub fn put(
        &mut self,
        endpoint: Endpoint,
        to: Remote,
        mut payload: impl Payload,
        context: u64,
    ) -> Result<(), Error> {
        let is_reached = payload.capacity() <= self.max_frame(endpoint);
        let is_direct = self.prepare_access(endpoint, to) && is_reached;
        let (engine, peer) = self.lane(endpoint)?;
        let scb = engine.open(peer, Task::Put, context, payload.capacity())?;
        let job = engine.books.jobs.of(&scb);
        (job.remote, job.is_direct) = (to, is_direct);
        engine.enqueue_copy(peer, scb, &mut payload)
    }

    /// Queues a put of all of `buffer`, which the domain owns until the completion.
    ///
    /// # Errors
    /// See [the module](super#errors). The buffer comes back.
    pub fn put_buffer(
        &mut self,
        endpoint: Endpoint,
        to: Remote,
        buffer: B,
        context: u64,
    ) -> Result<(), Returned<B>> {
        self.transfer(endpoint, Task::Put, to, buffer, context, |_| ())
    }

    /// Queues a get that fills all of `buffer`, which the domain owns until the completion.
    ///
    /// # Errors
    /// See [the module](super#errors). The buffer comes back.
    pub fn get(
        &mut self,
        endpoint: Endpoint,
        from: Remote,
        buffer: B,
        context: u64,
    ) -> Result<(), Returned<B>>
    where
        B: DerefMut,
    {
        self.transfer(endpoint, Task::Get, from, buffer, context, Job::allow_writes)
    }

    /// Queues an atomic operation on a peer's memory. The completion has its value.
    ///
    /// # Errors
    /// See [the module](super#errors).
    pub fn atomic(
        &mut self,
        endpoint: Endpoint,
        at: Remote,
        atomic: Atomic,
        context: u64,
    ) -> Result<(), Error> {
        let is_direct = self.prepare_access(endpoint, at);
        let (engine, peer) = self.lane(endpoint)?;
        let scb = engine.open(peer, Task::Atomic, context, 0)?;
        let job = engine.books.jobs.of(&scb);
        (job.atomic, job.len) = (Some(atomic), atomic.size() as u32);
        (job.remote, job.is_direct) = (at, is_direct);
        engine.enqueue(peer, scb);
        Ok(())
    }

    fn transfer(
        &mut self,
        endpoint: Endpoint,
        task: Task,
        remote: Remote,
        buffer: B,
        context: u64,
        prepare: impl FnOnce(&mut Job<B>),
    ) -> Result<(), Returned<B>> {
        let is_reached = self.engine.link.translate(NonNull::from(&*buffer)).is_some();
        let is_direct = self.prepare_access(endpoint, remote) && is_reached;
        self.queue_buffer(endpoint, task, buffer, context, |job| {
            (job.remote, job.is_direct) = (remote, is_direct);
            prepare(job);
        })
    }

    /// Gives polls the code for accesses. Returns whether the lane's device reaches `remote`.
    fn prepare_access(&mut self, endpoint: Endpoint, remote: Remote) -> bool {
        let parts = &mut self.engine.parts;
        parts.step_access.get_or_insert(Books::step_access);
        parts.take_reply = Some(Engine::take_reply);
        parts.flush = Some(Accesses::flush);
        self.engine.link.is_direct(endpoint.lane()) && remote.key.is_mapped()
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// Ends the accesses that the lane's device has finished.
    #[inline]
    pub(super) fn collect(&mut self, peer: &mut Peer<'a>) {
        while let Some(result) = self.link.finished(peer.lane()) {
            if let Some(scb) = peer.outbound.accesses.take_oldest(true) {
                self.end_access(peer, scb, result);
            }
        }
    }

    /// Acts on a reply from the peer's poll.
    fn take_reply(&mut self, peer: &mut Peer<'a>, frame: &Incoming) -> Result<(), Error> {
        // The accesses of a peer that has gone have failed already.
        if peer.state != State::Connected {
            return Ok(());
        }
        let scb = peer.outbound.accesses.take_oldest(false).ok_or(Violation::Access)?;
        let step = self.read_reply(peer.lane(), &scb, frame);
        match step {
            Ok(Some(result)) => self.end_access(peer, scb, result),
            _ => peer.outbound.accesses.pending.push_front(scb),
        }
        step.map(drop)
    }

    /// Returns the result of the access, if the reply ends it.
    fn read_reply(
        &mut self,
        lane: usize,
        scb: &Scb<'a>,
        frame: &Incoming,
    ) -> Result<Option<Result<u64, Refusal>>, Error> {
        if frame.label.kind == wire::DONE {
            let value = u64::from_le_bytes(self.read_exactly(lane, frame)?);
            let job = self.books.jobs.of(scb);
            let is_short = job.task == Task::Get && job.len > 0;
            let outcome = Refusal::decode(frame.label.tag.into());
            let outcome = outcome.filter(|outcome| outcome.is_err() || !is_short);
            return Ok(Some(outcome.ok_or(Violation::Access)?.map(|()| value)));
        }
        let job = self.books.jobs.of(scb);
        let offset = job.offset as usize;
        let room = job.room().and_then(|room| room.get_mut(offset..)?.get_mut(..frame.len));
        self.link.read(lane, frame.place, 0, room.ok_or(Violation::Access)?)?;
        job.offset += frame.len as u32;
        Ok((job.offset == job.len).then_some(Ok(0)))
    }

    fn end_access(&mut self, peer: &mut Peer<'a>, scb: Scb<'a>, result: Result<u64, Refusal>) {
        let (job, accesses) = (self.books.jobs.of(&scb), &mut peer.outbound.accesses);
        accesses.gets -= u8::from(job.task == Task::Get);
        accesses.end(job, result);
        self.books.end_job::<L>(peer, scb);
        self.arbiter.schedule(peer.lane());
    }
}

impl<'a, B: Buffer> Books<'a, B> {
    /// Takes one step with an access that is first in its lane's queue.
    pub(super) fn step_access<L: Link>(
        &mut self,
        link: &mut L,
        peer: &mut Peer<'a>,
        scb: &Scb<'a>,
    ) -> Result<Step, Error> {
        let (job, outbound) = (self.jobs.of(scb), &mut peer.outbound);
        if job.offset == 0 && !outbound.accesses.admit(job.task, job.is_direct) {
            return Ok(Step::Blocked);
        }
        if L::HAS_DEVICE && job.is_direct {
            job.post(link, scb).inspect_err(|_| _ = outbound.want_room(0))?;
        } else {
            job.request(link, outbound, scb)?;
            outbound.overhead += 1;
            if job.task == Task::Put && job.offset < job.len {
                return Ok(Step::More);
            }
        }
        outbound.accesses.are_direct = job.is_direct;
        outbound.accesses.gets += u8::from(job.task == Task::Get);
        Ok(Step::Last)
    }
}

impl<B: Buffer> Job<B> {
    /// Gives the access to the lane's device.
    fn post(&mut self, link: &mut impl Link, payload: &[u8]) -> Result<(), Error> {
        let room = self.room().map(NonNull::from);
        let transfer = match (self.atomic, room, &self.buffer) {
            (Some(atomic), ..) => Transfer::Atomic(atomic),
            (_, Some(room), _) => Transfer::Get(room),
            (.., Some(buffer)) => Transfer::Put(NonNull::from(&**buffer)),
            (.., None) => Transfer::Copy(payload.get(..self.len as usize).unwrap_or_default()),
        };
        link.post(self.endpoint.lane(), self.remote, transfer).map(|()| self.is_exposed = true)
    }

    /// Sends the next frame of the request.
    fn request(
        &mut self,
        link: &mut impl Link,
        outbound: &mut Outbound<'_>,
        payload: &[u8],
    ) -> Result<(), Error> {
        let range = wire::encode_range(self.remote, self.len);
        let atomic = self.atomic.map(|atomic| wire::encode_atomic(self.remote, atomic));
        let max = link.max_frame(self.endpoint.lane()).min(MAX_FRAGMENT);
        let (kind, tag, head, room) = match (&atomic, self.task, self.offset) {
            (Some((tag, frame)), ..) => (wire::ATOMIC, *tag, &frame[..], 0),
            (_, Task::Get, _) => (wire::GET, 0, &range[..], 0),
            (.., 0) => (wire::PUT, 0, &range[..], max - RANGE_SIZE),
            _ => (wire::PUT_MORE, 0, &[][..], max),
        };
        self.send_frame((link, outbound), Label { kind, tag }, head, payload, room)
    }
}
