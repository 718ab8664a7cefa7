//! The receiving half of a flow: packets in order, and what the peer has yet to be told.

use super::config::Bits;
use super::format::{self, FRAME_HEADER, HEADER, Header};
use crate::Error;
use crate::link::Frame;
use crate::scb::{Pool, Queue, Scb};

/// Each SCB is one packet, up to the end of its body.
#[derive(Debug)]
pub(super) struct Receiver<'a> {
    /// The packets whose frames can be taken, and where the next frame is in the first.
    ready: Queue<'a>,
    cursor: usize,
    /// The next packet in order. Those that have come after a gap, and a bit for each from there.
    pub(super) expected: u32,
    early: Queue<'a>,
    held: Bits,
    /// How many packets it has room for in all.
    share: u8,
    pub(super) taken: u32,
    echo: u16,
    /// `expected`, `taken` and the credit, as the peer has been told.
    told: (u32, u32, u8),
    /// The peer must be answered now.
    is_urgent: bool,
    /// It has asked, so it also waits to hear that the frames which had come are taken.
    is_asked: bool,
    /// The probes in a row which showed that the next packet was sent and has not arrived.
    fruitless_probes: u8,
    /// The `echo` field of the last of those.
    probe_echo: u16,
}

impl<'a> Receiver<'a> {
    pub(super) const fn new(peer_id: u32, share: u8) -> Self {
        Self {
            ready: Queue::new(),
            cursor: HEADER,
            expected: peer_id,
            early: Queue::new(),
            held: 0,
            share,
            taken: peer_id,
            echo: 0,
            told: (peer_id, peer_id, share),
            is_urgent: false,
            is_asked: false,
            fruitless_probes: 0,
            probe_echo: 0,
        }
    }

    fn credit(&self) -> u8 {
        self.share - self.ready.len() as u8
    }

    /// Notes any packet of the flow.
    pub(super) fn hear(&mut self, stamp: u16, asks: bool) {
        self.echo = stamp;
        (self.is_urgent, self.is_asked) = (self.is_urgent || asks, self.is_asked || asks);
    }

    /// Counts a probe if its sender has had a new answer and still lacks an ACK for a packet.
    pub(super) fn on_probe(&mut self, header: &Header) {
        let is_missing = header.sequence.wrapping_sub(self.expected) as i32 > 0;
        if is_missing && header.echo.wrapping_sub(self.probe_echo) as i16 > 0 {
            self.fruitless_probes = self.fruitless_probes.saturating_add(1);
        }
        self.probe_echo = header.echo;
    }

    /// How many probes in a row have arrived while the packet before them has not.
    pub(super) fn fruitless_probes(&self) -> u8 {
        self.fruitless_probes
    }

    /// Takes the packet with frames out of `arrival`, unless it is a repeat or has no credit.
    pub(super) fn accept(&mut self, sequence: u32, end: usize, arrival: &mut Option<Scb<'a>>) {
        let ahead = sequence.wrapping_sub(self.expected);
        let is_new = ahead < self.credit().into() && self.held >> ahead & 1 == 0;
        // One NAK for each gap. A packet that lands in one, or a repeat, shows that the peer waits.
        self.is_urgent |= !is_new || ahead != Bits::BITS - self.held.leading_zeros();
        let Some(mut packet) = arrival.take_if(|_| is_new) else { return };
        packet.truncate(end);
        self.early.insert((self.held & !(Bits::MAX << ahead)).count_ones() as usize, packet);
        self.held |= 1 << ahead;
        while self.held & 1 == 1 {
            self.fruitless_probes = 0;
            self.early.pop_front().into_iter().for_each(|packet| self.ready.push_back(packet));
            (self.held, self.expected) = (self.held >> 1, self.expected.wrapping_add(1));
        }
    }

    /// Returns the oldest frame that has not been consumed.
    #[inline]
    pub(super) fn peek(&self) -> Option<Frame> {
        self.frame_at(self.first_ready(), self.cursor)
    }

    /// Returns the frame after `previous`, which is in the same packet or starts the next.
    pub(super) fn peek_after(&self, previous: &Frame) -> Result<Frame, Error> {
        let sequence = previous.cookie();
        self.frame_at(sequence, previous.position() + previous.payload_len())
            .or_else(|| self.frame_at(sequence.wrapping_add(1), HEADER))
            .ok_or(if self.credit() == 0 { Error::Unread } else { Error::WouldBlock })
    }

    /// Returns the bytes of a frame's packet, from the frame's payload on.
    #[inline]
    pub(super) fn payload(&self, frame: &Frame) -> Option<&[u8]> {
        self.packet(frame.cookie())?.get(frame.position()..)
    }

    /// Moves past the oldest frame, and frees its packet if no other frame follows.
    #[inline]
    pub(super) fn consume(&mut self, frame: &Frame, pool: &mut Pool<'a>) {
        self.cursor = frame.position() + frame.payload_len();
        self.taken = self.taken.wrapping_add(1);
        if self.ready.front().is_some_and(|packet| packet.len() == self.cursor) {
            self.ready.pop_front().into_iter().for_each(|packet| pool.release(packet));
            self.cursor = HEADER;
        }
    }

    /// Returns the sequence number of the oldest packet that has unconsumed frames.
    #[inline]
    fn first_ready(&self) -> u32 {
        self.expected.wrapping_sub(self.ready.len() as u32)
    }

    #[inline]
    fn packet(&self, sequence: u32) -> Option<&[u8]> {
        self.ready.iter().nth(sequence.wrapping_sub(self.first_ready()) as usize)
    }

    /// Describes the frame at `offset` of a packet. Its cookie is the packet's sequence number.
    #[inline]
    fn frame_at(&self, sequence: u32, offset: usize) -> Option<Frame> {
        let (label, len) = format::first_frame(self.packet(sequence)?.get(offset..)?)?;
        Some(Frame::new(label, len, offset + FRAME_HEADER).with_cookie(sequence))
    }

    /// Whether the peer lacks any news.
    #[cfg_attr(not(small), inline)]
    #[cfg_attr(small, inline(never))]
    pub(super) fn is_behind(&self) -> bool {
        self.told != (self.expected, self.taken, self.credit())
    }

    /// Whether it should be told without delay.
    #[inline]
    pub(super) fn must_answer(&self) -> bool {
        self.is_urgent || (self.is_asked && self.is_behind())
    }

    /// Whether a quarter of its room has come free for a peer that waits.
    #[inline]
    pub(super) fn has_much_credit(&self) -> bool {
        self.is_asked && self.credit().saturating_sub(self.told.2) > self.share / 4
    }

    pub(super) fn hurry(&mut self) {
        self.is_urgent = true;
    }

    /// Puts all its news in a packet that is about to be sent.
    #[inline]
    pub(super) fn tell(&mut self, header: &mut Header) {
        self.told = (self.expected, self.taken, self.credit());
        (self.is_urgent, self.is_asked) = (false, self.is_asked && !self.ready.is_empty());
        (header.ack, header.taken, header.credit) = self.told;
        (header.echo, header.held) = (self.echo, self.held);
    }
}
