//! Seeded simulators: a [`Network`] with a virtual clock, to test programs on a bad wire, and a
//! [`SimMemory`], to test layouts under caches that are not coherent.
//!
//! Nothing here reads the real clock or starts a thread. So a test of minutes takes milliseconds,
//! and the same seed replays it exactly.
//!
//! ```
//! use std::time::Duration;
//! use lapwing::domain::{self, Domain, Storage};
//! use lapwing::link::reliable::Config;
//! use lapwing_hosted::sim::{Conditions, Network};
//! use lapwing_hosted::wire::Packets;
//!
//! let conditions = Conditions::perfect().with_loss(0.3).with_delay(Duration::from_millis(5));
//! let network = Network::new(1, conditions);
//! let (mut packets, storage): ([Packets; 2], [Storage; 2]) = Default::default();
//! let [first, second] = &mut packets;
//! let mut a = storage[0].take(first.link_with(network.wire(0, 256), [(1, 0)], 8, Config::new(1))?, domain::Config::DEFAULT)?;
//! let mut b = storage[1].take(second.link_with(network.wire(1, 256), [(0, 0)], 8, Config::new(1))?, domain::Config::DEFAULT)?;
//! let (to_b, to_a) = (a.create(0)?, b.create(0)?);
//!
//! a.send(to_b, 1, &[7; 2000])?;
//! while b.recv(to_a, &mut [0; 2000]).is_err() {
//!     let deadlines = [&mut a, &mut b].map(|domain| domain.poll(network.now(), Domain::hold));
//!     if a.arm(std::task::Waker::noop()) && b.arm(std::task::Waker::noop()) {
//!         network.advance(deadlines.into_iter().flatten().min());
//!     }
//! }
//! assert!(network.statistics().lost > 0);
//! # Ok::<(), lapwing_hosted::Error>(())
//! ```

mod cache;
mod conditions;
mod network;
mod state;
#[cfg(feature = "embedded-io")]
mod stream;

pub use cache::{Hazard, SimMemory, SimSide};
pub use conditions::Conditions;
pub use network::{Network, SimWire};
pub use state::Statistics;
#[cfg(feature = "embedded-io")]
pub use stream::SimStream;
