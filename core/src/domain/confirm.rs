//! What the peer has taken: completions and flushes.
//!
//! A lane confirms its frames in order. So a task needs to remember only the count that ends it,
//! and flushes finish in order because they wait in the same queue as the messages.

use super::access::Mark;
use super::books::Books;
use super::job::Job;
use super::peer::State;
use super::{Domain, Endpoint, Task};
use crate::Error;
use crate::link::Link;
use crate::port::Buffer;
use crate::scb::Scb;

/// A flush without a completion, from [`Domain::flush`]. It takes no SCB, and may be dropped.
#[derive(Clone, Copy, Debug)]
#[must_use = "it does nothing unless it is passed to `Domain::flushed`"]
pub struct Flush {
    endpoint: Endpoint,
    epoch: u32,
    /// It first waits for this many tasks to leave the queue, and then for this many frames.
    tasks: u32,
    frames: Option<u64>,
    /// Then for its accesses, which give its outcome, and last for this fence.
    mark: Mark,
    outcome: Option<(Result<(), Error>, Option<u32>)>,
}

impl<L: Link, B: Buffer> Domain<'_, L, B> {
    /// Begins to wait for everything that has been sent or queued on the endpoint in this epoch.
    ///
    /// # Errors
    /// See [the module](super#errors).
    pub fn flush(&mut self, endpoint: Endpoint) -> Result<Flush, Error> {
        let peer = self.peer(endpoint)?;
        let (state, flush) = (
            peer.state,
            Flush {
                endpoint,
                epoch: peer.epoch,
                tasks: peer.outbound.entered,
                frames: None,
                mark: peer.outbound.accesses.mark(),
                outcome: None,
            },
        );
        // A peer that took everything and then left has still taken it.
        if matches!(state, State::Draining | State::Down) && peer.was_flushed {
            return Ok(Flush { epoch: flush.epoch.wrapping_sub(1), ..flush });
        }
        self.admit(endpoint).map(|_| flush)
    }

    /// Succeeds once the peer has taken all that came before `flush`; at once if that was nothing.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] until then; [`Error::Refused`] if an access before it was, unless a
    /// flush had reported that when this one began; or [what ended the epoch](super#errors).
    pub fn flushed(&mut self, flush: &mut Flush) -> Result<(), Error> {
        let lane = flush.endpoint.lane();
        let peer = self.peer(flush.endpoint)?;
        if peer.epoch == flush.epoch
            && flush.frames.is_none()
            && peer.outbound.left.wrapping_sub(flush.tasks) as i32 >= 0
        {
            let frames = if peer.state == State::Connected { self.link.counts(lane).0 } else { 0 };
            let outbound = &mut self.peer(flush.endpoint)?.outbound;
            (flush.frames, outbound.awaited) = (Some(frames), outbound.awaited.max(frames));
            self.books.changed = true;
        }
        self.update(lane);

        let (outcome, fence) = match flush.outcome {
            Some(known) => known,
            None => {
                let outcome = self.flush_outcome(flush).ok_or(Error::WouldBlock)?;
                self.books.statistics.flushed += u64::from(outcome.is_ok());
                // The buffers of what has been flushed come back first.
                let waits = outcome.is_ok() && self.peer(flush.endpoint)?.quarantined > 0;
                *flush.outcome.insert((outcome, waits.then_some(self.books.fences.wanted)))
            }
        };
        fence.map_or(Ok(()), |fence| self.books.fences.check(fence)).and(outcome)
    }

    fn flush_outcome(&mut self, flush: &Flush) -> Option<Result<(), Error>> {
        let peer = self.peer(flush.endpoint).ok()?;
        let outcome = match peer.epoch.wrapping_sub(flush.epoch) {
            0 if flush.frames? > peer.outbound.confirmed_frames => return None,
            0 => peer.outbound.accesses.flush(flush.mark),
            1 if peer.was_flushed => Ok(()),
            _ => {
                let error = peer.error.unwrap_or(Error::Cancelled);
                self.admit(flush.endpoint).and(Err(error))
            }
        };
        (outcome != Err(Error::WouldBlock)).then_some(outcome)
    }

    /// Like [`flush`](Self::flush), but ends with a completion. Those of one endpoint come in
    /// order, each after those of the messages before it.
    ///
    /// # Errors
    /// See [the module](super#errors).
    pub fn flush_tracked(&mut self, endpoint: Endpoint, context: u64) -> Result<(), Error> {
        let peer = self.peer(endpoint)?;
        if peer.state != State::Connecting || !peer.outbound.is_idle() {
            return self.queue_marker(endpoint, Task::Flush, context);
        }
        // With nothing before it, it need not wait for a peer.
        let scb = self.books.open(Job::new(endpoint, Task::Flush, Some(context)), 0)?;
        self.books.complete(scb, Ok(()));
        Ok(())
    }
}

impl<L: Link, B> Domain<'_, L, B> {
    /// Asks how far the peer has come, if anything waits for that. It costs a cache miss.
    pub(super) fn update(&mut self, lane: usize) {
        if self
            .books
            .peers
            .get(lane)
            .is_some_and(|peer| peer.state == State::Connected && peer.outbound.is_waiting())
        {
            self.ask(lane);
        }
    }

    /// Returns whether the peer has taken every frame.
    pub(super) fn ask(&mut self, lane: usize) -> bool {
        let answer = self.link.flush(lane);
        match answer {
            Ok(()) | Err(Error::WouldBlock) => _ = self.confirm(lane, self.link.counts(lane).1),
            Err(error) => self.trouble(lane, error, true),
        }
        answer.is_ok()
    }

    /// Completes the tasks that end within `frames`. Returns how many messages are confirmed.
    pub(super) fn confirm(&mut self, lane: usize, frames: u64) -> u64 {
        self.books.confirm(lane, frames).unwrap_or(0)
    }
}

impl<'a, B> Books<'a, B> {
    pub(super) fn await_confirmation(&mut self, lane: usize, mut scb: Scb<'a>, frames: (u64, u64)) {
        self.shed(&mut scb);
        self.job(&scb).into_iter().for_each(|job| job.frames = frames);
        if let Some(peer) = self.peers.get_mut(lane) {
            peer.outbound.unconfirmed.push_back(scb);
        }
    }

    fn confirm(&mut self, lane: usize, frames: u64) -> Option<u64> {
        let peer = self.peers.get_mut(lane)?;
        if frames > peer.outbound.confirmed_frames {
            self.changed |= peer.outbound.awaited > peer.outbound.confirmed_frames;
            (peer.outbound.confirmed_frames, peer.heard) = (frames, true);
        }
        // Where the first message that is not confirmed begins, if it has several frames.
        let mut boundary = peer.outbound.partial;
        while let Some(scb) = self.peers.get_mut(lane)?.outbound.unconfirmed.pop_front() {
            let (job, outbound) = self.job_and_outbound(&scb)?;
            let (start, end) = job.frames;
            let outcome = match job.task {
                _ if end > frames => Err(Error::WouldBlock),
                Task::Flush => outbound.accesses.flush(job.mark),
                _ => Ok(()),
            };
            if outcome == Err(Error::WouldBlock) {
                boundary = Some(start);
                outbound.unconfirmed.push_front(scb);
                break;
            }
            outbound.overhead += (end - start).saturating_sub(1);
            self.complete(scb, outcome);
        }
        let outbound = &mut self.peers.get_mut(lane)?.outbound;
        let messages = boundary
            .map_or(frames, |boundary| boundary.min(frames))
            .saturating_sub(outbound.overhead);
        outbound.confirmed = outbound.confirmed.max(messages);
        Some(outbound.confirmed)
    }
}
