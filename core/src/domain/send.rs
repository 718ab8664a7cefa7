//! Sending: straight into the link, or through the endpoint's queue.

use core::ptr::NonNull;

use super::job::Job;
use super::peer::State;
use super::receive::Subject;
use super::wire::{self, MAX_MESSAGE};
use super::{Domain, Endpoint, Sent, Task};
use crate::Error;
use crate::link::{Label, Link, Payload, Source};
use crate::port::Buffer;
use crate::scb::Scb;

impl<'a, L: Link, B: Buffer> Domain<'a, L, B> {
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
    /// If it is over a frame and the lane's device reaches it, the receiver gets it by DMA.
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
        let is_direct = self.link.is_direct(endpoint.lane())
            && buffer.len() > self.max_frame(endpoint)
            && self.link.translate(NonNull::from(&*buffer)).is_some();
        let job = Job { tag, is_direct, ..Job::new(endpoint, Task::Send, Some(context)) };
        let job = self.admit(endpoint).map(|_| job);
        self.enqueue_buffer(job, buffer)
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
        if peer.state == State::Connected && peer.outbound.is_clear() {
            self.send_whole(endpoint, tag, payload)
        } else {
            Ok(false)
        }
    }

    #[inline(always)]
    fn send_whole(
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
        if has_turn && self.send_whole(endpoint, tag, payload)? {
            return Ok(());
        }
        let outbound = &mut self.peer(endpoint)?.outbound;
        if has_turn || (state == State::Connected && outbound.is_clear()) {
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
        let Ok(scb) = self.books.open(job, len) else {
            // It can still go without an SCB, once the link has room.
            let outbound = &mut self.peer(endpoint)?.outbound;
            if len <= frame && state == State::Connected && outbound.is_clear() {
                self.books.changed |= outbound.want_room(len);
            }
            return Err(Error::WouldBlock);
        };
        self.enqueue_copy(endpoint, scb, payload).map(|()| Sent::Queued)
    }

    /// Queues the job of `scb`, with a copy of `payload`.
    pub(super) fn enqueue_copy(
        &mut self,
        endpoint: Endpoint,
        mut scb: Scb<'a>,
        payload: &mut impl Source,
    ) -> Result<(), Error> {
        match payload.pack_into(scb.payload_mut()) {
            Ok(len) => self.books.job(&scb).into_iter().for_each(|job| job.len = len as u32),
            Err(error) => {
                self.books.retire(scb);
                return Err(error);
            }
        }
        self.enqueue(endpoint, scb);
        Ok(())
    }

    /// Queues `job` with all of `buffer`, unless it has been refused already.
    pub(super) fn enqueue_buffer(
        &mut self,
        job: Result<Job<B>, Error>,
        buffer: B,
    ) -> Result<(), (Error, B)> {
        let len = buffer.len();
        let len = u32::try_from(len).or(Err(Error::TooBig { len, max: MAX_MESSAGE }));
        let job = job.and_then(|job| Ok(Job { len: len?, ..job }));
        let (endpoint, scb) = self.books.open_with(job, buffer)?;
        self.enqueue(endpoint, scb);
        Ok(())
    }

    pub(super) fn enqueue(&mut self, endpoint: Endpoint, scb: Scb<'a>) {
        let Some((job, outbound)) = self.books.job_and_outbound(&scb) else { return };
        job.mark = outbound.accesses.mark();
        outbound.accesses.entered += u64::from(job.is_access());
        outbound.entered = outbound.entered.wrapping_add(1);
        let is_send = job.task == Task::Send;
        self.books.statistics.queued += u64::from(is_send);
        let is_connected = self.peer(endpoint).is_ok_and(|peer| peer.state == State::Connected);
        // A queue of SCBs is never full.
        let _ = self.arbiter.push_back(endpoint.lane(), scb);
        if is_connected {
            self.arbiter.schedule(endpoint.lane());
        }
        self.books.changed = true;
    }
}
