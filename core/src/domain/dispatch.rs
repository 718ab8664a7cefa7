//! Moving queued tasks into the link.

use super::books::Books;
use super::engine::{Engine, Stepper};
use super::job::Job;
use super::peer::{Outbound, Peer};
use super::wire::{self, MAX_FRAGMENT, OFFER_SIZE, TOTAL_SIZE};
use super::{Domain, Task};
use crate::Error;
use crate::arbiter::Verdict;
use crate::link::{Label, Link};
use crate::port::Buffer;
use crate::scb::Scb;

/// What one step has done for the first task of a queue.
pub(super) enum Step {
    /// It can leave the queue.
    Last,
    /// It has its result.
    Ended,
    /// It has sent a frame, and has more.
    More,
    /// It has done its share for this poll.
    Paused,
    /// It must wait for an earlier task to end.
    Blocked,
}

impl<L: Link, B: Buffer> Domain<'_, L, B> {
    /// Serves the queues for a bounded time. Each frame is one offer. Returns whether any moved.
    pub(super) fn dispatch(&mut self) -> bool {
        let Engine { link, books, arbiter, config, parts, .. } = &mut self.engine;
        let (peers, access) = (&mut *self.peers, parts.step_access);
        let budget = link.lanes() * usize::from(config.quota.get());
        let (mut has_moved, mut outcome, mut last) = (false, Ok(Step::Last), 0);
        link.batch(true);
        let offers = arbiter.dispatch(budget, |lane, scb| {
            let Some(peer) = peers.get_mut(lane) else { return Verdict::Deschedule(scb) };
            (outcome, last) = (books.step(link, peer, &scb, access), lane);
            has_moved |= outcome.is_ok();
            match outcome {
                Ok(Step::Last) => {
                    books.pass_on(peer, scb);
                    Verdict::Remove
                }
                Ok(Step::Ended) => {
                    peer.outbound.left = peer.outbound.left.wrapping_add(1);
                    books.end_job::<L>(peer, scb);
                    Verdict::Remove
                }
                Ok(Step::More) => Verdict::NextGroup(scb),
                Ok(Step::Paused) => Verdict::Reschedule(scb),
                Ok(Step::Blocked) => Verdict::Deschedule(scb),
                Err(Error::WouldBlock) if !link.is_full() => Verdict::Reschedule(scb),
                Err(_) => Verdict::Stop(scb),
            }
        });
        link.batch(false);
        // There may be more to do at once, unless every lane was refused.
        books.changed |= offers == budget && has_moved;
        let error = match &outcome {
            Ok(_) | Err(Error::WouldBlock) => return has_moved,
            Err(error @ (Error::Reset(_) | Error::Closed)) => error,
            // An error that says nothing of the epoch would come back for ever.
            Err(_) => &Error::Unreachable,
        };
        books.changed = true;
        if let Some(peer) = peers.get_mut(last) {
            self.engine.trouble(peer, error, true);
        }
        has_moved
    }
}

impl<'a, B: Buffer> Books<'a, B> {
    /// Takes one step with the first task of a lane's queue.
    fn step<L: Link>(
        &mut self,
        link: &mut L,
        peer: &mut Peer<'a>,
        scb: &Scb<'a>,
        access: Option<Stepper<'a, L, B>>,
    ) -> Result<Step, Error> {
        let (job, lane, outbound) = (self.jobs.of(scb), peer.lane(), &mut peer.outbound);
        if outbound.work.is_some() {
            return Ok(Step::Blocked);
        }
        if outbound.replies.have_turn && outbound.partial.is_none() {
            return Err(Error::WouldBlock);
        }
        if let Some(step) = access.filter(|_| job.is_access()) {
            return step(self, link, peer, scb);
        }
        let before = link.counts(lane).0;
        job.frames = (outbound.partial.unwrap_or(before), before);
        if job.task == Task::Send {
            job.send(link, outbound, scb)?;
            if job.offset < job.len {
                outbound.partial = Some(job.frames.0);
                return Ok(Step::More);
            }
            (outbound.partial, job.frames.1) = (None, before + 1);
            outbound.sent += 1;
            self.statistics.sent += 1;
        }
        Ok(Step::Last)
    }

    /// Takes a task from its lane's queue to where it waits next.
    fn pass_on(&mut self, peer: &mut Peer<'a>, mut scb: Scb<'a>) {
        self.shed(peer, &mut scb);
        let (job, outbound) = (self.jobs.of(&scb), &mut peer.outbound);
        if job.task == Task::Work {
            outbound.work = Some(scb);
            return;
        }
        outbound.left = outbound.left.wrapping_add(1);
        // A message of several frames is remembered too, to count messages by.
        if job.is_access() {
            outbound.accesses.pending.push_back(scb);
        } else if job.context.is_some() || job.frames.1 - job.frames.0 > 1 {
            outbound.unconfirmed.push_back(scb);
        } else {
            self.release(peer, scb);
        }
    }
}

impl<B: Buffer> Job<B> {
    /// Sends the next frame of the message.
    fn send<L: Link>(
        &mut self,
        link: &mut L,
        outbound: &mut Outbound<'_>,
        payload: &[u8],
    ) -> Result<(), Error> {
        if L::HAS_DEVICE && self.is_direct {
            return self.offer(link).inspect_err(|_| _ = outbound.want_room(OFFER_SIZE));
        }
        let (total, max) = (self.len.to_le_bytes(), link.max_frame(self.endpoint.lane()));
        let (kind, head, room) = match self.offset {
            0 if self.len as usize <= max => (wire::WHOLE, &[][..], max),
            0 => (wire::FIRST, &total[..], max.min(MAX_FRAGMENT) - TOTAL_SIZE),
            _ => (wire::MORE, &[][..], max.min(MAX_FRAGMENT)),
        };
        self.send_frame((link, outbound), Label { kind, tag: self.tag }, head, payload, room)
    }
}
