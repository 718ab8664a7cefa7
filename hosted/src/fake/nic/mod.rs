//! The fake NIC. `docs/nic.md` specifies it.
//!
//! All its state is in its registers and in the byte counters, where a driver can change it at any
//! time. So each value is read once for each use, and checked.

mod interrupts;
mod node;
mod port;
mod queue;
mod work;

use lapwing::fifo::Descriptor as _;
use lapwing::link::nic::registers::{ACTIVITY, Events, Fault, Fifo, IDENTITY, MAGIC};
use lapwing::link::nic::{Address, Descriptor, Header};
use lapwing::port::Window;

pub use port::{NicLink, NicPort};

use self::interrupts::Interrupts;
use self::node::{INJECTION, Node, RECEPTION, SHAPE};
use self::queue::Queue;
use super::bus::Bus;
use super::device::Behaviour;

/// The most descriptors, and about the most bytes, of one FIFO's turn.
const TURN_DESCRIPTORS: usize = 64;
const TURN_BYTES: usize = 256 << 10;

/// The [`Behaviour`] of a NIC with room for eight links on each node.
///
/// ```
/// use lapwing::bat::Access;
/// use lapwing::domain::{Config, Storage};
/// use lapwing_hosted::fake::{Board, Device, DmaBuffer, FakeNic, NicPort};
/// use lapwing_hosted::{Error, Node};
///
/// // Or run `lapwing nic FILE --nodes 2`, and have each process call `Board::open`.
/// let board = Board::memfd(2, 1 << 20)?;
/// let _device = Device::new(&board, FakeNic::new())?.spawn()?;
///
/// static STORAGE: [Storage<DmaBuffer>; 2] = [Storage::new(), Storage::new()];
/// let start = |node: u16| {
///     let port = NicPort::new(&board, node)?;
///     let link = port.link([1 - node])?;
///     let mut node = Node::new(STORAGE[usize::from(node)].take(link, Config::DEFAULT)?);
///     # node.set_timeout(Some(std::time::Duration::from_secs(60)));
///     node.create(0).map(|endpoint| (port, node, endpoint))
/// };
/// let ((a_port, mut a, to_b), (b_port, mut b, to_a)) = (start(0)?, start(1)?);
///
/// // SAFETY: only the NIC and the two links use the board.
/// let (region, mut bytes) = unsafe { (b_port.alloc(4096)?, a_port.alloc(1000)?) };
/// let key = b.get_mut().register(region, Access::WRITE)?;
/// let writer = std::thread::spawn(move || {
///     bytes.fill(7);
///     a.get_mut().put_buffer(to_b, key.at(96), bytes, 0)?;
///     a.send(to_b, 1, b"written").and_then(|()| a.flush(to_b))
/// });
/// b.recv(to_a, &mut [0; 8])?;
/// assert_eq!(b.deregister(key)?[96..1096], [7; 1000]);
/// writer.join().unwrap()?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Default)]
pub struct FakeNic {
    interrupts: Interrupts,
    false_heads: Vec<FalseHead>,
    activity: u32,
}

/// A head that the device has falsely reported for an injection FIFO.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct FalseHead {
    node: u16,
    fifo: u16,
    head: u32,
}

impl FakeNic {
    /// Creates a NIC, to run in a [`Device`](super::Device).
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `work` as one step, and then fires the interrupts that it has caused.
    fn within_step(&mut self, bus: Bus<'_>, work: impl FnOnce(&mut Self)) {
        self.advance_activity(bus);
        work(self);
        self.advance_activity(bus);
        self.interrupts.fire(bus);
    }

    fn advance_activity(&mut self, bus: Bus<'_>) {
        self.activity = self.activity.wrapping_add(1);
        Node::all(bus).for_each(|node| node.set(ACTIVITY, self.activity));
        bus.registers(0).fence();
    }

    fn has_work(&mut self, node: Node<'_>, number: u16) -> bool {
        let fifo = Fifo::injection(number);
        if !node.is_running(fifo) {
            return false;
        }
        // Going on from a false head would repeat old descriptors, so that waits for a restart.
        let now = FalseHead { node: node.number(), fifo: number, head: node.get(fifo.cursor) };
        self.false_heads.retain(|&old| old.node != now.node || old.fifo != now.fifo || old == now);
        now.head != node.get(fifo.doorbell) && !self.false_heads.contains(&now)
    }

