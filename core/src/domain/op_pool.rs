//! The pool of operations: the SCBs, the operation that each stands for, and the lanes' quotas.
//!
//! Starting an operation takes two calls. [`OpPool::reserve`] finds an SCB within the lane's quota,
//! and [`OpPool::start`] charges the lane for it. The caller's code may run between the two, and if
//! it panics, the SCB just drops back into the pool.

use core::task::Waker;

use super::event::Endpoint;
use super::op::{Op, Operation};
use super::quota::{Amount, Direction, Quotas};
use crate::Error;
use crate::scb::{Placement, Pool, Scb};

/// The operations of a domain, each found by its SCB.
pub(super) struct OpPool<'a, B> {
    scbs: Pool<'a>,
    quotas: Quotas<'a>,
    /// The operation of the first SCB is kept apart, so that a lookup cannot fail.
    first: &'a mut Operation<B>,
    rest: &'a mut [Operation<B>],
    /// How to wait for an SCB that the program has been lent, and may drop anywhere. It is set by the
    /// first loan, so that a program which keeps no message does not link it.
    wake_on_release: Option<fn(&mut Pool<'a>, &Waker) -> bool>,
}

impl<'a, B> OpPool<'a, B> {
    /// Joins a pool and a table with an entry for each of its SCBs. `None` if the table is empty.
    #[inline]
    pub(super) fn new(
        scbs: Pool<'a>,
        quotas: Quotas<'a>,
        operations: &'a mut [Operation<B>],
    ) -> Option<Self> {
        let (first, rest) = operations.split_first_mut()?;
        Some(Self { scbs, quotas, first, rest, wake_on_release: None })
    }

    /// Returns the operation that `scb` stands for.
    #[inline]
    pub(super) fn get(&mut self, scb: &Scb<'_>) -> &mut Operation<B> {
        self.get_by_index(scb.index())
    }

    /// Returns the operation of the SCB with this index.
    #[inline]
    pub(super) fn get_by_index(&mut self, index: usize) -> &mut Operation<B> {
        debug_assert!(index <= self.rest.len(), "the SCB is of another pool");
        self.rest.get_mut(index.wrapping_sub(1)).unwrap_or(self.first)
    }

    /// Takes an SCB with a payload of `len` bytes, if the lane's quota allows it.
    #[inline]
    pub(super) fn reserve(
        &mut self,
        lane: usize,
        direction: Direction,
        len: usize,
    ) -> Result<Scb<'a>, Error> {
        let stay_free = self.quotas.must_stay_free(lane, direction).ok_or(Error::WouldBlock)?;
        self.alloc(len, stay_free)
    }

    /// Gives back a reserved SCB that has not been started.
    pub(super) fn cancel(&mut self, scb: Scb<'a>) {
        self.scbs.release(scb);
    }

    /// Makes a reserved SCB stand for `op`, and charges the endpoint's lane for it.
    #[inline]
    pub(super) fn start(&mut self, scb: &Scb<'a>, endpoint: Endpoint, op: Op<B>) {
        let buffers = u16::from(scb.placement() == Placement::Bounce);
        self.quotas.charge(endpoint.lane(), op.direction(), Amount { scbs: 1, buffers });
        // The last operation still has a buffer only if a link has panicked, and a device may then
        // be using it.
        core::mem::forget(core::mem::replace(self.get(scb), Operation::new(endpoint, op)));
    }

    /// Frees the bounce buffer of an operation that no longer needs its payload.
    pub(super) fn free_bounce_buffer(&mut self, scb: &mut Scb<'a>) {
        if scb.placement() == Placement::Bounce {
            self.refund(scb, Amount { scbs: 0, buffers: 1 });
            self.scbs.detach(scb);
        }
    }

    /// Frees the SCB of an operation that owns no buffer of the caller's.
    pub(super) fn free(&mut self, scb: Scb<'a>) {
        let buffers = u16::from(scb.placement() == Placement::Bounce);
        self.refund(&scb, Amount { scbs: 1, buffers });
        self.scbs.release(scb);
    }

    /// Returns what keeps the lane from taking another SCB, leaving bounce buffers aside.
    pub(super) fn shortage(&mut self, lane: usize, direction: Direction) -> Option<Shortage> {
        match self.quotas.must_stay_free(lane, direction) {
            None => Some(Shortage::Cap),
            Some(Amount { scbs, .. }) if self.scbs.available() <= scbs.into() => {
                Some(Shortage::Pool)
            }
            Some(_) => None,
        }
    }

    /// Takes an SCB for the program to keep. No lane is charged, as it may be dropped anywhere.
    pub(super) fn give_scb_to_program(&mut self, len: usize) -> Result<Scb<'a>, Error> {
        self.wake_on_release = Some(Pool::wake_on_release);
        self.alloc(len, self.quotas.unused_reserves())
    }

    /// Has the drop of a lent SCB wake `waker`. Returns false if one has been dropped already.
    pub(super) fn arm(&mut self, waker: &Waker) -> bool {
        self.wake_on_release.is_none_or(|wake_on_release| wake_on_release(&mut self.scbs, waker))
    }

    /// Drops the buffers of all operations, as the storage never drops what is in it.
    pub(super) fn dispose_of_buffers(&mut self, has_device_stopped: bool) {
        self.first.dispose_of_buffer(has_device_stopped);
        self.rest.iter_mut().for_each(|operation| operation.dispose_of_buffer(has_device_stopped));
    }

    #[inline]
    fn alloc(&mut self, len: usize, stay_free: Amount) -> Result<Scb<'a>, Error> {
        self.scbs.alloc_leaving(len, stay_free.scbs.into(), stay_free.buffers.into())
    }

    fn refund(&mut self, scb: &Scb<'a>, amount: Amount) {
        let operation = self.get(scb);
        let lane = operation.endpoint().lane();
        let direction = operation.op().direction();
        self.quotas.refund(lane, direction, amount);
    }
}

/// Why a lane cannot take another SCB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shortage {
    /// The lane holds as many as it may, so only freeing one of its own helps.
    Cap,
    /// The pool has none outside the reserves of other lanes.
    Pool,
}
