//! Sending: straight into the link, or through the endpoint's queue.

use super::books::{Books, Job, State};
use super::receive::Subject;
use super::wire::{self, MAX_FRAGMENT, MAX_MESSAGE, TOTAL_SIZE};
use super::{Domain, Endpoint, Sent, Task};
use crate::Error;
use crate::arbiter::Verdict;
use crate::link::{Label, Link, Payload, Source};
use crate::scb::Scb;

impl<'a, L: Link, B: AsRef<[u8]>> Domain<'a, L, B> {
    /// Sends a message of one frame now, or not at all.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] also while the endpoint connects or has a queue; see [the
    /// module](super#errors).
    #[inline(always)]
    pub fn try_send(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        mut payload: impl Payload,
    ) -> Result<(), Error> {
        if self.offer_to_link(endpoint, tag, &mut payload)? {
            return Ok(());
        }
        self.try_send_slowly(endpoint, tag, &mut payload)
    }

    /// Sends a message, or copies it to the endpoint's queue.
    ///
    /// # Errors
    /// See [the module](super#errors).
    #[inline(always)]
    pub fn send(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        mut payload: impl Payload,
    ) -> Result<Sent, Error> {
        self.send_from(endpoint, tag, &mut payload)
    }

    #[inline(always)]
    pub(super) fn send_from(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        payload: &mut impl Source,
    ) -> Result<Sent, Error> {
        if self.offer_to_link(endpoint, tag, payload)? {
            return Ok(Sent::Now);
        }
        self.queue_copy(endpoint, tag, payload, None)
    }

    /// Like [`send`](Self::send), with a completion when the peer has taken the message.
    ///
    /// # Errors
    /// See [the module](super#errors).
    pub fn send_tracked(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        mut payload: impl Payload,
        context: u64,
    ) -> Result<Sent, Error> {
        self.admit(endpoint)?;
        // The completion needs its place before the message can go.
        let job = Job { tag, ..Job::new(endpoint, Task::Send, Some(context)) };
        let scb = self.books.open(job, 0)?;
        let outcome = self.offer_to_link(endpoint, tag, &mut payload);
        if outcome == Ok(true) {
            self.books.job(&scb).into_iter().for_each(|job| job.len = payload.capacity() as u32);
            let sent = self.link.counts(endpoint.lane()).0;
            self.books.await_confirmation(endpoint.lane(), scb, (sent - 1, sent));
            return Ok(Sent::Now);
        }
        // Giving the SCB straight back is no news to those who wait for one.
        let changed = self.books.changed;
        self.books.retire(scb);
        self.books.changed = changed;
        outcome.and_then(|_| self.queue_copy(endpoint, tag, &mut payload, Some(context)))
    }

    /// Queues all of `buffer` as one message, without a copy. The domain owns it until the
    /// completion, which comes when the peer has taken the message.
    ///
    /// # Errors
    /// See [the module](super#errors). The buffer comes back.
    pub fn send_buffer(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        buffer: B,
        context: u64,
    ) -> Result<(), (Error, B)> {
        let len = buffer.as_ref().len();
        let job = u32::try_from(len).or(Err(Error::TooBig { len, max: MAX_MESSAGE }));
        let job = job.map(|len| Job { tag, len, ..Job::new(endpoint, Task::Send, Some(context)) });
        let scb = match self.admit(endpoint).and(job).and_then(|job| self.books.open(job, 0)) {
            Ok(scb) => scb,
            Err(error) => return Err((error, buffer)),
        };
        if let Some(job) = self.books.job(&scb) {
            job.buffer = Some(buffer);
        }
        self.books.statistics.queued += 1;
        self.enqueue(endpoint, scb);
        Ok(())
    }

    /// Queues the caller's own work, behind what the endpoint has queued and ahead of what comes.
    ///
    /// In its turn the handler gets [`Event::Work`](super::Event::Work), and may
    /// [`try_send`](Self::try_send) on the endpoint. If it calls [`defer`](Self::defer), the work
    /// has more steps and keeps its turn for the next poll.
    ///
    /// # Errors
    /// See [the module](super#errors).
    pub fn queue_work(&mut self, endpoint: Endpoint, context: u64) -> Result<(), Error> {
        self.queue_marker(endpoint, Task::Work, context)
    }

    /// How many messages, flushes and pieces of work wait in the endpoint's queue.
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn queued(&mut self, endpoint: Endpoint) -> Result<usize, Error> {
        let outbound = &self.peer(endpoint)?.outbound;
        Ok(outbound.entered.wrapping_sub(outbound.left) as usize)
    }

    pub(super) fn queue_marker(
        &mut self,
        endpoint: Endpoint,
        task: Task,
        context: u64,
    ) -> Result<(), Error> {
        self.admit(endpoint)?;
        let scb = self.books.open(Job::new(endpoint, task, Some(context)), 0)?;
        self.enqueue(endpoint, scb);
        Ok(())
    }

    /// Sends a message if nothing is before it and the link has room.
    #[inline(always)]
    fn offer_to_link(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        payload: &mut impl Source,
    ) -> Result<bool, Error> {
        let peer = self.peer(endpoint)?;
        if peer.state == State::Connected && peer.outbound.is_idle() {
            self.put(endpoint, tag, payload)
        } else {
            Ok(false)
        }
    }

