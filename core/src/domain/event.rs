//! What a domain tells its caller.

use crate::Error;
use crate::scb::Scb;

/// A handle on one lane of a domain. Once the endpoint is destroyed, calls with it fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub(super) lane: u16,
    pub(super) generation: u32,
}

impl Endpoint {
    /// The number of its lane.
    #[inline(always)]
    pub fn lane(self) -> usize {
        self.lane.into()
    }
}

/// What [`Domain::poll`](super::Domain::poll) gives its handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// An epoch has begun.
    Connected(Endpoint),
    /// The epoch has ended, or none could begin. A message that had partly come is lost. A call may
    /// have returned the same error already.
    #[non_exhaustive]
    Disconnected {
        /// Whose.
        endpoint: Endpoint,
        /// Why; see [the errors](super#errors).
        error: Error,
        /// How many messages of the epoch the peer is known to have taken.
        confirmed: u64,
    },
    /// A message, or a fragment of one. The handler can [`read`](super::Domain::read),
    /// [`keep`](super::Domain::keep) or [`defer`](super::Domain::defer) it.
    Message(Message),
    /// It is the turn of [queued work](super::Domain::queue_work).
    #[non_exhaustive]
    Work {
        /// Whose.
        endpoint: Endpoint,
        /// What it was queued with.
        context: u64,
    },
}

/// A message, or a fragment of one. Fragments come in order, with nothing between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Where it came from.
    pub endpoint: Endpoint,
    /// The tag that it was sent with.
    pub tag: u16,
    /// Where this fragment lies in the message.
    pub offset: usize,
    /// The length of this fragment.
    pub len: usize,
    /// The length of the message.
    pub total: usize,
}

impl Message {
    /// Whether this is all of the message, or its last fragment.
    pub fn is_last(&self) -> bool {
        self.offset + self.len == self.total
    }
}

/// What a send did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// The message is in the link.
    Now,
    /// It waits in the endpoint's queue, for later polls.
    Queued,
}

/// The end of something that was asked of a domain.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion<B> {
    /// Where it was asked.
    pub endpoint: Endpoint,
    /// What was asked.
    pub task: Task,
    /// What it was asked with; 0 for a send without one.
    pub context: u64,
    /// The message's tag.
    pub tag: u16,
    /// The length of the message or access.
    pub len: usize,
    /// `Ok` if the peer has taken the message, the access or flush is done, or the lent buffer is
    /// filled. What failed with its epoch may still have arrived.
    pub result: Result<(), Error>,
    /// What an atomic operation returned; otherwise 0.
    pub value: u64,
    /// The buffer that the domain was given.
    pub buffer: Option<B>,
}

/// What a [`Completion`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// A message sent.
    Send,
    /// A buffer lent.
    Receive,
    /// A flush.
    Flush,
    /// Queued work, which has a completion only if it never got to finish.
    Work,
    /// A put.
    Put,
    /// A get.
    Get,
    /// An atomic operation.
    Atomic,
}

/// A copy of a received message or fragment, in an SCB. Dropping it, anywhere, frees that.
#[derive(Debug)]
pub struct Kept<'a> {
    pub(super) scb: Scb<'a>,
    pub(super) headroom: usize,
}

impl Kept<'_> {
    /// The payload.
    pub fn payload(&self) -> &[u8] {
        self.scb.payload().get(self.headroom..).unwrap_or_default()
    }

    /// The [headroom](super::Config::with_headroom), which starts on a multiple of 64, and then the
    /// payload.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.scb.payload_mut()
    }
}

/// The counts of a domain, over all its endpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Messages that have gone into the link.
    pub sent: u64,
    /// Messages that had to wait in a queue first.
    pub queued: u64,
    /// Messages received.
    pub received: u64,
    /// Gets of peers that polls have answered in full. A device's answers are not counted.
    pub answered: u64,
    /// Flushes that succeeded.
    pub flushed: u64,
    /// Calls refused for want of room in the link or the pool.
    pub waited: u64,
    /// Epochs that have ended.
    pub resets: u64,
    /// Completions that report success.
    pub succeeded: u64,
    /// Completions that report an error.
    pub failed: u64,
}
