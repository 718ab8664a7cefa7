//! A bare channel.
#![no_std]
#![no_main]

use footprint::MESSAGE;
use lapwing::Error;
use lapwing::ring::{Consume, Produce};

footprint::count!(footprint::Channel);

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut BUFFER: [u8; MESSAGE] = [0; MESSAGE];

    let mut channel = footprint::channel();
    loop {
        let Ok((tag, len)) = channel.recv(BUFFER) else {
            if channel.arm_recv() {
                cortex_m::asm::wfe();
            }
            continue;
        };
        let reply = BUFFER.get(..len).unwrap_or_default();
        while let Err(Error::WouldBlock) = channel.send(tag, reply) {
            if channel.arm_send(len) {
                cortex_m::asm::wfe();
            }
        }
    }
}
