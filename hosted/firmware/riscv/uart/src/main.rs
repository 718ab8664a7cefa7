//! Firmware on a serial line: it takes one file from `lapwing send`, and prints its checksum.
//!
//! Each layer knows only the next: [`ByteRegisters`], the [`Ns16550`] driver, a [`Serial`] wire,
//! the [`Reliable`] link, and a domain.
//!
//! ```sh
//! qemu-system-riscv32 -M virt -bios none -display none -semihosting -serial pty -kernel uart &
//! lapwing send serial:/dev/pts/N FILE    # QEMU prints the name
//! ```
#![no_std]
#![no_main]

mod byte_registers;
mod ns16550;

use lapwing::link::reliable::{self, Lane, Reliable};
use lapwing::port::{Serial, serial_buffer_size};
use lapwing::{Error, domain, scb};
use semihosting::{println, process};
use support::{clock, transfer, wait};

use crate::byte_registers::ByteRegisters;
use crate::ns16550::Ns16550;

/// The board's UART, and the frequency of its clock.
const UART: *mut u8 = 0x1000_0000 as _;
const UART_HZ: u32 = 3_686_400;

/// The same settings as the `lapwing` command's.
const BAUD: u32 = 115_200;
const MTU: usize = 512;

/// One lane, with four packets under way in each direction.
const POOL: scb::Config = reliable::Config::pool(1, 4, MTU);
static PACKETS: scb::Storage<{ POOL.scbs() }, { POOL.arena_size() }> = scb::Storage::new();
static STORAGE: domain::Storage = domain::Storage::new();

#[riscv_rt::entry]
fn main() -> ! {
    // SAFETY: the board has a 16550 there, with eight registers and no DMA.
    let registers = unsafe { ByteRegisters::new(UART, 8) };
    let uart = Ns16550::new(registers, UART_HZ, BAUD).expect("the registers are all there");
    let wire = Serial::new(uart, [0; serial_buffer_size(MTU)], MTU).expect("the buffer fits");

    let packets = PACKETS.take(POOL).expect("the storage fits");
    let config = reliable::Config::new(clock::incarnation());
    let link = Reliable::new(wire, packets, [Lane::new(0, 0)], config).expect("the pool fits");
    let mut domain = STORAGE.take(link, domain::Config::DEFAULT).expect("the storage fits");
    let host = domain.create(0).expect("the lane is free");
    domain.pause(host).expect("the endpoint is new");

    let summary = loop {
        match transfer::receive(&mut domain, host, &mut [0; MTU]) {
            Ok(summary) => break summary,
            Err(failure) => println!("cannot receive: {failure:?}"),
        }
    };
    println!("received {summary}");

    // The sender may still be waiting for an acknowledgement that the line has lost.
    domain.hang_up();
    wait(&mut domain, |domain| if domain.is_lingering() { Err(Error::WouldBlock) } else { Ok(()) })
        .expect("lingering cannot fail");
    process::exit(0)
}
