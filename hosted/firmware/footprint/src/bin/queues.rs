//! A domain over shared memory, whose replies queue when the ring is full.
#![no_std]
#![no_main]

use footprint::{MESSAGE, OneLane, POOL, SendEvent, halt};
use lapwing::domain::{Config, Domain};
use lapwing::link::Shm;
use lapwing::port::Memory;

static STORAGE: OneLane = OneLane::new();
footprint::count!(Domain<'_, Shm<Memory, SendEvent>>);

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut BUFFER: [u8; MESSAGE] = [0; MESSAGE];

    let link = Shm::new([footprint::channel()]);
    let Ok(mut domain) = STORAGE.take(link, Config::new(POOL)) else { halt() };
    footprint::serve(&mut domain, BUFFER, |domain, message, bytes| {
        domain.send(message.endpoint, message.tag, bytes).map(drop)
    })
}
