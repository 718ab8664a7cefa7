//! The frames of a domain: their kinds, and the bytes of their headers.
//!
//! This module has no state. `docs/formats.md` specifies the format, which cannot change.

use crate::bat::{Atomic, Key, Remote, Update};
use crate::bytes::{Reader, Writer};
use crate::link::{Frame, Label, Link};
use crate::{Error, Violation};

/// The values of [`Label::kind`].
pub(super) mod kind {
    /// A message in one frame.
    pub(in crate::domain) const WHOLE: u16 = 0;
    /// The start of a longer message: its length, then its first bytes.
    pub(in crate::domain) const FIRST: u16 = 1;
    /// The next bytes of a message.
    pub(in crate::domain) const MORE: u16 = 2;
    /// An empty frame. Sending it shows that this side is alive, and taking it that the other is.
    pub(in crate::domain) const KEEPALIVE: u16 = 3;
    /// A message for the receiver to fetch by DMA: its length, then a key.
    pub(in crate::domain) const RENDEZVOUS: u16 = 4;
    /// The start of a put: a range, then its first bytes.
    pub(in crate::domain) const PUT: u16 = 5;
    /// The next bytes of a put.
    pub(in crate::domain) const PUT_MORE: u16 = 6;
    /// A get of a range.
    pub(in crate::domain) const GET: u16 = 7;
    /// An atomic: a place, the operand and the value expected. The tag has the operation and size.
    pub(in crate::domain) const ATOMIC: u16 = 8;
    /// The next bytes for the oldest access, which is a get. The last of them end it.
    pub(in crate::domain) const GET_DATA: u16 = 9;
    /// The end of the oldest access, with its value. The tag has the outcome.
    pub(in crate::domain) const ACCESS_DONE: u16 = 10;
}

static_assertions::const_assert!(kind::ACCESS_DONE < Label::KINDS);

/// The size of the length that starts a message of several frames.
pub(super) const TOTAL_SIZE: usize = 4;
pub(super) const RENDEZVOUS_SIZE: usize = TOTAL_SIZE + size_of::<Key>();
pub(super) const RANGE_SIZE: usize = 20;
/// The size of an atomic's request, which is the longest frame that an access cannot split.
pub(super) const ATOMIC_SIZE: usize = 32;
pub(super) const MAX_MESSAGE: usize = u32::MAX as usize;
/// Longer fragments would keep the receiver from copying one while the next is written.
pub(super) const MAX_FRAGMENT: usize = 16 << 10;

/// Returns whether a frame asks for a put, get or atomic.
pub(super) fn is_request(frame: &Frame) -> bool {
    (kind::PUT..=kind::ATOMIC).contains(&frame.label().kind)
}

/// Returns whether a frame is a request for an access, or a reply to one.
pub(super) fn is_access(frame: &Frame) -> bool {
    (kind::PUT..=kind::ACCESS_DONE).contains(&frame.label().kind)
}

/// Checks the length of a message or an access against what the format can express.
pub(super) fn check_len(len: usize) -> Result<u32, Error> {
    u32::try_from(len).or(Err(Error::TooBig { len, max: MAX_MESSAGE }))
}

/// Copies the payload of a frame that must have exactly `N` bytes.
pub(super) fn read_exactly<const N: usize>(
    link: &impl Link,
    lane: usize,
    frame: &Frame,
) -> Result<[u8; N], Error> {
    if frame.payload_len() != N {
        return Err(Violation::Access.into());
    }
    let mut bytes = [0; N];
    link.read(lane, frame, 0, &mut bytes)?;
    Ok(bytes)
}

/// A range of a peer's registered memory, as a put or get names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Range {
    pub start: Remote,
    pub len: u32,
}

impl Range {
    pub(super) fn encode(self) -> [u8; RANGE_SIZE] {
        write_remote(self.start).u32(self.len).finish()
    }

    pub(super) fn decode(bytes: [u8; RANGE_SIZE]) -> Self {
        let mut bytes = Reader::new(&bytes);
        Self { start: read_remote(&mut bytes), len: bytes.u32() }
    }

    /// Returns what is left after the first `len` bytes, which lie within the range.
    pub(super) fn skip(self, len: usize) -> Self {
        let start = self.start.key.at(self.start.address.wrapping_add(len as u64));
        Self { start, len: self.len - len as u32 }
    }
}

/// Returns the label and the payload of an atomic's request.
pub(super) fn encode_atomic(remote: Remote, atomic: Atomic) -> (Label, [u8; ATOMIC_SIZE]) {
    let (code, expected) = atomic.update.encode();
    let label = Label { kind: kind::ATOMIC, tag: u16::from_le_bytes([code, atomic.size() as u8]) };
    (label, write_remote(remote).u64(atomic.operand).u64(expected).finish())
}

pub(super) fn decode_atomic(tag: u16, bytes: [u8; ATOMIC_SIZE]) -> Option<(Remote, Atomic)> {
    let [code, size] = tag.to_le_bytes();
    let mut bytes = Reader::new(&bytes);
    let remote = read_remote(&mut bytes);
    let operand = bytes.u64();
    let update = Update::decode(code, bytes.u64())?;
    Some((remote, Atomic::new(update, operand, size.into())?))
}

fn write_remote<const N: usize>(remote: Remote) -> Writer<N> {
    Writer::new().u64(remote.key.to_bits()).u64(remote.address)
}

fn read_remote(bytes: &mut Reader<'_>) -> Remote {
    Key::from_bits(bytes.u64()).at(bytes.u64())
}

/// Returns the first `most` of `bytes`, or all of them if there are fewer.
pub(super) fn prefix(bytes: &[u8], most: usize) -> &[u8] {
    bytes.get(..most).unwrap_or(bytes)
}
