//! The vector table and the start-up code, which every other image has too.
#![no_std]
#![no_main]

#[cortex_m_rt::entry]
fn main() -> ! {
    footprint::halt()
}
