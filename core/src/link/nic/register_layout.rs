//! The offsets and bits of the NIC's registers.

use super::fifos::Fifos;
use crate::port::{ReadOnly, ReadWrite};
use crate::{register_flags, register_map};

/// The value of [`Identity::magic`]: `LWN`, and the version of this map.
pub const MAGIC: u32 = u32::from_le_bytes(*b"LWN\x01");

/// The register that counts the starts and ends of the device's steps.
///
/// The device touches memory only while it is odd, and each step sees all that was written before
/// it began.
pub const ACTIVITY: ReadOnly = ReadOnly::at(0x40);
/// The register block that describes the device.
pub const IDENTITY: Identity = Identity::at(0);

register_map! {
    /// The registers that describe the device.
    pub struct Identity[0x40] {
        /// The magic number, [`MAGIC`].
        0x00 => magic: ReadOnly,
        /// The number of this node.
        0x04 => node: ReadOnly,
        /// The number of nodes on the fabric.
        0x08 => nodes: ReadOnly,
        /// The size of the torus in each dimension, in five bits each, from the lowest.
        0x0C => shape: ReadOnly,
        /// The injection FIFOs of each node.
        0x10 => injection: ReadOnly<Fifos>,
        /// The reception FIFOs of each node.
        0x14 => reception: ReadOnly<Fifos>,
    }
}

register_map! {
    /// The registers of one injection or reception FIFO.
    pub struct Fifo[0x80] {
        /// The low half of the address of the FIFO's first byte.
        0x00 => start_low: ReadWrite,
        /// The high half of the start address.
        0x04 => start_high: ReadWrite,
        /// The low half of the address after the FIFO's last byte.
        0x08 => end_low: ReadWrite,
        /// The high half of the end address.
        0x0C => end_high: ReadWrite,
        /// The reception FIFO whose address this FIFO sends from, and whose interrupt it raises.
        0x10 => context: ReadWrite,
        /// 1 to run the FIFO, and 0 to stop it.
        0x14 => run: ReadWrite,
        /// The driver's cursor.
        0x18 => doorbell: ReadWrite,
        /// The device's cursor. The driver writes it only while the FIFO is stopped.
        0x40 => cursor: ReadWrite,
        /// Why the device has halted the FIFO. The driver clears it only while the FIFO is stopped.
        0x44 => fault: ReadWrite<Fault>,
    }
}

register_map! {
    /// The registers of a receive context, apart from those of its reception FIFO.
    pub struct Context[0x80] {
        /// The low half of the address of the context's [BAT](crate::bat::Table).
        0x00 => table_low: ReadWrite,
        /// The high half of the BAT's address.
        0x04 => table_high: ReadWrite,
        /// The number of entries in the BAT.
        0x08 => entries: ReadWrite,
        /// The low half of the address of the write counts: a total, then one word for each entry.
        0x0C => writes_low: ReadWrite,
        /// The high half of the write counts' address.
        0x10 => writes_high: ReadWrite,
        /// The events to interrupt for, once for each value. The other bits are a sequence number.
        0x14 => arm: ReadWrite<Events>,
        /// The value of `arm` at the last interrupt.
        0x40 => fired: ReadOnly<Events>,
        /// A count that changes with each interrupt.
        0x44 => interrupt: ReadOnly,
    }
}

register_flags! {
    /// The reasons for which the device halts a FIFO.
    pub struct Fault {
        /// The FIFO's addresses or cursors are invalid.
        const LAYOUT = 1 << 0;
        /// A descriptor is malformed.
        const DESCRIPTOR = 1 << 1;
        /// The FIFO, or a descriptor in it, names memory that is not mapped.
        const UNMAPPED = 1 << 2;
        /// A packet found no room.
        const OVERFLOW = 1 << 3;
        /// The device was reset.
        const RESET = 1 << 4;
    }
}

register_flags! {
    /// The events that can raise a receive context's interrupt.
    pub struct Events {
        /// A packet has come, or a FIFO has faulted.
        const PACKET = 1 << 0;
        /// A descriptor is finished.
        const FINISHED = 1 << 1;
        /// A put or an atomic has been applied.
        const WRITTEN = 1 << 2;
    }
}

const FIFOS: usize = 0x80;

impl Fifo {
    /// Returns the registers of the injection FIFO with this number.
    pub const fn injection(number: u16) -> Self {
        Self::at(FIFOS + number as usize * Self::SIZE)
    }

    /// Returns the registers of reception FIFO `number`, on a node with these `injection` FIFOs.
    pub const fn reception(injection: Fifos, number: u16) -> Self {
        let first = FIFOS + injection.count as usize * Self::SIZE;
        Self::at(first + number as usize * (Self::SIZE + Context::SIZE))
    }
}

impl Context {
    /// Returns the registers of the context whose reception FIFO is `fifo`.
    pub const fn of(fifo: Fifo) -> Self {
        Self::at(fifo.start_low.offset() + Fifo::SIZE)
    }
}
