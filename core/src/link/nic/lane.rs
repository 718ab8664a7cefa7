//! One lane of a NIC link: its handshake, its received frames and its credits.
//!
//! A [`Lane`] owns all that the link knows of one peer, and touches neither the device nor shared
//! memory. At most [`WINDOW`] frames are unconfirmed in each direction, and whatever belongs to an
//! epoch is dropped when that ends. `docs/formats.md` has the protocol.

use heapless::Deque;

use super::address::Address;
use super::barrier::Barrier;
use super::format::{Envelope, Header};
use crate::bytes::{Reader, Writer};
use crate::link::handshake::Handshake;
use crate::link::{Interest, Label, MAX_ACCESSES};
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
    address: Option<Address>,
    has_endpoint: bool,
    handshake: Handshake,
    /// Counts the epochs, so that the late results of an old one can be dropped.
    serial: u32,
    /// The slots of the window whose frames advertise a buffer, and so have an entry in the BAT.
    adverts: u32,
    barrier: Barrier,
    /// A hello has ended the epoch, and gets no answer until the domain wants another.
    defers_hello: bool,
    epoch: Epoch,
}

/// What a lane forgets when its epoch ends.
#[derive(Debug)]
struct Epoch {
    /// The frames that have arrived and have not been consumed.
    inbox: Deque<Queued, WINDOW>,
    consumed: u32,
    /// The acknowledgement in the last packet that was posted.
    sent_ack: Ack,
    is_closed: bool,
    results: Deque<Result<u64, Refusal>, MAX_ACCESSES>,
    fetch: Fetch,
}

#[derive(Clone, Copy, Debug)]
struct Queued {
    label: Label,
    len: u16,
}

/// A frame that has arrived, whose payload is in `slot` of the lane's window.
pub(super) struct Received {
    pub(super) label: Label,
    pub(super) len: usize,
    pub(super) slot: usize,
}

/// What every packet reports of its sender's progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ack {
    frames: u32,
    barriers: u8,
}

/// The state of the get for the buffer that the next frame advertises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fetch {
    Idle,
    /// The lane has found the injection FIFO full.
    Blocked,
    Pending(FetchRange),
    Done(FetchRange),
}

/// A range of an advertised buffer, and whether it goes to the lane's staging area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FetchRange {
    pub(super) start: u64,
    pub(super) len: usize,
    pub(super) is_staged: bool,
}

impl Epoch {
    const fn new() -> Self {
        Self {
            inbox: Deque::new(),
            consumed: 0,
            sent_ack: Ack { frames: 0, barriers: 0 },
            is_closed: false,
            results: Deque::new(),
            fetch: Fetch::Idle,
        }
    }

    /// Returns the slot of the window for the frame that has `index` unconsumed ones before it.
    #[inline]
    fn slot(&self, index: usize) -> usize {
        (self.consumed as usize).wrapping_add(index) % WINDOW
    }
}

impl Lane {
    /// Creates a lane without an address.
    pub const fn new() -> Self {
        Self {
            address: None,
            has_endpoint: false,
            handshake: Handshake::new(0),
            serial: 0,
            adverts: 0,
            barrier: Barrier::new(0),
            defers_hello: false,
            epoch: Epoch::new(),
        }
    }

    /// Begins a handshake under `id`.
    pub(super) fn start(&mut self, id: u32) {
        self.handshake = Handshake::new(id);
        self.barrier = Barrier::new(id);
    }

    #[inline]
    pub(super) fn address(&self) -> Option<Address> {
        self.address
    }

    pub(super) fn set_address(&mut self, address: Address) {
        self.address = Some(address);
    }

    /// Ends the epoch, and frees the lane for another peer.
    pub(super) fn clear_address(&mut self) {
        self.reset();
        self.start(self.id());
        self.address = None;
    }

    pub(super) fn has_endpoint(&self) -> bool {
        self.has_endpoint
    }

    pub(super) fn set_has_endpoint(&mut self, has_endpoint: bool) {
        self.barrier.cancel();
        self.has_endpoint = has_endpoint;
    }

    #[inline]
    pub(super) fn barrier(&mut self) -> &mut Barrier {
        &mut self.barrier
    }

    /// Returns this side's id in the current epoch.
    pub(super) fn id(&self) -> u32 {
        self.handshake.id()
    }

    #[inline]
    pub(super) fn serial(&self) -> u32 {
        self.serial
    }

    pub(super) fn knows_peer(&self) -> bool {
        self.handshake.peer_id != 0
    }

