//! The NIC's descriptors, packets and byte counters. `docs/nic.md` has their bytes.

use static_assertions::const_assert_eq;

use super::address::Address;
use crate::bat::{Key, Remote, Update};
use crate::bytes::{Reader, Writer};
use crate::fifo;
use crate::port::{OutOfRange, Window};
use crate::{Error, Refusal, Violation};

/// The longest payload of one packet, in bytes.
pub const MAX_PAYLOAD: usize = 512;
/// The address of eight bytes that every node can read, and that hold 0.
pub const ZERO: u64 = 8;
/// The address of eight bytes that every node can read, and that hold 1.
pub const ONE: u64 = 16;

/// The bytes of a send that the device passes on in the packet's header.
pub type Envelope = [u8; 24];

/// A work descriptor for the NIC's injection FIFO, in 64 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// The receive context at the destination.
    pub to: Address,
    /// The operation to perform.
    pub work: Work,
    /// The device's address for the bytes on this node.
    pub local: u64,
    /// The length of the local bytes.
    pub len: u32,
    /// The device's address for a [`ByteCounter`], or 0 for none.
    pub counter: u64,
}

/// The operation that a [`Descriptor`] performs with its local bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Work {
    /// Sends the local bytes as a packet.
    Send(Envelope),
    /// Writes the local bytes to registered memory.
    Put(Remote),
    /// Fills the local bytes from registered memory.
    Get(Remote),
    /// Applies an atomic operation, whose operand is the 4 or 8 local bytes, little-endian.
    Atomic(Remote, Update),
}

const SEND: u8 = 1;
const PUT: u8 = 2;
const GET: u8 = 3;
/// The first of the four codes of atomic operations.
const ATOMIC: u8 = 4;

impl Descriptor {
    /// Decodes a descriptor, unless its operation is unknown or its length is wrong for that.
    pub fn decode(bytes: &[u8; 64]) -> Option<Self> {
        let mut bytes = Reader::new(bytes);
        let code = bytes.u64() as u8;
        let to = Address::from_bits(bytes.u32());
        let len = bytes.u32();
        let local = bytes.u64();
        let counter = bytes.u64();
        let envelope: Envelope = bytes.array();
        let mut bytes = Reader::new(&envelope);
        let remote = Key::from_bits(bytes.u64()).at(bytes.u64());
        let work = match (code, len) {
            (SEND, _) if len as usize <= MAX_PAYLOAD => Work::Send(envelope),
            (PUT, _) => Work::Put(remote),
            (GET, _) => Work::Get(remote),
            (ATOMIC.., 4 | 8) => Work::Atomic(remote, Update::decode(code - ATOMIC, bytes.u64())?),
            _ => return None,
        };
        Some(Self { to, work, local, len, counter })
    }
}

impl fifo::Descriptor for Descriptor {
    const SIZE: usize = 64;

    #[inline]
    fn encode(&self) -> impl AsRef<[u8]> {
        let place = |remote: Remote, expected: u64| {
            Writer::new().u64(remote.key.to_bits()).u64(remote.address).u64(expected).finish()
        };
        let (code, rest) = match self.work {
            Work::Send(envelope) => (SEND, envelope),
            Work::Put(remote) => (PUT, place(remote, 0)),
            Work::Get(remote) => (GET, place(remote, 0)),
            Work::Atomic(remote, update) => {
                let (code, expected) = update.encode();
                (ATOMIC + code, place(remote, expected))
            }
        };
        let bytes = Writer::<64>::new().u64(code.into()).u32(self.to.to_bits()).u32(self.len);
        bytes.u64(self.local).u64(self.counter).bytes(&rest).finish()
    }
}

/// The header of a packet in the NIC's reception FIFO.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The context that sent the packet, which the device fills in.
    pub from: Address,
    /// The length of the packet's payload.
    pub len: u32,
    /// The envelope from the sender's descriptor.
    pub envelope: Envelope,
}

impl Header {
    /// Returns the header's bytes, as the device writes them.
    pub fn encode(&self) -> [u8; 32] {
        Writer::new().u32(self.from.to_bits()).u32(self.len).bytes(&self.envelope).finish()
    }
}

