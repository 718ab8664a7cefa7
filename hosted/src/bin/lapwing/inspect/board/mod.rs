//! What the board of a fake NIC holds. The `inspect` fuzzer compiles this module too.
//!
//! Any register may hold anything, and may change between two reads.

mod fifo;
mod json;
mod text;

use lapwing::bat::{ENTRY_SIZE, Entry, Key, Table};
use lapwing::link::nic::Geometry;
use lapwing::link::nic::registers::{self, Context, IDENTITY};
use lapwing::port::{OutOfRange, ReadWrite, Registers, Window};
use lapwing_hosted::fake::{Board, Bus, View};

use self::fifo::Fifo;

/// The most slots of BATs that a report looks at, and the most items that it lists.
const SLOTS: usize = 1 << 22;
const ITEMS: usize = 1 << 16;

const UNMAPPED: &str = "not mapped";
const CUT_OFF: &str = "cut off";
const DAMAGED: &str = "damaged, or changing";
const TOO_LONG: &str = "the report is too long";

/// Why a list ends early.
type Trouble = &'static str;

pub(crate) struct Report {
    memory: usize,
    /// The torus and the FIFOs of the first node that has a NIC.
    geometry: Option<([u32; 5], Geometry)>,
    nodes: Vec<Result<Node, Trouble>>,
}

/// The FIFOs of a node that run or have faulted.
struct Node {
    injection: Vec<Fifo>,
    contexts: Vec<(Fifo, Bat)>,
}

struct Bat {
    address: u64,
    slots: u32,
    entries: Vec<(Key, Entry)>,
    trouble: Option<Trouble>,
}

impl Report {
    /// A report that lists up to `frames` descriptors or packets of each FIFO.
    pub(crate) fn new(board: &Board, frames: usize) -> Self {
        let mut reader = Reader { bus: board.bus(), node: 0, frames, slots: SLOTS, items: ITEMS };
        let (mut geometry, mut nodes) = (None, Vec::new());
        for node in 0..board.nodes() {
            reader.node = node;
            geometry = geometry.or_else(|| reader.identity().ok());
            nodes.push(reader.node());
        }
        Self { memory: board.memory(), geometry, nodes }
    }
}

/// Reads one node after another, within limits that they share.
struct Reader<'a> {
    bus: Bus<'a>,
    node: u16,
    frames: usize,
    slots: usize,
    items: usize,
}

impl<'a> Reader<'a> {
    fn identity(&self) -> Result<([u32; 5], Geometry), Trouble> {
        let bits = IDENTITY.shape.read(self).or(Err(CUT_OFF))?;
        let (geometry, _) = Geometry::read(self).or(Err("no NIC"))?;
        Ok(([0, 5, 10, 15, 20].map(|shift| bits >> shift & 31), geometry))
    }

    fn node(&mut self) -> Result<Node, Trouble> {
        let (_, geometry) = self.identity()?;
        let (injection, reception) = (geometry.injection(), geometry.reception());
        let end = registers::Fifo::reception(injection, reception.count).start_low.offset();
        if end > Board::REGISTERS {
            return Err(DAMAGED);
        }
        let mut node = Node { injection: Vec::new(), contexts: Vec::new() };
        for number in 0..injection.count {
            node.injection.extend(self.injection(number, &geometry).or(Err(CUT_OFF))?);
        }
        for number in 0..reception.count {
            if let Some(fifo) = self.reception(number, &geometry).or(Err(CUT_OFF))? {
                let context = Context::of(registers::Fifo::reception(injection, number));
                node.contexts.push((fifo, self.bat(context).or(Err(CUT_OFF))?));
            }
        }
        Ok(node)
    }

    fn bat(&mut self, context: Context) -> Result<Bat, OutOfRange> {
        let address = self.address([context.table_low, context.table_high])?;
        let (slots, mut entries) = (context.entries.read(self)?, Vec::new());
        let read = (0..u64::from(slots)).try_for_each(|index| {
            spend(&mut self.slots)?;
            let slot = self.memory(address, index * ENTRY_SIZE as u64, ENTRY_SIZE)?;
            match Table::new(slot).read(0) {
                Ok(Some(entry)) => spend(&mut self.items).map(|()| entries.push(entry)),
                Ok(None) => Ok(()),
                Err(lapwing::Error::WouldBlock) => Err(DAMAGED),
                Err(_) if !address.is_multiple_of(4) => Err(DAMAGED),
                Err(_) => Err(CUT_OFF),
            }
        });
        Ok(Bat { address, slots, entries, trouble: read.err() })
    }

    fn address(&self, [low, high]: [ReadWrite; 2]) -> Result<u64, OutOfRange> {
        Ok(u64::from(low.read(self)?) | u64::from(high.read(self)?) << 32)
    }

    fn memory(&self, base: u64, offset: u64, len: usize) -> Result<View<'a>, Trouble> {
        self.bus.memory(self.node, base.saturating_add(offset), len).or(Err(UNMAPPED))
    }
}

fn spend(left: &mut usize) -> Result<(), Trouble> {
    left.checked_sub(1).map(|rest| *left = rest).ok_or(TOO_LONG)
}

impl Registers for Reader<'_> {
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.bus.registers(self.node).load_acquire(offset)
    }

    fn store_release(&self, _: usize, _: u32) -> Result<(), OutOfRange> {
        Err(OutOfRange)
    }

    fn fence(&self) {}
}

fn rights(entry: &Entry) -> Vec<String> {
    entry.access.iter_names().map(|(name, _)| name.to_lowercase()).collect()
}
