//! A queue of tagged, variable-length frames from one producer to one consumer.
//!
//! [`Produce`] and [`Consume`] are the operations, here and on a [channel](crate::channel). A bare
//! ring has no handshake: both ends must exist before either is used, and neither may restart.
//!
//! # How it works
//!
//! Frames are contiguous; a skip covers the gap at the end of the ring. The high bit of a cursor
//! flips on each lap, which tells a full ring from an empty one. A header carries the same bit, so
//! the consumer polls the place of the next frame and gets a small one with a single cache miss.
//! It reports its progress every eighth of the ring, and whenever it finds the ring empty.
//!
//! Each end keeps its position in private memory. It reads a value from the other end once, and
//! checks the copy.
//!
//! # Example
//!
//! ```
//! use lapwing::Error;
//! use lapwing::port::Region;
//! use lapwing::ring::{Consume, Consumer, Layout, Produce, Producer};
//!
//! const LAYOUT: Layout = Layout::new(256);
//! let region = Region::<{ LAYOUT.region_size() }>::new();
//! let mut producer = Producer::new(region.window(), LAYOUT)?;
//! let mut consumer = Consumer::new(region.window(), LAYOUT)?;
//!
//! // Build a message in place, before its length is known.
//! let mut reservation = producer.reserve(100)?;
//! reservation.write(0, b"21.5 C")?;
//! reservation.commit(1, 6)?;
//!
//! let frame = consumer.recv_frame()?;
//! let mut unit = [0];
//! frame.read(5, &mut unit)?;
//! assert_eq!((frame.tag(), frame.len(), &unit), (1, 6, b"C"));
//! drop(frame);
//!
//! assert_eq!(consumer.recv_frame().err(), Some(Error::WouldBlock));
//! assert_eq!(producer.flush(), Ok(()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod consume;
mod consumer;
mod format;
mod frame;
mod layout;
#[cfg(feature = "cas")]
mod lookahead;
mod produce;
mod producer;
mod reservation;
mod shared;
mod slices;
mod snapshot;

pub use consume::Consume;
pub(crate) use consume::ConsumerOwner;
pub use consumer::Consumer;
pub(crate) use format::Geometry;
#[cfg(feature = "cas")]
pub(crate) use format::{Cursor, Entry};
pub use frame::Frame;
pub use layout::Layout;
pub use produce::Produce;
pub(crate) use produce::ProducerOwner;
pub use producer::Producer;
pub use reservation::Reservation;
pub(crate) use shared::SharedRing;
pub use snapshot::{Position, Snapshot, Waiting};
