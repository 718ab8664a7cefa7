//! The quarantine, where finished operations wait until a device has let go of their buffers.
//!
//! An operation that ends before its device has finished with it, or whose buffer a peer could
//! still fetch, waits here until a DMA fence has passed. The later operations of its lane wait too,
//! so that completions stay in order. Lent buffers are the exception: a message that waited here
//! would be passed by the next one that goes to the handler.
//!
//! Fences are numbered. At most two are outstanding: one under way, and one that is wanted next.

use crate::domain::op::{Op, Operation};
use crate::domain::op_pool::OpPool;
use crate::link::DmaEngine;
use crate::scb::{Queue, Scb};

/// How many of one lane's operations are in quarantine.
#[derive(Debug, Default)]
pub(in crate::domain) struct Quarantined(u16);

impl Quarantined {
    /// Returns whether a finished operation of the lane must go into quarantine.
    pub(in crate::domain) fn must_hold<B>(&self, operation: &mut Operation<B>) -> bool {
        operation.is_with_device() || (self.0 > 0 && !matches!(operation.op(), Op::Recv { .. }))
    }

    pub(in crate::domain) fn is_empty(&self) -> bool {
        self.0 == 0
    }

    /// Counts an operation that [`Quarantine::release`] has returned.
    pub(in crate::domain) fn count_release(&mut self) {
        self.0 -= 1;
    }
}

/// The operations that wait for a fence, and the numbers of the fences. The numbers wrap.
#[derive(Debug, Default)]
pub(in crate::domain) struct Quarantine<'a> {
    operations: Queue<'a>,
    wanted_fence: u32,
    begun_fence: u32,
    passed_fence: u32,
}

impl<'a> Quarantine<'a> {
    /// Holds a finished operation until a fence that has yet to begin has passed.
    pub(in crate::domain) fn hold<B>(
        &mut self,
        scb: Scb<'a>,
        operation: &mut Operation<B>,
        of_lane: &mut Quarantined,
    ) {
        operation.set_fence(self.request_fence());
        of_lane.0 += 1;
        self.operations.push_back(scb);
    }

    /// Takes the oldest operation, if its fence has passed.
    pub(in crate::domain) fn release<B>(&mut self, ops: &mut OpPool<'a, B>) -> Option<Scb<'a>> {
        let operation = ops.get(self.operations.front()?);
        if !self.has_passed(operation.fence()) {
            return None;
        }
        operation.set_with_device(false);
        self.operations.pop_front()
    }

    pub(in crate::domain) fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    /// Asks for a fence that has yet to begin, and returns its number.
    pub(in crate::domain) fn request_fence(&mut self) -> u32 {
        self.wanted_fence = self.begun_fence.wrapping_add(1);
        self.wanted_fence
    }

    /// Returns the number of the last fence that anything waits for.
    pub(in crate::domain) fn last_fence(&self) -> u32 {
        self.wanted_fence
    }

    pub(in crate::domain) fn has_passed(&self, fence: u32) -> bool {
        self.passed_fence.wrapping_sub(fence) as i32 >= 0
    }

    /// Starts the next fence once the current one has passed. Returns whether any has passed.
    pub(in crate::domain) fn advance_fences(&mut self, dma: &mut dyn DmaEngine) -> bool {
        let passed_before = self.passed_fence;
        while self.passed_fence != self.wanted_fence {
            if self.passed_fence == self.begun_fence {
                self.begun_fence = self.wanted_fence;
                dma.begin_fence();
            }
            if !dma.has_passed_fence() {
                break;
            }
            self.passed_fence = self.begun_fence;
        }
        self.passed_fence != passed_before
    }
}
