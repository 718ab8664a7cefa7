//! How messages and accesses become frames. See `docs/formats.md`.

use crate::bat::{Atomic, Key, Remote, Update};
use crate::bytes::{Reader, Writer};
use crate::link::Label;

/// A message in one frame.
pub(super) const WHOLE: u16 = 0;
/// The start of a longer one: its length in four bytes, then its first bytes.
pub(super) const FIRST: u16 = 1;
/// Its next bytes.
pub(super) const MORE: u16 = 2;
/// No message. Sending it shows that this side is alive, and taking it that the other is.
pub(super) const ALIVE: u16 = 3;
/// A message for the receiver to get: its length in four bytes, then a key.
pub(super) const OFFER: u16 = 4;
/// The start of a put: a place and a length, then the first bytes.
pub(super) const PUT: u16 = 5;
/// Its next bytes.
pub(super) const PUT_MORE: u16 = 6;
/// A place and a length.
pub(super) const GET: u16 = 7;
/// A place, the operand and the value expected. The tag has the operation and the size.
pub(super) const ATOMIC: u16 = 8;
/// The next bytes for the oldest access, a get. The last of them end it.
pub(super) const DATA: u16 = 9;
/// The end of the oldest access, with its value. The tag has the outcome.
pub(super) const DONE: u16 = 10;
static_assertions::const_assert!(DONE < Label::KINDS);

pub(super) const TOTAL_SIZE: usize = 4;
pub(super) const OFFER_SIZE: usize = TOTAL_SIZE + size_of::<Key>();
pub(super) const RANGE_SIZE: usize = 20;
/// The longest frame that an access cannot cut.
pub(super) const ATOMIC_SIZE: usize = 32;
pub(super) const MAX_MESSAGE: usize = u32::MAX as usize;
/// Longer fragments would keep the receiver from copying one while the next is written.
pub(super) const MAX_FRAGMENT: usize = 16 << 10;

fn write_remote<const N: usize>(remote: Remote) -> Writer<N> {
    Writer::new().u64(remote.key.to_bits()).u64(remote.address)
}

fn read_remote(bytes: &mut Reader<'_>) -> Remote {
    Key::from_bits(bytes.u64()).at(bytes.u64())
}

pub(super) fn encode_range(remote: Remote, len: u32) -> [u8; RANGE_SIZE] {
    write_remote(remote).u32(len).finish()
}

pub(super) fn decode_range(bytes: [u8; RANGE_SIZE]) -> (Remote, u32) {
    let mut bytes = Reader::new(&bytes);
    (read_remote(&mut bytes), bytes.u32())
}

/// Returns the tag and the frame.
pub(super) fn encode_atomic(remote: Remote, atomic: Atomic) -> (u16, [u8; ATOMIC_SIZE]) {
    let (code, expected) = atomic.update.encode();
    let tag = u16::from_le_bytes([code, atomic.size() as u8]);
    (tag, write_remote(remote).u64(atomic.operand).u64(expected).finish())
}

pub(super) fn decode_atomic(tag: u16, bytes: [u8; ATOMIC_SIZE]) -> Option<(Remote, Atomic)> {
    let ([code, size], mut bytes) = (tag.to_le_bytes(), Reader::new(&bytes));
    let (remote, operand) = (read_remote(&mut bytes), bytes.u64());
    Some((remote, Atomic::new(Update::decode(code, bytes.u64())?, operand, size.into())?))
}
