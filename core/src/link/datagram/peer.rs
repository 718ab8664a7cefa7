//! One lane of a datagram link: its handshake, its credit and the one frame that it can hold.

use super::format::{CREDIT, Envelope, HELLO, MAX_FRAME, VERSION};
use crate::link::{Label, Source};
use crate::port::DATAGRAM_SIZE;
use crate::{Cause, Error, Reset, Violation};

/// The state of one lane of a [`Datagram`](super::Datagram) link.
#[derive(Debug)]
pub struct Peer {
    pub(super) node: u16,
    /// The ids of the two sides. The peer's is 0 until it has said hello.
    id: u32,
    peer_id: u32,
    connected: bool,
    pub(super) post: Post,
    hello_due: bool,
    /// The end of an epoch, until it has been reported.
    ended: Option<Reset>,
    /// The frames sent in that epoch.
    ended_sent: u64,
    pub(super) sent: u64,
    pub(super) confirmed: u64,
    /// The frames consumed, and as many as the peer has been told of.
    taken: u8,
    told: u8,
    pub(super) label: Option<Label>,
    pub(super) frame: Frame,
    /// A frame that has been sent, and that the device has not accepted yet.
    unposted: Option<(Label, Frame)>,
}

type Frame = heapless::Vec<u8, MAX_FRAME, u8>;

/// The lane's one post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Post {
    None,
    Current,
    /// It belongs to an epoch that has ended, and should be withdrawn.
    Stale,
    Withdrawn,
}

impl Peer {
    /// A lane to `node`.
    pub const fn new(node: u16) -> Self {
        Self {
            node,
            id: 0,
            peer_id: 0,
            connected: false,
            post: Post::None,
            hello_due: true,
            ended: None,
            ended_sent: 0,
            sent: 0,
            confirmed: 0,
            taken: 0,
            told: 0,
            label: None,
            frame: Frame::new(),
            unposted: None,
        }
    }

    pub(super) fn start(&mut self, incarnation: u32) {
        *self = Self { id: incarnation.max(1), ..Self::new(self.node) };
    }

    /// Leaves the epoch, and returns how many of its frames were confirmed.
    fn leave(&mut self) -> u64 {
        let post = if self.post == Post::Current { Post::Stale } else { self.post };
        let (id, peer_id, ended) = (self.id, self.peer_id, self.ended);
        let ended_sent = self.counts().0;
        let next = Self { id, peer_id, ended, ended_sent, post, ..Self::new(self.node) };
        core::mem::replace(self, next).confirmed
    }

    /// The frames sent and confirmed. For the caller, an epoch lasts until its end is reported.
    pub(super) fn counts(&self) -> (u64, u64) {
        self.ended.map_or((self.sent, self.confirmed), |reset| (self.ended_sent, reset.confirmed))
    }

    /// Takes a new id, which ends the epoch for the peer too.
    pub(super) fn reset(&mut self) -> u64 {
        // A large odd step, so that a boot counter does not soon reach an id that a reset has used.
        self.id = self.id.wrapping_add(0x9E37_79B9).max(1);
        let confirmed = self.leave();
        self.ended.take().map_or(confirmed, |reset| reset.confirmed)
    }

    pub(super) fn fail(&mut self, cause: Cause) {
        let report = self.ended.map(|reset| reset.cause).or(self.connected.then_some(cause));
        let confirmed = self.reset();
        self.ended = report.map(|cause| Reset { cause, confirmed });
    }

    pub(super) fn status(&mut self) -> Result<(), Error> {
        match self.ended.take() {
            Some(reset) => Err(Error::Reset(reset)),
            None if self.connected => Ok(()),
            None => Err(Error::NotConnected),
        }
    }

    /// Whether a frame may be posted. The peer holds one, so the last must have been taken.
    pub(super) fn can_send(&self) -> bool {
        self.post == Post::None && !self.hello_due && self.sent == self.confirmed
    }

    pub(super) fn has_news(&self) -> bool {
        self.ended.is_some()
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connected
    }

    /// Takes a frame to post.
    pub(super) fn send(&mut self, label: Label, payload: &mut impl Source) -> Result<(), Error> {
        let mut frame = Frame::from_array([0; MAX_FRAME]);
        let len = payload.pack_into(&mut frame)?;
        frame.truncate(len);
        self.unposted = Some((label, frame));
        self.sent += 1;
        Ok(())
    }

    /// The hello, frame or credit that the peer is owed, if one can be posted.
    pub(super) fn due(&self) -> Option<[u8; DATAGRAM_SIZE]> {
        let [a, b, c, d] = self.id.to_le_bytes();
        let hello = [a, b, c, d, self.connected.into()];
        let (label, frame) = match &self.unposted {
            _ if self.post != Post::None => return None,
            _ if self.hello_due => (Label { kind: HELLO, tag: VERSION }, hello.as_slice()),
            Some((label, frame)) => (*label, frame.as_slice()),
            None if self.taken != self.told => {
                (Label { kind: CREDIT, tag: VERSION }, [].as_slice())
            }
            None => return None,
        };
        Some(Envelope { label, to: self.peer_id, taken: self.taken }.seal(frame))
    }

    /// Notes that what was due has been posted. Every datagram carries the credit.
    pub(super) fn posted(&mut self) {
        if !core::mem::take(&mut self.hello_due) {
            self.unposted = None;
        }
        (self.post, self.told) = (Post::Current, self.taken);
    }

    pub(super) fn consume(&mut self) {
        self.taken = self.taken.wrapping_add(self.label.take().is_some().into());
    }

    /// Acts on a datagram from the peer.
    pub(super) fn receive(&mut self, envelope: Envelope, frame: &[u8]) {
        let Envelope { label, to, taken } = envelope;
        if label.kind == HELLO {
            if let (VERSION, &[a, b, c, d, connected]) = (label.tag, frame) {
                self.greet(u32::from_le_bytes([a, b, c, d]), to, connected != 0);
            }
        } else if to != self.id || !self.connected {
            // It is of an old epoch, whose end the peer has yet to hear of.
            self.hello_due = true;
            return;
        }
        if to != self.id || !self.connected {
            return;
        }
        let progress = u64::from(taken.wrapping_sub(self.confirmed as u8));
        let is_frame = label.kind != HELLO && label.kind != CREDIT;
        if progress > self.sent - self.confirmed || (is_frame && self.label.is_some()) {
            return self.fail(Cause::Violation(Violation::Count));
        }
        self.confirmed += progress;
        if is_frame {
            self.frame.clear();
            self.label = self.frame.extend_from_slice(frame).ok().map(|()| label);
        }
    }

    fn greet(&mut self, peer_id: u32, to: u32, peer_connected: bool) {
        if peer_id != self.peer_id {
            let connected = self.connected;
            let confirmed = self.leave();
            self.ended =
                self.ended.or(connected.then_some(Reset { cause: Cause::Peer, confirmed }));
            self.peer_id = peer_id;
        }
        self.connected |= to == self.id && peer_id != 0;
        self.hello_due |= to != self.id || !peer_connected;
    }
}
