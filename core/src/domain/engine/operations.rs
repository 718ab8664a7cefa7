//! The life of an operation: its SCB, its end, and the completion that the program takes.

use super::{Domain, Engine, Lane, Tracking};
use crate::Error;
use crate::domain::completion::{Claims, Finished};
use crate::domain::event::Completion;
use crate::domain::op::Op;
use crate::domain::op_pool::Shortage;
use crate::domain::quota::Direction;
use crate::link::{Internal, Link};
use crate::scb::Scb;

impl<'a, L: Link, B> Domain<'a, L, B> {
    /// Takes the oldest completion.
    ///
    /// Each holds an SCB of its endpoint until then. So the queue cannot overflow, and an endpoint
    /// whose completions are not taken runs out of SCBs.
    pub fn completion(&mut self) -> Option<Completion<B>> {
        let completion = self.engine.take_completion(self.engine.completions.oldest()?);
        self.engine.note_progress(true);
        completion
    }

    /// Takes the oldest completion that has `context`, and leaves the others in their order.
    pub fn completion_of(&mut self, context: u64) -> Option<Completion<B>> {
        let completion = self.engine.take_completion(self.engine.completions.find(context)?);
        self.engine.note_progress(true);
        completion
    }

    /// Sets the function that gets an [abandoned](crate::domain::Shared#cancellation) completion,
    /// with its buffer, when the completion's SCB is needed.
    ///
    /// Without one, the completion is dropped. That frees a buffer such as a `Vec`, but a program
    /// that cancels futures on `&'static mut` buffers gets them back here.
    pub fn set_reclaimer(&mut self, reclaimer: &'a (dyn Fn(Completion<B>) + Sync)) {
        self.engine.reclaimer = Some(reclaimer);
    }

    /// Returns the claims, through which a dropped future abandons its operations.
    pub(in crate::domain) fn claims(&self) -> Claims<'a> {
        self.engine.completions.claims()
    }

    /// Notes that a dropped future has abandoned an operation, whose SCB others may wait for.
    pub(in crate::domain) fn note_abandoned(&mut self) {
        self.engine.completions.note_abandoned();
        self.engine.note_progress(true);
    }

    /// Notes that a future waits for `context`, even if an earlier one had abandoned it.
    pub(in crate::domain) fn wait_again_for(&mut self, context: u64) {
        self.engine.completions.wait_again_for(context);
    }

    /// Advances the DMA fences, and completes the operations whose fence has passed. Returns
    /// whether it has made progress.
    #[inline(always)]
    pub(super) fn release_quarantined(&mut self) -> bool {
        let engine = &mut self.engine;
        if !engine.link.dma(Internal).is_some_and(|dma| engine.quarantine.advance_fences(dma)) {
            return false;
        }
        while let Some(scb) = engine.quarantine.release(&mut engine.ops) {
            if let Some(lane) = self.lanes.get_mut(engine.ops.get(&scb).endpoint().lane()) {
                lane.quarantined.count_release();
                engine.complete(lane, scb);
            }
        }
        true
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// Takes an SCB with a payload of `len` bytes for a new operation, within the lane's quota.
    pub(super) fn reserve(
        &mut self,
        lane: usize,
        direction: Direction,
        len: usize,
    ) -> Result<Scb<'a>, Error> {
        if let Some(tracking) = &self.tracking
            && self.completions.has_ever_abandoned()
        {
            (tracking.reclaim_scb)(self, lane, direction);
        }
        let result = self.ops.reserve(lane, direction, len);
        self.statistics.waited += u64::from(matches!(result, Err(Error::WouldBlock)));
        result
    }

    /// Has the operation of `scb` end in a completion with `context`.
    #[inline]
    pub(super) fn track(&mut self, scb: &Scb<'a>, context: u64) {
        self.tracking.get_or_insert(Tracking {
            queue_completion: Self::queue_completion,
            reclaim_scb: Self::reclaim_scb,
        });
        self.completions.track(scb, context);
    }

    /// Ends an operation whose result is set: now, or once no device can touch its buffer.
    pub(super) fn finish(&mut self, lane: &mut Lane<'a>, scb: Scb<'a>) {
        let operation = self.ops.get(&scb);
        if L::kind(Internal).has_dma() && lane.quarantined.must_hold(operation) {
            self.quarantine.hold(scb, operation, &mut lane.quarantined);
        } else {
            self.complete(lane, scb);
        }
    }

    /// Sets the result of an operation, and [finishes](Self::finish) it.
    pub(super) fn finish_with(
        &mut self,
        lane: &mut Lane<'a>,
        scb: Scb<'a>,
        result: Result<(), Error>,
    ) {
        self.ops.get(&scb).set_result(result);
        self.finish(lane, scb);
    }

    /// Takes a completion out of the queue, and frees its SCB.
    pub(super) fn take_completion(&mut self, index: usize) -> Option<Completion<B>> {
        let Finished { scb, context, is_superseded } = self.completions.take(index)?;
        let mut completion = self.ops.get(&scb).take_completion(context);
        if is_superseded {
            // It must not pass for the result of the later operation with its context.
            completion.result = Err(Error::Cancelled);
        }
        self.ops.free(scb);
        Some(completion)
    }

    /// Queues the completion of a finished operation, or frees one that wants none.
    fn complete(&mut self, lane: &Lane<'a>, scb: Scb<'a>) {
        match &self.tracking {
            Some(tracking) if self.completions.is_tracked(&scb) => {
                (tracking.queue_completion)(self, lane, scb);
            }
            _ => self.ops.free(scb),
        }
    }

    fn queue_completion(&mut self, lane: &Lane<'a>, mut scb: Scb<'a>) {
        let operation = self.ops.get(&scb);
        let has_succeeded = operation.has_succeeded();
        if has_succeeded {
            self.statistics.succeeded += 1;
            self.statistics.flushed += u64::from(matches!(operation.op(), Op::Flush { .. }));
        } else {
            self.statistics.failed += 1;
        }
        if let Some(counter) = lane.counter.filter(|_| lane.endpoint() == operation.endpoint()) {
            counter.add_one(has_succeeded);
        }
        self.ops.free_bounce_buffer(&mut scb);
        self.completions.push(scb);
    }

    /// Gives abandoned completions to the reclaimer, from the oldest, while the lane needs an SCB.
    fn reclaim_scb(&mut self, lane: usize, direction: Direction) {
        while self.reclaim_one(lane, direction).is_some() {}
    }

    fn reclaim_one(&mut self, lane: usize, direction: Direction) -> Option<()> {
        let shortage = self.ops.shortage(lane, direction)?;
        let index = self.completions.unwanted().find(|&index| {
            let operation = self.ops.get_by_index(index);
            let is_own =
                operation.endpoint().lane() == lane && operation.op().direction() == direction;
            is_own || shortage == Shortage::Pool
        })?;
        let completion = self.take_completion(index)?;
        if let Some(reclaimer) = self.reclaimer {
            reclaimer(completion);
        }
        Some(())
    }
}
