//! A domain over shared memory.
#![no_std]
#![no_main]

use core::mem::MaybeUninit;

use footprint::{MESSAGE, SendEvent, halt};
use lapwing::domain::{Config, Domain, Storage};
use lapwing::link::Shm;
use lapwing::port::Memory;
use lapwing::scb;

const POOL: scb::Config = scb::Config::new(4).with_immediate(MESSAGE);
static STORAGE: Storage<&mut [u8], 1, { POOL.scbs() }, { POOL.arena_size() }, 0> = Storage::new();

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut DOMAIN: MaybeUninit<Domain<'_, Shm<Memory, SendEvent>>> = MaybeUninit::uninit();

    let link = Shm::new([footprint::channel()]);
    let Ok(domain) = STORAGE.take(link, Config::new(POOL)) else { halt() };
    footprint::echo(DOMAIN.write(domain))
}
