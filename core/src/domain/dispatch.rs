//! Moving queued tasks into the link.

use super::books::Books;
use super::job::Job;
use super::wire::{self, MAX_FRAGMENT, OFFER_SIZE, TOTAL_SIZE};
use super::{Domain, Task};
use crate::Error;
use crate::arbiter::Verdict;
use crate::link::{Label, Link};
use crate::port::Buffer;
use crate::scb::Scb;

impl<L: Link, B: Buffer> Domain<'_, L, B> {
    /// Serves the queues for a bounded time. Each frame is one offer.
    pub(super) fn dispatch(&mut self) {
        let (link, books, mut trouble) = (&mut self.link, &mut self.books, None);
        let budget = books.peers.len() * usize::from(self.config.quota.get());
        let mut refusals = 0;
        link.batch(true);
        let offers =
            self.arbiter.dispatch(budget, |lane, scb| match books.serve(link, lane, scb) {
                Ok(verdict) => verdict,
                Err((Error::WouldBlock, scb)) if !link.is_full() => {
                    refusals += 1;
                    Verdict::Reschedule(scb)
                }
                Err((error, scb)) => {
                    refusals += 1;
                    // An error that says nothing of the epoch would come back for ever.
                    let is_known =
                        matches!(error, Error::WouldBlock | Error::Reset(_) | Error::Closed);
                    trouble = Some((lane, if is_known { error } else { Error::Unreachable }));
                    Verdict::Stop(scb)
                }
            });
        link.batch(false);
        // There may be more to do at once, unless every lane was refused.
        self.books.changed |= offers == budget && refusals < offers;
        if let Some((lane, error)) = trouble.filter(|&(_, error)| error != Error::WouldBlock) {
            self.books.changed = true;
            self.trouble(lane, error, true);
        }
    }
}

impl<'a, B: Buffer> Books<'a, B> {
    /// Takes one step with the first task of a lane's queue.
    fn serve(
        &mut self,
        link: &mut impl Link,
        lane: usize,
        scb: Scb<'a>,
    ) -> Result<Verdict<Scb<'a>>, (Error, Scb<'a>)> {
        let Some((job, outbound)) = self.job_and_outbound(&scb) else { return Ok(Verdict::Remove) };
        if outbound.work.is_some() {
            return Ok(Verdict::Deschedule(scb));
        }
        if outbound.replies.have_turn && outbound.partial.is_none() {
            return Err((Error::WouldBlock, scb));
        }
        if job.is_access() {
            return self.serve_access(link, lane, scb);
        }
        let before = link.counts(lane).0;
        if job.task == Task::Work {
            outbound.work = Some(scb);
            self.changed = true;
            return Ok(Verdict::Remove);
        }
        let is_send = job.task == Task::Send;
        if is_send {
            if let Err((error, len)) = job.send(link, lane, &scb) {
                outbound.want_room(len);
                return Err((error, scb));
            }
            if job.offset < job.len {
                outbound.partial.get_or_insert(before);
                return Ok(Verdict::NextGroup(scb));
            }
        }
        outbound.left = outbound.left.wrapping_add(1);
        let frames = (outbound.partial.take().unwrap_or(before), before + u64::from(is_send));
        // A message of several frames is remembered too, to count messages by.
        let is_awaited = job.context.is_some() || frames.1 - frames.0 > 1;
        outbound.sent += u64::from(is_send);
        self.statistics.sent += u64::from(is_send);
        if is_awaited {
            self.await_confirmation(lane, scb, frames);
        } else {
            self.retire(scb);
        }
        Ok(Verdict::Remove)
    }
}

impl<B: Buffer> Job<B> {
    /// Sends the next frame of the message.
    fn send(
        &mut self,
        link: &mut impl Link,
        lane: usize,
        payload: &[u8],
    ) -> Result<(), (Error, usize)> {
        if self.is_direct {
            return self.offer(link, lane).map_err(|error| (error, OFFER_SIZE));
        }
        let (total, max) = (self.len.to_le_bytes(), link.max_frame(lane));
        let (kind, head, room) = match self.offset {
            0 if self.len as usize <= max => (wire::WHOLE, &[][..], max),
            0 => (wire::FIRST, &total[..], max.min(MAX_FRAGMENT) - TOTAL_SIZE),
            _ => (wire::MORE, &[][..], max.min(MAX_FRAGMENT)),
        };
        self.send_frame(link, Label { kind, tag: self.tag }, head, payload, room)
    }
}
