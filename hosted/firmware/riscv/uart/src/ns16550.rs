//! A polling driver for the NS16550A UART, as the `embedded-io` stream that a `Serial` wire needs.

use embedded_io::{ErrorKind, ErrorType, Read, ReadReady, Write, WriteReady};
use lapwing::port::{OutOfRange, ReadOnly, ReadWrite, Registers, WriteOnly};
use lapwing::{register_flags, register_map};

register_map! {
    struct Map[0x20] {
        0x00 => data: ReadWrite,
        0x04 => interrupt_enable: WriteOnly,
        0x08 => fifo_control: WriteOnly<FifoControl>,
        0x0C => line_control: WriteOnly<LineControl>,
        0x14 => line_status: ReadOnly<LineStatus>,
    }
}

register_map! {
    /// What takes the place of the first two registers under [`LineControl::DIVISOR_LATCH`].
    struct Divisor[0x08] {
        0x00 => low: WriteOnly,
        0x04 => high: WriteOnly,
    }
}

register_flags! {
    struct FifoControl {
        const ENABLE = 1 << 0;
        const CLEAR_RECEIVER = 1 << 1;
        const CLEAR_TRANSMITTER = 1 << 2;
        /// QEMU hands over no more bytes at once than this level, though no interrupt is enabled.
        const TRIGGER_AT_14 = 0b11 << 6;
    }
}

register_flags! {
    struct LineControl {
        /// With the other bits clear, this is 8N1.
        const EIGHT_BITS = 0b11;
        const DIVISOR_LATCH = 1 << 7;
    }
}

register_flags! {
    struct LineStatus {
        const DATA_READY = 1 << 0;
        const FIFO_EMPTY = 1 << 5;
        const LINE_IDLE = 1 << 6;
    }
}

const MAP: Map = Map::at(0);
const DIVISOR: Divisor = Divisor::at(0);
const FIFO_SIZE: usize = 16;

/// The UART behind `R`. It ignores overruns and framing errors, which the link repairs.
pub struct Ns16550<R>(R);

impl<R: Registers> Ns16550<R> {
    /// Sets a UART whose clock runs at `hz` to `baud` and 8N1.
    pub fn new(registers: R, hz: u32, baud: u32) -> Result<Self, OutOfRange> {
        // To the nearest, which keeps the error in the rate least.
        let divisor = (hz + 8 * baud) / (16 * baud);
        MAP.line_control.write(&registers, LineControl::DIVISOR_LATCH)?;
        DIVISOR.low.write(&registers, divisor & 0xFF)?;
        DIVISOR.high.write(&registers, divisor >> 8)?;
        MAP.line_control.write(&registers, LineControl::EIGHT_BITS)?;
        MAP.interrupt_enable.write(&registers, 0)?;
        MAP.fifo_control.write(&registers, FifoControl::all())?;
        Ok(Self(registers))
    }

    fn has(&self, status: LineStatus) -> Result<bool, ErrorKind> {
        Ok(MAP.line_status.read(&self.0).map_err(missing)?.contains(status))
    }

    /// `embedded-io` has its calls block. The wire asks first, so for it this never spins.
    fn wait_for(&self, status: LineStatus) -> Result<(), ErrorKind> {
        while !self.has(status)? {
            core::hint::spin_loop();
        }
        Ok(())
    }
}

fn missing(_: OutOfRange) -> ErrorKind {
    ErrorKind::AddrNotAvailable
}

impl<R> ErrorType for Ns16550<R> {
    type Error = ErrorKind;
}

impl<R: Registers> ReadReady for Ns16550<R> {
    fn read_ready(&mut self) -> Result<bool, ErrorKind> {
        self.has(LineStatus::DATA_READY)
    }
}

impl<R: Registers> Read for Ns16550<R> {
    /// The UART does not say how many bytes it has, so this takes one.
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ErrorKind> {
        let Some(byte) = buffer.first_mut() else { return Ok(0) };
        self.wait_for(LineStatus::DATA_READY)?;
        *byte = MAP.data.read(&self.0).map_err(missing)? as u8;
        Ok(1)
    }
}

impl<R: Registers> WriteReady for Ns16550<R> {
    fn write_ready(&mut self) -> Result<bool, ErrorKind> {
        self.has(LineStatus::FIFO_EMPTY)
    }
}

impl<R: Registers> Write for Ns16550<R> {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, ErrorKind> {
        let burst = &bytes[..bytes.len().min(FIFO_SIZE)];
        if !burst.is_empty() {
            self.wait_for(LineStatus::FIFO_EMPTY)?;
        }
        for &byte in burst {
            MAP.data.write(&self.0, byte.into()).map_err(missing)?;
        }
        Ok(burst.len())
    }

    fn flush(&mut self) -> Result<(), ErrorKind> {
        self.wait_for(LineStatus::LINE_IDLE)
    }
}
