//! Completions: which operations want one, and the queue of those that have finished.
//!
//! A finished operation waits in the queue as its own SCB, so the queue cannot overflow. Nothing
//! here knows how an operation ran, or what its result is.
//!
//! # Invariants
//!
//! - An abandoned operation can be claimed by its context until that context is used again. From
//!   then on it answers to no context.
//! - An SCB that leaves the queue is untracked.

mod claim;
mod queue;

pub(super) use claim::{Claim, Claims};
pub(super) use queue::Entry;

use self::claim::Status;
use self::queue::CompletionQueue;
use crate::scb::Scb;

/// An operation that has left the completion queue.
pub(super) struct Finished<'a> {
    pub scb: Scb<'a>,
    pub context: u64,
    /// The operation was abandoned, and its context has been given to a later one.
    pub is_superseded: bool,
}

/// The contexts of a domain's operations, and its completion queue. An operation is named by the
/// index of its SCB.
#[derive(Debug)]
pub(super) struct Completions<'a> {
    claims: Claims<'a>,
    queue: CompletionQueue<'a>,
    /// An operation may be abandoned and not yet superseded. Only then are the claims searched.
    may_have_abandoned: bool,
    has_ever_abandoned: bool,
}

impl<'a> Completions<'a> {
    /// Starts with no operations, given a claim and an entry for each SCB of the pool.
    #[inline]
    pub(super) fn new(claims: &'a [Claim], entries: &'a mut [Entry<'a>]) -> Self {
        Self {
            claims: Claims::new(claims),
            queue: CompletionQueue::new(entries),
            may_have_abandoned: false,
            has_ever_abandoned: false,
        }
    }

    /// Notes that a new operation wants a completion with `context`.
    #[inline]
    pub(super) fn track(&mut self, scb: &Scb<'a>, context: u64) {
        self.resolve_abandoned(context, Status::Superseded);
        self.claims.track(scb.index(), context);
    }

    #[inline]
    pub(super) fn is_tracked(&self, scb: &Scb<'a>) -> bool {
        self.claims.status(scb.index()) != Status::Untracked
    }

    /// Returns the context of an operation, which is 0 if it is untracked.
    pub(super) fn context(&self, scb: &Scb<'a>) -> u64 {
        self.claims.context(scb.index())
    }

    /// Notes that an operation has ended without a completion.
    pub(super) fn forget(&mut self, scb: &Scb<'a>) {
        self.claims.clear(scb.index());
    }

    /// Queues the completion of a finished operation.
    pub(super) fn push(&mut self, scb: Scb<'a>) {
        let context = self.context(&scb);
        self.queue.push(scb, context);
    }

    /// Returns the oldest completion.
    pub(super) fn oldest(&self) -> Option<usize> {
        self.queue.iter().next()
    }

    /// Returns the completion that was queued next after this one.
    pub(super) fn newer_than(&self, index: usize) -> Option<usize> {
        self.queue.newer_than(index)
    }

    /// Returns the oldest completion that answers to `context`.
    pub(super) fn find(&self, context: u64) -> Option<usize> {
        self.queue.candidates(context).find(|&index| {
            self.claims.context(index) == context
                && match self.claims.status(index) {
                    Status::Superseded => false,
                    Status::Abandoned => !self.is_reused(context),
                    Status::Wanted | Status::Untracked => true,
                }
        })
    }

    /// Takes a completion out of the queue.
    pub(super) fn take(&mut self, index: usize) -> Option<Finished<'a>> {
        let scb = self.queue.remove(index)?;
        let context = self.claims.context(index);
        let is_superseded = self.claims.status(index) == Status::Superseded;
        self.claims.clear(index);
        Some(Finished { scb, context, is_superseded })
    }

    /// Returns the claims, through which a dropped future abandons its operations.
    pub(super) fn claims(&self) -> Claims<'a> {
        self.claims
    }

    /// Notes that [`Claims::abandon`] has marked an operation.
    pub(super) fn note_abandoned(&mut self) {
        self.may_have_abandoned = true;
        self.has_ever_abandoned = true;
    }

    /// Notes that a future waits for `context` again.
    pub(super) fn wait_again_for(&mut self, context: u64) {
        let is_reused = self.may_have_abandoned && self.is_reused(context);
        self.resolve_abandoned(
            context,
            if is_reused { Status::Superseded } else { Status::Wanted },
        );
    }

    /// Returns whether a wanted operation has `context`. It may have started before the domain
    /// learned that an earlier one was abandoned, as a future is dropped without the lock.
    #[cold]
    fn is_reused(&self, context: u64) -> bool {
        self.claims.wanted_with(context).next().is_some()
    }

    #[inline]
    pub(super) fn has_ever_abandoned(&self) -> bool {
        self.has_ever_abandoned
    }

    /// Returns the completions that nobody waits for, from the oldest.
    pub(super) fn unwanted(&self) -> impl Iterator<Item = usize> {
        let status = |index| self.claims.status(index);
        self.queue
            .iter()
            .filter(move |&at| matches!(status(at), Status::Abandoned | Status::Superseded))
    }

    #[inline]
    fn resolve_abandoned(&mut self, context: u64, status: Status) {
        if self.may_have_abandoned {
            self.may_have_abandoned = self.claims.resolve_abandoned(context, status);
        }
    }
}
