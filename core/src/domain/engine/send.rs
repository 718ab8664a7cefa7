//! The calls that send: straight into the link, or through the endpoint's queue.

use core::ptr::NonNull;

use super::{Domain, Engine, Lane};
use crate::domain::connection::State;
use crate::domain::event::{Endpoint, Sent};
use crate::domain::format;
use crate::domain::op::{Op, Outgoing, Route};
use crate::domain::quota::Direction;
use crate::domain::tx::Position;
use crate::link::{Internal, Link, Payload};
use crate::port::{Buffer, check_range};
use crate::scb::Scb;
use crate::{Cause, Error, Reset, Returned};

impl<'a, L: Link, B: Buffer> Domain<'a, L, B> {
    /// Sends a message of one frame now, or not at all.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] also while the endpoint connects or has a queue; see [the
    /// module](crate::domain#errors).
    #[inline(always)]
    pub fn try_send(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        mut payload: impl Payload,
    ) -> Result<(), Error> {
        let (engine, lane) = self.lane(endpoint)?;
        // A build for size leaves out this inlined copy of the usual case.
        if cfg!(small) || !lane.is_clear_to_send() {
            return engine.try_send_in_turn(lane, tag, &mut payload);
        }
        if engine.send_whole(lane, tag, &mut payload)? {
            return Ok(());
        }
        Err(engine.refuse_for_room(lane, payload.max_len(), true))
    }

    /// Sends a message, or copies it to the endpoint's queue.
    ///
    /// # Errors
    /// See [the module](crate::domain#errors).
    #[inline(always)]
    pub fn send(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        mut payload: impl Payload,
    ) -> Result<Sent, Error> {
        self.send_from(endpoint, tag, &mut payload)
    }

    /// Like [`send`](Self::send), for a caller that may have to try the payload again.
    #[inline(always)]
    pub(in crate::domain) fn send_from(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        payload: &mut impl Payload,
    ) -> Result<Sent, Error> {
        let (engine, lane) = self.lane(endpoint)?;
        if lane.is_clear_to_send() && engine.send_whole(lane, tag, payload)? {
            return Ok(Sent::Now);
        }
        engine.queue_message(lane, tag, payload, |_, _| ())
    }

    /// Sends or queues a message, with a completion when the peer has taken it.
    ///
    /// # Errors
    /// See [the module](crate::domain#errors).
    pub fn send_tracked(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        mut payload: impl Payload,
        context: u64,
    ) -> Result<Sent, Error> {
        let (engine, lane) = self.lane(endpoint)?;
        // The completion needs its SCB before the message can go.
        let scb = engine.reserve_send(lane, 0)?;
        let is_sent = match lane.is_clear_to_send() {
            true => engine.send_whole(lane, tag, &mut payload),
            false => Ok(false),
        };
        if is_sent != Ok(true) {
            engine.ops.cancel(scb);
            is_sent?;
            return engine
                .queue_message(lane, tag, &mut payload, |engine, scb| engine.track(scb, context));
        }
        let data = Outgoing::new(None, payload.max_len() as u32);
        let op = Op::Send { tag, data, route: Route::Frames, frames: lane.tx.last_frame() };
        engine.ops.start(&scb, endpoint, op);
        engine.track(&scb, context);
        lane.tx.push_unconfirmed(scb);
        engine.note_progress(true);
        Ok(Sent::Now)
    }

    /// Queues all of `buffer` as one message, without a copy. The domain owns it until the
    /// completion, which comes when the peer has taken the message.
    ///
    /// If it is over a frame and the lane's device reaches it, the receiver gets it by DMA.
    ///
    /// # Errors
    /// See [the module](crate::domain#errors). The buffer comes back.
    pub fn send_buffer(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        buffer: B,
        context: u64,
    ) -> Result<(), Returned<B>> {
        let is_long = buffer.len() > self.max_frame(endpoint);
        let route =
            if is_long { self.engine.route(endpoint, Some(&buffer)) } else { Route::Frames };
        self.queue_buffer(endpoint, buffer, context, |buffer, len| {
            Op::send(tag, Outgoing::new(Some(buffer), len), route)
        })
    }

