//! Sending: straight into the link, or through the endpoint's queue.

use core::ptr::NonNull;

use super::engine::Engine;
use super::job::Job;
use super::peer::{Peer, State};
use super::receive::Subject;
use super::wire::{self, MAX_MESSAGE};
use super::{Domain, Endpoint, Sent, Task};
use crate::domain::Payload;
use crate::link::{Label, Link, Source};
use crate::port::Buffer;
use crate::scb::Scb;
use crate::{Error, Returned};

impl<'a, L: Link, B: Buffer> Domain<'a, L, B> {
    /// Sends a message of one frame now, or not at all.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] also while the endpoint connects or has a queue; see [the
    /// module](super#errors).
    #[cfg_attr(not(small), inline(always))]
    pub fn try_send(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        mut payload: impl Payload,
    ) -> Result<(), Error> {
        let (engine, peer) = self.lane(endpoint)?;
        if peer.is_clear() && engine.send_whole(peer, tag, &mut payload)? {
            return Ok(());
        }
        engine.try_send_slowly(peer, tag, &mut payload)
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

    #[cfg_attr(not(small), inline(always))]
    pub(super) fn send_from(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        payload: &mut impl Source,
    ) -> Result<Sent, Error> {
        let (engine, peer) = self.lane(endpoint)?;
        if peer.is_clear() && engine.send_whole(peer, tag, payload)? {
            return Ok(Sent::Now);
        }
        engine.queue_copy(peer, tag, payload, None).map(|()| Sent::Queued)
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
        let (engine, peer) = self.lane(endpoint)?;
        // The completion needs its place before the message can go.
        let scb = engine.open(peer, Task::Send, context, 0)?;
        let outcome =
            if peer.is_clear() { engine.send_whole(peer, tag, &mut payload) } else { Ok(false) };
        if let Ok(true) = outcome {
            let (job, sent) = (engine.books.jobs.of(&scb), engine.link.counts(peer.lane()).0);
            (job.tag, job.len, job.frames) = (tag, payload.capacity() as u32, (sent - 1, sent));
            peer.outbound.unconfirmed.push_back(scb);
            engine.parts.confirm_jobs = Some(Engine::confirm_jobs);
            engine.books.changed = true;
            return Ok(Sent::Now);
        }
        // Giving the SCB straight back is no news to those who wait for one.
        let changed = engine.books.changed;
        engine.books.release(peer, scb);
        engine.books.changed = changed;
        outcome?;
        engine.queue_copy(peer, tag, &mut payload, Some(context)).map(|()| Sent::Queued)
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
    ) -> Result<(), Returned<B>> {
        let is_direct = self.engine.link.is_direct(endpoint.lane())
            && buffer.len() > self.max_frame(endpoint)
            && self.engine.link.translate(NonNull::from(&*buffer)).is_some();
        self.queue_buffer(endpoint, Task::Send, buffer, context, |job| {
            (job.tag, job.is_direct) = (tag, is_direct);
        })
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
        let (engine, peer) = self.lane(endpoint)?;
        engine.parts.end_work = Some(Engine::end_work);
        engine.open(peer, Task::Work, context, 0).map(|scb| engine.enqueue(peer, scb))
    }

    /// How many messages, flushes and pieces of work wait in the endpoint's queue.
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn queued(&mut self, endpoint: Endpoint) -> Result<usize, Error> {
        let outbound = &self.lane(endpoint)?.1.outbound;
        Ok(outbound.entered.wrapping_sub(outbound.left) as usize)
    }

    /// Queues a task for all of `buffer`, once `prepare` has filled in the rest of its job.
    pub(super) fn queue_buffer(
        &mut self,
        endpoint: Endpoint,
        task: Task,
        buffer: B,
        context: u64,
        prepare: impl FnOnce(&mut Job<B>),
    ) -> Result<(), Returned<B>> {
        let len = buffer.len();
        let opened = self.lane(endpoint).and_then(|(engine, peer)| {
            let len = u32::try_from(len).or(Err(Error::TooBig { len, max: MAX_MESSAGE }))?;
            Ok((engine.open(peer, task, context, 0)?, len, engine, peer))
        });
        let (scb, len, engine, peer) = match opened {
            Ok(opened) => opened,
            Err(error) => return Err(Returned { error, value: buffer }),
        };
        let job = engine.books.jobs.of(&scb);
        (job.len, job.buffer) = (len, Some(buffer));
        prepare(job);
        engine.enqueue(peer, scb);
        Ok(())
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// Takes an SCB of `len` bytes for a new job.
    #[inline]
    pub(super) fn open_job(
        &mut self,
        peer: &mut Peer<'a>,
        task: Task,
        context: Option<u64>,
        len: usize,
    ) -> Result<Scb<'a>, Error> {
        self.parts.fail_jobs = Some(Self::fail_jobs);
        self.books.open(peer, task, context, len)
    }
}

impl<'a, L: Link, B: Buffer> Engine<'a, L, B> {
    /// Takes an SCB of `len` bytes for a task with a completion, if the endpoint accepts new ones.
    pub(super) fn open(
        &mut self,
        peer: &mut Peer<'a>,
        task: Task,
        context: u64,
        len: usize,
    ) -> Result<Scb<'a>, Error> {
        self.admit(peer)?;
        if matches!(task, Task::Put | Task::Get | Task::Atomic) {
            let max = self.link.max_frame(peer.lane());
            if max < wire::ATOMIC_SIZE {
                return Err(Error::TooBig { len: wire::ATOMIC_SIZE, max });
            }
        }
        self.open_job(peer, task, Some(context), len)
    }