    pub(super) fn is_closed(&self) -> bool {
        self.epoch.is_closed
    }

    /// Lets the next epoch begin. Returns whether a hello was waiting for that.
    pub(super) fn accept_hello(&mut self) -> bool {
        core::mem::take(&mut self.defers_hello)
    }

    /// Reports the end of an epoch once, and otherwise whether the lane is connected.
    #[inline]
    pub(super) fn status(&mut self) -> Result<(), Error> {
        self.handshake.status()
    }

    /// Succeeds if the lane is connected, and the peer has not closed it.
    #[inline]
    pub(super) fn check_open(&mut self) -> Result<(), Error> {
        self.status()?;
        if self.epoch.is_closed { Err(Error::Closed) } else { Ok(()) }
    }

    /// Ends the epoch, and returns how many of its frames were confirmed.
    pub(super) fn reset(&mut self) -> u64 {
        self.forget_peer();
        self.handshake.reset()
    }

    /// Ends the epoch, for a reason that [`status`](Self::status) will report.
    pub(super) fn fail(&mut self, cause: Cause) {
        self.forget_peer();
        self.handshake.fail(cause);
    }

    fn forget_epoch(&mut self) {
        self.epoch = Epoch::new();
        self.serial = self.serial.wrapping_add(1);
        self.defers_hello = false;
    }

    /// Forgets the peer's id too. Otherwise it would connect on this side's hello alone, and send a
    /// second window while the first may still be in the reception FIFO.
    fn forget_peer(&mut self) {
        self.forget_epoch();
        self.handshake.peer_id = 0;
    }

    /// Returns whether the domain has something to do for `interest`, and so must not sleep.
    pub(super) fn is_ready(&self, interest: &Interest, fifo_has_room: bool) -> bool {
        let epoch = &self.epoch;
        let has_frame = match epoch.fetch {
            Fetch::Pending(_) => false,
            Fetch::Blocked => fifo_has_room,
            Fetch::Idle | Fetch::Done(_) => !epoch.inbox.is_empty() || epoch.is_closed,
        };
        let can_send = epoch.is_closed || (self.can_send() && fifo_has_room);
        let is_confirmed = |count| epoch.is_closed || self.handshake.confirmed > count;
        (interest.frame() && has_frame)
            || interest.frames_seen().is_some_and(|seen| epoch.inbox.len() > seen as usize)
            || (interest.room().is_some() && can_send)
            || interest.confirmed_over().is_some_and(is_confirmed)
            || self.handshake.has_unreported_end()
            || !epoch.results.is_empty()
    }
}

/// Sending.
impl Lane {
    /// Returns whether the peer has room for a frame. None may overtake a hello.
    #[inline]
    pub(super) fn can_send(&self) -> bool {
        let Handshake { sent, confirmed, hello_due, .. } = self.handshake;
        sent - confirmed < WINDOW as u64 && !hello_due
    }

    #[inline]
    pub(super) fn confirmed(&self) -> u64 {
        self.handshake.confirmed_frames()
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.handshake.is_flushed()
    }

    #[inline]
    pub(super) fn owes_hello(&self) -> bool {
        self.handshake.hello_due
    }

    /// Returns the label of the hello or credit that the peer is owed, if any.
    #[inline]
    pub(super) fn control_due(&self) -> Option<Label> {
        if self.address.is_none() || self.defers_hello {
            None
        } else if self.handshake.hello_due {
            Some(HELLO)
        } else {
            (self.handshake.connected && self.ack() != self.epoch.sent_ack).then_some(CREDIT)
        }
    }

    /// Returns the envelope of the next packet. Every packet carries the credit.
    #[inline]
    pub(super) fn envelope(&self, label: Label) -> Envelope {
        let Handshake { peer_id, sent, connected, .. } = self.handshake;
        let ack = self.ack();
        let bytes = Writer::new().u16(label.kind).u16(label.tag).u32(self.id()).u32(peer_id);
        let number = if label == HELLO { self.barrier.id() } else { sent as u32 };
        bytes.u32(number).u32(ack.frames).bytes(&[ack.barriers, u8::from(connected)]).finish()
    }

    /// Records that a packet with that [envelope](Self::envelope) has been posted.
    #[inline]
    pub(super) fn on_posted(&mut self, label: Label) {
        self.handshake.hello_due &= label != HELLO;
        self.handshake.sent += u64::from(label.kind < Label::KINDS);
        self.epoch.sent_ack = self.ack();
    }

    fn ack(&self) -> Ack {
        Ack { frames: self.epoch.consumed, barriers: self.barrier.reached() }
    }

