//! The frame: the unit that a link carries in one piece.

/// The four bytes that a link carries with each frame, beside its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    /// What the frame means to the domain. A domain sends only kinds below [`Label::KINDS`].
    pub kind: u16,
    /// The tag of the message that the frame belongs to.
    pub tag: u16,
}

impl Label {
    /// The number of kinds that belong to the domain. A link may use the others for frames of its
    /// own, such as acknowledgements.
    pub const KINDS: u16 = 30;
}

/// A received frame that is still in its link, as [`Link::peek`](super::Link::peek) describes it.
///
/// It stays valid until it is consumed or the epoch of its lane ends.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    label: Label,
    len: usize,
    position: usize,
    cookie: u32,
}

impl Frame {
    /// Describes a frame with a payload of `len` bytes. `position` is any number by which the link
    /// finds the frame again, such as an offset or a sequence number.
    #[inline(always)]
    pub const fn new(label: Label, len: usize, position: usize) -> Self {
        Self { label, len, position, cookie: 0 }
    }

    /// The label that the frame was sent with.
    #[inline(always)]
    pub const fn label(&self) -> Label {
        self.label
    }

    /// The number of bytes in the frame's payload.
    #[inline(always)]
    pub const fn payload_len(&self) -> usize {
        self.len
    }

    /// The position that the link gave the frame.
    #[inline(always)]
    pub const fn position(&self) -> usize {
        self.position
    }

    /// Attaches a second number, for a link that needs more than a position to find a frame.
    #[inline(always)]
    pub(super) const fn with_cookie(self, cookie: u32) -> Self {
        Self { cookie, ..self }
    }

    #[inline(always)]
    pub(super) const fn cookie(&self) -> u32 {
        self.cookie
    }
}
