//! Firmware that drives a NIC: node 0 of the fake one, whose registers and DMA memory lie in the
//! guest's RAM. It sends, puts and gets with a process on node 1, which does the same in return.
//!
//! [`platform`] is all that a port to a device takes. `boot/tests/nic.rs` is the other node.
//!
//! ```sh
//! truncate -s 16M ram
//! lapwing nic ram --offset 1M --nodes 2 --memory 1M --firmware 0 &
//! qemu-system-riscv32 -M virt,memory-backend=ram -bios none -display none -semihosting \
//!     -object memory-backend-file,id=ram,size=16M,mem-path=ram,share=on -kernel nic
//! ```
#![no_std]
#![no_main]

mod exchange;
mod platform;

use lapwing::domain::{self, Storage};
use lapwing::link::nic::{self, AddressVector, Lane, Nic, Platform};
use semihosting::{println, process};
use support::clock;

use crate::platform::Node;

const HOST_NODE: u32 = 1;

static STORAGE: Storage = Storage::new();

#[riscv_rt::entry]
fn main() -> ! {
    // SAFETY: this is the only call.
    let (node, dma) = unsafe { Node::take() }.expect("the device is running");

    let geometry = node.budget().geometry();
    let mut addresses = AddressVector::new(geometry, [Lane::new()]);
    let address = geometry.address(HOST_NODE, 0).expect("the device has two nodes");
    let lane = addresses.insert(address).expect("the vector is empty");

    let config = nic::Config::new(clock::incarnation());
    let (memory, buffers) = dma.split_at_mut(config.memory_size(addresses.lanes()));
    let link = Nic::new(&node, memory, addresses, config).map_err(lapwing::Error::from);
    let link = link.expect("the device reaches the memory");
    let mut domain = STORAGE.take(link, domain::Config::DEFAULT).expect("the storage fits");
    let host = domain.create(lane).expect("the lane is free");
    domain.pause(host).expect("the endpoint is new");
    println!("ready");

    exchange::run(&mut domain, host, buffers).expect("the link holds");

    // This notifies the peer, and stops the FIFOs. An exit runs no destructors.
    drop(domain);
    process::exit(0)
}
