//! What a [domain](crate::domain) runs on: numbered lanes, each an ordered stream to one peer.
//!
//! | Link | Frames |
//! |---|---|
//! | [`Shm`] | One for each shared-memory [channel](crate::channel) |
//! | [`Datagram`] | One for each peer on a device that [exchanges](crate::port::Exchange) datagrams |
//! | [`Nic`] | One for each address of its vector, on a [NIC](nic) that does DMA |
//! | [`Reliable`] | Any number for each peer on a [wire](crate::port::Wire) that loses packets |
//! | `(A, B)` | Those of `A`, then those of `B` |

pub mod datagram;
mod handshake;
mod lanes;
pub mod nic;
mod offload;
mod pair;
pub(crate) mod payload;
pub mod reliable;
mod shm;

#[doc(no_inline)]
pub use datagram::Datagram;
pub use lanes::Lanes;
#[doc(no_inline)]
pub use nic::Nic;
pub(crate) use offload::{MAX_ACCESSES, Offload, Transfer};
pub(crate) use payload::Source;
#[doc(no_inline)]
pub use reliable::Reliable;
pub use shm::{ChannelTable, Shm, Slots};

use crate::Error;
use crate::ring::Cursor;

/// A kind of link; see [the module](self). It is sealed.
#[expect(private_bounds, reason = "the supertraits seal this one")]
pub trait Link: Frames + Offload {}

/// A link that a running domain can [lend](crate::domain::Domain::link_mut), as no device of it
/// holds the domain's buffers: [`Shm`], [`Reliable`], or a pair of such.
pub trait Editable: Link {}

/// What a frame is labelled with, on every link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    /// For the domain. Below [`Label::KINDS`] when sending; a peer's may be anything.
    pub(crate) kind: u16,
    /// For its user.
    pub(crate) tag: u16,
}

impl Label {
    pub(crate) const KINDS: u16 = 30;
}

/// The next frame of a lane. It stays valid until it is consumed or the lane's epoch ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Incoming {
    pub(crate) label: Label,
    pub(crate) len: usize,
    pub(crate) place: Place,
}

/// Where a frame lies, on a lane that holds several. One type serves every link, as an associated
/// one would keep the compiler from proving that the futures of a domain are `Send`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    /// Where the payload starts, in whatever memory the link has for the lane.
    pub(crate) payload: usize,
    /// On a ring, where the next frame is.
    next: Cursor,
}

impl Place {
    #[inline]
    fn at(payload: usize) -> Self {
        Self { payload, ..Self::default() }
    }
}

/// What a lane's endpoint is waiting for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wants {
    /// A frame, or a step of the handshake.
    pub(crate) frame: bool,
    /// Room for this many bytes.
    pub(crate) room: Option<usize>,
    pub(crate) confirmation: bool,
}

/// The operations of a link.
///
/// Errors mean what they do on a [channel](crate::channel#errors), and the count in a reset is one
/// of frames. A lane that is out of range gives [`Error::OutOfRange`], or is ignored.
pub(crate) trait Frames {
    fn lanes(&self) -> usize;

    /// The longest frame: at least 8 bytes.
    fn max_frame(&self, lane: usize) -> usize;

    /// A number that differs from that of this side's earlier links.
    fn incarnation(&self) -> u32;

    /// Notes whether the lane has an endpoint. It may refuse one.
    fn claim(&mut self, _lane: usize, _has_endpoint: bool) -> Result<(), Error> {
        Ok(())
    }

    /// Begins a poll, so many microseconds after the last, with a bounded amount of the work that
    /// belongs to no lane.
    fn progress(&mut self, _elapsed: u32) {}

    /// Ends the poll. Returns in how many microseconds it needs the next.
    fn conclude(&mut self) -> Option<u32> {
        None
    }

    /// Closes every lane now, if that takes polls. Dropping the link closes it in any case.
    fn hang_up(&mut self) {}

    /// Whether it is still telling a peer of the end of an epoch.
    fn is_lingering(&self) -> bool {
        false
    }

    /// Whether, since the last call, something has happened that no frame tells of.
    fn take_news(&mut self) -> bool {
        false
    }

    /// Moves the handshake on.
    fn connect(&mut self, lane: usize) -> Result<(), Error>;

    /// Starts a new handshake. Returns how many frames of the last epoch were confirmed.
    fn reset(&mut self, lane: usize) -> u64;

    /// Whether the platform knows that the peer has stopped; `None` if it has no way to.
    fn is_gone(&mut self, _lane: usize) -> Option<bool> {
        None
    }

    /// Copies a frame in. `payload` is touched only if there is room.
    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Source) -> Result<(), Error>;

    /// Succeeds if a frame of `len` bytes could be sent now.
    fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error>;

    /// Whether the last [`Error::WouldBlock`] was about the whole link, and not one lane.
    fn is_full(&self) -> bool {
        false
    }

    /// Asks the peer how far it has come. [`Error::WouldBlock`] if it has frames left to take.
    fn flush(&mut self, lane: usize) -> Result<(), Error>;

    /// The frames of this epoch that have been sent, and those of them known to be taken.
    fn counts(&self, lane: usize) -> (u64, u64);

    /// A cheap hint that `peek` would find a frame.
    fn has_frame(&self, lane: usize) -> bool;

    fn peek(&mut self, lane: usize) -> Result<Incoming, Error>;

    /// Fills `buffer` from `offset` of a frame. The caller has checked the range.
    fn read(
        &self,
        lane: usize,
        place: Place,
        offset: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error>;

    fn consume(&mut self, lane: usize, place: Place);

    /// Tells the peer of every frame consumed.
    fn acknowledge(&mut self, lane: usize);

    /// Asks to be woken for what is wanted. Returns whether none of it has happened yet.
    fn arm(&mut self, lane: usize, wants: Wants) -> bool;

    /// The same, for the work of [`progress`](Self::progress).
    fn arm_progress(&mut self) -> bool {
        true
    }
}
