//! The match queues: posted receives, and unexpected messages.
//!
//! A message gets the oldest receive that fits, and a receive the oldest message. So no posted
//! receive fits an unexpected message. A search is linear in what it skips.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::completion::Request;
use super::connection::ConnectionId;
use super::memory::Memory;
use crate::abi::FI_MULTI_RECV;
use crate::protocol::{Envelope, Name, Rendezvous, cost};

/// The messages that a receive takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pattern<Source = Option<Name>> {
    pub(crate) source: Source,
    /// `None` for untagged messages.
    pub(crate) tag: Option<u64>,
    pub(crate) ignore: u64,
}

impl Pattern {
    /// Whether it takes a message of its own kind, tagged or untagged.
    #[inline(always)]
    fn fits(&self, head: &Head) -> bool {
        (self.tag.unwrap_or(0) ^ head.envelope.tag.unwrap_or(0)) & !self.ignore == 0
            && self.source.is_none_or(|source| source == head.source)
    }
}

/// A posted receive, or a part of a multi-receive buffer.
#[derive(Debug)]
pub(super) struct Receive {
    request: Request,
    memory: Memory,
    /// For `FI_MULTI_RECV`: the buffer goes back to the program with the last of these.
    share: Option<Arc<()>>,
}

impl Receive {
    #[inline(always)]
    pub(super) fn new(request: Request, memory: Memory) -> Self {
        Self { request, memory, share: request.has(FI_MULTI_RECV).then(Arc::default) }
    }

    pub(super) fn request(&self) -> Request {
        self.request
    }

    pub(super) fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Ends the receive. Returns `FI_MULTI_RECV` if it was the last part of such a buffer.
    #[inline(always)]
    pub(super) fn release(self) -> u64 {
        self.share.and_then(Arc::into_inner).map_or(0, |()| FI_MULTI_RECV)
    }

    /// Splits `len` bytes off a multi-receive buffer, if at least `least` are then left.
    #[inline(always)]
    pub(super) fn split(&mut self, len: usize, least: usize) -> Option<Self> {
        let share = self.share.as_ref()?;
        self.memory.len().checked_sub(len).filter(|&rest| rest >= least.max(1))?;
        Some(Self {
            request: self.request,
            memory: self.memory.take_front(len)?,
            share: Some(share.clone()),
        })
    }
}

/// What is known of a message before its payload.
#[derive(Clone, Copy, Debug)]
pub(super) struct Head {
    pub(super) source: Name,
    pub(super) connection: ConnectionId,
    pub(super) envelope: Envelope,
    pub(super) len: usize,
}

/// A message that has no receive yet.
#[derive(Debug)]
pub(super) struct Unexpected {
    pub(super) head: Head,
    pub(super) body: Body,
}

/// The payload of an unexpected message, or the way to ask for it.
#[derive(Debug)]
pub(super) enum Body {
    Eager(Vec<u8>),
    Rendezvous(Rendezvous),
}

impl Unexpected {
    /// The credit that the message holds.
    pub(super) fn cost(&self) -> u32 {
        cost(if let Body::Eager(bytes) = &self.body { bytes.len() } else { 0 })
    }
}

#[derive(Debug, Default)]
struct Queues {
    posted: VecDeque<(Pattern, Receive)>,
    unexpected: VecDeque<Unexpected>,
}

/// The posted receives and unexpected messages of an endpoint.
#[derive(Debug, Default)]
pub(super) struct Matcher {
    untagged: Queues,
    tagged: Queues,
    /// By the context of the peek that claimed them.
    claimed: HashMap<usize, Unexpected>,
    /// The cost of all unexpected messages, claimed or not.
    unexpected_cost: u64,
    min_multi_recv: usize,
    has_run_out: bool,
}

impl Matcher {
    /// The value of `FI_OPT_MIN_MULTI_RECV`.
    pub(super) fn min_multi_recv(&self) -> usize {
        self.min_multi_recv
    }

    pub(super) fn set_min_multi_recv(&mut self, len: usize) {
        self.min_multi_recv = len;
    }

    /// The credit that all unexpected messages hold.
    pub(super) fn unexpected_cost(&self) -> u64 {
        self.unexpected_cost
    }

