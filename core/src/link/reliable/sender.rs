//! The sending half of a flow: packets that fill, wait, and are kept until they are acknowledged.

use super::config::{Bits, MAX_WINDOW};
use super::format::{self, FRAME_HEADER, Flags, HEADER, Header, TRAILER};
use super::path::Path;
use crate::link::{Label, Source};
use crate::scb::{Pool, Queue, Scb};
use crate::{Error, Violation};

/// How often in a row one packet may be lost, while later ones arrive, before the path is taken to
/// drop long packets. The second limit applies once a packet as long has arrived in this epoch.
const MAX_LOSSES_OF_NEW_LENGTH: u8 = 24;
pub(super) const MAX_LOSSES: u8 = 64;

/// Each SCB is one packet, with room for its header and trailer.
#[derive(Debug)]
pub(super) struct Sender<'a> {
    /// The packets that have been sent, the number of the first, and a bit for each that the peer
    /// holds, or that it has missed.
    unacked: Queue<'a>,
    first: u32,
    held: Bits,
    lost: Bits,
    /// The packets that have not. Frames are added to the last, whose body ends here.
    pending: Queue<'a>,
    open: Option<(Scb<'a>, usize)>,
    /// The first packet that the peer has no room for.
    limit: u32,
    /// A loss before this packet has shrunk the window already.
    recovered: u32,
    /// The packets sent since one asked for an answer.
    unasked: u8,
    /// The frames that have been taken, and the number of the next.
    confirmed: u64,
    untaken: u32,
    /// From there: the frames sent, those that a flush waits for, and those that the peer has been
    /// asked about.
    sent: u32,
    awaited: u32,
    asked: u32,
    /// How often the oldest unacknowledged packet has been lost.
    losses_of_oldest: u8,
    /// The length of the longest packet that has been acknowledged.
    longest_acked: usize,
    pub(super) path: Path,
}

impl<'a> Sender<'a> {
    pub(super) const fn new(id: u32) -> Self {
        Self {
            unacked: Queue::new(),
            first: id,
            held: 0,
            lost: 0,
            pending: Queue::new(),
            open: None,
            limit: id,
            recovered: id,
            unasked: 0,
            untaken: id,
            sent: 0,
            confirmed: 0,
            awaited: 0,
            asked: 0,
            losses_of_oldest: 0,
            longest_acked: 0,
            path: Path::new(),
        }
    }

    /// The frames sent, and those of them that have been taken.
    pub(super) fn counts(&self) -> (u64, u64) {
        (self.confirmed + u64::from(self.sent), self.confirmed)
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.sent == 0
    }

    /// The number of the next new packet.
    pub(super) fn next(&self) -> u32 {
        self.first.wrapping_add(self.unacked.len() as u32)
    }

    /// The number after that of the last packet, sent or not.
    pub(super) fn end(&self) -> u32 {
        self.next().wrapping_add(self.unsent() as u32)
    }

    /// Whether any frame has yet to be transmitted for the first time.
    pub(super) fn has_unsent(&self) -> bool {
        self.unsent() > 0
    }

    /// Whether the peer's link has acknowledged every packet.
    pub(super) fn is_acknowledged(&self) -> bool {
        self.unacked.is_empty() && !self.has_unsent()
    }

    /// Whether the oldest unacknowledged packet is known to have been lost.
    pub(super) fn is_retransmitting(&self) -> bool {
        self.losses_of_oldest > 0
    }

    /// Whether one packet has been lost so often, while shorter ones arrived, that it never will.
    pub(super) fn exceeds_path_mtu(&self) -> bool {
        self.losses_of_oldest >= MAX_LOSSES
            || (self.losses_of_oldest >= MAX_LOSSES_OF_NEW_LENGTH
                && self.unacked.front().is_some_and(|packet| packet.len() > self.longest_acked))
    }

    fn unsent(&self) -> usize {
        self.pending.len() + usize::from(self.open.is_some())
    }

