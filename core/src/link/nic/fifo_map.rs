//! Starts, stops and rings one FIFO of the NIC.
//!
//! A FIFO counts as stopped only once the step that the device may have been in has ended.

use super::platform::Platform;
use super::register_layout::{ACTIVITY, Fault, Fifo};
use crate::fifo::RegisterMap;
use crate::port::{OutOfRange, ReadWrite, Registers};

pub(super) fn write_address(
    device: &impl Registers,
    [low, high]: [ReadWrite; 2],
    address: u64,
) -> Result<(), OutOfRange> {
    low.write(device, address as u32)?;
    high.write(device, (address >> 32) as u32)
}

/// A wait until the device has finished the step of its work that it was in when the wait began.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StepWait(Option<u32>);

impl StepWait {
    /// Whether the device has since seen all that was written before that check.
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
    platform: P,
    fifo: Fifo,
    context: u16,
    stopping: StepWait,
}

impl<P: Platform> FifoMap<P> {
    /// Creates the map of `fifo`, which belongs with the reception FIFO numbered `context`.
    pub fn new(platform: P, fifo: Fifo, context: u16) -> Self {
        Self { platform, fifo, context, stopping: StepWait::default() }
    }

    #[inline]
    pub(super) fn platform(&self) -> &P {
        &self.platform
    }

    /// Returns why the device has halted the FIFO, which is empty if it has not.
    ///
    /// # Errors
    /// The register is missing.
    pub fn fault(&self) -> Result<Fault, OutOfRange> {
        self.fifo.fault.read(&self.platform)
    }
}

impl<P: Platform> RegisterMap for FifoMap<P> {
    fn start(&mut self, start: u64, end: u64) -> Result<(), OutOfRange> {
        let device = &self.platform;
        let fifo = self.fifo;
        self.stopping = StepWait::default();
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
