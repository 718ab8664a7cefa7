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
//! A fake device is trusted as far as a real one behind an IOMMU. It touches no memory but the
//! board's. But **a [`Bus`] plays the hardware, and is outside what the compiler checks**: a driver
//! or a test that has it write to a [`DmaBuffer`] which is being looked at breaks the rule of
//! [`Dma`](lapwing::port::Dma), and nothing here can stop that.

mod board;
mod buffer;
mod bus;
mod device;
mod exchange;
mod faults;
mod nic;
mod port;
mod shape;

pub use board::Board;
pub use buffer::DmaBuffer;
pub use bus::{Bus, Unmapped, View};
pub use device::{Behaviour, Device, Running};
pub use exchange::{ExchangeFault, FakeExchange};
pub use faults::Faults;
pub use nic::{FakeNic, NicLink, NicPort};
pub use port::Port;
