//! A link on a NIC that sends packets, and puts, gets and applies atomics by DMA.
//!
//! `docs/nic.md` describes the device, and the hosted crate has a fake one with an example.
//!
//! | To | Use |
//! |---|---|
//! | Reach the device | A [`Platform`] |
//! | Name peers | [`Geometry`], [`Address`] and [`Name`], in an [`AddressVector`] |
//! | Run a domain | [`Nic`] |
//! | Post descriptors yourself | Contexts from the [`Budget`], a [`FifoMap`](registers::FifoMap) and [`Descriptor`] |
//!
//! A [`Nic`] owns its DMA memory, a pair of contexts and its lanes. It checks whatever the device
//! reports, and gives the memory back only once the device has stopped.
//!
//! # Scalable endpoints
//!
//! A process has one address, and several receive contexts under it. Each can carry a link and a
//! domain of its own, on a thread of its own: [`Config::with_context`] picks the context, and a
//! peer reaches it through [`Geometry::rx_addr`].

mod address;
mod barrier;
mod budget;
mod config;
mod driver;
mod fifo_map;
mod fifos;
mod format;
mod geometry;
mod lane;
mod link;
mod platform;
mod register_layout;
pub mod registers;
mod vector;

pub use address::{Address, Name};
pub use budget::{Budget, Receive, Transmit};
pub use config::Config;
pub use fifos::Fifos;
pub use format::{ByteCounter, Descriptor, Envelope, Header, MAX_PAYLOAD, ONE, Work, ZERO};
pub use geometry::Geometry;
pub use lane::Lane;
pub use link::Nic;
pub use platform::Platform;
pub use vector::AddressVector;
