//! Put, get and atomic operations, on the side that asks.
//!
//! A lane's accesses end in the order in which they began, so each result is for the oldest.

use core::ops::DerefMut;
use core::ptr::NonNull;

use super::books::Books;
use super::job::Job;
use super::wire::{self, ATOMIC_SIZE, MAX_FRAGMENT, RANGE_SIZE};
use super::{Domain, Endpoint, Task};
use crate::arbiter::Verdict;
use crate::bat::Remote;
use crate::link::{Atomic, Incoming, Label, Link, MAX_ACCESSES, Payload, Transfer};
use crate::port::Buffer;
use crate::scb::{Queue, Scb};
use crate::{Error, Refusal, Violation};

/// A lane's accesses, within one epoch.
#[derive(Default)]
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
    refusal: Option<Refusal>,
}

/// Where a flush stands among its lane's accesses: how many are before it, and how many refusals
/// had been reported when it began.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mark {
    before: u64,
    reported: u64,
}

impl Accesses<'_> {
    /// Whether all have succeeded, or have been reported by a flush.
    pub(super) fn are_flushed(&self) -> bool {
        self.entered == self.finished && self.refused == self.reported
    }

    pub(super) fn mark(&self) -> Mark {
        Mark { before: self.entered, reported: self.reported }
    }

    /// The outcome of a flush, once the accesses before it have ended.
    pub(super) fn flush(&mut self, mark: Mark) -> Result<(), Error> {
        let later = self.finished.checked_sub(mark.before).ok_or(Error::WouldBlock)?;
        let recent = self.recent & !u64::MAX.unbounded_shl(later.min(64) as u32);
        // A refusal that is too old to place counts against this flush, and the next too.
        let refused = self.refused - u64::from(recent.count_ones());
        if later <= 64 {
            self.reported = self.reported.max(refused);
        }
        self.refusal
            .filter(|_| refused > mark.reported)
            .map_or(Ok(()), |refusal| Err(refusal.into()))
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
        let job = self.access_job(Job::new(endpoint, Task::Put, Some(context)), to, is_reached)?;
        let scb = self.books.open(job, payload.capacity())?;
        self.enqueue_copy(endpoint, scb, &mut payload)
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
    ) -> Result<(), (Error, B)> {
        self.transfer(Job::new(endpoint, Task::Put, Some(context)), to, buffer)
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
    ) -> Result<(), (Error, B)>
    where
        B: DerefMut,
    {
        self.transfer(Job::new(endpoint, Task::Get, Some(context)).writable(), from, buffer)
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
        let job = Job::new(endpoint, Task::Atomic, Some(context));
        let job = Job { atomic: Some(atomic), len: atomic.size() as u32, ..job };
        let job = self.access_job(job, at, true)?;
        let scb = self.books.open(job, 0)?;
        self.enqueue(endpoint, scb);
        Ok(())
    }

    fn transfer(&mut self, job: Job<B>, remote: Remote, buffer: B) -> Result<(), (Error, B)> {
        let is_reached = self.link.translate(NonNull::from(&*buffer)).is_some();
        let job = self.access_job(job, remote, is_reached);
        self.enqueue_buffer(job, buffer)
    }

    /// Aims `job` at `remote`. `is_reached` says whether a device could have its local bytes.
    fn access_job(
        &mut self,
        job: Job<B>,
        remote: Remote,
        is_reached: bool,
    ) -> Result<Job<B>, Error> {
        self.admit(job.endpoint)?;
        let max = self.max_frame(job.endpoint);
        if max < ATOMIC_SIZE {
            return Err(Error::TooBig { len: ATOMIC_SIZE, max });
        }
        let is_direct =
            self.link.is_direct(job.endpoint.lane()) && is_reached && remote.key.is_mapped();
        Ok(Job { remote, is_direct, ..job })
    }
}

impl<'a, L: Link, B> Domain<'a, L, B> {
    /// Ends the accesses that the lane's device has finished.
    #[inline]
    pub(super) fn collect(&mut self, lane: usize) {
        while let Some(result) = self.link.finished(lane) {
            if let Some(scb) = self.oldest_access(lane, true) {
                self.end_access(lane, scb, result);
            }
        }
    }

    /// Acts on a reply from the peer's poll.
    pub(super) fn take_reply(&mut self, lane: usize, frame: Incoming) -> Result<(), Error> {
        let scb = self.oldest_access(lane, false).ok_or(Violation::Access)?;
        let step = self.read_reply(lane, &scb, frame);
        match (step, self.books.peers.get_mut(lane)) {
            (Ok(Some(result)), _) => self.end_access(lane, scb, result),
            (_, Some(peer)) => peer.outbound.accesses.pending.push_front(scb),
            (_, None) => {}
        }
        step.map(drop)
    }

