//! One lane of a datagram link: its post, its credit and the one frame that it can hold.

use super::format::{CREDIT, Envelope, HELLO, MAX_FRAME, VERSION};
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

impl Lane {
    /// A lane to `node`.
    pub const fn new(node: u16) -> Self {
        Self {
            node,
            handshake: Handshake::new(0),
            post: Post::None,
            taken: 0,
            told: 0,
            label: None,
            frame: Frame::new(),
            unposted: None,
        }
    }

    pub(super) fn start(&mut self, incarnation: u32) {
        *self = Self { handshake: Handshake::new(incarnation), ..Self::new(self.node) };
    }

    fn forget_epoch(&mut self) {
        (self.taken, self.told, self.label, self.unposted) = (0, 0, None, None);
        if self.post == Post::Current {
            self.post = Post::Stale;
        }
    }

    pub(super) fn reset(&mut self) -> u64 {
        self.forget_epoch();
        self.handshake.reset()
    }

    pub(super) fn fail(&mut self, cause: Cause) {
        self.forget_epoch();
        self.handshake.fail(cause);
    }

    /// Whether a frame may be posted. The peer holds one, so the last must have been taken.
    pub(super) fn can_send(&self) -> bool {
        self.post == Post::None && !self.handshake.hello_due && self.handshake.is_flushed()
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

    /// The hello, frame or credit that the peer is owed, if one can be posted.
    pub(super) fn due(&self) -> Option<[u8; DATAGRAM_SIZE]> {
        let [a, b, c, d] = self.handshake.id.to_le_bytes();
        let hello = [a, b, c, d, self.handshake.connected.into()];
        let (label, frame) = match &self.unposted {
            _ if self.post != Post::None => return None,
            _ if self.handshake.hello_due => {
                (Label { kind: HELLO, tag: VERSION }, hello.as_slice())
            }
            Some((label, frame)) => (*label, frame.as_slice()),
            None if self.taken != self.told => {
                (Label { kind: CREDIT, tag: VERSION }, [].as_slice())
            }
            None => return None,
        };
        Some(Envelope { label, to: self.handshake.peer_id, taken: self.taken }.seal(frame))
    }

    /// Notes that what was due has been posted. Every datagram carries the credit.
    pub(super) fn posted(&mut self) {
        if !core::mem::take(&mut self.handshake.hello_due) {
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
        if let (HELLO, VERSION, &[a, b, c, d, connected]) = (label.kind, label.tag, frame)
            && self.handshake.greet(u32::from_le_bytes([a, b, c, d]), to, connected != 0)
        {
            self.forget_epoch();
        }
        if !self.handshake.is_current(to) {
            // It is of an old epoch, whose end the peer has yet to hear of.
            self.handshake.hello_due |= label.kind != HELLO;
            return;
        }
        let more = taken.wrapping_sub(self.handshake.confirmed as u8);
        let is_frame = label.kind != HELLO && label.kind != CREDIT;
        if (is_frame && self.label.is_some()) || !self.handshake.confirm(more.into()) {
            return self.fail(Cause::Violation(Violation::Count));
        }
        if is_frame {
            self.frame.clear();
            self.label = self.frame.extend_from_slice(frame).ok().map(|()| label);
        }
    }
}