    /// Records that the next frame advertises a buffer, and returns that frame's number.
    pub(super) fn add_advert(&mut self) -> u64 {
        self.adverts |= 1 << (self.handshake.sent % WINDOW as u64);
        self.handshake.sent
    }

    /// Forgets the adverts whose frames are confirmed or of an old epoch, and returns their slots.
    #[inline]
    pub(super) fn take_finished_adverts(&mut self) -> u32 {
        if self.adverts == 0 {
            return 0;
        }
        let Handshake { sent, confirmed, .. } = self.handshake;
        let unconfirmed = !u32::MAX.unbounded_shl((sent - confirmed) as u32);
        let finished = self.adverts & !unconfirmed.rotate_left(confirmed as u32);
        self.adverts &= !finished;
        finished
    }

    /// Forgets every advert, and returns their slots.
    pub(super) fn take_all_adverts(&mut self) -> u32 {
        core::mem::take(&mut self.adverts)
    }

    pub(super) fn push_result(&mut self, result: Result<u64, Refusal>) {
        // The domain posts no more accesses than there is room for.
        _ = self.epoch.results.push_back(result);
    }

    #[inline]
    pub(super) fn pop_result(&mut self) -> Option<Result<u64, Refusal>> {
        self.epoch.results.pop_front()
    }
}

/// Receiving.
impl Lane {
    /// Handles a packet from the peer. If that is a frame, returns the slot for its payload.
    #[inline]
    pub(super) fn receive(&mut self, header: &Header) -> Option<usize> {
        let mut bytes = Reader::new(&header.envelope);
        let label = Label { kind: bytes.u16(), tag: bytes.u16() };
        let from = bytes.u32();
        let to = bytes.u32();
        let number = bytes.u32();
        let consumed = bytes.u32();
        let [barriers, connected] = bytes.array();
        if label == HELLO && self.handshake.greet(from, to, connected != 0) {
            let defers_hello = self.defers_hello || self.handshake.has_unreported_end();
            self.forget_epoch();
            self.barrier.on_hello(number);
            self.defers_hello = defers_hello;
        }
        if !self.handshake.is_current(to) || from != self.handshake.peer_id {
            // The packet is of an old epoch, and the peer does not know yet that it has ended.
            self.handshake.hello_due |= label.kind != HELLO.kind;
            return None;
        }
        let epoch = &mut self.epoch;
        let is_frame = label.kind < Label::KINDS;
        let slot = epoch.slot(epoch.inbox.len());
        // Any packet but a hello counts the frames before it, so a lost one is noticed.
        let expected = epoch.consumed.wrapping_add(epoch.inbox.len() as u32);
        let newly_confirmed = consumed.wrapping_sub(self.handshake.confirmed as u32);
        let is_valid = (label == HELLO || number == expected)
            && self.handshake.confirm(newly_confirmed.into())
            && (!is_frame
                || epoch.inbox.push_back(Queued { label, len: header.len as u16 }).is_ok());
        epoch.is_closed |= label == CLOSE;
        self.barrier.set_peer_reached(barriers);
        if !is_valid {
            self.fail(Cause::Violation(Violation::Count));
        }
        (is_valid && is_frame).then_some(slot)
    }

    /// Returns the unconsumed frame that has `index` others before it.
    #[inline]
    pub(super) fn frame(&self, index: usize) -> Option<Received> {
        let &Queued { label, len } = self.epoch.inbox.get(index)?;
        Some(Received { label, len: len.into(), slot: self.epoch.slot(index) })
    }

    /// Returns how many unconsumed frames come before the one in `slot`.
    pub(super) fn index_of(&self, slot: usize) -> usize {
        slot.wrapping_sub(self.epoch.slot(0)) % WINDOW
    }

    #[inline]
    pub(super) fn has_frame(&self) -> bool {
        !self.epoch.inbox.is_empty()
    }

    /// Drops the oldest frame, whose slot the next credit gives back to the peer.
    #[inline]
    pub(super) fn consume(&mut self) {
        if self.epoch.inbox.pop_front().is_some() {
            self.epoch.consumed = self.epoch.consumed.wrapping_add(1);
        }
        self.epoch.fetch = Fetch::Idle;
    }

    pub(super) fn fetch(&self) -> Fetch {
        self.epoch.fetch
    }

    pub(super) fn set_fetch(&mut self, fetch: Fetch) {
        self.epoch.fetch = fetch;
    }
}

impl Default for Lane {
    fn default() -> Self {
        Self::new()
    }
}
