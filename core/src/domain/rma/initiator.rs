//! The initiator: one lane's puts, gets and atomics, from the send queue to their results.
//!
//! An access takes one of three ways. It is a copy if this side has [mapped](super::Mapped) the
//! memory. Otherwise the lane's device carries it out, or request frames ask the peer's poll to.
//!
//! # Invariants
//!
//! - Accesses take effect and end in the order in which they were queued, so each result is for the
//!   oldest. All that are under way at one time take the same way.
//! - At most [`MAX_ACCESSES`] are under way, which is as many replies as the peer has room for.

use core::task::Poll;

use super::mapped::Mapped;
use crate::domain::format::{self, MAX_FRAGMENT, RANGE_SIZE, Range, kind};
use crate::domain::op::{Op, Operation, Route};
use crate::domain::op_pool::OpPool;
use crate::domain::tx::{Step, Tx};
use crate::flush::{Mark, Ordered, Outcome};
use crate::link::{DmaEngine, Frame, Internal, Label, Link, MAX_ACCESSES, Transfer};
use crate::port::Buffer;
use crate::scb::{Queue, Scb};
use crate::{Error, Refusal, Violation};

/// The accesses of one lane, within one epoch.
#[derive(Debug, Default)]
pub(in crate::domain) struct Initiator<'a> {
    /// Which accesses each flush waits for. An access counts from when it is queued.
    flushes: Ordered,
    last_refusal: Option<Refusal>,
    /// The accesses that have been sent and have no result, oldest first.
    pending: Queue<'a>,
    /// The way that those have taken, and how many of them are gets.
    route: Route,
    pending_gets: u8,
    mappings: &'a [Mapped<'a>],
    /// An access has moved since the last call of `take_progress`.
    has_progressed: bool,
}

/// Counting and flushing.
impl<'a> Initiator<'a> {
    /// Counts an access that joins the send queue.
    pub(in crate::domain) fn count_queued(&mut self) {
        self.flushes.post();
    }

    /// Returns how many refusals flushes have reported. The count wraps.
    pub(in crate::domain) fn reported_refusals(&self) -> u32 {
        self.flushes.reported_failures()
    }

    /// Returns whether no access is queued or under way.
    pub(in crate::domain) fn is_idle(&self) -> bool {
        self.flushes.is_idle()
    }

    pub(in crate::domain) fn has_unreported_refusal(&self) -> bool {
        self.flushes.has_unreported_failure()
    }

    pub(in crate::domain) fn begin_flush(&self) -> Mark {
        self.flushes.begin_flush()
    }

    /// Returns the result of a flush, once the accesses before it have ended.
    #[inline]
    pub(in crate::domain) fn poll_flush(&mut self, mark: Mark) -> Poll<Result<(), Error>> {
        self.flushes.poll_flush(mark).map(|outcome| match (outcome, self.last_refusal) {
            (Outcome::Failed, Some(refusal)) => Err(refusal.into()),
            _ => Ok(()),
        })
    }

    /// Returns whether an access has moved since the last call of `take_progress`.
    pub(in crate::domain) fn has_progressed(&self) -> bool {
        self.has_progressed
    }

    /// Returns whether an access has moved since the last call, or a device is working on one.
    pub(in crate::domain) fn take_progress(&mut self) -> bool {
        core::mem::take(&mut self.has_progressed) || self.has_pending(Route::Dma)
    }

    /// Replaces the mapped memory. Fails while an access has not ended, as one that has begun must
    /// go on in the same way.
    pub(in crate::domain) fn map(&mut self, mappings: &'a [Mapped<'a>]) -> Result<(), Error> {
        if !self.is_idle() {
            return Err(Error::InUse);
        }
        self.mappings = mappings;
        Ok(())
    }
}

/// Sending.
impl<'a> Initiator<'a> {
    /// Takes one step with the access that is first in the send queue.
    pub(in crate::domain) fn step<B: Buffer>(
        &mut self,
        tx: &mut Tx<'a>,
        link: &mut impl Link,
        operation: &mut Operation<B>,
        scb_payload: &[u8],
    ) -> Result<Step, Error> {
        let step = match Mapped::find(self.mappings, operation.op()) {
            Some(mapped) => self.step_mapped(mapped, link, operation, scb_payload),
            None => self.step_remote(tx, link, operation, scb_payload),
        }?;
        self.has_progressed |= step != Step::Blocked;
        Ok(step)
    }

