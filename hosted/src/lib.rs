//! Lapwing on Linux: a [`Mapping`] of shared memory, and a [`Channel`] on it that can wait.
//!
//! A waiting side spins briefly and then sleeps on a futex. It notices a peer process that dies,
//! and no second process can take its side.
//!
//! # Example
//!
//! ```
//! use lapwing::channel::{Config, Layout, Side};
//! use lapwing_hosted::{Channel, Error, Mapping};
//!
//! // Two processes would each call `Mapping::open` on one path.
//! let layout = Layout::new(4096);
//! let mapping = Mapping::memfd(layout.region_size())?;
//! let mut a = Channel::new(mapping.clone(), Config::new(Side::A, layout))?;
//! let mut b = Channel::new(mapping, Config::new(Side::B, layout))?;
//! # a.set_timeout(Some(std::time::Duration::from_secs(60)));
//! # b.set_timeout(Some(std::time::Duration::from_secs(60)));
//!
//! let sender = std::thread::spawn(move || a.send(1, b"hello"));
//! let mut buffer = [0; 64];
//! let (tag, len) = b.recv_into(&mut buffer)?;
//! assert_eq!((tag, &buffer[..len]), (1, &b"hello"[..]));
//! sender.join().unwrap()?;
//! # Ok::<(), Error>(())
//! ```

mod channel;
mod error;
mod file;
mod futex;
mod lock;
mod mapping;
mod wait;

pub use channel::{Blocking, Channel, Receiver, Sender};
pub use error::Error;
pub use file::Range;
pub use futex::Futex;
pub use mapping::{Mapping, MemoryKind};

static_assertions::assert_impl_all!(Mapping: Send, Sync, Clone);
static_assertions::assert_impl_all!(Channel: Send);
static_assertions::assert_impl_all!(Sender: Send);
static_assertions::assert_impl_all!(Receiver: Send);
static_assertions::assert_impl_all!(Error: Send, Sync);

/// Runs the examples of the README as tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
