//! The step of a poll that moves the send queues into the link, fairly and for a bounded time.

use super::{Domain, Engine, Lane, OneSided};
use crate::Error;
use crate::arbiter::Verdict;
use crate::domain::completion::Completions;
use crate::domain::dma::rendezvous;
use crate::domain::format::RENDEZVOUS_SIZE;
use crate::domain::op::{Op, Operation, Route};
use crate::domain::op_pool::OpPool;
use crate::domain::quota::Direction;
use crate::domain::tx::Step;
use crate::link::{Internal, Link};
use crate::port::Buffer;
use crate::scb::{Queue, Scb};

impl<L: Link, B: Buffer> Domain<'_, L, B> {
    /// Serves the send queues, with up to a quota of frames for each lane. Returns whether it has
    /// made progress.
    pub(super) fn dispatch(&mut self) -> bool {
        let mut has_progressed = false;
        let mut finished = Queue::new();
        let mut failure = None;
        let budget = self.lanes.len() * usize::from(self.engine.config.quota().get());

        self.engine.set_batching(true);
        let Engine { link, arbiter, ops, completions, one_sided, statistics, .. } =
            &mut self.engine;
        arbiter.dispatch(budget, |number, scb| {
            let Some(lane) = self.lanes.get_mut(number) else { return Verdict::Deschedule(scb) };
            let step = lane.step(link, ops.get(&scb), &scb, one_sided.as_ref());
            has_progressed |= matches!(&step, Ok(step) if *step != Step::Blocked);
            match &step {
                Ok(Step::Sent) => {
                    statistics.sent += u64::from(matches!(ops.get(&scb).op(), Op::Send { .. }));
                    lane.move_to_next_queue(scb, ops, completions);
                    Verdict::Remove
                }
                Ok(Step::Finished) => {
                    lane.tx.leave_queue();
                    finished.push_back(scb);
                    Verdict::Remove
                }
                Ok(Step::More) => Verdict::NextGroup(scb),
                Ok(Step::Yielded) => Verdict::Reschedule(scb),
                Ok(Step::Blocked) => Verdict::Deschedule(scb),
                Err(Error::WouldBlock) if link.is_full() => Verdict::Stop(scb),
                Err(Error::WouldBlock) => Verdict::Reschedule(scb),
                Err(error) => {
                    failure = Some((number, *error));
                    Verdict::Stop(scb)
                }
            }
        });
        self.engine.set_batching(false);

        while let Some(scb) = finished.pop_front() {
            if let Some(lane) = self.lanes.get_mut(self.engine.ops.get(&scb).endpoint().lane()) {
                self.engine.finish(lane, scb);
            }
        }
        let Some((number, error)) = failure else { return has_progressed };
        let error = match error {
            Error::Reset(_) | Error::Closed | Error::Link(_) | Error::Violation(_) => error,
            // An error that says nothing of the epoch would come back for ever.
            _ => Error::Unreachable,
        };
        if let Some(lane) = self.lanes.get_mut(number) {
            self.engine.handle_link_error(lane, &error, Direction::Send);
        }
        true
    }
}

impl<'a> Lane<'a> {
    /// Takes one step with the first operation of the send queue.
    fn step<L: Link, B: Buffer>(
        &mut self,
        link: &mut L,
        operation: &mut Operation<B>,
        scb_payload: &[u8],
        one_sided: Option<&OneSided<'a, L, B>>,
    ) -> Result<Step, Error> {
        let number = self.number();
        if self.tx.is_held_by_program() {
            return Ok(Step::Blocked);
        }
        if self.target.has_priority() && !self.tx.is_within_message() {
            return Err(Error::WouldBlock);
        }
        if let Some(one_sided) = one_sided.filter(|_| operation.op().is_access()) {
            return (one_sided.step)(
                &mut self.initiator,
                &mut self.tx,
                link,
                operation,
                scb_payload,
            );
        }
        if let Some(dma) = link.dma(Internal)
            && let Op::Send { tag, data, route: Route::Dma, frames } = operation.op()
        {
            rendezvous::advertise(dma, number, *tag, data)
                .inspect_err(|_| _ = self.tx.want_room(RENDEZVOUS_SIZE))?;
            self.tx.count_device_message();
            *frames = self.tx.last_frame();
            operation.set_with_device(true);
            return Ok(Step::Sent);
        }
        self.tx.step(link, number, operation.op(), scb_payload)
    }

    /// Takes an operation that has been sent from the send queue to where it waits next.
    fn move_to_next_queue<B>(
        &mut self,
        mut scb: Scb<'a>,
        ops: &mut OpPool<'a, B>,
        completions: &Completions<'a>,
    ) {
        ops.free_bounce_buffer(&mut scb);
        let op = ops.get(&scb).op();
        if let Op::Work = op {
            return self.tx.begin_work(scb);
        }
        self.tx.leave_queue();
        // A message of several frames is tracked too, so that messages can be counted.
        let has_fragments = matches!(op, Op::Send { frames, .. } if frames.end - frames.start > 1);
        if op.is_access() {
            self.initiator.push_pending(scb);
        } else if has_fragments || completions.is_tracked(&scb) {
            self.tx.push_unconfirmed(scb);
        } else {
            ops.free(scb);
        }
    }
}