    /// Keeps an access that has been sent until its result comes.
    pub(in crate::domain) fn push_pending(&mut self, scb: Scb<'a>) {
        self.pending.push_back(scb);
    }

    /// Takes the oldest access that has no result, when the epoch has ended.
    pub(in crate::domain) fn pop_pending(&mut self) -> Option<Scb<'a>> {
        self.pending.pop_front()
    }

    fn step_mapped<B: Buffer>(
        &mut self,
        mapped: &Mapped<'_>,
        link: &mut impl Link,
        operation: &mut Operation<B>,
        scb_payload: &[u8],
    ) -> Result<Step, Error> {
        if !self.pending.is_empty() {
            return Ok(Step::Blocked);
        }
        // The check before spares a peer that has left. The one after shows that the copy was made
        // within the epoch.
        let lane = operation.endpoint().lane();
        check_epoch(link, lane)?;
        let Poll::Ready(result) = mapped.copy(operation.op(), scb_payload) else {
            return Ok(Step::Yielded);
        };
        check_epoch(link, lane)?;
        self.set_result(operation, result.map(|()| 0));
        Ok(Step::Finished)
    }

    fn step_remote<B: Buffer>(
        &mut self,
        tx: &mut Tx<'a>,
        link: &mut impl Link,
        operation: &mut Operation<B>,
        scb_payload: &[u8],
    ) -> Result<Step, Error> {
        let lane = operation.endpoint().lane();
        let op = operation.op();
        let is_get = matches!(op, Op::Get { .. });
        let (Op::Put { route, .. } | Op::Get { route, .. } | Op::Atomic { route, .. }) = *op else {
            return Err(Error::Stale);
        };
        let has_begun = matches!(op, Op::Put { data, .. } if data.sent() > 0);
        if !has_begun && !self.can_begin(route, is_get) {
            return Ok(Step::Blocked);
        }
        if let Some(dma) = link.dma(Internal).filter(|_| route == Route::Dma) {
            post(dma, lane, op, scb_payload).inspect_err(|_| _ = tx.want_room(0))?;
            operation.set_with_device(true);
        } else if send_request(tx, link, lane, op, scb_payload)? == Step::More {
            return Ok(Step::More);
        }
        self.route = route;
        self.pending_gets += u8::from(is_get);
        Ok(Step::Sent)
    }

    /// Returns whether another access can begin, and cannot take effect before an earlier one.
    fn can_begin(&self, route: Route, is_get: bool) -> bool {
        // The target reads for a get only when it has room to reply, so a write could pass it.
        let stays_in_order = route == Route::Dma || is_get || self.pending_gets == 0;
        self.pending.is_empty()
            || (self.pending.len() < MAX_ACCESSES && route == self.route && stays_in_order)
    }
}

