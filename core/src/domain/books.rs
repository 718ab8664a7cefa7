//! A domain's SCBs: each lane's share of the pool, and how a job ends.

use super::job::Job;
use super::peer::{Outbound, Peer};
use super::quarantine::Fences;
use super::{Completion, Config, Endpoint, Statistics, Task};
use crate::scb::{Placement, Pool, Queue, Scb};
use crate::{ConfigError, Error};

pub(super) struct Books<'a, B> {
    pub(super) peers: &'a mut [Peer<'a>],
    /// By the index of their SCB.
    jobs: &'a mut [Option<Job<B>>],
    pub(super) pool: Pool<'a>,
    /// The completion queue.
    pub(super) done: Queue<'a>,
    pub(super) quarantine: Queue<'a>,
    pub(super) fences: Fences,
    pub(super) statistics: Statistics,
    /// Something has happened since the last poll began that could let a refused call succeed.
    pub(super) changed: bool,
    /// The SCBs and buffers that each account is sure of, and the sum of those that are not held.
    reserves: [[u16; 2]; 2],
    owed: [usize; 2],
    cap: u16,
}

impl<'a, B> Books<'a, B> {
    /// Checks that `config` leaves each of `lanes` its reserve.
    pub(super) fn check(config: &Config, lanes: usize) -> Result<(), ConfigError> {
        let needed = lanes.saturating_mul(usize::from(config.reserve) + 1).saturating_add(1);
        if config.pool.scbs() < needed { Err(ConfigError::TooSmall { needed }) } else { Ok(()) }
    }