    #[inline]
    fn fits(&self, len: usize) -> bool {
        let room =
            |(packet, end): &(Scb<'a>, usize)| end + FRAME_HEADER + len + TRAILER <= packet.len();
        self.open.as_ref().is_some_and(room)
    }

    /// Whether a frame fits, for a lane with a `share` of packets.
    #[inline]
    pub(super) fn has_room(&self, len: usize, share: u8) -> bool {
        // A peer that lies can acknowledge packets for ever, and take no frame.
        self.sent < 1 << 31 && (self.fits(len) || self.unacked.len() + self.unsent() < share.into())
    }

    /// Adds a frame that there is room for.
    #[inline]
    pub(super) fn push(
        &mut self,
        label: Label,
        payload: &mut impl Source,
        pool: &mut Pool<'a>,
        mtu: usize,
    ) -> Result<(), Error> {
        let (mut packet, end) = match self.fits(payload.capacity()).then(|| self.open.take()) {
            Some(Some(open)) => open,
            _ => (pool.alloc(mtu)?, HEADER),
        };
        let frame = packet.get_mut(end..).and_then(<[u8]>::split_first_chunk_mut);
        let packed = frame.ok_or(Error::OutOfRange).and_then(|(head, room)| {
            payload.pack_into(room).inspect(|&len| *head = format::frame_header(label, len))
        });
        let end = packed.map_or(end, |len| end + FRAME_HEADER + len);
        if end > HEADER {
            self.close();
            self.open = Some((packet, end));
        }
        packed.map(|_| self.sent += 1)
    }

    /// Adds no more to the last packet.
    fn close(&mut self) {
        if let Some((mut packet, end)) = self.open.take() {
            packet.truncate(end + TRAILER);
            self.pending.push_back(packet);
        }
    }

    /// Has the peer asked to say when it has taken all the frames so far.
    pub(super) fn flush(&mut self) {
        self.awaited = self.sent;
    }

    /// Whether that takes a packet of its own.
    pub(super) fn must_ask(&self) -> bool {
        self.awaited > self.asked && self.unsent() == 0
    }

    /// Whether anything waits for the peer.
    pub(super) fn is_waiting(&self) -> bool {
        !self.unacked.is_empty() || self.unsent() > 0 || self.awaited > 0
    }

    /// Whether the windows let a packet with frames go.
    #[cfg_attr(not(small), inline)]
    #[cfg_attr(small, inline(never))]
    pub(super) fn can_send(&self) -> bool {
        let flying = self.unacked.len() as u32 - (self.held | self.lost).count_ones();
        let has_credit = self.limit.wrapping_sub(self.next()) as i32 > 0;
        flying < self.path.window.into() && (self.lost != 0 || (has_credit && self.unsent() > 0))
    }

    /// The oldest lost packet or else a new one, if the windows let one go. Gives `header` the
    /// number, and has it ask for an answer if that is due.
    pub(super) fn pick(&mut self, share: u8, header: &mut Header) -> Option<&mut [u8]> {
        let (mut index, mut asks, can_send) = (self.unacked.len(), false, self.can_send());
        if can_send && self.lost != 0 {
            (index, asks) = (self.lost.trailing_zeros() as usize, true);
            self.lost &= self.lost - 1;
        } else {
            if can_send {
                if self.pending.is_empty() {
                    self.close();
                }
                self.pending.pop_front().into_iter().for_each(|new| self.unacked.push_back(new));
                // Those that have been acknowledged without asking do not count.
                self.unasked = (self.unasked + 1).min(self.unacked.len() as u8);
                // By interval, or under pressure on the pool or the peer's room.
                asks = self.unasked >= (self.path.window / 8).max(2)
                    || (2 * self.unacked.len() > share.into() && self.unsent() == 0)
                    || self.next() == self.limit;
            }
            if self.must_ask() {
                (self.asked, asks) = (self.sent, true);
            }
            if asks && can_send {
                self.unasked = 0;
            }
        }
        header.sequence = self.first.wrapping_add(index as u32);
        header.flags |= if asks { Flags::ASK } else { Flags::empty() };
        can_send.then(|| self.unacked.get_mut(index))?
    }

    /// Acts on what a packet says of this side's, the last of which had `stamp`. Returns whether
    /// any of it was news.
    pub(super) fn acknowledge(
        &mut self,
        header: &Header,
        stamp: u16,
        pool: &mut Pool<'a>,
    ) -> Result<bool, Violation> {
        let has_confirmed = self.confirm(header.taken)?;
        // A packet that another has overtaken says nothing new.
        let Ok(acked) = usize::try_from(header.ack.wrapping_sub(self.first) as i32) else {
            return Ok(has_confirmed);
        };
        let left = self.unacked.len().checked_sub(acked).ok_or(Violation::Cursor)? as u32;
        if header.held.unbounded_shr(left) != 0 || header.held & 1 != 0 {
            return Err(Violation::Cursor);
        }
        for packet in (0..acked).filter_map(|_| self.unacked.pop_front()) {
            self.longest_acked = self.longest_acked.max(packet.len());
            self.losses_of_oldest = 0;
            pool.release(packet);
        }
        let (known, was_held) = (self.held.count_ones(), self.held.unbounded_shr(acked as u32));
        (self.first, self.held) = (header.ack, (was_held | header.held) & !1);
        self.lost = self.lost.unbounded_shr(acked as u32) & !self.held;
        let arrived = (acked as u32 + self.held.count_ones()).saturating_sub(known);
        self.path.grow(arrived as u8);
        if self.first.wrapping_sub(self.recovered) as i32 > 0 {
            self.recovered = self.first;
        }
        self.find_losses(header.echo, stamp);

        let limit = header.ack.wrapping_add(header.credit.min(MAX_WINDOW).into());
        let has_credit = limit.wrapping_sub(self.limit) as i32 > 0;
        self.limit = if has_credit { limit } else { self.limit };
        Ok(has_confirmed || arrived > 0 || has_credit)
    }

    /// Notes that the peer has taken the frames before `taken`. Returns whether that was news.
    pub(super) fn confirm(&mut self, taken: u32) -> Result<bool, Violation> {
        let more = (taken.wrapping_sub(self.untaken) as i32).max(0) as u32;
        self.sent = self.sent.checked_sub(more).ok_or(Violation::Count)?;
        (self.confirmed, self.untaken) =
            (self.confirmed + u64::from(more), self.untaken.wrapping_add(more));
        (self.awaited, self.asked) =
            (self.awaited.saturating_sub(more), self.asked.saturating_sub(more));
        Ok(more > 0)
    }

    /// Goes back to each packet that the peer lacks, though it has had one that was sent later.
    fn find_losses(&mut self, echo: u16, stamp: u16) {
        let age = |sent: u16| stamp.wrapping_sub(sent);
        let mut missed = 0;
        for (index, packet) in self.unacked.iter().enumerate() {
            missed |= Bits::from(age(Header::stamp_of(packet)) >= age(echo)) << index;
            // Without a gap, the first packet is the one that was sent first.
            if self.held | missed == 0 {
                return;
            }
        }
        let news = missed & !(self.held | self.lost);
        self.lost |= news;
        self.losses_of_oldest = self.losses_of_oldest.saturating_add(news as u8 & 1);
        if let Some(last) = news.checked_ilog2()
            && self.first.wrapping_add(last).wrapping_sub(self.recovered) as i32 >= 0
        {
            self.recovered = self.next();
            self.path.shrink();
        }
    }
}