    /// Whether the last message took the last posted receive of its kind.
    #[inline(always)]
    pub(super) fn has_run_out(&self) -> bool {
        self.has_run_out
    }

    #[inline(always)]
    pub(super) fn clear_ran_out(&mut self) {
        self.has_run_out = false;
    }

    #[inline(always)]
    fn queues(&mut self, tag: Option<u64>) -> &mut Queues {
        if tag.is_some() { &mut self.tagged } else { &mut self.untagged }
    }

    /// Returns the buffer of the first receive, if that fits and holds all of this message and no
    /// other. This usual case moves nothing. [`drop_first`](Self::drop_first) then removes it.
    #[inline(always)]
    pub(super) fn first(&mut self, head: &Head) -> Option<(Request, &mut [u8])> {
        let (pattern, receive) = self.queues(head.envelope.tag).posted.front_mut()?;
        let room = receive.memory.as_mut_slice()?.get_mut(..head.len)?;
        (pattern.fits(head) && receive.share.is_none()).then_some((receive.request, room))
    }

    #[inline(always)]
    pub(super) fn drop_first(&mut self, head: &Head) {
        let posted = &mut self.queues(head.envelope.tag).posted;
        // It owns nothing.
        std::mem::forget(posted.pop_front());
        self.has_run_out = posted.is_empty();
    }

    /// Takes the receive for a message that has come.
    pub(super) fn take_receive(&mut self, head: &Head) -> Option<Receive> {
        let least = self.min_multi_recv;
        let posted = &mut self.queues(head.envelope.tag).posted;
        let index = posted.iter().position(|(pattern, _)| pattern.fits(head))?;
        if let Some(part) = posted[index].1.split(head.len, least) {
            return Some(part);
        }
        let (_, receive) = posted.remove(index)?;
        self.has_run_out = posted.is_empty();
        Some(receive)
    }

    /// Queues a message that no receive takes.
    pub(super) fn keep(&mut self, message: Unexpected) {
        self.unexpected_cost += u64::from(message.cost());
        self.queues(message.head.envelope.tag).unexpected.push_back(message);
    }

    /// Finds the first unexpected message that fits, from index `first` on.
    pub(super) fn find(&mut self, pattern: &Pattern, first: usize) -> Option<(usize, Head)> {
        let mut messages = (first..).zip(self.queues(pattern.tag).unexpected.range(first..));
        messages.find_map(|(index, Unexpected { head, .. })| {
            pattern.fits(head).then_some((index, *head))
        })
    }

    /// Removes the unexpected message that [`find`](Self::find) has found at `index`.
    pub(super) fn take(&mut self, pattern: &Pattern, index: usize) -> Option<Unexpected> {
        let message = self.queues(pattern.tag).unexpected.remove(index)?;
        self.unexpected_cost -= u64::from(message.cost());
        Some(message)
    }

    /// Sets the unexpected message at `index` aside for the receive with `context`.
    pub(super) fn claim(&mut self, pattern: &Pattern, index: usize, context: usize) {
        if let Some(message) = self.queues(pattern.tag).unexpected.remove(index) {
            self.claimed.insert(context, message);
        }
    }

    pub(super) fn has_claim(&self, context: usize) -> bool {
        self.claimed.contains_key(&context)
    }

    pub(super) fn take_claimed(&mut self, context: usize) -> Option<Unexpected> {
        let message = self.claimed.remove(&context)?;
        self.unexpected_cost -= u64::from(message.cost());
        Some(message)
    }

    /// Whether a receive for `pattern` has any unexpected message to look at.
    #[inline(always)]
    pub(super) fn has_unexpected(&mut self, pattern: &Pattern) -> bool {
        !self.queues(pattern.tag).unexpected.is_empty()
    }

    #[inline(always)]
    pub(super) fn post(&mut self, pattern: Pattern, receive: Receive) {
        self.queues(pattern.tag).posted.push_back((pattern, receive));
    }

    pub(super) fn cancel(&mut self, context: usize) -> Option<(Pattern, Receive)> {
        [&mut self.untagged, &mut self.tagged].into_iter().find_map(|Queues { posted, .. }| {
            let index = posted.iter().position(|(_, posted)| posted.request.context == context)?;
            posted.remove(index)
        })
    }
}
