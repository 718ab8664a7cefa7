//! The fake NIC's sizes, and its view of one node's registers and memory.
//!
//! These types hold no register's value, as a driver can change any at any time.

use std::ops::Deref;

use lapwing::link::nic::registers::Fifo;
use lapwing::link::nic::{Fifos, Geometry};

use crate::fake::board::Board;
use crate::fake::bus::{Bus, Unmapped, View};

pub(super) const SHAPE: [u8; 5] = [2, 2, 2, 4, 2];
/// Enough for eight links on each node.
pub(super) const INJECTION: Fifos = Fifos { count: 26, reserved: 2 };
pub(super) const RECEPTION: Fifos = Fifos { count: 9, reserved: 1 };
static_assertions::const_assert!(
    Fifo::reception(INJECTION, RECEPTION.count).start_low.offset() <= Board::REGISTERS
);

pub(super) fn geometry(bus: Bus<'_>) -> Geometry {
    Geometry::new(SHAPE, bus.nodes().into(), INJECTION, RECEPTION)
        .expect("a board has 1 to 64 nodes")
}

/// Names a receive context. The numbers come from a driver, and may be out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ContextId {
    pub(super) node: u16,
    /// The number of its reception FIFO.
    pub(super) fifo: u16,
}

impl ContextId {
    /// Returns the context's node and reception FIFO, if that is running.
    pub(super) fn open(self, bus: Bus<'_>) -> Option<(Node<'_>, Fifo)> {
        let node = Node::new(bus, self.node);
        let fifo = Fifo::reception(INJECTION, self.fifo);
        (self.fifo < RECEPTION.count && node.is_running(fifo)).then_some((node, fifo))
    }
}

/// One node as the device sees it. It dereferences to the node's registers.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    bus: Bus<'a>,
    number: u16,
    registers: View<'a>,
}

impl<'a> Node<'a> {
    pub(super) fn new(bus: Bus<'a>, number: u16) -> Self {
        Self { bus, number, registers: bus.registers(number) }
    }

    pub(super) fn all(bus: Bus<'a>) -> impl Iterator<Item = Self> {
        (0..bus.nodes()).map(move |number| Self::new(bus, number))
    }

    pub(super) fn bus(self) -> Bus<'a> {
        self.bus
    }

    pub(super) fn number(self) -> u16 {
        self.number
    }

    pub(super) fn memory(self, address: u64, len: usize) -> Result<View<'a>, Unmapped> {
        self.bus.memory(self.number, address, len)
    }

    pub(super) fn is_running(self, fifo: Fifo) -> bool {
        self.get(fifo.run) == 1 && self.get(fifo.fault).is_empty()
    }

    /// Returns the receive context whose interrupt `fifo` raises.
    pub(super) fn context_of(self, fifo: Fifo) -> ContextId {
        ContextId { node: self.number, fifo: self.get(fifo.context).try_into().unwrap_or(u16::MAX) }
    }
}

impl<'a> Deref for Node<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.registers
    }
}
