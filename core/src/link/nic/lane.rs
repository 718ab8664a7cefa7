//! One lane of a NIC link: its envelopes, its credits, and what it knows of the device's work.

use heapless::Deque;

use super::barrier::Barrier;
use super::{Address, Envelope, Header};
use crate::bytes::{Reader, Writer};
use crate::link::handshake::Handshake;
use crate::link::{Label, MAX_ACCESSES};
use crate::{Cause, Error, Refusal, Violation};

/// How many frames a lane may have that its peer has not taken. Each is a bit of a `u32`.
pub(super) const WINDOW: usize = u32::BITS as usize;

/// The labels that the link keeps for itself. The tag is the version of the protocol.
const CREDIT: Label = Label { kind: Label::KINDS, tag: 1 };
const HELLO: Label = Label { kind: Label::KINDS + 1, tag: 1 };
pub(super) const CLOSE: Label = Label { kind: Label::KINDS + 2, tag: 1 };

/// The state of one lane of a [`Nic`](super::Nic) link, for its
/// [`AddressVector`](super::AddressVector).
#[derive(Debug)]
pub struct Lane {
    pub(super) address: Option<Address>,
    pub(super) has_endpoint: bool,
    pub(super) handshake: Handshake,
    /// Counts the epochs, so that the results of an old one can be told apart.
    pub(super) serial: u32,
    /// The slots of the window whose frames offer memory, and so have an entry in the BAT.
    pub(super) offers: u32,
    pub(super) barrier: Barrier,
    /// A hello has ended the epoch, and gets no answer until the domain wants another.
    pub(super) is_held: bool,
    pub(super) epoch: Epoch,
}

/// What a lane forgets when its epoch ends.
#[derive(Debug)]
pub(super) struct Epoch {
    /// The labels and lengths of the frames that have come and have not been consumed.
    pub(super) inbox: Deque<(Label, u16), WINDOW>,
    /// The frames consumed; and those, and the barriers reached, as the peer has been told.
    taken: u32,
    told: (u32, u8),
    pub(super) is_closed: bool,
    pub(super) results: Deque<Result<u64, Refusal>, MAX_ACCESSES>,
    pub(super) fetch: Fetch,
}

/// The get for the memory that the next frame offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fetch {
    Idle,
    /// It has found the injection FIFO full.
    Starved,
    Pending(Fetched),
    Done(Fetched),
}

/// A range of offered memory, and whether it goes to the lane's own stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Fetched {
    pub(super) start: u64,
    pub(super) len: usize,
    pub(super) is_staged: bool,
}

impl Epoch {
    const fn new() -> Self {
        Self {
            inbox: Deque::new(),
            taken: 0,
            told: (0, 0),
            is_closed: false,
            results: Deque::new(),
            fetch: Fetch::Idle,
        }
    }

    /// The slot of the window that holds the frame `ahead` of the next one.
    #[inline]
    pub(super) fn slot(&self, ahead: usize) -> usize {
        (self.taken as usize).wrapping_add(ahead) % WINDOW
    }

    #[inline]
    pub(super) fn consume(&mut self) {
        self.taken = self.taken.wrapping_add(self.inbox.pop_front().is_some().into());
        self.fetch = Fetch::Idle;
    }
}

impl Lane {
    /// A lane without an address.
    pub const fn new() -> Self {
        Self {
            address: None,
            has_endpoint: false,
            handshake: Handshake::new(0),
            serial: 0,
            offers: 0,
            barrier: Barrier::new(0),
            is_held: false,
            epoch: Epoch::new(),
        }
    }

    pub(super) fn start(&mut self, id: u32) {
        (self.handshake, self.barrier) = (Handshake::new(id), Barrier::new(id));
    }

    fn forget_epoch(&mut self) {
        (self.epoch, self.serial) = (Epoch::new(), self.serial.wrapping_add(1));
        self.is_held = false;
    }

    /// Forgets the peer's id too. Otherwise it would connect on this side's hello alone, and send a
    /// second window while the first may still be in the reception FIFO.
    fn forget_peer(&mut self) {
        self.forget_epoch();
        self.handshake.peer_id = 0;
    }

    pub(super) fn reset(&mut self) -> u64 {
        self.forget_peer();
        self.handshake.reset()
    }