const_assert_eq!(8 + size_of::<Envelope>(), <Header as fifo::Header>::SIZE);

impl fifo::Header for Header {
    const SIZE: usize = 32;
    const UNIT: usize = 32;
    const MAX_PACKET: usize = Self::SIZE + MAX_PAYLOAD;

    #[inline]
    fn decode(bytes: &[u8]) -> Self {
        let mut bytes = Reader::new(bytes);
        Self { from: Address::from_bits(bytes.u32()), len: bytes.u32(), envelope: bytes.array() }
    }

    #[inline]
    fn packet_len(&self) -> usize {
        Self::SIZE.saturating_add(self.len as usize)
    }
}

/// The completion record of one descriptor: 16 bytes at this offset of a window.
///
/// The driver [starts](Self::start) it at the descriptor's length. The device counts it down as the
/// bytes land, and [finishes](Self::finish) it at 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteCounter(pub usize);

impl ByteCounter {
    /// The size of a byte counter in bytes.
    pub const SIZE: usize = 16;
    const STATUS: usize = 4;
    const VALUE: usize = 8;
    const PENDING: u32 = u32::MAX;
    /// The value that marks a refused key as a stopped target. Other refusals have 0.
    const TARGET_STOPPED: u64 = 1;

    /// Sets the counter to `remaining` bytes of a descriptor that is not finished.
    ///
    /// # Errors
    /// The counter is not within `window`.
    #[inline]
    pub fn start(self, window: &impl Window, remaining: u32) -> Result<(), OutOfRange> {
        window.store_release(self.0, remaining)?;
        window.store_release(self.0 + Self::STATUS, Self::PENDING)
    }

    /// Returns how many bytes the device has yet to move.
    ///
    /// # Errors
    /// The counter is not within `window`.
    #[inline]
    pub fn remaining(self, window: &impl Window) -> Result<u32, OutOfRange> {
        window.load_acquire(self.0)
    }

    /// Records the end of the descriptor, as the device does.
    ///
    /// # Errors
    /// The counter is not within `window`.
    pub fn finish(self, window: &impl Window, end: Result<u64, Refusal>) -> Result<(), OutOfRange> {
        self.write_result(window, end.map(drop), end.unwrap_or(0))
    }

    /// Records that an access found its target context stopped, as the device does.
    /// [`result`](Self::result) then gives [`Refusal::Key`].
    ///
    /// # Errors
    /// The counter is not within `window`.
    pub fn finish_stopped(self, window: &impl Window) -> Result<(), OutOfRange> {
        self.write_result(window, Err(Refusal::Key), Self::TARGET_STOPPED)
    }

    fn write_result(
        self,
        window: &impl Window,
        status: Result<(), Refusal>,
        value: u64,
    ) -> Result<(), OutOfRange> {
        self.remaining(window)?;
        window.write(self.0 + Self::VALUE, &value.to_le_bytes())?;
        window.store_release(self.0 + Self::STATUS, Refusal::encode(status).into())?;
        window.store_release(self.0, 0)
    }

    /// Returns whether a refused key was reported by [`finish_stopped`](Self::finish_stopped).
    pub(super) fn target_was_stopped(self, window: &impl Window) -> bool {
        let mut value = [0; 8];
        window.read(self.0 + Self::VALUE, &mut value).is_ok()
            && u64::from_le_bytes(value) == Self::TARGET_STOPPED
    }

    /// Returns the value of a finished atomic operation, or 0 for other work.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] until it is finished, [`Error::Refused`], or [`Error::Violation`] for
    /// an unknown status.
    #[inline]
    pub fn result(self, window: &impl Window) -> Result<u64, Error> {
        let remaining = self.remaining(window)?;
        let mut value = [0; 8];
        let status = window.load_acquire(self.0 + Self::STATUS)?;
        if remaining != 0 || status == Self::PENDING {
            return Err(Error::WouldBlock);
        }
        Refusal::decode(status).ok_or(Violation::Access)??;
        window.read(self.0 + Self::VALUE, &mut value)?;
        Ok(u64::from_le_bytes(value))
    }
}
