//! A scripted link, its DMA device, and a buffer whose drop a test can see.
//!
//! Nothing here happens by itself. A test sets the fields to say what the peer and the device do,
//! and reads them to see what the domain has done.
#![allow(unsafe_code)]

use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use super::std::collections::VecDeque;
use super::std::sync::{Arc, Weak};
use super::{Vec, kind, vec};
use crate::bat::{Atomic, Entry, Key, Remote};
use crate::domain::format::{self, Range};
use crate::link::{
    Backlog, DmaEngine, Editable, Frame, Internal, Kind, Label, Link, Payload, Presence, Transfer,
};
use crate::{Error, Refusal};

pub(super) const MAX_FRAME: usize = 32;
/// The most that the device stages at once.
pub(super) const STAGE_SIZE: usize = 40;
/// The positions of staged frames begin here.
const STAGED: usize = 1 << 24;

/// A frame with its payload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct RawFrame {
    pub kind: u16,
    pub tag: u16,
    pub bytes: Vec<u8>,
}

pub(super) fn frame(kind: u16, tag: u16, bytes: &[u8]) -> RawFrame {
    RawFrame { kind, tag, bytes: bytes.to_vec() }
}

pub(super) fn whole(tag: u16, bytes: &[u8]) -> RawFrame {
    frame(kind::WHOLE, tag, bytes)
}

pub(super) fn first(tag: u16, total: u32, bytes: &[u8]) -> RawFrame {
    frame(kind::FIRST, tag, &[&total.to_le_bytes(), bytes].concat())
}

pub(super) fn more(tag: u16, bytes: &[u8]) -> RawFrame {
    frame(kind::MORE, tag, bytes)
}

pub(super) fn keepalive() -> RawFrame {
    frame(kind::KEEPALIVE, 0, &[])
}

pub(super) fn advert(tag: u16, total: u32) -> RawFrame {
    frame(kind::RENDEZVOUS, tag, &[&total.to_le_bytes()[..], &[0; 8]].concat())
}

pub(super) fn put_request(start: Remote, len: u32, bytes: &[u8]) -> RawFrame {
    frame(kind::PUT, 0, &[&Range { start, len }.encode(), bytes].concat())
}

pub(super) fn get_request(start: Remote, len: u32) -> RawFrame {
    frame(kind::GET, 0, &Range { start, len }.encode())
}

pub(super) fn atomic_request(at: Remote, atomic: Atomic) -> RawFrame {
    let (label, bytes) = format::encode_atomic(at, atomic);
    frame(label.kind, label.tag, &bytes)
}

pub(super) fn get_data(bytes: &[u8]) -> RawFrame {
    frame(kind::GET_DATA, 0, bytes)
}

pub(super) fn access_done(result: Result<u64, Refusal>) -> RawFrame {
    frame(kind::ACCESS_DONE, Refusal::encode(result.map(drop)), &result.unwrap_or(0).to_le_bytes())
}

/// One lane of a [`MockLink`].
pub(super) struct MockLane {
    /// What `connect` returns.
    pub handshake: Result<(), Error>,
    pub presence: Result<Presence, Error>,
    pub backlog: Backlog,
    pub max_frame: usize,
    /// How many more frames the lane takes.
    pub room: usize,
    /// The frames that the domain has sent in this epoch.
    pub sent: Vec<RawFrame>,
    /// How many of them the peer has consumed. The link learns that only when it is asked to.
    pub peer_consumed: u64,
    /// The frames that have arrived, and have not been consumed.
    pub inbound: VecDeque<RawFrame>,
    /// Those leave the peer no room for another.
    pub is_inbound_full: bool,
    /// How many frames the domain has consumed in this epoch, and how many it has acknowledged.
    pub consumed: usize,
    pub acknowledged: usize,
    /// How often the domain has called `reset` and `request_confirmation`.
    pub resets: usize,
    pub confirmation_requests: usize,
    /// The lane has an endpoint.
    pub is_open: bool,
    status: Result<(), Error>,
    confirmed: u64,
}

impl MockLane {
    fn new() -> Self {
        Self {
            handshake: Ok(()),
            presence: Ok(Presence::Unknown),
            backlog: Backlog::InFlight,
            max_frame: MAX_FRAME,
            room: usize::MAX,
            sent: Vec::new(),
            peer_consumed: 0,
            inbound: VecDeque::new(),
            is_inbound_full: false,
            consumed: 0,
            acknowledged: 0,
            resets: 0,
            confirmation_requests: 0,
            is_open: false,
            status: Ok(()),
            confirmed: 0,
        }
    }

