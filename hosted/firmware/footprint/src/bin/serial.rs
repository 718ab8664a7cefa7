//! A domain over the reliable link on a UART.
#![no_std]
#![no_main]

use footprint::uart::Uart;
use footprint::{MESSAGE, OneLane, POOL, halt};
use lapwing::domain::{Config, Domain};
use lapwing::link::reliable::{self, Lane, Reliable};
use lapwing::port::{Serial, serial_buffer_size};
use lapwing::scb;

const MTU: usize = 128;
const PACKETS: scb::Config = reliable::Config::pool(1, 4, MTU);

static STORAGE: OneLane = OneLane::new();
static PACKET_STORAGE: scb::Storage<{ PACKETS.scbs() }, { PACKETS.arena_size() }> =
    scb::Storage::new();
footprint::count!(Domain<'_, Reliable<'_, Serial<Uart, &mut [u8]>>>);

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut BUFFER: [u8; MESSAGE] = [0; MESSAGE];
    static mut LINE_BUFFER: [u8; serial_buffer_size(MTU)] = [0; serial_buffer_size(MTU)];

    let Ok(wire) = Serial::new(Uart::start(), &mut LINE_BUFFER[..], MTU) else { halt() };
    let Ok(packets) = PACKET_STORAGE.take(PACKETS) else { halt() };
    // A product would count its boots.
    let config = reliable::Config::new(1);
    let Ok(link) = Reliable::new(wire, packets, [Lane::new(0, 0)], config) else { halt() };
    let Ok(mut domain) = STORAGE.take(link, Config::new(POOL)) else { halt() };
    footprint::serve(&mut domain, BUFFER, |domain, message, bytes| {
        domain.try_send(message.endpoint, message.tag, bytes)
    })
}
