//! Encodes and decodes datagrams; see `docs/formats.md`.

use static_assertions::const_assert_eq;

use crate::link::Label;
use crate::port::DATAGRAM_SIZE;

/// The length of the type, handler and length fields.
const HEADER: usize = 3;
/// The length of the receiver's id, the count of frames taken, and the tag.
const PREFIX: usize = 7;
pub(super) const MAX_FRAME: usize = DATAGRAM_SIZE - HEADER - PREFIX;
const_assert_eq!(MAX_FRAME, 118);

const PAYLOAD: u8 = 1;
/// The datagram of a wildcard post, which a bound post that meets it gets back.
pub(super) const EMPTY: [u8; DATAGRAM_SIZE] = [0; DATAGRAM_SIZE];

/// The kinds that the link keeps for itself.
pub(super) const CREDIT: u16 = Label::KINDS;
pub(super) const HELLO: u16 = Label::KINDS + 1;
/// The payload of a `CREDIT` that closes the lane. Any other payload is ignored.
pub(super) const CLOSE: &[u8] = &[1];
/// The tag of a `HELLO`: the format's magic number and version.
pub(super) const VERSION: u16 = 0x4C01;

/// The fields before the frame in a datagram that is not empty.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope {
    pub(super) label: Label,
    pub(super) to: u32,
    pub(super) taken: u8,
}

impl Envelope {
    /// The datagram for a frame of at most [`MAX_FRAME`] bytes.
    pub(super) fn seal(self, frame: &[u8]) -> [u8; DATAGRAM_SIZE] {
        let [a, b, c, d] = self.to.to_le_bytes();
        let [e, f] = self.label.tag.to_le_bytes();
        let head = [
            PAYLOAD,
            self.label.kind as u8,
            (PREFIX + frame.len()) as u8,
            a,
            b,
            c,
            d,
            self.taken,
            e,
            f,
        ];
        let mut datagram = EMPTY;
        datagram.iter_mut().zip(head.iter().chain(frame)).for_each(|(to, from)| *to = *from);
        datagram
    }

    /// The envelope and frame of `datagram`. `None` if it is empty, or is not a datagram.
    pub(super) fn open(datagram: &[u8; DATAGRAM_SIZE]) -> Option<(Self, &[u8])> {
        let [PAYLOAD, kind, len, a, b, c, d, taken, e, f, ref rest @ ..] = *datagram else {
            return None;
        };
        let label = Label { kind: kind.into(), tag: u16::from_le_bytes([e, f]) };
        let frame = rest.get(..usize::from(len).checked_sub(PREFIX)?)?;
        Some((Self { label, to: u32::from_le_bytes([a, b, c, d]), taken }, frame))
    }
}