    pub(super) fn fail(&mut self, cause: Cause) {
        self.forget_peer();
        self.handshake.fail(cause);
    }

    pub(super) fn vacate(&mut self) {
        self.reset();
        self.start(self.handshake.id());
        self.address = None;
    }

    /// Succeeds if the peer still takes work.
    #[inline]
    pub(super) fn check_open(&mut self) -> Result<(), Error> {
        self.handshake.status()?;
        if self.epoch.is_closed { Err(Error::Closed) } else { Ok(()) }
    }

    /// Whether the peer has room for a frame. None may pass a hello.
    #[inline]
    pub(super) fn can_send(&self) -> bool {
        let Handshake { sent, confirmed, hello_due, .. } = self.handshake;
        sent - confirmed < WINDOW as u64 && !hello_due
    }

    /// The slots of the window whose frames the peer has not taken.
    pub(super) fn unconfirmed(&self) -> u32 {
        let Handshake { sent, confirmed, .. } = self.handshake;
        (!u32::MAX.unbounded_shl((sent - confirmed) as u32)).rotate_left(confirmed as u32)
    }

    fn news(&self) -> (u32, u8) {
        (self.epoch.taken, self.barrier.reached())
    }

    /// The hello or credit that the peer is owed.
    #[inline]
    pub(super) fn due(&self) -> Option<Label> {
        let is_behind = self.handshake.connected && self.news() != self.epoch.told;
        let address = self.address.filter(|_| !self.is_held);
        address.and(self.handshake.hello_due.then_some(HELLO).or(is_behind.then_some(CREDIT)))
    }

    /// The envelope of the next packet. Every one carries the credit.
    #[inline]
    pub(super) fn seal(&self, label: Label) -> Envelope {
        let (Handshake { peer_id, sent, connected, .. }, (taken, barriers)) =
            (&self.handshake, self.news());
        let bytes =
            Writer::new().u16(label.kind).u16(label.tag).u32(self.handshake.id()).u32(*peer_id);
        let number = if label == HELLO { self.barrier.life } else { *sent as u32 };
        bytes.u32(number).u32(taken).bytes(&[barriers, u8::from(*connected)]).finish()
    }

    /// Notes that such a packet has been posted.
    #[inline]
    pub(super) fn posted(&mut self, label: Label) {
        self.handshake.hello_due &= label != HELLO;
        self.handshake.sent += u64::from(label.kind < Label::KINDS);
        self.epoch.told = self.news();
    }

    /// Acts on a packet from the peer. If that is a frame, returns the slot for its payload.
    #[inline]
    pub(super) fn receive(&mut self, header: &Header) -> Option<usize> {
        let mut bytes = Reader::new(&header.envelope);
        let label = Label { kind: bytes.u16(), tag: bytes.u16() };
        let (from, to, number, taken) = (bytes.u32(), bytes.u32(), bytes.u32(), bytes.u32());
        let [barriers, connected] = bytes.array();
        if label == HELLO && self.handshake.greet(from, to, connected != 0) {
            let is_held = self.is_held || self.handshake.has_unreported_end();
            self.forget_epoch();
            self.barrier.greet(number);
            self.is_held = is_held;
        }
        if !self.handshake.is_current(to) || from != self.handshake.peer_id {
            // It is of an old epoch, whose end the peer has yet to hear of.
            self.handshake.hello_due |= label.kind != HELLO.kind;
            return None;
        }
        let (epoch, is_frame) = (&mut self.epoch, label.kind < Label::KINDS);
        let slot = epoch.slot(epoch.inbox.len());
        // Every other packet counts the frames before it, so a lost one does not go unnoticed.
        let is_valid = (label == HELLO
            || number == epoch.taken.wrapping_add(epoch.inbox.len() as u32))
            && self.handshake.confirm(taken.wrapping_sub(self.handshake.confirmed as u32).into())
            && (!is_frame || epoch.inbox.push_back((label, header.len as u16)).is_ok());
        epoch.is_closed |= label == CLOSE;
        self.barrier.hear(barriers);
        if !is_valid {
            self.fail(Cause::Violation(Violation::Count));
        }
        (is_valid && is_frame).then_some(slot)
    }
}

impl Default for Lane {
    fn default() -> Self {
        Self::new()
    }
}