    /// Returns the result of the access, if the reply ends it.
    fn read_reply(
        &mut self,
        lane: usize,
        scb: &Scb<'a>,
        frame: Incoming,
    ) -> Result<Option<Result<u64, Refusal>>, Error> {
        if frame.label.kind == wire::DONE {
            let value = u64::from_le_bytes(self.read_exactly(lane, frame)?);
            let job = self.books.job(scb).ok_or(Error::Stale)?;
            let is_short = job.task == Task::Get && job.len > 0;
            let outcome = Refusal::decode(frame.label.tag.into());
            let outcome = outcome.filter(|outcome| outcome.is_err() || !is_short);
            return Ok(Some(outcome.ok_or(Violation::Access)?.map(|()| value)));
        }
        let job = self.books.job(scb).ok_or(Error::Stale)?;
        let offset = job.offset as usize;
        let room = job.room().and_then(|room| room.get_mut(offset..)?.get_mut(..frame.len));
        self.link.read(lane, frame.place, 0, room.ok_or(Violation::Access)?)?;
        job.offset += frame.len as u32;
        Ok((job.offset == job.len).then_some(Ok(0)))
    }

    fn oldest_access(&mut self, lane: usize, is_direct: bool) -> Option<Scb<'a>> {
        let accesses = &mut self.books.peers.get_mut(lane)?.outbound.accesses;
        (accesses.are_direct == is_direct).then(|| accesses.pending.pop_front())?
    }

    fn end_access(&mut self, lane: usize, scb: Scb<'a>, result: Result<u64, Refusal>) {
        if let Some((job, outbound)) = self.books.job_and_outbound(&scb) {
            let accesses = &mut outbound.accesses;
            accesses.refused += u64::from(result.is_err());
            accesses.recent = accesses.recent << 1 | u64::from(result.is_err());
            accesses.refusal = result.err().or(accesses.refusal);
            accesses.finished += 1;
            accesses.gets -= u8::from(job.task == Task::Get);
            job.value = result.ok().filter(|_| job.task == Task::Atomic).unwrap_or(0);
            job.is_exposed = false;
        }
        self.books.complete(scb, result.map(drop).map_err(Error::from));
        self.arbiter.schedule(lane);
    }
}

impl<'a, B: Buffer> Books<'a, B> {
    /// Takes one step with an access that is first in its lane's queue.
    pub(super) fn serve_access(
        &mut self,
        link: &mut impl Link,
        lane: usize,
        mut scb: Scb<'a>,
    ) -> Result<Verdict<Scb<'a>>, (Error, Scb<'a>)> {
        let Some((job, outbound)) = self.job_and_outbound(&scb) else { return Ok(Verdict::Remove) };
        if job.offset == 0 && !outbound.accesses.admit(job.task, job.is_direct) {
            return Ok(Verdict::Deschedule(scb));
        }
        let step = match job.is_direct {
            true => job.post(link, lane, &scb).map_err(|error| (error, 0)),
            false => job.request(link, lane, &scb),
        };
        if let Err((error, len)) = step {
            outbound.want_room(len);
            return Err((error, scb));
        }
        outbound.overhead += u64::from(!job.is_direct);
        if !job.is_direct && job.task == Task::Put && job.offset < job.len {
            return Ok(Verdict::NextGroup(scb));
        }
        outbound.left = outbound.left.wrapping_add(1);
        outbound.accesses.are_direct = job.is_direct;
        outbound.accesses.gets += u8::from(job.task == Task::Get);
        self.shed(&mut scb);
        if let Some(peer) = self.peers.get_mut(lane) {
            peer.outbound.accesses.pending.push_back(scb);
        }
        Ok(Verdict::Remove)
    }
}

impl<B: Buffer> Job<B> {
    /// Gives the access to the lane's device.
    fn post(&mut self, link: &mut impl Link, lane: usize, payload: &[u8]) -> Result<(), Error> {
        let room = self.room().map(NonNull::from);
        let transfer = match (self.atomic, room, &self.buffer) {
            (Some(atomic), ..) => Transfer::Atomic(atomic),
            (_, Some(room), _) => Transfer::Get(room),
            (.., Some(buffer)) => Transfer::Put(NonNull::from(&**buffer)),
            (.., None) => Transfer::Copy(payload.get(..self.len as usize).unwrap_or_default()),
        };
        link.post(lane, self.remote, transfer).map(|()| self.is_exposed = true)
    }

    /// Sends the next frame of the request.
    fn request(
        &mut self,
        link: &mut impl Link,
        lane: usize,
        payload: &[u8],
    ) -> Result<(), (Error, usize)> {
        let range = wire::encode_range(self.remote, self.len);
        let atomic = self.atomic.map(|atomic| wire::encode_atomic(self.remote, atomic));
        let max = link.max_frame(lane).min(MAX_FRAGMENT);
        let (kind, tag, head, room) = match (&atomic, self.task, self.offset) {
            (Some((tag, frame)), ..) => (wire::ATOMIC, *tag, &frame[..], 0),
            (_, Task::Get, _) => (wire::GET, 0, &range[..], 0),
            (.., 0) => (wire::PUT, 0, &range[..], max - RANGE_SIZE),
            _ => (wire::PUT_MORE, 0, &[][..], max),
        };
        self.send_frame(link, Label { kind, tag }, head, payload, room)
    }
}
