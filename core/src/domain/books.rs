//! A domain's SCBs: each lane's share of the pool, and how a job ends.

use super::job::{Job, Jobs};
use super::peer::Peer;
use super::quarantine::Fences;
use super::{Completion, Config, Statistics, Task};
use crate::scb::{Placement, Pool, Queue, Scb};
use crate::{ConfigError, Error};

pub(super) struct Books<'a, B> {
    pub(super) jobs: Jobs<'a, B>,
    pub(super) pool: Pool<'a>,
    /// The completion queue.
    pub(super) done: Queue<'a>,
    pub(super) quarantine: Queue<'a>,
    pub(super) fences: Fences,
    pub(super) statistics: Statistics,
    /// Something has happened since the last poll began that could let a refused call succeed.
    pub(super) changed: bool,
    /// What each lane is sure of, and the sum of what the lanes are sure of and do not hold.
    reserves: Holdings,
    owed: [usize; 2],
    cap: u16,
}

/// A lane's SCBs and bounce buffers, for sending and then for receiving. The two accounts are apart
/// so that two sides whose queues are full can still receive.
pub(super) struct Holdings([[u16; 2]; 2]);

#[derive(Clone, Copy)]
enum Resource {
    Scb,
    Buffer,
}

/// Picks one of two without a range check.
#[inline(always)]
fn pick<T>([first, second]: &mut [T; 2], is_second: bool) -> &mut T {
    if is_second { second } else { first }
}

impl Holdings {
    pub(super) const NONE: Self = Self([[0; 2]; 2]);

    #[inline(always)]
    fn of(&mut self, task: Task, resource: Resource) -> &mut u16 {
        pick(pick(&mut self.0, task == Task::Receive), matches!(resource, Resource::Buffer))
    }
}

impl<'a, B> Books<'a, B> {
    /// Checks that `config` leaves each of `lanes` its reserve.
    pub(super) fn check(config: &Config, lanes: usize) -> Result<(), ConfigError> {
        let needed = lanes.saturating_mul(usize::from(config.reserve) + 1).saturating_add(1);
        if config.pool.scbs() < needed { Err(ConfigError::TooFewScbs { needed }) } else { Ok(()) }
    }

    pub(super) fn new(lanes: usize, jobs: Jobs<'a, B>, pool: Pool<'a>, config: &Config) -> Self {
        let buffers = u16::from(config.pool.buffers() > 2 * lanes);
        Self {
            jobs,
            pool,
            done: Queue::new(),
            quarantine: Queue::new(),
            fences: Fences::default(),
            statistics: Statistics::default(),
            changed: false,
            reserves: Holdings([[config.reserve, buffers], [1, buffers]]),
            owed: [(usize::from(config.reserve) + 1) * lanes, 2 * usize::from(buffers) * lanes],
            cap: config.cap,
        }
    }

    /// Takes an SCB, if each resource that it needs is either `entitled` or in no reserve.
    #[inline]
    fn alloc(&mut self, len: usize, entitled: [bool; 2]) -> Result<Scb<'a>, Error> {
        let [scbs, buffers] = self.owed;
        self.pool.alloc_leaving(
            len,
            if entitled[0] { 0 } else { scbs },
            if entitled[1] { 0 } else { buffers },
        )
    }

    /// Takes an SCB that is charged to nobody, as it may be dropped anywhere.
    pub(super) fn alloc_spare(&mut self, len: usize) -> Result<Scb<'a>, Error> {
        self.alloc(len, [false; 2])
    }

    /// Takes an SCB of `len` bytes for a new job, within the lane's share.
    pub(super) fn open(
        &mut self,
        peer: &mut Peer<'a>,
        task: Task,
        context: Option<u64>,
        len: usize,
    ) -> Result<Scb<'a>, Error> {
        let mut is_entitled = |of| *peer.held.of(task, of) < *self.reserves.of(task, of);
        let entitled = [is_entitled(Resource::Scb), is_entitled(Resource::Buffer)];
        let is_capped = *peer.held.of(task, Resource::Scb) >= self.cap;
        let result = if is_capped { Err(Error::WouldBlock) } else { self.alloc(len, entitled) };
        match &result {
            Ok(scb) => {
                self.charge(peer, task, Resource::Scb, 1);
                if scb.placement() == Placement::Bounce {
                    self.charge(peer, task, Resource::Buffer, 1);
                }
                let job = self.jobs.of(scb);
                // The last job has a buffer only if a panic has dropped its SCB, and then a device
                // may have that.
                core::mem::forget(core::mem::take(job));
                (job.endpoint, job.task, job.context) = (peer.endpoint(), task, context);
            }
            Err(Error::WouldBlock) => self.statistics.waited += 1,
            Err(_) => {}
        }
        result
    }

    fn charge(&mut self, peer: &mut Peer<'a>, task: Task, resource: Resource, change: i16) {
        let (held, reserve) = (peer.held.of(task, resource), *self.reserves.of(task, resource));
        let owed = pick(&mut self.owed, matches!(resource, Resource::Buffer));
        let before = core::mem::replace(held, held.wrapping_add_signed(change));
        if before.min(*held) < reserve {
            *owed = owed.wrapping_add_signed((-change).into());
        }
    }

    /// Frees the payload of an SCB that is still needed for its completion.
    pub(super) fn shed(&mut self, peer: &mut Peer<'a>, scb: &mut Scb<'a>) {
        if scb.placement() == Placement::Bounce {
            let task = self.jobs.of(scb).task;
            self.charge(peer, task, Resource::Buffer, -1);
            self.pool.detach(scb);
        }
        self.changed = true;
    }

    /// Frees the SCB of a job that has no buffer.
    pub(super) fn release(&mut self, peer: &mut Peer<'a>, mut scb: Scb<'a>) {
        self.shed(peer, &mut scb);
        let task = self.jobs.of(&scb).task;
        self.charge(peer, task, Resource::Scb, -1);
        self.pool.release(scb);
    }

    /// Frees an SCB, and returns what became of its job.
    pub(super) fn retire(&mut self, peer: &mut Peer<'a>, scb: Scb<'a>) -> Completion<B> {
        let job = self.jobs.of(&scb);
        let Job { endpoint, task, context, tag, len, result, value, .. } = *job;
        let (context, len, buffer) = (context.unwrap_or(0), len as usize, job.buffer.take());
        self.release(peer, scb);
        Completion { endpoint, task, context, tag, len, result, value, buffer }
    }

    /// Queues the completion of a job that has ended, if it wants one.
    pub(super) fn finish(&mut self, peer: &mut Peer<'a>, mut scb: Scb<'a>) {
        let job = self.jobs.of(&scb);
        job.is_exposed = false;
        if job.context.is_none() {
            return self.release(peer, scb);
        }
        let is_ok = job.result.is_ok();
        let statistics = &mut self.statistics;
        statistics.flushed += u64::from(is_ok && job.task == Task::Flush);
        *(if is_ok { &mut statistics.succeeded } else { &mut statistics.failed }) += 1;
        if let Some(counter) = peer.counter.filter(|_| peer.generation == job.endpoint.generation) {
            counter.add_one(is_ok);
        }
        self.shed(peer, &mut scb);
        self.done.push_back(scb);
    }
}
