//! The interrupts that one step of the fake NIC has caused.
//!
//! They are held until the step ends, so that a driver which wakes finds all of its effects.

use lapwing::link::nic::registers::{Context, Events, Fault, Fifo};

use super::node::{ContextId, INJECTION, Node, RECEPTION};
use crate::fake::bus::Bus;

#[derive(Debug, Default)]
pub(super) struct Interrupts {
    pending: Vec<(ContextId, Events)>,
}

impl Interrupts {
    pub(super) fn raise(&mut self, context: ContextId, events: Events) {
        if context.fifo < RECEPTION.count && !self.pending.contains(&(context, events)) {
            self.pending.push((context, events));
        }
    }

    /// Halts a FIFO, and interrupts its driver.
    pub(super) fn fault(&mut self, node: Node<'_>, fifo: Fifo, fault: Fault) {
        node.set(fifo.fault, fault);
        self.raise(node.context_of(fifo), Events::all());
    }

    /// Fires the pending interrupts that their drivers have armed, and forgets the rest.
    pub(super) fn fire(&mut self, bus: Bus<'_>) {
        for (id, events) in self.pending.drain(..) {
            let node = Node::new(bus, id.node);
            let context = Context::of(Fifo::reception(INJECTION, id.fifo));
            let armed = node.get(context.arm);
            if armed.intersects(events) && armed != node.get(context.fired) {
                node.set(context.fired, armed);
                bus.interrupt(id.node, context.interrupt.offset());
            }
        }
    }
}
