//! The handles on a simulated network: one that controls it, and a wire for each node.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use lapwing::port::Wire;

use super::conditions::Conditions;
use super::state::{State, Statistics};

/// A simulated network of numbered nodes; [the module](super) has an example.
///
/// Each node can reach every other. Clones are handles on the same network.
#[derive(Clone, Debug)]
pub struct Network(Rc<RefCell<State>>);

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

    /// The time on the virtual clock, to pass to polls.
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

    /// The counts of packets and bytes so far.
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
    /// Whether nothing has arrived.
    pub(super) fn is_empty(&self) -> bool {
        self.network.0.borrow_mut().node(self.node).inbox.is_empty()
    }

    /// Takes bytes from the oldest packet that has arrived, and returns how many.
    #[cfg(feature = "embedded-io")]
    pub(super) fn read_bytes(&mut self, buffer: &mut [u8]) -> usize {
        let mut state = self.network.0.borrow_mut();
        let inbox = &mut state.node(self.node).inbox;
        let Some(packet) = inbox.front_mut() else { return 0 };
        let len = packet.bytes.len().min(buffer.len());
        buffer[..len].copy_from_slice(packet.bytes.drain(..len).as_slice());
        inbox.pop_front_if(|packet| packet.bytes.is_empty());
        len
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
        let packet = self.network.0.borrow_mut().node(self.node).inbox.pop_front()?;
        buffer.get_mut(..packet.bytes.len())?.copy_from_slice(&packet.bytes);
        Some((packet.from, packet.bytes.len()))
    }

    fn checksum(&self, bytes: &[u8]) -> Option<u32> {
        Some(crc32fast::hash(bytes))
    }

    fn arm(&mut self, wants_room: bool) -> bool {
        self.is_empty() && !(wants_room && self.is_ready())
    }
}
