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
mod state;
#[cfg(feature = "embedded-io")]
mod stream;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

pub use cache::{Hazard, SimMemory, SimSide};
pub use conditions::Conditions;
use lapwing::port::Wire;
#[cfg(feature = "embedded-io")]
pub use stream::SimStream;

use self::state::State;

/// Numbered nodes, each of which can reach every other; see [the module](self). Clones are handles
/// on the same network.
#[derive(Clone, Debug)]
pub struct Network(Rc<RefCell<State>>);

/// What has been sent on a [`Network`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The packets, or writes of a stream.
    pub packets: u64,
    /// Their bytes.
    pub bytes: u64,
    /// The packets that were lost, for any reason.
    pub lost: u64,
}

impl Network {
    /// A network at time zero.
    pub fn new(seed: u64, conditions: Conditions) -> Self {
        Self(Rc::new(RefCell::new(State::new(seed, conditions))))
    }

    /// The wire of `node`, on which a peer's number is that of its node.
    ///
    /// Taking it again restarts the node: what had arrived there is lost, and what is still on its
    /// way reaches the new wire.
    pub fn wire(&self, node: u16, mtu: usize) -> SimWire {
        self.0.borrow_mut().node(node).inbox.clear();
        SimWire { network: self.clone(), node, mtu }
    }

    /// Changes what happens to later packets.
    pub fn set_conditions(&self, conditions: Conditions) {
        self.0.borrow_mut().conditions = conditions;
    }

    /// Loses all later packets between two nodes.
    pub fn partition(&self, first: u16, second: u16) {
        self.0.borrow_mut().partitions.insert((first.min(second), first.max(second)));
    }

    /// Ends every partition.
    pub fn heal(&self) {
        self.0.borrow_mut().partitions.clear();
    }

    /// The time, for polls.
    pub fn now(&self) -> Duration {
        self.0.borrow().now
    }

    /// Moves the clock on until a packet arrives, a node becomes ready, or `deadline` comes.
    /// Returns false if none of that will ever happen.
    pub fn advance(&self, deadline: Option<Duration>) -> bool {
        let mut state = self.0.borrow_mut();
        let time = state.next_event().into_iter().chain(deadline).min();
        time.inspect(|&time| state.advance_to(time)).is_some()
    }

    /// The counts so far.
    pub fn statistics(&self) -> Statistics {
        self.0.borrow().statistics
    }
}

/// One node's [`Wire`] on a [`Network`].
#[derive(Debug)]
pub struct SimWire {
    network: Network,
    node: u16,
    mtu: usize,
}

impl SimWire {
    fn is_empty(&self) -> bool {
        self.network.0.borrow_mut().node(self.node).inbox.is_empty()
    }
}

impl Wire for SimWire {
    fn mtu(&self) -> usize {
        self.mtu
    }

    fn is_ready(&mut self) -> bool {
        self.network.0.borrow_mut().is_ready(self.node)
    }

    fn send(&mut self, peer: u16, packet: &[u8]) {
        self.network.0.borrow_mut().send(self.node, peer, packet);
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<(u16, usize)> {
        let (from, packet) = self.network.0.borrow_mut().node(self.node).inbox.pop_front()?;
        buffer.get_mut(..packet.len())?.copy_from_slice(&packet);
        Some((from, packet.len()))
    }

    fn checksum(&self, bytes: &[u8]) -> Option<u32> {
        Some(crc32fast::hash(bytes))
    }

    fn arm(&mut self, wants_room: bool) -> bool {
        self.is_empty() && !(wants_room && self.is_ready())
    }
}
