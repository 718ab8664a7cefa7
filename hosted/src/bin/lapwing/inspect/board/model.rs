//! A private copy of a board's state. The values are as found, and may be nonsense.

use lapwing::bat::{Entry, Key, Remote};
use lapwing::link::nic::registers::Fault;
use lapwing::link::nic::{Address, Geometry};

/// The reason why a node cannot be read, or why a list ends early.
pub(super) type ReadError = &'static str;

/// The state of every node of a board.
pub(crate) struct Report {
    /// The bytes of DMA memory of each node.
    pub(super) memory: usize,
    /// The identity of the first node that has a NIC.
    pub(super) identity: Option<Identity>,
    pub(super) nodes: Vec<Result<Node, ReadError>>,
}

/// What a NIC's identity registers say.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    /// The size of the torus in each dimension.
    pub(super) shape: [u32; 5],
    pub(super) geometry: Geometry,
}

/// The FIFOs of a node that run or have faulted.
pub(super) struct Node {
    pub(super) injection: Vec<Fifo>,
    pub(super) contexts: Vec<ReceiveContext>,
}

/// A reception FIFO and its base address table.
pub(super) struct ReceiveContext {
    pub(super) reception: Fifo,
    pub(super) bat: Bat,
}

/// A base address table.
pub(super) struct Bat {
    pub(super) address: u64,
    pub(super) slots: u32,
    pub(super) entries: Vec<(Key, Entry)>,
    pub(super) error: Option<ReadError>,
}

/// A FIFO's registers, and what waits in it.
pub(super) struct Fifo {
    pub(super) number: u16,
    pub(super) is_running: bool,
    pub(super) fault: Fault,
    pub(super) start: u64,
    pub(super) end: u64,
    /// The offset of the first waiting byte.
    pub(super) head: u32,
    /// The offset after the last waiting byte.
    pub(super) tail: u32,
    pub(super) items: Vec<Item>,
    /// How many more bytes wait after `items`.
    pub(super) unlisted: u64,
    pub(super) error: Option<ReadError>,
}

/// A descriptor or a packet.
pub(super) struct Item {
    pub(super) offset: u64,
    pub(super) kind: &'static str,
    pub(super) len: u32,
    /// The destination of a descriptor, or the source of a packet.
    pub(super) peer: Address,
    /// Where `peer` is, unless it is outside the torus.
    pub(super) location: Option<Location>,
    pub(super) local: Option<u64>,
    pub(super) remote: Option<Remote>,
    /// The envelope of a send or packet, in hexadecimal.
    pub(super) envelope: Option<String>,
    /// The start of the payload of a send or packet, in hexadecimal.
    pub(super) preview: Option<String>,
}

/// The node and receive context that an address names.
#[derive(Clone, Copy)]
pub(super) struct Location {
    pub(super) node: u32,
    pub(super) context: u16,
}

impl Fifo {
    /// The names of the fault flags that are set, and any other bits as a number.
    pub(super) fn faults(&self) -> Vec<String> {
        let unknown = self.fault.difference(Fault::all()).bits();
        let names = self.fault.iter_names().map(|(name, _)| name.to_lowercase());
        names.chain((unknown != 0).then(|| format!("{unknown:#x}"))).collect()
    }
}

/// The names of the rights that a table entry grants.
pub(super) fn rights(entry: &Entry) -> Vec<String> {
    entry.access.iter_names().map(|(name, _)| name.to_lowercase()).collect()
}