    /// Has frames arrive from the peer.
    pub(super) fn deliver(&mut self, frames: &[RawFrame]) {
        self.inbound.extend(frames.iter().cloned());
    }

    /// Has the peer consume every frame that has been sent.
    pub(super) fn confirm_all(&mut self) {
        self.peer_consumed = self.sent.len() as u64;
    }

    /// Ends the epoch with `error`. No new one begins until the test sets `handshake`.
    pub(super) fn fail(&mut self, error: Error) {
        if let Error::Reset(_) = error {
            self.forget_epoch();
        }
        self.status = Err(error);
        self.handshake = Err(Error::NotConnected);
    }

    fn forget_epoch(&mut self) {
        self.sent.clear();
        self.inbound.clear();
        self.peer_consumed = 0;
        self.confirmed = 0;
        self.consumed = 0;
        self.acknowledged = 0;
    }

    /// Describes the unconsumed frame at `position`, which counts from the start of the epoch.
    fn frame_at(&self, position: usize) -> Option<Frame> {
        let RawFrame { kind, tag, bytes } = self.inbound.get(position - self.consumed)?;
        Some(Frame::new(Label { kind: *kind, tag: *tag }, bytes.len(), position))
    }
}

/// An access that the domain has given to the device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Posted {
    Copy(Vec<u8>),
    Put { len: usize },
    Get { len: usize },
    Atomic,
}

/// The DMA device of a [`MockLink`].
#[derive(Default)]
pub(super) struct MockDevice {
    pub serves_no_lane: bool,
    pub reaches_no_memory: bool,
    /// The device finishes no fetch and no fence, and does not stop.
    pub is_stuck: bool,
    pub posted: Vec<Posted>,
    /// The results that the device has for the accesses, oldest first.
    pub results: VecDeque<Result<u64, Refusal>>,
    /// The buffer that the peer has advertised.
    pub peer_buffer: Vec<u8>,
    pub fetches: usize,
    pub fences: usize,
    /// How many of this side's buffers the peer could fetch.
    pub adverts: usize,
    /// The device's copy of the keys, and its counts of writes, by slot.
    pub keys: [Option<Key>; 4],
    pub write_counts: [u32; 4],
    pub has_writes: bool,
    pub wakes_on_writes: bool,
    pub is_batching: bool,
    /// How many accesses were posted while the doorbell was held back.
    pub batched: usize,
}

/// A link on which a test plays the peers.
pub(super) struct MockLink {
    pub lanes: Vec<MockLane>,
    pub device: Option<MockDevice>,
    /// What `is_full` and `end_poll` return, and what `begin_poll` returns once.
    pub is_full: bool,
    pub timer: Option<u32>,
    pub has_event: bool,
    pub is_lingering: bool,
    /// The microseconds that polls have passed on.
    pub elapsed: u64,
    /// How many polls have begun and not ended.
    pub open_polls: usize,
}

impl MockLink {
    pub(super) fn new(lanes: usize) -> Self {
        Self {
            lanes: (0..lanes).map(|_| MockLane::new()).collect(),
            device: None,
            is_full: false,
            timer: None,
            has_event: false,
            is_lingering: false,
            elapsed: 0,
            open_polls: 0,
        }
    }

    /// Returns a link of one lane that has a device.
    pub(super) fn with_device() -> Self {
        Self { device: Some(MockDevice::default()), ..Self::new(1) }
    }

    /// Returns a link of one lane, on which `frames` have arrived.
    pub(super) fn with_inbound(frames: &[RawFrame]) -> Self {
        let mut link = Self::new(1);
        link.lane().deliver(frames);
        link
    }

    /// Returns lane 0.
    pub(super) fn lane(&mut self) -> &mut MockLane {
        &mut self.lanes[0]
    }

    pub(super) fn device(&mut self) -> &mut MockDevice {
        self.device.as_mut().unwrap()
    }

    fn push(&mut self, lane: usize, label: Label, bytes: &[u8]) {
        self.lanes[lane].room -= 1;
        self.lanes[lane].sent.push(frame(label.kind, label.tag, bytes));
    }
}

