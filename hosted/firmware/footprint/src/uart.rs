//! The board's first UART, polled.

use core::convert::Infallible;

use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};

/// A CMSDK UART.
pub struct Uart(());

impl Uart {
    const DATA: *mut u32 = 0x4000_4000 as _;
    const STATE: *mut u32 = 0x4000_4004 as _;
    const CONTROL: *mut u32 = 0x4000_4008 as _;
    const DIVIDER: *mut u32 = 0x4000_4010 as _;

    /// Starts it at 115,200 baud.
    pub fn start() -> Self {
        // SAFETY: the registers are there, and no access to them touches memory.
        unsafe {
            Self::DIVIDER.write_volatile(25_000_000 / 115_200);
            Self::CONTROL.write_volatile(0b11);
            // This drops any old byte. QEMU offers no input until it has been done.
            Self::DATA.read_volatile();
        }
        Self(())
    }

    fn state(&self) -> u32 {
        // SAFETY: as in `start`.
        unsafe { Self::STATE.read_volatile() }
    }
}

impl ErrorType for Uart {
    type Error = Infallible;
}

impl ReadReady for Uart {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(self.state() & 0b10 != 0)
    }
}

impl WriteReady for Uart {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(self.state() & 0b01 == 0)
    }
}

impl Read for Uart {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        let Some(byte) = buffer.first_mut() else { return Ok(0) };
        while !self.read_ready()? {}
        // SAFETY: as in `start`.
        *byte = unsafe { Self::DATA.read_volatile() } as u8;
        Ok(1)
    }
}

impl Write for Uart {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        let Some(&byte) = bytes.first() else { return Ok(0) };
        self.flush()?;
        // SAFETY: as in `start`.
        unsafe { Self::DATA.write_volatile(byte.into()) };
        Ok(1)
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        while !self.write_ready()? {}
        Ok(())
    }
}
