//! What a domain knows of each lane.

use super::access::Accesses;
use super::books::Holdings;
use super::target::{Put, Replies};
use super::{Counter, Endpoint};
use crate::Error;
use crate::scb::{Queue, Scb};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// The lane has no endpoint.
    Vacant,
    Connecting,
    Connected,
    /// The peer takes nothing more, but has left frames to receive.
    Draining,
    /// The epoch is over, and calls fail.
    Down,
}

/// One lane. What is used most comes first, where it takes shorter instructions and fewer lines.
#[repr(C)]
pub(super) struct Peer<'a> {
    pub(super) state: State,
    pub(super) paused: bool,
    /// The link can tell if the peer dies.
    pub(super) is_watched: bool,
    /// The peer has shown life since the last look.
    pub(super) heard: bool,
    /// The handler has yet to hear of `end`.
    pub(super) untold: bool,
    /// No call has returned `error` yet.
    pub(super) unreturned: bool,
    /// Nothing was lost with that error.
    pub(super) was_flushed: bool,
    /// For how many more polls it counts as busy.
    pub(super) heat: u8,
    pub(super) lane: u16,
    /// How many of its tasks are in quarantine.
    pub(super) quarantined: u16,
    pub(super) generation: u32,
    pub(super) inbound: Inbound<'a>,
    pub(super) outbound: Outbound<'a>,
    /// Counts the times that sends were abandoned, so that a flush can tell.
    pub(super) epoch: u32,
    /// Why they last were.
    pub(super) error: Error,
    /// The last end of an epoch, with its confirmed count.
    pub(super) end: (Error, u64),
    /// When the peer last showed life.
    pub(super) heard_at: Option<u64>,
    pub(super) counter: Option<&'a Counter>,
    pub(super) held: Holdings,
}

impl Default for Peer<'_> {
    /// All zeros, as are the two halves, so each is one `memset`.
    #[inline(always)]
    fn default() -> Self {
        const {
            Self {
                state: State::Vacant,
                heat: 0,
                lane: 0,
                generation: 0,
                epoch: 0,
                error: Error::WouldBlock,
                end: (Error::WouldBlock, 0),
                untold: false,
                unreturned: false,
                was_flushed: false,
                paused: false,
                is_watched: false,
                heard_at: None,
                heard: false,
                counter: None,
                quarantined: 0,
                outbound: Outbound::NEW,
                inbound: Inbound::NEW,
                held: Holdings::NONE,
            }
        }
    }
}

impl Peer<'_> {
    #[inline(always)]
    pub(super) fn lane(&self) -> usize {
        self.lane.into()
    }

    #[inline(always)]
    pub(super) fn endpoint(&self) -> Endpoint {
        Endpoint { lane: self.lane, generation: self.generation }
    }

    /// Whether a new frame may go at once.
    #[inline(always)]
    pub(super) fn is_clear(&self) -> bool {
        self.state == State::Connected
            && self.outbound.is_idle()
            && !self.outbound.replies.have_turn
    }

    /// Whether it must not reconnect until a call has returned its error.
    pub(super) fn owes_error(&self) -> bool {
        self.state == State::Down && self.paused && self.unreturned
    }
}

/// A lane's sending, within one epoch.
#[repr(C)]
pub(super) struct Outbound<'a> {
    /// How many tasks have entered the queue, and how many have left it.
    pub(super) entered: u32,
    pub(super) left: u32,
    /// The shortest length that the link has refused, until it has room for that.
    pub(super) wants_room: Option<usize>,
    /// Work whose turn it is. It has not left yet.
    pub(super) work: Option<Scb<'a>>,
    /// Tasks that wait for the peer to take their frames, oldest first.
    pub(super) unconfirmed: Queue<'a>,
    /// The messages that have gone into the link.
    pub(super) sent: u64,
    /// A flush without a completion waits until this many frames are taken.
    pub(super) awaited: u64,
    /// The frames, and the messages, that the peer is known to have taken.
    pub(super) confirmed_frames: u64,
    pub(super) confirmed: u64,
    /// The frames that ended no message: those of confirmed tasks, and all that are no message's.
    pub(super) overhead: u64,
    /// The first frame of a message that is partly sent.
    pub(super) partial: Option<u64>,
    pub(super) replies: Replies,
    pub(super) accesses: Accesses<'a>,
}

impl Outbound<'_> {
    pub(super) const NEW: Self = Self {
        entered: 0,
        left: 0,
        work: None,
        unconfirmed: Queue::new(),
        partial: None,
        overhead: 0,
        confirmed: 0,
        confirmed_frames: 0,
        sent: 0,
        wants_room: None,
        awaited: 0,
        accesses: Accesses::NONE,
        replies: Replies::NONE,
    };

    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        self.entered == self.left
    }

    /// Whether anything waits for the peer to take frames.
    #[cfg_attr(not(small), inline)]
    #[cfg_attr(small, inline(never))]
    pub(super) fn is_waiting(&self) -> bool {
        !self.unconfirmed.is_empty() || self.awaited > self.confirmed_frames
    }

    /// Notes a refusal. Returns whether it is news.
    pub(super) fn want_room(&mut self, len: usize) -> bool {
        let len = self.wants_room.map_or(len, |wanted| wanted.min(len));
        self.wants_room.replace(len) != Some(len)
    }
}

/// A lane's receiving, within one epoch.
#[repr(C)]
pub(super) struct Inbound<'a> {
    /// The last poll found a frame that it could not deliver.
    pub(super) held_back: bool,
    /// The next frame offers a message, and stays until that has all come.
    pub(super) is_fetching: bool,
    /// The first lent buffer has begun to fill.
    pub(super) filling: bool,
    /// The message that has partly come. `offset` is 0 between messages.
    pub(super) tag: u16,
    pub(super) offset: u32,
    pub(super) total: u32,
    /// Buffers that wait for messages.
    pub(super) lent: Queue<'a>,
    /// The message that `recv` is putting together.
    pub(super) assembly: Option<Scb<'a>>,
    pub(super) put: Put,
}

impl Inbound<'_> {
    pub(super) const NEW: Self = Self {
        offset: 0,
        total: 0,
        tag: 0,
        lent: Queue::new(),
        filling: false,
        assembly: None,
        held_back: false,
        is_fetching: false,
        put: Put::NONE,
    };

    /// Whether the next frame begins a message, and no buffer waits for it.
    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        self.offset == 0 && self.lent.is_empty()
    }

    /// Whether the peer may see no frame taken for long, though this side polls.
    pub(super) fn is_slow(&self) -> bool {
        self.held_back || self.is_fetching
    }

    /// Whether the next frame goes to a lent buffer.
    #[inline]
    pub(super) fn is_promised(&self) -> bool {
        self.filling || (self.offset == 0 && !self.lent.is_empty())
    }
}