    /// Gives an injection FIFO its turn.
    fn serve(&mut self, node: Node<'_>, fifo: Fifo) -> Result<(), Fault> {
        let mut queue = Queue::read(node, fifo, Descriptor::SIZE)?;
        let mut budget = TURN_BYTES;
        let context = node.context_of(fifo);
        for _ in 0..TURN_DESCRIPTORS {
            if queue.is_empty() || budget == 0 {
                break;
            }
            let mut bytes = [0; Descriptor::SIZE];
            queue.read_slot(&mut bytes)?;
            let descriptor = Descriptor::decode(&bytes).ok_or(Fault::DESCRIPTOR)?;
            if work::execute(node, context, &descriptor, &mut budget, &mut self.interrupts)? {
                queue.advance(Descriptor::SIZE);
                self.interrupts.raise(context, Events::FINISHED);
            }
        }
        Ok(())
    }
}

impl Behaviour for FakeNic {
    fn step(&mut self, bus: Bus<'_>, node: u16) -> bool {
        let node = Node::new(bus, node);
        let mut has_worked = false;
        for number in 0..INJECTION.count {
            if self.has_work(node, number) {
                has_worked = true;
                self.within_step(bus, |nic| {
                    // The driver may have stopped the FIFO just before the step began.
                    if nic.has_work(node, number)
                        && let Err(fault) = nic.serve(node, Fifo::injection(number))
                    {
                        nic.interrupts.fault(node, Fifo::injection(number), fault);
                    }
                });
            }
        }
        has_worked
    }

    fn reset(&mut self, bus: Bus<'_>) {
        // The last device may have died within a step, which a driver may be waiting out.
        self.activity = (Node::new(bus, 0).get(ACTIVITY) | 1).wrapping_add(1);
        self.false_heads.clear();
        let shape = SHAPE.iter().rfold(0, |bits, &size| bits << 5 | u32::from(size));
        self.within_step(bus, |nic| {
            for node in Node::all(bus) {
                node.set(IDENTITY.node, node.number().into());
                node.set(IDENTITY.nodes, bus.nodes().into());
                node.set(IDENTITY.shape, shape);
                node.set(IDENTITY.injection, INJECTION);
                node.set(IDENTITY.reception, RECEPTION);
                node.set(IDENTITY.magic, MAGIC);
                let reception =
                    (0..RECEPTION.count).map(|number| Fifo::reception(INJECTION, number));
                for fifo in (0..INJECTION.count).map(Fifo::injection).chain(reception) {
                    if node.is_running(fifo) {
                        nic.interrupts.fault(node, fifo, Fault::RESET);
                    }
                }
            }
        });
    }

    /// Moves the head of an injection FIFO to a slot that it has not finished, between two slots or
    /// past the end; or adds a packet that is longer than any.
    fn lie(&mut self, bus: Bus<'_>, node: u16, random: u64) {
        let node = Node::new(bus, node);
        let [first, kind, slots, ..] = random.to_le_bytes();
        self.within_step(bus, |nic| {
            let mut fifos =
                (0..INJECTION.count).map(|fifo| (fifo + u16::from(first)) % INJECTION.count);
            let Some(fifo) = fifos.find(|&fifo| node.is_running(Fifo::injection(fifo))) else {
                return;
            };
            let registers = Fifo::injection(fifo);
            let context = node.context_of(registers);
            let true_head = node.get(registers.cursor);
            let head = match kind % 4 {
                0 => true_head.saturating_add(Descriptor::SIZE as u32 * (1 + u32::from(slots % 8))),
                1 => true_head | 4,
                2 => 0xFFFF * Descriptor::SIZE as u32,
                _ => {
                    let from = Address::from_bits(0);
                    let header = Header { from, len: 0xFFFF, envelope: [0; 24] };
                    _ = work::deliver(bus, context, &header, &[], &mut nic.interrupts);
                    return;
                }
            };
            node.set(registers.cursor, head);
            nic.false_heads.push(FalseHead { node: node.number(), fifo, head });
            nic.interrupts.raise(context, Events::all());
        });
    }
}
