//! Firmware that shares RAM with a Linux process: it takes files from `lapwing send`, and answers
//! each with its checksum, for `lapwing recv`, before it takes the next. Either side may be killed
//! and started again.
//!
//! The command sends from side A and receives on side B, so each direction has a channel:
//!
//! ```sh
//! truncate -s 16M ram
//! qemu-system-riscv32 -M virt,memory-backend=ram -bios none -display none -semihosting \
//!     -object memory-backend-file,id=ram,size=16M,mem-path=ram,share=on -kernel ram-file &
//! lapwing send shm:ram,offset=1024k,size=64k FILE
//! lapwing recv shm:ram,offset=1088k,size=4k
//! lapwing inspect ram --offset 1024k
//! ```
#![no_std]
#![no_main]

mod shared;

use heapless::format;
use lapwing::channel::{self, Channel, Layout, Side};
use lapwing::domain::{Config, Storage};
use lapwing::link::Shm;
use lapwing::port::{Memory, NoDoorbell, Window};
use semihosting::println;
use support::transfer;

static STORAGE: Storage<&mut [u8], 2> = Storage::new();

#[riscv_rt::entry]
fn main() -> ! {
    let link = Shm::new([channel(shared::inbox(), Side::B), channel(shared::outbox(), Side::A)]);
    let mut domain = STORAGE.take(link, Config::DEFAULT).expect("the storage has two lanes");
    let [inbox, outbox] = [0, 1].map(|lane| {
        let endpoint = domain.create(lane).expect("the lane is free");
        domain.pause(endpoint).expect("the endpoint is new");
        endpoint
    });
    println!("ready");

    // A frame is at most half a ring, and so under a quarter of the inbox.
    let mut buffer = [0; 16 << 10];
    loop {
        match transfer::receive(&mut domain, inbox, &mut buffer) {
            Ok(summary) => {
                let answer = format!(64; "{summary}\n").expect("a summary is short");
                while let Err(failure) = transfer::send(&mut domain, outbox, answer.as_bytes()) {
                    println!("cannot answer: {failure:?}");
                }
            }
            Err(failure) => println!("cannot receive: {failure:?}"),
        }
    }
}

/// Takes `side` of `memory`, with the layout that the command gives a range of that size.
fn channel(memory: Memory, side: Side) -> Channel<Memory> {
    let config = channel::Config::new(side, Layout::fit(memory.size()));
    // A process looks at intervals for a peer that is firmware, so there is nothing to ring.
    Channel::new(memory, NoDoorbell, config).expect("the memory holds a channel")
}
