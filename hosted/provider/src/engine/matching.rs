//! Which receive gets which message: the oldest that fits. A search is linear in what it skips.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::connect::Route;
use super::protocol::{Offer, cost};
use super::{Envelope, Memory, Name, Request};
use crate::abi::FI_MULTI_RECV;

/// The messages that a receive takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pattern<Source = Option<Name>> {
    pub(crate) source: Source,
    /// `None` for untagged messages.
    pub(crate) tag: Option<u64>,
    pub(crate) ignore: u64,
}

impl Pattern {
    /// For a message of the same queue.
    #[inline(always)]
    fn fits(&self, head: &Head) -> bool {
        (self.tag.unwrap_or(0) ^ head.envelope.tag.unwrap_or(0)) & !self.ignore == 0
            && self.source.is_none_or(|source| source == head.source)
    }
}

#[derive(Debug)]
pub(super) struct Receive {
    pub(super) request: Request,
    pub(super) memory: Memory,
    /// For `FI_MULTI_RECV`: the buffer goes back to the program with the last of these.
    share: Option<Arc<()>>,
}

impl Receive {
    #[inline(always)]
    pub(super) fn new(request: Request, memory: Memory) -> Self {
        Self { request, memory, share: request.has(FI_MULTI_RECV).then(Arc::default) }
    }

    /// The flag that gives a shared buffer back, if nothing else has a part of it.
    #[inline(always)]
    pub(super) fn release(self) -> u64 {
        self.share.and_then(Arc::into_inner).map_or(0, |()| FI_MULTI_RECV)
    }

    /// The part of a shared buffer for a message of `len` bytes, if at least `least` are then left.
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
    pub(super) route: Route,
    pub(super) envelope: Envelope,
    pub(super) len: usize,
}

/// A message that has no receive yet.
#[derive(Debug)]
pub(super) struct Arrival {
    pub(super) head: Head,
    pub(super) body: Body,
}

#[derive(Debug)]
pub(super) enum Body {
    Here(Vec<u8>),
    Offered(Offer),
}

impl Arrival {
    pub(super) fn cost(&self) -> u32 {
        cost(if let Body::Here(bytes) = &self.body { bytes.len() } else { 0 })
    }
}

#[derive(Debug, Default)]
struct Queues {
    posted: VecDeque<(Pattern, Receive)>,
    unexpected: VecDeque<Arrival>,
}

#[derive(Debug, Default)]
pub(super) struct Matcher {
    /// For untagged messages, and for tagged ones.
    queues: [Queues; 2],
    /// By the context of the peek that claimed them.
    pub(super) claimed: HashMap<usize, Arrival>,
    /// `FI_OPT_MIN_MULTI_RECV`.
    pub(super) least_room: usize,
    /// The last message used up the receives of its kind.
    pub(super) is_sated: bool,
}

impl Matcher {
    #[inline(always)]
    fn queues(&mut self, tag: Option<u64>) -> &mut Queues {
        &mut self.queues[usize::from(tag.is_some())]
    }

    /// The usual case, which moves nothing: the first receive fits, and holds all of this message
    /// and no other. [`drop_first`](Self::drop_first) then takes it.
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
        self.is_sated = posted.is_empty();
    }

    /// Takes the receive for a message that has come.
    pub(super) fn take_receive(&mut self, head: &Head) -> Option<Receive> {
        let posted = &mut self.queues[usize::from(head.envelope.tag.is_some())].posted;
        let index = posted.iter().position(|(pattern, _)| pattern.fits(head))?;
        if let Some(part) = posted[index].1.split(head.len, self.least_room) {
            return Some(part);
        }
        let (_, receive) = posted.remove(index)?;
        self.is_sated = posted.is_empty();
        Some(receive)
    }

    pub(super) fn keep(&mut self, arrival: Arrival) {
        self.queues(arrival.head.envelope.tag).unexpected.push_back(arrival);
    }

    /// Finds the first unexpected message that fits, from index `first` on.
    pub(super) fn find(&mut self, pattern: &Pattern, first: usize) -> Option<(usize, Head)> {
        let mut arrivals = (first..).zip(self.queues(pattern.tag).unexpected.range(first..));
        arrivals
            .find_map(|(index, Arrival { head, .. })| pattern.fits(head).then_some((index, *head)))
    }

    pub(super) fn take(&mut self, pattern: &Pattern, index: usize) -> Option<Arrival> {
        self.queues(pattern.tag).unexpected.remove(index)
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
        self.queues.iter_mut().find_map(|Queues { posted, .. }| {
            let index = posted.iter().position(|(_, posted)| posted.request.context == context)?;
            posted.remove(index)
        })
    }
}
