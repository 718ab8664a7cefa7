//! Devices that exist only in a [`Mapping`](crate::Mapping), to test drivers and programs on.
//!
//! | Device | Is |
//! |---|---|
//! | [`FakeNic`] | A NIC for [`lapwing::link::Nic`] |
//! | A [`Behaviour`] of your own | Any DMA device; `docs/driver.md` builds one |
//! | [`FakeExchange`] | A datagram device, with scaffolding of its own |
//!
//! A [`Board`] holds the registers, the IOMMU and the DMA memory of up to 64 nodes. A [`Device`]
//! runs a behaviour on it: stepped by hand, on a thread or in a process. The behaviour sees the
//! board through a [`Bus`], and a driver through a [`Port`].
//!
//! # Safety
//!
//! A board is shared memory. Its device, a [`Bus`], its file and any process that maps it can all
//! write to it, and that is safe because no Rust reference points into it. The one exception is a
//! [`DmaBuffer`], which lends its bytes as a slice. So [`Port::alloc`] and [`NicPort::alloc`] are
//! `unsafe`, as mapping a file is, and nothing else here is. A [link](NicPort::link) with ordinary
//! buffers needs neither.
//!
//! Without `unsafe`, a program cannot change borrowed bytes through the bus:
//!
//! ```compile_fail,E0133
//! # use lapwing::port::{Dma, Window};
//! # use lapwing_hosted::fake::{Board, Port};
//! fn overwrite(board: &Board, port: &Port) {
//!     let buffer = port.alloc(4).unwrap();
//!     let text = str::from_utf8(&buffer).unwrap();
//!     let view = board.bus().memory(0, port.address_of(&buffer).unwrap(), 4).unwrap();
//!     view.write(0, &[0xFF; 4]).unwrap();
//!     println!("{text}");
//! }
//! ```
//!
//! Nor through the board's descriptor:
//!
//! ```compile_fail,E0133
//! # use std::os::fd::AsFd;
//! # use lapwing::port::Window;
//! # use lapwing_hosted::fake::{Board, Port};
//! # use lapwing_hosted::{Mapping, MemoryKind};
//! fn overwrite(board: &Board, port: &Port) {
//!     let buffer = port.alloc(4).unwrap();
//!     let text = str::from_utf8(&buffer).unwrap();
//!     let descriptor = board.as_fd().try_clone_to_owned().unwrap();
//!     let memory = Mapping::from_fd(descriptor, 0x4000, 4, MemoryKind::Normal).unwrap();
//!     memory.write(0, &[0xFF; 4]).unwrap();
//!     println!("{text}");
//! }
//! ```
//!
//! Nor by pointing the device at them:
//!
//! ```compile_fail,E0133
//! # use lapwing::port::Dma;
//! # use lapwing_hosted::fake::NicLink;
//! fn overwrite(link: &NicLink) {
//!     let port = link.platform();
//!     let buffer = port.alloc(4).unwrap();
//!     let text = str::from_utf8(&buffer).unwrap();
//!     link.context().writes_low.write(port, port.address_of(&buffer).unwrap() as u32).unwrap();
//!     println!("{text}");
//! }
//! ```

mod board;
mod buffer;
mod bus;
mod device;
mod exchange;
mod faults;
mod nic;
mod port;
mod shape;
mod share;

pub use board::Board;
pub use buffer::DmaBuffer;
pub use bus::{Bus, Unmapped, View};
pub use device::{Behaviour, Device, Running};
pub use exchange::{ExchangeFault, FakeExchange};
pub use faults::Faults;
pub use nic::{FakeNic, NicLink, NicPort};
pub use port::Port;