    /// Sends part of a message of any length, straight from the caller's bytes. Returns how many of
    /// them there was room for.
    ///
    /// The message has `total` bytes, and `bytes` are those from `offset` on. An offset of 0 begins
    /// a message. The endpoint then sends nothing else until later calls have supplied the rest.
    ///
    /// ```
    /// # use core::time::Duration;
    /// # use lapwing::channel::{self, Channel, Layout, Side};
    /// # use lapwing::domain::{Config, Domain, Storage};
    /// # use lapwing::port::{NoDoorbell, Region};
    /// # let (ram, storage) = (Region::<4096>::new(), [<Storage>::new(), Storage::new()]);
    /// # let start = |side: Side| {
    /// #     let channel = Channel::new(ram.window(), NoDoorbell, channel::Config::new(side, Layout::fit(4096)))?;
    /// #     storage[side as usize].take(lapwing::link::Shm::new([channel]), Config::DEFAULT)
    /// # };
    /// # let (mut a, mut b) = (start(Side::A)?, start(Side::B)?);
    /// # let (to_b, to_a) = (a.create(0)?, b.create(0)?);
    /// let image = vec![7; 100_000];
    /// let mut copy = vec![0; 100_000];
    /// let (mut sent, mut received) = (0, 0);
    /// while received < copy.len() {
    ///     sent += a.send_part(to_b, 1, image.len(), sent, &image[sent..]).unwrap_or(0);
    ///     received += b.recv_part(to_a, &mut copy[received..]).map_or(0, |part| part.len);
    ///     a.poll(Duration::ZERO, Domain::hold);
    ///     b.poll(Duration::ZERO, Domain::hold);
    /// }
    /// assert!(copy == image);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::WouldBlock`] if nothing could be sent; [`Error::OutOfRange`] if the bytes would end
    /// past `total`. A call with an offset of 0 gives the errors of [the module](crate::domain#errors).
    /// A later one gives [`Error::Stale`] if it does not continue a message of this epoch, and leaves
    /// the error that ended the epoch to the next call.
    pub fn send_part(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        total: usize,
        offset: usize,
        bytes: &[u8],
    ) -> Result<usize, Error> {
        let (engine, lane) = self.lane(endpoint)?;
        check_range(offset, bytes.len(), total)?;
        let position = Position { tag, total: format::check_len(total)?, offset: offset as u32 };
        if offset == 0 {
            engine.admit_send(lane)?;
        } else if lane.tx.stream() != Some(position) {
            return Err(Error::Stale);
        }
        if offset == 0 && !lane.is_clear_to_send() {
            engine.statistics.waited += 1;
            return Err(Error::WouldBlock);
        }
        if bytes.is_empty() && total > 0 { Ok(0) } else { engine.send_part(lane, position, bytes) }
    }

    /// Gives up on a message that [`send_part`](Self::send_part) has begun, if there is one.
    ///
    /// The peer has had its start, so this ends the epoch. Both sides get [`Error::Reset`].
    pub fn abandon_parts(&mut self, endpoint: Endpoint) {
        if let Ok((engine, lane)) = self.lane(endpoint)
            && lane.tx.stream().is_some()
        {
            let confirmed = engine.link.reset(endpoint.lane());
            engine.end_epoch(lane, &Error::Reset(Reset { cause: Cause::Local, confirmed }));
            engine.note_progress(true);
        }
    }