    /// Sends a message of one frame, if the link has room.
    #[cfg_attr(not(small), inline(always))]
    fn send_whole(
        &mut self,
        peer: &mut Peer<'a>,
        tag: u16,
        payload: &mut impl Source,
    ) -> Result<bool, Error> {
        let (lane, label) = (peer.lane(), Label { kind: wire::WHOLE, tag });
        let sent = match payload.as_slice() {
            // Every other frame has this form, so the link's code is there only once.
            Some(bytes) if cfg!(small) => self.link.send(lane, label, &mut (&[][..], bytes)),
            _ => self.link.send(lane, label, payload),
        };
        match sent {
            Ok(()) => {
                self.books.statistics.sent += 1;
                peer.outbound.sent += 1;
                self.heat(peer);
                Ok(true)
            }
            Err(Error::WouldBlock | Error::NotConnected | Error::TooBig { .. }) => Ok(false),
            Err(error) => Err(self.refuse(peer, error, true)),
        }
    }

    #[cfg_attr(not(small), cold, inline(never))]
    fn try_send_slowly(
        &mut self,
        peer: &mut Peer<'a>,
        tag: u16,
        payload: &mut impl Source,
    ) -> Result<(), Error> {
        let (len, max) = (payload.capacity(), self.link.max_frame(peer.lane()));
        self.admit(peer)?;
        if len > max {
            return Err(Error::TooBig { len, max });
        }
        let has_turn = self.offer.as_ref().is_some_and(|offer| {
            offer.lane == peer.lane() && matches!(offer.subject, Subject::Work)
        });
        if has_turn && self.send_whole(peer, tag, payload)? {
            return Ok(());
        }
        if has_turn || peer.is_clear() {
            self.books.changed |= peer.outbound.want_room(len);
        }
        self.books.statistics.waited += 1;
        Err(Error::WouldBlock)
    }

    #[cfg_attr(not(small), inline(never))]
    fn queue_copy(
        &mut self,
        peer: &mut Peer<'a>,
        tag: u16,
        payload: &mut impl Source,
        context: Option<u64>,
    ) -> Result<(), Error> {
        let (len, frame) = (payload.capacity(), self.link.max_frame(peer.lane()));
        self.admit(peer)?;
        let max = self.config.pool.max_payload().max(frame);
        if len > max {
            return Err(Error::TooBig { len, max });
        }
        let Ok(scb) = self.open_job(peer, Task::Send, context, len) else {
            // It can still go without an SCB, once the link has room.
            if len <= frame && peer.is_clear() {
                self.books.changed |= peer.outbound.want_room(len);
            }
            return Err(Error::WouldBlock);
        };
        self.books.jobs.of(&scb).tag = tag;
        self.enqueue_copy(peer, scb, payload)
    }

    /// Queues the job of `scb`, with a copy of `payload`.
    pub(super) fn enqueue_copy(
        &mut self,
        peer: &mut Peer<'a>,
        mut scb: Scb<'a>,
        payload: &mut impl Source,
    ) -> Result<(), Error> {
        match payload.pack_into(scb.payload_mut()) {
            Ok(len) => self.books.jobs.of(&scb).len = len as u32,
            Err(error) => {
                self.books.release(peer, scb);
                return Err(error);
            }
        }
        self.enqueue(peer, scb);
        Ok(())
    }

    pub(super) fn enqueue(&mut self, peer: &mut Peer<'a>, scb: Scb<'a>) {
        let (job, outbound) = (self.books.jobs.of(&scb), &mut peer.outbound);
        outbound.accesses.entered += u64::from(job.is_access());
        outbound.entered = outbound.entered.wrapping_add(1);
        self.books.statistics.queued += u64::from(job.task == Task::Send);
        self.heat(peer);
        self.parts.dispatch = Some(Domain::dispatch);
        self.parts.confirm_jobs = Some(Self::confirm_jobs);
        // A queue of SCBs is never full.
        let _ = self.arbiter.push_back(peer.lane(), scb);
        if peer.state == State::Connected {
            self.arbiter.schedule(peer.lane());
        }
        self.books.changed = true;
    }
}