impl Editable for MockLink {}

impl Link for MockLink {
    fn lanes(&self) -> usize {
        self.lanes.len()
    }

    fn max_frame(&self, lane: usize) -> usize {
        self.lanes[lane].max_frame
    }

    fn connect(&mut self, lane: usize) -> Result<(), Error> {
        let lane = &mut self.lanes[lane];
        lane.status = lane.handshake;
        lane.handshake
    }

    fn reset(&mut self, lane: usize) -> u64 {
        let lane = &mut self.lanes[lane];
        let confirmed = lane.peer_consumed;
        lane.forget_epoch();
        lane.resets += 1;
        lane.status = Err(Error::NotConnected);
        confirmed
    }

    fn has_room(&mut self, lane: usize, len: usize) -> Result<(), Error> {
        let lane = &self.lanes[lane];
        lane.status?;
        if len > lane.max_frame {
            return Err(Error::TooBig { len, max: lane.max_frame });
        }
        if lane.room > 0 { Ok(()) } else { Err(Error::WouldBlock) }
    }

    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Payload) -> Result<(), Error> {
        self.has_room(lane, payload.max_len())?;
        let mut bytes = vec![0; payload.max_len()];
        let len = payload.write_to(&mut bytes)?;
        self.push(lane, label, &bytes[..len]);
        Ok(())
    }

    fn request_confirmation(&mut self, lane: usize) -> Result<(), Error> {
        let lane = &mut self.lanes[lane];
        lane.confirmation_requests += 1;
        lane.confirmed = lane.peer_consumed;
        lane.status
    }

    fn confirmed(&self, lane: usize) -> u64 {
        self.lanes[lane].confirmed
    }

    fn peek(&mut self, lane: usize) -> Result<Frame, Error> {
        let lane = &self.lanes[lane];
        lane.frame_at(lane.consumed).ok_or(lane.status.err().unwrap_or(Error::WouldBlock))
    }

    fn peek_after(&mut self, lane: usize, previous: &Frame) -> Result<Frame, Error> {
        let lane = &self.lanes[lane];
        let error = if lane.is_inbound_full { Error::Unread } else { Error::WouldBlock };
        lane.frame_at(previous.position() + 1).ok_or(error)
    }

    fn has_frame(&self, lane: usize) -> bool {
        !self.lanes[lane].inbound.is_empty()
    }

    fn read(
        &self,
        lane: usize,
        frame: &Frame,
        offset: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        let lane = &self.lanes[lane];
        let bytes = match frame.position().checked_sub(STAGED) {
            Some(start) => &self.device.as_ref().unwrap().peer_buffer[start..],
            None => &lane.inbound[frame.position() - lane.consumed].bytes,
        };
        buffer.copy_from_slice(&bytes[..frame.payload_len()][offset..][..buffer.len()]);
        Ok(())
    }

    fn consume(&mut self, lane: usize, _: &Frame) {
        self.lanes[lane].inbound.pop_front().unwrap();
        self.lanes[lane].consumed += 1;
    }

    fn acknowledge(&mut self, lane: usize) {
        self.lanes[lane].acknowledged = self.lanes[lane].consumed;
    }

    fn backlog(&self, lane: usize) -> Backlog {
        self.lanes[lane].backlog
    }

    fn probe(&mut self, lane: usize) -> Result<Presence, Error> {
        self.lanes[lane].presence
    }

    fn begin_poll(&mut self, elapsed_micros: u32) -> bool {
        self.elapsed += u64::from(elapsed_micros);
        self.open_polls += 1;
        core::mem::take(&mut self.has_event)
    }

    fn end_poll(&mut self) -> Option<u32> {
        self.open_polls = self.open_polls.saturating_sub(1);
        self.timer
    }

    fn arm_poll(&mut self) -> bool {
        !self.has_event
    }

    fn is_full(&self) -> bool {
        self.is_full
    }

    fn open_lane(&mut self, lane: usize) -> Result<(), Error> {
        self.lanes[lane].is_open = true;
        Ok(())
    }

    fn close_lane(&mut self, lane: usize) {
        self.lanes[lane].is_open = false;
    }

    fn hang_up(&mut self) {
        self.is_lingering = true;
    }

    fn is_lingering(&self) -> bool {
        self.is_lingering
    }

    fn kind(_: Internal) -> Kind {
        Kind::DMA
    }

    fn dma(&mut self, _: Internal) -> Option<&mut dyn DmaEngine> {
        if self.device.is_some() { Some(self) } else { None }
    }
}

