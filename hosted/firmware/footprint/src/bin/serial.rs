//! A domain over the reliable link on a UART.
#![no_std]
#![no_main]

use core::convert::Infallible;

use embedded_io::{ErrorType, Read, ReadReady, Write, WriteReady};
use footprint::{MESSAGE, halt};
use lapwing::domain::{Config, Storage};
use lapwing::link::reliable::{self, Lane, Reliable};
use lapwing::port::{Serial, serial_buffer_size};
use lapwing::scb;

const MTU: usize = 128;
const POOL: scb::Config = scb::Config::new(4).with_immediate(MESSAGE);
const PACKETS: scb::Config = reliable::Config::pool(1, 4, MTU);
static STORAGE: Storage<&mut [u8], 1, { POOL.scbs() }, { POOL.arena_size() }, 0> = Storage::new();
static PACKET_STORAGE: scb::Storage<{ PACKETS.scbs() }, { PACKETS.arena_size() }> =
    scb::Storage::new();

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut FRAMES: [u8; serial_buffer_size(MTU)] = [0; serial_buffer_size(MTU)];
    static mut BUFFER: [u8; MESSAGE] = [0; MESSAGE];

    let Ok(wire) = Serial::new(Uart::start(), &mut FRAMES[..], MTU) else { halt() };
    let Ok(packets) = PACKET_STORAGE.take(PACKETS) else { halt() };
    // A product would count its boots.
    let config = reliable::Config::new(1);
    let Ok(link) = Reliable::new(wire, packets, [Lane::new(0, 0)], config) else { halt() };
    let Ok(mut domain) = STORAGE.take(link, Config::new(POOL)) else { halt() };
    footprint::echo(&mut domain, BUFFER)
}

/// The board's first CMSDK UART.
struct Uart;

impl Uart {
    const DATA: *mut u32 = 0x4000_4000 as _;
    const STATE: *mut u32 = 0x4000_4004 as _;
    const CONTROL: *mut u32 = 0x4000_4008 as _;
    const DIVIDER: *mut u32 = 0x4000_4010 as _;

    fn start() -> Self {
        // SAFETY: the registers are there, and nothing else uses them.
        unsafe {
            Self::DIVIDER.write_volatile(25_000_000 / 115_200);
            Self::CONTROL.write_volatile(0b11);
        }
        Self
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