/// Results.
impl<'a> Initiator<'a> {
    /// Acts on a reply from the peer's poll. Returns the oldest access, if the reply ends it.
    pub(in crate::domain) fn take_reply<B>(
        &mut self,
        link: &impl Link,
        lane: usize,
        frame: &Frame,
        ops: &mut OpPool<'a, B>,
    ) -> Result<Option<Scb<'a>>, Error> {
        let oldest = self.pending.front().filter(|_| self.route == Route::Frames);
        let op = ops.get(oldest.ok_or(Violation::Access)?).op();
        self.has_progressed = true;
        let result = match (frame.label().kind, op) {
            (kind::ACCESS_DONE, op) => {
                let value = u64::from_le_bytes(format::read_exactly(link, lane, frame)?);
                let lacks_bytes = matches!(op, Op::Get { data, .. } if data.len() > 0);
                match Refusal::decode(frame.label().tag.into()) {
                    Some(Ok(())) if !lacks_bytes => Ok(value),
                    Some(Err(refusal)) => Err(refusal),
                    _ => return Err(Violation::Access.into()),
                }
            }
            (_, Op::Get { data, .. }) => {
                let room = data.rest().and_then(|rest| rest.get_mut(..frame.payload_len()));
                link.read(lane, frame, 0, room.ok_or(Violation::Access)?)?;
                data.advance(frame.payload_len());
                if !data.is_done() {
                    return Ok(None);
                }
                Ok(0)
            }
            _ => return Err(Violation::Access.into()),
        };
        Ok(self.finish_oldest(ops, result))
    }

    /// Takes the oldest access, if the lane's device has finished it.
    pub(in crate::domain) fn take_device_result<B>(
        &mut self,
        dma: &mut dyn DmaEngine,
        lane: usize,
        ops: &mut OpPool<'a, B>,
    ) -> Option<Scb<'a>> {
        // A result that no access waits for is dropped, or it would keep the link awake.
        let mut results = core::iter::from_fn(|| dma.take_result(lane));
        let result = results.find(|_| self.has_pending(Route::Dma))?;
        self.finish_oldest(ops, result)
    }

    fn has_pending(&self, route: Route) -> bool {
        self.route == route && !self.pending.is_empty()
    }

    fn finish_oldest<B>(
        &mut self,
        ops: &mut OpPool<'a, B>,
        result: Result<u64, Refusal>,
    ) -> Option<Scb<'a>> {
        let scb = self.pending.pop_front()?;
        let operation = ops.get(&scb);
        self.pending_gets -= u8::from(matches!(operation.op(), Op::Get { .. }));
        self.set_result(operation, result);
        Some(scb)
    }

    fn set_result<B>(&mut self, operation: &mut Operation<B>, result: Result<u64, Refusal>) {
        self.has_progressed = true;
        self.flushes.complete(if result.is_ok() { Outcome::Done } else { Outcome::Failed });
        self.last_refusal = result.err().or(self.last_refusal);
        if let Op::Atomic { old_value, .. } = operation.op() {
            *old_value = result.unwrap_or(0);
        }
        operation.set_result(result.map(drop).map_err(Error::from));
        operation.set_with_device(false);
    }
}

/// Gives an access to the lane's device.
fn post<B: Buffer>(
    dma: &mut dyn DmaEngine,
    lane: usize,
    op: &mut Op<B>,
    scb_payload: &[u8],
) -> Result<(), Error> {
    match op {
        Op::Put { to, data, .. } => {
            let transfer =
                data.memory().map_or(Transfer::Copy(data.rest(scb_payload)), Transfer::Put);
            dma.post(lane, *to, transfer)
        }
        Op::Get { from, data, .. } => {
            dma.post(lane, *from, Transfer::Get(data.rest().ok_or(Error::Unmapped)?.into()))
        }
        Op::Atomic { at, atomic, .. } => dma.post(lane, *at, Transfer::Atomic(*atomic)),
        _ => Err(Error::Stale),
    }
}

/// Sends the next frame of an access's request.
fn send_request<B: Buffer>(
    tx: &mut Tx<'_>,
    link: &mut impl Link,
    lane: usize,
    op: &mut Op<B>,
    scb_payload: &[u8],
) -> Result<Step, Error> {
    match op {
        Op::Put { to, data, .. } => {
            let max_fragment = link.max_frame(lane).min(MAX_FRAGMENT);
            let range = Range { start: *to, len: data.len() }.encode();
            let (kind, head, room) = match data.sent() {
                0 => (kind::PUT, &range[..], max_fragment.saturating_sub(RANGE_SIZE)),
                _ => (kind::PUT_MORE, &[][..], max_fragment),
            };
            let body = format::prefix(data.rest(scb_payload), room);
            tx.send_control(link, lane, Label { kind, tag: 0 }, head, body)?;
            data.advance(body.len());
            return Ok(if data.is_done() { Step::Sent } else { Step::More });
        }
        Op::Get { from, data, .. } => {
            let range = Range { start: *from, len: data.len() }.encode();
            tx.send_control(link, lane, Label { kind: kind::GET, tag: 0 }, &range, &[])?;
        }
        Op::Atomic { at, atomic, .. } => {
            let (label, request) = format::encode_atomic(*at, *atomic);
            tx.send_control(link, lane, label, &request, &[])?;
        }
        _ => return Err(Error::Stale),
    }
    Ok(Step::Sent)
}

/// Fails if the peer has restarted or closed, as far as the link can tell now.
fn check_epoch(link: &mut impl Link, lane: usize) -> Result<(), Error> {
    match link.request_confirmation(lane).and_then(|()| link.has_room(lane, 0)) {
        Err(Error::WouldBlock) => Ok(()),
        result => result,
    }
}
