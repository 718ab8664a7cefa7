//! A FIFO from the device's side.
//!
//! A [`Queue`] is a checked copy of the FIFO's registers: both cursors are whole units within it.

use lapwing::link::nic::registers::{Fault, Fifo};
use lapwing::port::Window;

use super::node::Node;
use crate::fake::bus::View;

/// A checked copy of a FIFO's registers.
pub(super) struct Queue<'a> {
    node: Node<'a>,
    fifo: Fifo,
    start: u64,
    size: usize,
    /// The device's cursor.
    cursor: usize,
    /// The driver's cursor.
    doorbell: usize,
}

impl<'a> Queue<'a> {
    pub(super) fn read(node: Node<'a>, fifo: Fifo, unit: usize) -> Result<Self, Fault> {
        let start = node.address([fifo.start_low, fifo.start_high]);
        let size = node.address([fifo.end_low, fifo.end_high]).checked_sub(start);
        let size = size.filter(|&size| size <= 1 << 30).ok_or(Fault::LAYOUT)? as usize;
        let cursor = node.get(fifo.cursor) as usize;
        let doorbell = node.get(fifo.doorbell) as usize;
        let is_valid = cursor.max(doorbell) < size
            && [size, cursor, doorbell].iter().all(|offset| offset.is_multiple_of(unit));
        is_valid.then_some(Self { node, fifo, start, size, cursor, doorbell }).ok_or(Fault::LAYOUT)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.cursor == self.doorbell
    }

    /// Returns the bytes from the device's cursor up to the driver's, or all if they are equal.
    pub(super) fn room(&self) -> usize {
        self.size - (self.cursor + self.size - self.doorbell) % self.size
    }

    /// Fills `bytes`, one unit, from the device's cursor.
    pub(super) fn read_slot(&self, bytes: &mut [u8]) -> Result<(), Fault> {
        self.view(self.cursor, bytes.len())?.read(0, bytes).or(Err(Fault::UNMAPPED))
    }

    /// Writes `bytes`, which fit, `offset` past the device's cursor. They may wrap.
    pub(super) fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Fault> {
        let at = (self.cursor + offset) % self.size;
        let (first, second) = bytes.split_at(bytes.len().min(self.size - at));
        [(at, first), (0, second)].into_iter().try_for_each(|(at, part)| {
            self.view(at, part.len())?.write(0, part).or(Err(Fault::UNMAPPED))
        })
    }

    /// Moves the device's cursor, for the driver to see.
    pub(super) fn advance(&mut self, len: usize) {
        self.cursor = (self.cursor + len) % self.size;
        self.node.set(self.fifo.cursor, self.cursor as u32);
    }

    fn view(&self, at: usize, len: usize) -> Result<View<'a>, Fault> {
        self.node.memory(self.start + at as u64, len).or(Err(Fault::UNMAPPED))
    }
}
