//! One lane of a datagram link: its outgoing datagram, its credit and the one frame that it can hold.
//!
//! A lane has at most one frame in flight in each direction, and at most one post on the device.
//! It decides what to post, and never touches the device itself.

use super::format::{CLOSE, CREDIT, Envelope, HELLO, MAX_FRAME, VERSION};
use crate::link::handshake::Handshake;
use crate::link::{Label, Source};
use crate::port::DATAGRAM_SIZE;
use crate::{Cause, Error, Violation};

/// The state of one lane of a [`Datagram`](super::Datagram) link.
#[derive(Debug)]
pub struct Lane {
    pub(super) node: u16,
    pub(super) handshake: Handshake,
    pub(super) post: Post,
    state: State,
    /// The frames consumed in this epoch, wrapping.
    taken: u8,
    /// The value of `taken` in the last datagram posted.
    reported: u8,
    /// The label of `frame`, if that has arrived and has not been consumed.
    pub(super) label: Option<Label>,
    pub(super) frame: Frame,
    /// A frame that has been sent, and that the device has not accepted yet.
    unposted: Option<(Label, Frame)>,
}

type Frame = heapless::Vec<u8, MAX_FRAME, u8>;

/// Whether either side has closed the lane.
#[derive(Clone, Copy, Debug)]
enum State {
    Open,
    /// The peer has closed. Its last frame can still be read, and a reset opens the lane again.
    PeerClosed,
    /// This side has closed, and has yet to post a last datagram with this envelope.
    Closing(Envelope),
    Closed,
}

/// The state of the lane's one post on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Post {
    None,
    Current,
    /// The post belongs to an epoch that has ended, and should be withdrawn.
    Stale,
    /// The post has been withdrawn, and has not completed yet.
    Withdrawn,
}

impl Lane {
    /// A lane to `node`.
    pub const fn new(node: u16) -> Self {
        Self {
            node,
            handshake: Handshake::new(0),
            post: Post::None,
            taken: 0,
            state: State::Open,
            reported: 0,
            label: None,
            frame: Frame::new(),
            unposted: None,
        }
    }

    pub(super) fn start(&mut self, incarnation: u32) {
        *self = Self { handshake: Handshake::new(incarnation), ..Self::new(self.node) };
    }

    fn forget_epoch(&mut self) {
        self.taken = 0;
        self.reported = 0;
        self.label = None;
        self.unposted = None;
        self.state = if self.has_hung_up() { State::Closed } else { State::Open };
        if self.post == Post::Current {
            self.post = Post::Stale;
        }
    }

    /// Ends the epoch at the domain's request. Returns the frames confirmed.
    pub(super) fn reset(&mut self) -> u64 {
        if !self.has_hung_up() {
            self.forget_epoch();
        }
        self.handshake.reset()
    }

    /// Ends the epoch, for a `cause` that the next call reports.
    pub(super) fn fail(&mut self, cause: Cause) {
        self.forget_epoch();
        self.handshake.fail(cause);
    }

    /// Ends the epoch, and begins no other. The peer sees a close, or a reset if a frame is lost.
    pub(super) fn close(&mut self) {
        if self.has_hung_up() {
            return;
        }
        let has_peer = self.handshake.connected && !self.is_peer_closed();
        let is_clean = self.unposted.is_none() && !self.handshake.hello_due;
        // A hello that names no id ends the epoch without beginning the next.
        let last =
            if is_clean { self.control(CREDIT) } else { Envelope { to: 0, ..self.control(HELLO) } };
        let post = self.post;
        self.fail(Cause::Local);
        if has_peer {
            // The post that is up may hold the last frame.
            self.post = post;
            self.state = State::Closing(last);
        } else {
            self.state = State::Closed;
        }
    }

    fn has_hung_up(&self) -> bool {
        matches!(self.state, State::Closing(_) | State::Closed)
    }

    /// Whether the lane has closed, and the peer has yet to get its last datagram.
    pub(super) fn is_lingering(&self) -> bool {
        match self.state {
            State::Closing(_) => true,
            State::Closed => self.post == Post::Current,
            State::Open | State::PeerClosed => false,
        }
    }