    pub(super) fn new(
        peers: &'a mut [Peer<'a>],
        jobs: &'a mut [Option<Job<B>>],
        pool: Pool<'a>,
        config: &Config,
    ) -> Self {
        let buffers = u16::from(config.pool.buffers() > 2 * peers.len());
        let owed = [usize::from(config.reserve) + 1, 2 * usize::from(buffers)]
            .map(|each| each * peers.len());
        let (reserves, cap) = ([[config.reserve, buffers], [1, buffers]], config.cap);
        Self {
            peers,
            jobs,
            pool,
            done: Queue::new(),
            quarantine: Queue::new(),
            fences: Fences::default(),
            statistics: Statistics::default(),
            changed: false,
            reserves,
            owed,
            cap,
        }
    }

    pub(super) fn job(&mut self, scb: &Scb<'a>) -> Option<&mut Job<B>> {
        self.jobs.get_mut(scb.index())?.as_mut()
    }

    pub(super) fn job_and_outbound(
        &mut self,
        scb: &Scb<'a>,
    ) -> Option<(&mut Job<B>, &mut Outbound<'a>)> {
        let job = self.jobs.get_mut(scb.index())?.as_mut()?;
        let outbound = &mut self.peers.get_mut(job.endpoint.lane())?.outbound;
        Some((job, outbound))
    }

    /// Takes an SCB, if each resource that it needs is either `entitled` or in no reserve.
    fn alloc(&mut self, len: usize, entitled: [bool; 2]) -> Result<Scb<'a>, Error> {
        let ([scbs, buffers], config) = (self.owed, *self.pool.config());
        let fits = len > config.max_payload()
            || (entitled[0] || self.pool.available() > scbs)
                && (len <= config.immediate()
                    || entitled[1]
                    || self.pool.available_buffers() > buffers);
        if fits { self.pool.alloc(len) } else { Err(Error::WouldBlock) }
    }

    /// Takes an SCB that is charged to nobody, as it may be dropped anywhere.
    pub(super) fn alloc_spare(&mut self, len: usize) -> Result<Scb<'a>, Error> {
        self.alloc(len, [false; 2])
    }

    /// Takes an SCB of `len` bytes for `job`, within its lane's share.
    pub(super) fn open(&mut self, job: Job<B>, len: usize) -> Result<Scb<'a>, Error> {
        let account = job.account();
        let held = self.peers.get(job.endpoint.lane()).and_then(|peer| peer.held.get(account));
        let (held, reserve) =
            held.copied().zip(self.reserves.get(account).copied()).ok_or(Error::Stale)?;
        let result = if held[0] < self.cap {
            self.alloc(len, [held[0] < reserve[0], held[1] < reserve[1]])
        } else {
            Err(Error::WouldBlock)
        };
        self.statistics.waited += u64::from(matches!(result, Err(Error::WouldBlock)));
        let scb = result?;
        self.charge(
            job.endpoint.lane(),
            account,
            [1, (scb.placement() == Placement::Bounce).into()],
        );
        // An old job is there only if a panic has dropped its SCB, and a device may have its
        // buffer.
        let old = self.jobs.get_mut(scb.index()).and_then(|slot| slot.replace(job));
        core::mem::forget(old);
        Ok(scb)
    }

    /// Takes an SCB for `job`, unless that has been refused already, and gives it `buffer`.
    pub(super) fn open_with(
        &mut self,
        job: Result<Job<B>, Error>,
        buffer: B,
    ) -> Result<(Endpoint, Scb<'a>), (Error, B)> {
        let (endpoint, scb) = match job.and_then(|job| Ok((job.endpoint, self.open(job, 0)?))) {
            Ok(opened) => opened,
            Err(error) => return Err((error, buffer)),
        };
        if let Some(job) = self.job(&scb) {
            job.buffer = Some(buffer);
        }
        Ok((endpoint, scb))
    }

    fn charge(&mut self, lane: usize, account: usize, changes: [i16; 2]) {
        let held = self.peers.get_mut(lane).and_then(|peer| peer.held.get_mut(account));
        let Some((held, reserve)) = held.zip(self.reserves.get(account)) else { return };
        for (((held, reserve), owed), change) in
            held.iter_mut().zip(reserve).zip(&mut self.owed).zip(changes)
        {
            *owed -= usize::from(reserve.saturating_sub(*held));
            *held = held.wrapping_add_signed(change);
            *owed += usize::from(reserve.saturating_sub(*held));
        }
    }

    /// Frees the payload of an SCB that is still needed for its completion.
    pub(super) fn shed(&mut self, scb: &mut Scb<'a>) {
        if let Some((lane, account)) = self.job(scb).map(|job| (job.endpoint.lane(), job.account()))
        {
            self.charge(lane, account, [0, -i16::from(scb.placement() == Placement::Bounce)]);
            self.pool.detach(scb);
            self.changed = true;
        }
    }

    /// Frees an SCB, and returns what became of its job.
    pub(super) fn retire(&mut self, mut scb: Scb<'a>) -> Option<Completion<B>> {
        self.shed(&mut scb);
        let job = self.jobs.get_mut(scb.index())?.take()?;
        self.charge(job.endpoint.lane(), job.account(), [-1, 0]);
        self.pool.release(scb);
        let Job { endpoint, task, context, tag, len, result, value, buffer, .. } = job;
        Some(Completion {
            endpoint,
            task,
            context: context.unwrap_or(0),
            tag,
            len: len as usize,
            result,
            value,
            buffer,
        })
    }

    /// Ends a job: now, or after its time in quarantine.
    pub(super) fn complete(&mut self, scb: Scb<'a>, result: Result<(), Error>) {
        let Some(job) = self.jobs.get_mut(scb.index()).and_then(Option::as_mut) else { return };
        job.result = result;
        // A message that waited there would be passed by the next one that goes to the handler.
        let keeps_order = job.task != Task::Receive;
        match self.peers.get_mut(job.endpoint.lane()) {
            Some(peer) if job.is_exposed || (keeps_order && peer.quarantined > 0) => {
                peer.quarantined += 1;
                let fence = self.ask_for_fence();
                self.job(&scb).into_iter().for_each(|job| job.fence = fence);
                self.quarantine.push_back(scb);
            }
            _ => self.finish(scb),
        }
    }

    /// Queues the completion of a job that has ended, if it wants one.
    pub(super) fn finish(&mut self, mut scb: Scb<'a>) {
        let Some(job) = self.job(&scb).filter(|job| job.context.is_some()) else {
            self.retire(scb);
            return;
        };
        job.is_exposed = false;
        let (endpoint, is_ok, is_flush) =
            (job.endpoint, job.result.is_ok(), job.task == Task::Flush);
        self.statistics.flushed += u64::from(is_flush && is_ok);
        self.statistics.succeeded += u64::from(is_ok);
        self.statistics.failed += u64::from(!is_ok);
        let peer = self.peers.get(endpoint.lane());
        if let Some(counter) =
            peer.filter(|peer| peer.generation == endpoint.generation).and_then(|peer| peer.counter)
        {
            counter.add(is_ok.into(), (!is_ok).into());
        }
        self.shed(&mut scb);
        self.done.push_back(scb);
    }

    /// Gives up the buffers that a device has, as it will not stop.
    pub(super) fn leak_exposed(&mut self) {
        let exposed = self.jobs.iter_mut().flatten().filter(|job| job.is_exposed);
        exposed.for_each(|job| core::mem::forget(job.buffer.take()));
    }
}

impl<B> Drop for Books<'_, B> {
    fn drop(&mut self) {
        // The storage never drops what is in it, and the jobs own the caller's buffers.
        self.jobs.fill_with(|| None);
    }
}
