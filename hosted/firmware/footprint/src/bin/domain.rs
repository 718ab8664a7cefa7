//! A domain over shared memory.
#![no_std]
#![no_main]


use footprint::{MESSAGE, halt};
use lapwing::domain::{Config, Storage};
use lapwing::link::Shm;
use lapwing::scb;

const POOL: scb::Config = scb::Config::new(4).with_immediate(MESSAGE);
static STORAGE: Storage<&mut [u8], 1, { POOL.scbs() }, { POOL.arena_size() }, 0> = Storage::new();

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut BUFFER: [u8; MESSAGE] = [0; MESSAGE];

    let link = Shm::new([footprint::channel()]);
    let Ok(mut domain) = STORAGE.take(link, Config::new(POOL)) else { halt() };
    footprint::echo(&mut domain, BUFFER)
}
