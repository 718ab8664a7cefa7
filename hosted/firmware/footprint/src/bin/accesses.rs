//! A domain over shared memory that serves accesses, and puts each message in its sender's memory.
#![no_std]
#![no_main]

use footprint::{MESSAGE, OneLane, POOL, SendEvent, halt};
use lapwing::bat::{Access, Key};
use lapwing::domain::{Config, Domain};
use lapwing::link::Shm;
use lapwing::port::Memory;

static STORAGE: OneLane<1> = OneLane::new();
footprint::count!(Domain<'_, Shm<Memory, SendEvent>>);

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut BUFFER: [u8; MESSAGE] = [0; MESSAGE];
    static mut REGION_BUFFER: [u8; MESSAGE] = [0; MESSAGE];

    let link = Shm::new([footprint::channel()]);
    let Ok(mut domain) = STORAGE.take(link, Config::new(POOL)) else { halt() };
    let Ok(_) = domain.register_at(Key::fixed(0), REGION_BUFFER, Access::READ | Access::WRITE)
    else {
        halt()
    };
    footprint::serve(&mut domain, BUFFER, |domain, message, bytes| {
        while domain.completion().is_some() {}
        domain.put(message.endpoint, Key::fixed(0).at(message.tag.into()), bytes, 0)
    })
}
