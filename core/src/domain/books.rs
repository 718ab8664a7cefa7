//! What a domain knows of each lane and each SCB, and each lane's share of the pool.

use super::{Completion, Config, Endpoint, Statistics, Task};
use crate::scb::{Placement, Pool, Queue, Scb};
use crate::{ConfigError, Error};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    /// The lane has no endpoint.
    #[default]
    Vacant,
    Connecting,
    Connected,
    /// The peer takes nothing more, but has left frames to receive.
    Draining,
    /// The epoch is over, and calls fail.
    Down,
}

/// One lane.
#[derive(Default)]
pub(super) struct Peer<'a> {
    pub(super) state: State,
    pub(super) generation: u32,
    /// Counts the times that sends were abandoned, so that a flush can tell.
    pub(super) epoch: u32,
    /// Why they last were.
    pub(super) error: Option<Error>,
    /// An end that the handler has not heard of, with its confirmed count.
    pub(super) untold: Option<(Error, u64)>,
    /// No call has returned `error` yet.
    pub(super) unreturned: bool,
    /// Nothing was lost then.
    pub(super) was_flushed: bool,
    pub(super) paused: bool,
    /// The link can tell if the peer dies.
    pub(super) is_watched: bool,
    /// When the peer last showed life, and whether it has since the last look.
    pub(super) heard_at: Option<u64>,
    pub(super) heard: bool,
    pub(super) outbound: Outbound<'a>,
    pub(super) inbound: Inbound<'a>,
    /// The SCBs and bounce buffers held, for sending and for receiving.
    held: [[u16; 2]; 2],
}

impl Peer<'_> {
    /// Whether it must not reconnect until a call has returned its error.
    pub(super) fn owes_error(&self) -> bool {
        self.state == State::Down && self.paused && self.unreturned
    }
}

/// A lane's sending, within one epoch.
#[derive(Default)]
pub(super) struct Outbound<'a> {
    /// How many tasks have entered the queue, and how many have left it.
    pub(super) entered: u32,
    pub(super) left: u32,
    /// Work whose turn it is. It has not left yet.
    pub(super) work: Option<Scb<'a>>,
    /// Tasks that wait for the peer to take their frames, oldest first.
    pub(super) unconfirmed: Queue<'a>,
    /// The first frame of a message that is partly sent.
    pub(super) partial: Option<u64>,
    /// The frames that ended no message, before those of the first unconfirmed task.
    pub(super) overhead: u64,
    /// The messages, and the frames, that the peer is known to have taken.
    pub(super) confirmed: u64,
    pub(super) confirmed_frames: u64,
    /// The messages that have gone into the link.
    pub(super) sent: u64,
    /// The shortest length that the link has refused, until it has room for that.
    pub(super) wants_room: Option<usize>,
    /// A flush without a completion waits until this many frames are taken.
    pub(super) awaited: u64,
}

impl Outbound<'_> {
    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        self.entered == self.left
    }

    /// Whether anything waits for the peer to take frames.
    #[inline]
    pub(super) fn is_waiting(&self) -> bool {
        !self.unconfirmed.is_empty() || self.awaited > self.confirmed_frames
    }

    /// Notes a refusal. Returns whether it is news.
    pub(super) fn want_room(&mut self, len: usize) -> bool {
        let len = self.wants_room.map_or(len, |wanted| wanted.min(len));
        self.wants_room.replace(len) != Some(len)
    }
}

/// A lane's receiving, within one epoch.
#[derive(Default)]
pub(super) struct Inbound<'a> {
    /// The message that has partly come. `offset` is 0 between messages.
    pub(super) offset: u32,
    pub(super) total: u32,
    pub(super) tag: u16,
    /// Buffers that wait for messages, and whether the first has begun to fill.
    pub(super) lent: Queue<'a>,
    pub(super) filling: bool,
    /// The message that `try_recv` is putting together.
    pub(super) assembly: Option<Scb<'a>>,
    /// The last poll found a frame that it could not deliver.
    pub(super) held_back: bool,
}

impl Inbound<'_> {
    /// Whether the next frame begins a message, and no buffer waits for it.
    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        self.offset == 0 && self.lent.is_empty()
    }

    /// Whether the next frame goes to a lent buffer.
    #[inline]
    pub(super) fn is_promised(&self) -> bool {
        self.filling || (self.offset == 0 && !self.lent.is_empty())
    }
}

/// What an SCB is being used for.
pub(super) struct Job<B> {
    pub(super) endpoint: Endpoint,
    pub(super) task: Task,
    /// `None` if nobody wants the completion.
    pub(super) context: Option<u64>,
    pub(super) tag: u16,
    pub(super) len: u32,
    /// The bytes sent so far.
    pub(super) offset: u32,
    /// The lane's count of frames before and after its own.
    pub(super) frames: (u64, u64),
    pub(super) result: Result<(), Error>,
    pub(super) buffer: Option<B>,
    /// How to write to the buffer, if it was lent.
    pub(super) writable: Option<fn(&mut B) -> &mut [u8]>,
}

impl<B> Job<B> {
    pub(super) fn new(endpoint: Endpoint, task: Task, context: Option<u64>) -> Self {
        Self {
            endpoint,
            task,
            context,
            tag: 0,
            len: 0,
            offset: 0,
            frames: (0, 0),
            result: Ok(()),
            buffer: None,
            writable: None,
        }
    }

    /// Which of its lane's two accounts it is charged to. They are apart so that two sides whose
    /// queues are full can still receive.
    fn account(&self) -> usize {
        usize::from(self.task == Task::Receive)
    }
}

pub(super) struct Books<'a, B> {
    pub(super) peers: &'a mut [Peer<'a>],
    /// By the index of their SCB.
    jobs: &'a mut [Option<Job<B>>],
    pub(super) pool: Pool<'a>,
    /// The completion queue.
    pub(super) done: Queue<'a>,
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
        if let Some(slot) = self.jobs.get_mut(scb.index()) {
            *slot = Some(job);
        }
        Ok(scb)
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
        let Job { endpoint, task, context, tag, len, result, buffer, .. } = job;
        Some(Completion {
            endpoint,
            task,
            context: context.unwrap_or(0),
            tag,
            len: len as usize,
            result,
            buffer,
        })
    }

    /// Ends a job, with a completion if it wants one.
    pub(super) fn complete(&mut self, mut scb: Scb<'a>, result: Result<(), Error>) {
        let Some(job) = self.job(&scb).filter(|job| job.context.is_some()) else {
            self.retire(scb);
            return;
        };
        job.result = result;
        let is_flush = job.task == Task::Flush;
        self.statistics.flushed += u64::from(is_flush && result.is_ok());
        self.statistics.succeeded += u64::from(result.is_ok());
        self.statistics.failed += u64::from(result.is_err());
        self.shed(&mut scb);
        self.done.push_back(scb);
    }
}

impl<B> Drop for Books<'_, B> {
    fn drop(&mut self) {
        // The storage never drops what is in it, and the jobs own the caller's buffers.
        self.jobs.fill_with(|| None);
    }
}