impl DmaEngine for MockLink {
    fn serves(&mut self, _: usize) -> bool {
        !self.device().serves_no_lane
    }

    fn translate(&mut self, _: NonNull<[u8]>) -> Option<u64> {
        (!self.device().reaches_no_memory).then_some(0x1000)
    }

    fn max_regions(&mut self) -> usize {
        self.device().keys.len()
    }

    fn publish_region(&mut self, index: usize, slot: Option<(Key, Entry, NonNull<[u8]>)>) {
        self.device().keys[index] = slot.map(|(key, ..)| key);
    }

    fn write_count(&mut self, index: usize) -> u32 {
        self.device().write_counts[index]
    }

    fn take_writes(&mut self) -> bool {
        core::mem::take(&mut self.device().has_writes)
    }

    fn wake_on_writes(&mut self, wakes: bool) {
        self.device().wakes_on_writes = wakes;
    }

    fn post(&mut self, lane: usize, _: Remote, transfer: Transfer<'_>) -> Result<(), Error> {
        self.has_room(lane, 0)?;
        let device = self.device();
        device.batched += usize::from(device.is_batching);
        device.posted.push(match transfer {
            Transfer::Copy(bytes) => Posted::Copy(bytes.to_vec()),
            Transfer::Put(memory) => Posted::Put { len: memory.len() },
            Transfer::Get(memory) => Posted::Get { len: memory.len() },
            Transfer::Atomic(_) => Posted::Atomic,
        });
        Ok(())
    }

    fn take_result(&mut self, _: usize) -> Option<Result<u64, Refusal>> {
        self.device().results.pop_front()
    }

    fn advertise(
        &mut self,
        lane: usize,
        label: Label,
        head: &[u8],
        _: NonNull<[u8]>,
    ) -> Result<(), Error> {
        self.has_room(lane, 0)?;
        self.push(lane, label, &[head, &[0; 8]].concat());
        self.device().adverts += 1;
        Ok(())
    }

    fn withdraw_adverts(&mut self, _: usize) {
        self.device().adverts = 0;
    }

    fn fetch(&mut self, lane: usize, _: Remote, mut into: NonNull<[u8]>) -> Result<(), Error> {
        self.has_room(lane, 0)?;
        self.translate(into).ok_or(Error::Unmapped)?;
        self.device().fetches += 1;
        // SAFETY: the memory belongs to the device from this call on.
        unsafe { into.as_mut() }.copy_from_slice(&self.device().peer_buffer);
        Ok(())
    }

    fn has_fetched(&mut self, _: usize) -> bool {
        !self.device().is_stuck
    }

    fn stage(&mut self, _: usize, from: Remote, len: usize) -> Result<Frame, Error> {
        if self.device().is_stuck {
            return Err(Error::WouldBlock);
        }
        let label = Label { kind: kind::RENDEZVOUS, tag: 0 };
        Ok(Frame::new(label, len.min(STAGE_SIZE), STAGED + from.address as usize))
    }

    fn set_batching(&mut self, is_batching: bool) {
        self.device().is_batching = is_batching;
    }

    fn begin_fence(&mut self) {
        self.device().fences += 1;
    }

    fn has_passed_fence(&mut self) -> bool {
        !self.device().is_stuck
    }

    fn shut_down(&mut self) -> bool {
        !self.device().is_stuck
    }
}

/// The large buffer of the tests.
#[derive(Debug)]
pub(super) struct Bytes {
    bytes: Vec<u8>,
    alive: Arc<()>,
}

impl Bytes {
    pub(super) fn zeroed(len: usize) -> Self {
        Self { bytes: vec![0; len], alive: Arc::new(()) }
    }

    pub(super) fn watch(&self) -> Watch {
        Watch(Arc::downgrade(&self.alive))
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), alive: Arc::new(()) }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

// SAFETY: the bytes are on the heap, and their vector never grows.
unsafe impl stable_deref_trait::StableDeref for Bytes {}

/// Shows whether one [`Bytes`] has been dropped.
pub(super) struct Watch(Weak<()>);

impl Watch {
    pub(super) fn is_dropped(&self) -> bool {
        self.0.strong_count() == 0
    }
}