    /// Queues the caller's own work, behind what the endpoint has queued and ahead of what comes.
    ///
    /// In its turn the handler gets [`Event::Work`](crate::domain::Event::Work), and may
    /// [`try_send`](Self::try_send) on the endpoint. If it calls [`defer`](Self::defer), the work
    /// has more steps and keeps its turn for the next poll.
    ///
    /// # Errors
    /// See [the module](crate::domain#errors).
    pub fn queue_work(&mut self, endpoint: Endpoint, context: u64) -> Result<(), Error> {
        let (engine, lane) = self.lane(endpoint)?;
        let scb = engine.reserve_send(lane, 0)?;
        engine.track(&scb, context);
        engine.enqueue(lane, scb, Op::Work);
        Ok(())
    }

    /// Returns how many operations wait in an endpoint's send queue.
    ///
    /// # Errors
    /// [`Error::Stale`].
    pub fn queued(&mut self, endpoint: Endpoint) -> Result<usize, Error> {
        Ok(self.lane(endpoint)?.1.tx.queued())
    }

    /// Queues the operation that `make_op` makes of `buffer` and its length.
    pub(super) fn queue_buffer(
        &mut self,
        endpoint: Endpoint,
        buffer: B,
        context: u64,
        make_op: impl FnOnce(B, u32) -> Op<B>,
    ) -> Result<(), Returned<B>> {
        let reserved = self.lane(endpoint).and_then(|(engine, lane)| {
            let len = format::check_len(buffer.len())?;
            Ok((engine.reserve_send(lane, 0)?, len, engine, lane))
        });
        match reserved {
            Ok((scb, len, engine, lane)) => {
                engine.track(&scb, context);
                engine.enqueue(lane, scb, make_op(buffer, len));
                Ok(())
            }
            Err(error) => Err(Returned { error, value: buffer }),
        }
    }
}

