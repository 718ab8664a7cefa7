//! The registers of the NIC, as one node sees them. `docs/nic.md` describes how they work together.

use super::{Fifos, Platform};
use crate::fifo::RegisterMap;
use crate::port::{OutOfRange, ReadOnly, ReadWrite, Registers};
use crate::{register_flags, register_map};

/// What [`Identity::magic`] holds: `LWN`, and the version of this map.
pub const MAGIC: u32 = u32::from_le_bytes(*b"LWN\x01");

/// Counts the times that the device has begun or ended a step. It touches memory only while this is
/// odd, and each step sees all that was written before it began.
pub const ACTIVITY: ReadOnly = ReadOnly::at(0x40);
/// The block that describes the device.
pub const IDENTITY: Identity = Identity::at(0);

register_map! {
    /// What the device is.
    pub struct Identity[0x40] {
        /// [`MAGIC`].
        0x00 => magic: ReadOnly,
        /// The number of this node.
        0x04 => node: ReadOnly,
        /// How many nodes there are.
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
    /// One FIFO of either kind.
    pub struct Fifo[0x80] {
        /// The low half of the address of its first byte.
        0x00 => start_low: ReadWrite,
        /// The high half.
        0x04 => start_high: ReadWrite,
        /// The low half of the address after its last byte.
        0x08 => end_low: ReadWrite,
        /// The high half.
        0x0C => end_high: ReadWrite,
        /// The reception FIFO whose address its packets come from, and whose interrupt it raises.
        0x10 => context: ReadWrite,
        /// 1 to run, and 0 to stop.
        0x14 => run: ReadWrite,
        /// The driver's cursor.
        0x18 => doorbell: ReadWrite,
        /// The device's cursor. The driver writes it only while the FIFO is stopped.
        0x40 => cursor: ReadWrite,
        /// Why the device has given up on the FIFO. The same applies.
        0x44 => fault: ReadWrite<Fault>,
    }
}

register_map! {
    /// What a receive context has beside its reception FIFO.
    pub struct Context[0x80] {
        /// The low half of the address of its [BAT](crate::bat::Table).
        0x00 => table_low: ReadWrite,
        /// The high half.
        0x04 => table_high: ReadWrite,
        /// How many entries that has.
        0x08 => entries: ReadWrite,
        /// The low half of the address of its counts of writes: a word for all, then one for each
        /// entry.
        0x0C => writes_low: ReadWrite,
        /// The high half.
        0x10 => writes_high: ReadWrite,
        /// The events to interrupt for, once for each value. The other bits tell values apart.
        0x14 => arm: ReadWrite<Events>,
        /// The value of `arm` at the last interrupt.
        0x40 => fired: ReadOnly<Events>,
        /// Changes with each interrupt.
        0x44 => interrupt: ReadOnly,
    }
}

register_flags! {
    /// Why the device has given up on a FIFO.
    pub struct Fault {
        /// Its addresses or cursors are invalid.
        const LAYOUT = 1 << 0;
        /// A descriptor is malformed.
        const DESCRIPTOR = 1 << 1;
        /// It, or a descriptor, names memory that is not mapped.
        const UNMAPPED = 1 << 2;
        /// A packet found no room.
        const OVERFLOW = 1 << 3;
        /// The device was reset.
        const RESET = 1 << 4;
    }
}

register_flags! {
    /// What a receive context can be interrupted for.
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
    /// The injection FIFO with this number.
    pub const fn injection(number: u16) -> Self {
        Self::at(FIFOS + number as usize * Self::SIZE)
    }

    /// The reception FIFO with this number, on a node with these `injection` FIFOs.
    pub const fn reception(injection: Fifos, number: u16) -> Self {
        let first = FIFOS + injection.count as usize * Self::SIZE;
        Self::at(first + number as usize * (Self::SIZE + Context::SIZE))
    }
}

impl Context {
    /// The rest of the context whose reception FIFO is `fifo`.
    pub const fn of(fifo: Fifo) -> Self {
        Self::at(fifo.start_low.offset() + Fifo::SIZE)
    }
}

pub(super) fn write_address(
    device: &impl Registers,
    [low, high]: [ReadWrite; 2],
    address: u64,
) -> Result<(), OutOfRange> {
    low.write(device, address as u32)?;
    high.write(device, (address >> 32) as u32)
}

/// A wait for the end of the step that the device was in at the first look.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pause(Option<u32>);

impl Pause {
    /// Whether the device has since seen all that was written before that look.
    pub(super) fn is_over(&mut self, platform: &impl Platform) -> bool {
        platform.fence();
        let Ok(now) = ACTIVITY.read(platform) else { return false };
        match self.0 {
            None => self.0.insert(now).is_multiple_of(2),
            Some(first) => first.is_multiple_of(2) || first != now || platform.device_is_gone(),
        }
    }
}

/// One FIFO of the NIC as a [`RegisterMap`], for a driver that posts descriptors itself.
#[derive(Debug)]
pub struct FifoMap<P> {
    pub(super) platform: P,
    fifo: Fifo,
    context: u16,
    stopping: Pause,
}

impl<P: Platform> FifoMap<P> {
    /// `fifo`, which belongs with the reception FIFO numbered `context`.
    pub fn new(platform: P, fifo: Fifo, context: u16) -> Self {
        Self { platform, fifo, context, stopping: Pause::default() }
    }

    /// Why the device has given up on it; empty if it has not.
    ///
    /// # Errors
    /// The register is missing.
    pub fn fault(&self) -> Result<Fault, OutOfRange> {
        self.fifo.fault.read(&self.platform)
    }
}

impl<P: Platform> RegisterMap for FifoMap<P> {
    fn start(&mut self, start: u64, end: u64) -> Result<(), OutOfRange> {
        let (device, fifo) = (&self.platform, self.fifo);
        self.stopping = Pause::default();
        write_address(device, [fifo.start_low, fifo.start_high], start)?;
        write_address(device, [fifo.end_low, fifo.end_high], end)?;
        fifo.context.write(device, self.context.into())?;
        fifo.doorbell.write(device, 0)?;
        fifo.cursor.write(device, 0)?;
        fifo.fault.write(device, Fault::empty())?;
        fifo.run.write(device, 1)
    }

    fn stop(&mut self) -> bool {
        self.fifo.run.write(&self.platform, 0).is_ok() && self.stopping.is_over(&self.platform)
    }

    #[inline]
    fn cursor(&self) -> Result<u32, OutOfRange> {
        self.fifo.cursor.read(&self.platform)
    }

    #[inline]
    fn ring(&self, cursor: u32) -> Result<(), OutOfRange> {
        self.fifo.doorbell.write(&self.platform, cursor)
    }
}
