//! The engine's data sheet: its registers, requests and reports. Words are little-endian.

use lapwing::bat::{Key, Remote};
use lapwing::fifo::{Descriptor, Header};
use lapwing::port::{ReadOnly, ReadWrite, WriteOnly};
use lapwing::{register_flags, register_map};

pub(crate) const CONTROL: Control = Control::at(0);
pub(crate) const REQUESTS: Fifo = Fifo::at(Control::SIZE);
pub(crate) const REPORTS: Fifo = Fifo::at(Control::SIZE + Fifo::SIZE);
/// The longest block of one request.
pub(crate) const MAX_BLOCK: usize = 1024;

register_map! {
    pub(crate) struct Control[0x20] {
        /// The address of the BAT, and how many entries it has.
        0x00 => table_low: WriteOnly,
        0x04 => table_high: WriteOnly,
        0x08 => entries: WriteOnly,
        /// Why the engine has halted. Stopping the request FIFO clears it.
        0x0C => fault: ReadOnly<Fault>,
        /// Changes with each report, fault and change of phase.
        0x10 => interrupt: ReadOnly,
    }
}

register_map! {
    pub(crate) struct Fifo[0x20] {
        0x00 => start_low: WriteOnly,
        0x04 => start_high: WriteOnly,
        0x08 => slots: WriteOnly,
        /// The driver's cursor and the engine's, in slots. A stop puts the engine's at 0.
        0x0C => doorbell: WriteOnly,
        0x10 => cursor: ReadOnly,
        /// Odd to run and even to stop. The engine copies it to `phase` once it has obeyed.
        0x14 => command: ReadWrite,
        0x18 => phase: ReadOnly,
    }
}

register_flags! {
    pub(crate) struct Fault {
        /// A cursor or a request is invalid.
        const INVALID = 1 << 0;
        /// The IOMMU has refused an address.
        const UNMAPPED = 1 << 1;
        const RESET = 1 << 2;
    }
}

/// Enciphers `len` bytes at the device address `source` into registered memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) number: u64,
    pub(crate) source: u64,
    pub(crate) len: u64,
    pub(crate) secret: u64,
    pub(crate) to: Remote,
}

impl Request {
    pub(crate) fn decode(bytes: &[u8; Self::SIZE]) -> Self {
        let [number, source, len, secret, key, offset] = unpack(bytes);
        Self { number, source, len, secret, to: Key::from_bits(key).at(offset) }
    }
}

impl Descriptor for Request {
    const SIZE: usize = 48;

    fn encode(&self) -> impl AsRef<[u8]> {
        let Self { number, source, len, secret, to } = *self;
        pack::<{ Self::SIZE }>(&[number, source, len, secret, to.key.to_bits(), to.address])
    }
}

/// The end of a request. Reports come in order, each after the head has passed its request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Report {
    pub(crate) number: u64,
    /// From [`lapwing::Refusal::encode`].
    pub(crate) status: u64,
    /// Of what was written.
    pub(crate) checksum: u64,
}

impl Report {
    pub(crate) fn encode(&self) -> [u8; Self::SIZE] {
        pack(&[self.number, self.status, self.checksum])
    }
}

/// A report is all header.
impl Header for Report {
    const SIZE: usize = 24;
    const UNIT: usize = Self::SIZE;
    const MAX_PACKET: usize = Self::SIZE;

    fn decode(bytes: &[u8]) -> Self {
        let [number, status, checksum] = unpack(bytes);
        Self { number, status, checksum }
    }

    fn packet_len(&self) -> usize {
        Self::SIZE
    }
}

/// What a request does to its block, which keeps no secret. Returns the checksum.
pub(crate) fn encipher(block: &mut [u8], secret: u64) -> u64 {
    block.iter_mut().zip(secret.to_le_bytes().iter().cycle()).for_each(|(byte, key)| *byte ^= key);
    block.iter().map(|&byte| u64::from(byte)).sum()
}

fn pack<const N: usize>(words: &[u64]) -> [u8; N] {
    core::array::from_fn(|at| words[at / 8].to_le_bytes()[at % 8])
}

fn unpack<const N: usize>(bytes: &[u8]) -> [u64; N] {
    core::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]))
}
