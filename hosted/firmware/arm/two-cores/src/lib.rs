//! Two separately linked images, for the two Cortex-M33 cores of QEMU's `mps2-an521`.
//!
//! `core0` uses a domain's futures under embassy: it sends messages, and judges their echoes.
//! `core1` echoes from a plain loop, and restarts midway. This library is what they agree on.
//!
//! ```sh
//! qemu-system-arm -M mps2-an521 -nographic -semihosting -kernel core0 -device loader,file=core1
//! ```
//!
//! # Addresses
//!
//! Both cores stay in the secure state. Core 0 starts core 1.
//!
//! | | Core 0 | Core 1 |
//! |---|---|---|
//! | Vector table and code, 1 MiB | `0x1000_0000` | `0x1010_0000` |
//! | Data and stack, 1 MiB | `0x3800_0000` | `0x3810_0000` |
//! | Side of the channel | A | B |
//! | To ring it, write 1 to | `0x5000_3004` | `0x5000_3014` |
//! | It then has IRQ 6, until it writes 1 to | `0x5000_3008` | `0x5000_3018` |
//!
//! The channel lies in the 8 KiB at `0x3820_0000`, and has this [`LAYOUT`].
//!
//! # Protocol
//!
//! In each connection, core 1 expects the [messages](message) numbered 0, 1, 2 and so on. It
//! checks each, and sends it back with the same tag. At a message with the tag [`RESTART`], it goes
//! to its reset handler, and does not close the channel.
//!
//! Core 0 exchanges 100,000 messages, in four rounds. After the first, it has core 1 restart with
//! more under way. Before each of the last two it resets its own side, which to core 1 looks like a
//! restart. It then prints a report and exits. A core that finds a fault exits with a failure.
#![no_std]

pub mod board;
pub mod message;

use lapwing::channel::{self, Channel, Layout};
use lapwing::domain::{Config, Domain, Endpoint, Storage};
use lapwing::link::Shm;
use lapwing::port::Memory;

use crate::board::Core;

/// Two rings of 2 KiB, with the default line of 128 bytes and alignment of 8.
pub const LAYOUT: Layout = Layout::new(2048);

/// The tag of the empty message that makes core 1 restart.
pub const RESTART: u16 = u16::MAX;

/// The link between the cores.
pub type Link = Shm<Memory, Core>;

/// Starts the side of `core`, with a paused endpoint for the other core.
///
/// # Panics
/// It has been called since `.bss` was last cleared.
pub fn open(core: Core) -> (Domain<'static, Link>, Endpoint) {
    static STORAGE: Storage = Storage::new();

    let config = channel::Config::new(core.side(), LAYOUT);
    let channel = Channel::new(board::shared_memory(), core.other(), config).unwrap();
    let mut domain = STORAGE.take(Shm::new([channel]), Config::DEFAULT).unwrap();
    let peer = domain.create(0).unwrap();
    // Messages then wait to be asked for, and do not go to a handler.
    domain.pause(peer).unwrap();
    (domain, peer)
}
