//! What the peer has taken: completions and flushes.
//!
//! A lane confirms its frames in order. So a task needs to remember only the count that ends it,
//! and flushes finish in order because they wait in the same queue as the messages.

use super::access::Mark;
use super::engine::Engine;
use super::peer::{Peer, State};
use super::{Domain, Endpoint, Task};
use crate::Error;
use crate::link::Link;
use crate::port::Buffer;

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
        let (engine, peer) = self.lane(endpoint)?;
        let (tasks, mark) = (peer.outbound.entered, peer.outbound.accesses.mark());
        let flush = Flush { endpoint, epoch: peer.epoch, tasks, frames: None, mark, outcome: None };
        // A peer that took everything and then left has still taken it.
        if matches!(peer.state, State::Draining | State::Down) && peer.was_flushed {
            return Ok(Flush { epoch: flush.epoch.wrapping_sub(1), ..flush });
        }
        engine.admit(peer).map(|()| flush)
    }

    /// Succeeds once the peer has taken all that came before `flush`; at once if that was nothing.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] until then; [`Error::Refused`] if an access before it was, unless a
    /// flush had reported that when this one began; or [what ended the epoch](super#errors).
    pub fn flushed(&mut self, flush: &mut Flush) -> Result<(), Error> {
        let (engine, peer) = self.lane(flush.endpoint)?;
        if peer.epoch == flush.epoch
            && flush.frames.is_none()
            && peer.outbound.left.wrapping_sub(flush.tasks) as i32 >= 0
        {
            let frames =
                if peer.state == State::Connected { engine.link.counts(peer.lane()).0 } else { 0 };
            (flush.frames, peer.outbound.awaited) =
                (Some(frames), peer.outbound.awaited.max(frames));
            engine.books.changed = true;
        }
        engine.update(peer);

        let (outcome, fence) = match flush.outcome {
            Some(known) => known,
            None => {
                let outcome = engine.flush_outcome(peer, flush).ok_or(Error::WouldBlock)?;
                engine.books.statistics.flushed += u64::from(outcome.is_ok());
                // The buffers of what has been flushed come back first.
                let waits = outcome.is_ok() && peer.quarantined > 0;
                *flush.outcome.insert((outcome, waits.then_some(engine.books.fences.wanted)))
            }
        };
        fence.map_or(Ok(()), |fence| engine.books.fences.check(fence)).and(outcome)
    }

    /// Like [`flush`](Self::flush), but ends with a completion. Those of one endpoint come in
    /// order, each after those of the messages before it.
    ///
    /// # Errors
    /// See [the module](super#errors).
    pub fn flush_tracked(&mut self, endpoint: Endpoint, context: u64) -> Result<(), Error> {
        let (engine, peer) = self.lane(endpoint)?;
        let scb = engine.open(peer, Task::Flush, context, 0)?;
        engine.books.jobs.of(&scb).mark = peer.outbound.accesses.mark();
        if peer.state == State::Connecting && peer.outbound.is_idle() {
            // With nothing before it, it need not wait for a peer.
            engine.complete(peer, scb, Ok(()));
        } else {
            engine.enqueue(peer, scb);
        }
        Ok(())
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    fn flush_outcome(&mut self, peer: &mut Peer<'a>, flush: &Flush) -> Option<Result<(), Error>> {
        let outcome = match peer.epoch.wrapping_sub(flush.epoch) {
            0 if flush.frames? > peer.outbound.confirmed_frames => return None,
            0 => self.parts.flush(&mut peer.outbound.accesses, flush.mark),
            1 if peer.was_flushed => Ok(()),
            _ => self.admit(peer).and(Err(peer.error)),
        };
        (!matches!(outcome, Err(Error::WouldBlock))).then_some(outcome)
    }

    /// Asks how far the peer has come, if anything waits for that. It costs a cache miss.
    #[inline]
    pub(super) fn update(&mut self, peer: &mut Peer<'a>) {
        if peer.state == State::Connected && peer.outbound.is_waiting() {
            self.ask(peer);
        }
    }

    /// Returns whether the peer has taken every frame.
    pub(super) fn ask(&mut self, peer: &mut Peer<'a>) -> bool {
        let answer = self.link.flush(peer.lane());
        match &answer {
            Ok(()) | Err(Error::WouldBlock) => self.confirm(peer, self.link.counts(peer.lane()).1),
            Err(error) => self.trouble(peer, error, true),
        }
        answer.is_ok()
    }

    /// Completes the tasks that end within `frames`, and counts the messages that are confirmed.
    pub(super) fn confirm(&mut self, peer: &mut Peer<'a>, frames: u64) {
        if frames > peer.outbound.confirmed_frames {
            self.books.changed |= peer.outbound.awaited > peer.outbound.confirmed_frames;
            (peer.outbound.confirmed_frames, peer.heard) = (frames, true);
        }
        let waiting = self.parts.confirm_jobs.and_then(|confirm| confirm(self, peer, frames));
        // Where the first message that is not confirmed begins, if it has several frames.
        let boundary = waiting.or(peer.outbound.partial).unwrap_or(frames);
        let messages = boundary.min(frames).saturating_sub(peer.outbound.overhead);
        peer.outbound.confirmed = peer.outbound.confirmed.max(messages);
    }

    /// Returns where the first job that must still wait begins.
    pub(super) fn confirm_jobs(&mut self, peer: &mut Peer<'a>, frames: u64) -> Option<u64> {
        loop {
            let scb = peer.outbound.unconfirmed.pop_front()?;
            let (job, outbound) = (self.books.jobs.of(&scb), &mut peer.outbound);
            let (start, end) = job.frames;
            if end <= frames && job.task == Task::Flush {
                job.result = self.parts.flush(&mut outbound.accesses, job.mark);
            }
            if end > frames || matches!(job.result, Err(Error::WouldBlock)) {
                outbound.unconfirmed.push_front(scb);
                return Some(start);
            }
            outbound.overhead += (end - start).saturating_sub(1);
            self.books.end_job::<L>(peer, scb);
        }
    }
}