    #[inline(always)]
    fn put(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        payload: &mut impl Source,
    ) -> Result<bool, Error> {
        match self.link.send(endpoint.lane(), Label { kind: wire::WHOLE, tag }, payload) {
            Ok(()) => {
                self.books.statistics.sent += 1;
                self.books
                    .peers
                    .get_mut(endpoint.lane())
                    .into_iter()
                    .for_each(|peer| peer.outbound.sent += 1);
                Ok(true)
            }
            Err(Error::WouldBlock | Error::NotConnected | Error::TooBig { .. }) => Ok(false),
            Err(error) => Err(self.refuse(endpoint, error, true)),
        }
    }

    #[cold]
    #[inline(never)]
    fn try_send_slowly(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        payload: &mut impl Source,
    ) -> Result<(), Error> {
        let (len, max) = (payload.capacity(), self.max_frame(endpoint));
        let state = self.admit(endpoint)?;
        if len > max {
            return Err(Error::TooBig { len, max });
        }
        let has_turn = self.offer.as_ref().is_some_and(|offer| {
            offer.lane == endpoint.lane() && matches!(offer.subject, Subject::Work)
        });
        if has_turn && self.put(endpoint, tag, payload)? {
            return Ok(());
        }
        let outbound = &mut self.peer(endpoint)?.outbound;
        if has_turn || (state == State::Connected && outbound.is_idle()) {
            self.books.changed |= outbound.want_room(len);
        }
        self.books.statistics.waited += 1;
        Err(Error::WouldBlock)
    }

    #[inline(never)]
    fn queue_copy(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        payload: &mut impl Source,
        context: Option<u64>,
    ) -> Result<Sent, Error> {
        let (len, frame) = (payload.capacity(), self.max_frame(endpoint));
        let state = self.admit(endpoint)?;
        let max = self.config.pool.max_payload().max(frame);
        if len > max {
            return Err(Error::TooBig { len, max });
        }
        let job = Job { tag, ..Job::new(endpoint, Task::Send, context) };
        let Ok(mut scb) = self.books.open(job, len) else {
            // It can still go without an SCB, once the link has room.
            let outbound = &mut self.peer(endpoint)?.outbound;
            if len <= frame && state == State::Connected && outbound.is_idle() {
                self.books.changed |= outbound.want_room(len);
            }
            return Err(Error::WouldBlock);
        };
        match payload.pack_into(scb.payload_mut()) {
            Ok(len) => self.books.job(&scb).into_iter().for_each(|job| job.len = len as u32),
            Err(error) => {
                self.books.retire(scb);
                return Err(error);
            }
        }
        self.books.statistics.queued += 1;
        self.enqueue(endpoint, scb);
        Ok(Sent::Queued)
    }

    fn enqueue(&mut self, endpoint: Endpoint, scb: Scb<'a>) {
        let Ok(peer) = self.peer(endpoint) else { return };
        peer.outbound.entered = peer.outbound.entered.wrapping_add(1);
        let is_connected = peer.state == State::Connected;
        // A queue of SCBs is never full.
        let _ = self.arbiter.push_back(endpoint.lane(), scb);
        if is_connected {
            self.arbiter.schedule(endpoint.lane());
        }
        self.books.changed = true;
    }

    /// Serves the queues for a bounded time. Each frame is one offer.
    pub(super) fn dispatch(&mut self) {
        let (link, books, mut trouble) = (&mut self.link, &mut self.books, None);
        let budget = books.peers.len() * usize::from(self.config.quota.get());
        let mut refusals = 0;
        let offers =
            self.arbiter.dispatch(budget, |lane, scb| match books.serve(link, lane, scb) {
                Ok(verdict) => verdict,
                Err((Error::WouldBlock, scb)) if !link.is_full() => {
                    refusals += 1;
                    Verdict::Reschedule(scb)
                }
                Err((error, scb)) => {
                    // An error that says nothing of the epoch would come back for ever.
                    let is_known =
                        matches!(error, Error::WouldBlock | Error::Reset(_) | Error::Closed);
                    trouble = Some((lane, if is_known { error } else { Error::Unreachable }));
                    Verdict::Stop(scb)
                }
            });
        // There may be more to do at once, unless every lane was refused.
        self.books.changed |= (offers == budget && refusals < offers) || trouble.is_some();
        if let Some((lane, error)) = trouble {
            self.trouble(lane, error, true);
        }
    }
}

impl<'a, B: AsRef<[u8]>> Books<'a, B> {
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
        let before = link.counts(lane).0;
        if job.task == Task::Work {
            outbound.work = Some(scb);
            self.changed = true;
            return Ok(Verdict::Remove);
        }
        let is_send = job.task == Task::Send;
        if is_send {
            let bytes = job.buffer.as_ref().map_or(scb.payload(), B::as_ref);
            let (total, max) = (job.len.to_le_bytes(), link.max_frame(lane));
            let (kind, head, room) = match job.offset {
                0 if job.len as usize <= max => (wire::WHOLE, &[][..], max),
                0 => (wire::FIRST, &total[..], max.min(MAX_FRAGMENT) - TOTAL_SIZE),
                _ => (wire::MORE, &[][..], max.min(MAX_FRAGMENT)),
            };
            let len = ((job.len - job.offset) as usize).min(room);
            // A buffer whose length has changed cannot finish its message.
            let body = bytes
                .get(job.offset as usize..)
                .and_then(|rest| rest.get(..len))
                .ok_or(Error::OutOfRange);
            if let Err(error) = body
                .and_then(|body| link.send(lane, Label { kind, tag: job.tag }, &mut (head, body)))
            {
                outbound.want_room(head.len() + len);
                return Err((error, scb));
            }
            job.offset += len as u32;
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