impl<'a, L: Link, B: Buffer> Engine<'a, L, B> {
    /// Takes an SCB for an operation that will join the send queue, if the endpoint accepts one.
    pub(super) fn reserve_send(
        &mut self,
        lane: &mut Lane<'a>,
        len: usize,
    ) -> Result<Scb<'a>, Error> {
        self.admit_send(lane)?;
        self.reserve(lane.number(), Direction::Send, len)
    }

    /// Starts an operation, and puts it last in the lane's send queue.
    pub(super) fn enqueue(&mut self, lane: &mut Lane<'a>, scb: Scb<'a>, op: Op<B>) {
        if op.is_access() {
            lane.initiator.count_queued();
        }
        self.statistics.queued += u64::from(matches!(op, Op::Send { .. }));
        self.ops.start(&scb, lane.endpoint(), op);
        self.dispatch = Some(Domain::dispatch);
        lane.tx.enter_queue();
        // A queue of SCBs is never full.
        let _ = self.arbiter.push_back(lane.number(), scb);
        if lane.connection.state() == State::Connected {
            self.arbiter.schedule(lane.number());
        }
        self.mark_active(lane.number());
        self.note_progress(true);
    }

    /// Returns [`Route::Dma`] if the endpoint's lane has a device, and that reaches `local`.
    pub(super) fn route(&mut self, endpoint: Endpoint, local: Option<&[u8]>) -> Route {
        let uses_device = self.link.dma(Internal).is_some_and(|dma| {
            dma.serves(endpoint.lane())
                && local.is_none_or(|memory| dma.translate(NonNull::from(memory)).is_some())
        });
        if uses_device { Route::Dma } else { Route::Frames }
    }

    /// Sends a message as one frame. Returns false if it does not fit the link now.
    #[inline(always)]
    fn send_whole(
        &mut self,
        lane: &mut Lane<'a>,
        tag: u16,
        payload: &mut impl Payload,
    ) -> Result<bool, Error> {
        let number = lane.number();
        // This crate's links refuse a frame that is too long. Others are promised that none comes.
        if L::kind(Internal).has_foreign_lanes() && payload.max_len() > self.link.max_frame(number)
        {
            return Ok(false);
        }
        match lane.tx.send_whole(&mut self.link, number, tag, payload) {
            Ok(()) => {
                self.statistics.sent += 1;
                self.mark_active(number);
                Ok(true)
            }
            Err(Error::WouldBlock | Error::NotConnected | Error::TooBig { .. }) => Ok(false),
            Err(error) => Err(self.fail_call(lane, error, Direction::Send)),
        }
    }

    /// Does `try_send` on any lane. If that is not clear, only the work whose turn it is may send.
    #[cold]
    #[inline(never)]
    fn try_send_in_turn(
        &mut self,
        lane: &mut Lane<'a>,
        tag: u16,
        payload: &mut impl Payload,
    ) -> Result<(), Error> {
        self.admit_send(lane)?;
        let has_turn = lane.is_clear_to_send() || self.delivery.is_work_on(lane.number());
        if has_turn && self.send_whole(lane, tag, payload)? {
            return Ok(());
        }
        Err(self.refuse_for_room(lane, payload.max_len(), has_turn))
    }

    /// Returns the error for a frame of `len` bytes that was not sent. If only the link was in its
    /// way, the lane waits for room.
    #[cold]
    fn refuse_for_room(&mut self, lane: &mut Lane<'a>, len: usize, had_turn: bool) -> Error {
        let max = self.link.max_frame(lane.number());
        if len > max {
            return Error::TooBig { len, max };
        }
        self.note_progress(had_turn && lane.tx.want_room(len));
        self.statistics.waited += 1;
        Error::WouldBlock
    }

    /// Copies a message to an SCB, lets `track` ask for a completion, and queues it.
    #[inline(never)]
    fn queue_message(
        &mut self,
        lane: &mut Lane<'a>,
        tag: u16,
        payload: &mut impl Payload,
        track: impl FnOnce(&mut Self, &Scb<'a>),
    ) -> Result<Sent, Error> {
        self.admit_send(lane)?;
        let len = payload.max_len();
        let max_frame = self.link.max_frame(lane.number());
        let max = self.config.pool().max_payload().max(max_frame);
        if len > max {
            return Err(Error::TooBig { len, max });
        }
        let Ok(mut scb) = self.reserve(lane.number(), Direction::Send, len) else {
            // It can still go without an SCB, once the link has room.
            self.note_progress(
                len <= max_frame && lane.is_clear_to_send() && lane.tx.want_room(len),
            );
            return Err(Error::WouldBlock);
        };
        let data = Outgoing::new(None, payload.write_to(&mut scb)? as u32);
        track(self, &scb);
        self.enqueue(lane, scb, Op::send(tag, data, Route::Frames));
        Ok(Sent::Queued)
    }

    /// Sends frames of a message from `position` on, until `bytes` or the room run out.
    fn send_part(
        &mut self,
        lane: &mut Lane<'a>,
        position: Position,
        bytes: &[u8],
    ) -> Result<usize, Error> {
        let number = lane.number();
        let wanted_room = lane.tx.wanted_room();
        self.set_batching(true);
        let result = lane.tx.send_part(&mut self.link, number, position, bytes);
        self.set_batching(false);
        self.note_progress(lane.tx.wanted_room() != wanted_room);
        let len = match result {
            Ok(len) => len,
            Err(Error::WouldBlock) => {
                self.statistics.waited += 1;
                return Err(Error::WouldBlock);
            }
            Err(error) if position.offset > 0 => {
                let has_ended = self.handle_link_error(lane, &error, Direction::Send);
                self.note_progress(has_ended);
                return Err(if has_ended { Error::Stale } else { error });
            }
            Err(error) => return Err(self.fail_call(lane, error, Direction::Send)),
        };
        self.mark_active(number);
        if lane.tx.stream().is_none() {
            self.statistics.sent += 1;
            // The queue and the replies have waited for the end of the message.
            self.arbiter.schedule(number);
            self.note_progress(true);
        }
        Ok(len)
    }
}