    pub(super) fn is_peer_closed(&self) -> bool {
        matches!(self.state, State::PeerClosed)
    }

    /// The error for a call that cannot be done now.
    pub(super) fn blocked_error(&self) -> Error {
        if self.is_peer_closed() { Error::Closed } else { Error::WouldBlock }
    }

    /// Whether a frame may be posted. The peer holds one, so the last must have been taken.
    pub(super) fn can_send(&self) -> bool {
        self.post == Post::None
            && !self.handshake.hello_due
            && self.handshake.is_flushed()
            && !self.is_peer_closed()
    }

    pub(super) fn has_unposted_frame(&self) -> bool {
        self.unposted.is_some()
    }

    /// Takes a frame to post.
    pub(super) fn send(&mut self, label: Label, payload: &mut impl Source) -> Result<(), Error> {
        let mut frame = Frame::from_array([0; MAX_FRAME]);
        let len = payload.pack_into(&mut frame)?;
        frame.truncate(len);
        self.unposted = Some((label, frame));
        self.handshake.sent += 1;
        Ok(())
    }

    /// Returns the next datagram for the peer, if one is due and can be posted now.
    pub(super) fn due(&self) -> Option<[u8; DATAGRAM_SIZE]> {
        if self.post != Post::None {
            return None;
        }
        let [a, b, c, d] = self.handshake.id().to_le_bytes();
        let hello = [a, b, c, d, self.handshake.connected.into()];
        match (self.state, &self.unposted) {
            (State::Closing(last), _) => {
                Some(last.seal(if last.label.kind == HELLO { &hello } else { CLOSE }))
            }
            (State::Closed | State::PeerClosed, _) => None,
            _ if self.handshake.hello_due => Some(self.control(HELLO).seal(&hello)),
            (_, Some((label, frame))) => Some(self.envelope(*label).seal(frame)),
            _ if self.taken != self.reported => Some(self.control(CREDIT).seal(&[])),
            _ => None,
        }
    }

    fn envelope(&self, label: Label) -> Envelope {
        Envelope { label, to: self.handshake.peer_id, taken: self.taken }
    }

    /// The envelope of a hello or a credit.
    fn control(&self, kind: u16) -> Envelope {
        self.envelope(Label { kind, tag: VERSION })
    }

    /// Notes that what was due has been posted. Every datagram carries the credit.
    pub(super) fn posted(&mut self) {
        if !core::mem::take(&mut self.handshake.hello_due) {
            self.unposted = None;
        }
        if self.has_hung_up() {
            self.state = State::Closed;
        }
        self.post = Post::Current;
        self.reported = self.taken;
    }

    pub(super) fn consume(&mut self) {
        self.taken = self.taken.wrapping_add(self.label.take().is_some().into());
    }

    /// Acts on a datagram from the peer.
    pub(super) fn receive(&mut self, envelope: Envelope, frame: &[u8]) {
        if self.has_hung_up() {
            return;
        }
        let Envelope { label, to, taken } = envelope;
        if let (HELLO, VERSION, &[a, b, c, d, connected]) = (label.kind, label.tag, frame)
            && self.handshake.greet(u32::from_le_bytes([a, b, c, d]), to, connected != 0)
        {
            self.forget_epoch();
        }
        if !self.handshake.is_current(to) {
            // It is of an old epoch, whose end the peer has yet to learn of.
            self.handshake.hello_due |= label.kind != HELLO;
            return;
        }
        let more = taken.wrapping_sub(self.handshake.confirmed as u8);
        let is_frame = label.kind != HELLO && label.kind != CREDIT;
        if (is_frame && self.label.is_some()) || !self.handshake.confirm(more.into()) {
            return self.fail(Cause::Violation(Violation::Count));
        }
        if label.kind == CREDIT && frame == CLOSE {
            self.state = State::PeerClosed;
        }
        if is_frame {
            self.frame.clear();
            self.label = self.frame.extend_from_slice(frame).ok().map(|()| label);
        }
    }
}
