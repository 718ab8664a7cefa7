//! The fake NIC. `docs/nic.md` specifies it.
//!
//! All its state is in its registers and in the byte counters, where a driver can change it at any
//! time. So each value is read once for each use, and checked.

mod port;
mod queue;
mod work;

use std::ops::Deref;

use lapwing::fifo::Descriptor as _;
use lapwing::link::nic::registers::{ACTIVITY, Context, Events, Fault, Fifo, IDENTITY, MAGIC};
use lapwing::link::nic::{Address, Descriptor, Fifos, Geometry, Header};
use lapwing::port::Window;

pub use port::{NicLink, NicPort};

use self::queue::Queue;
use super::{Behaviour, Bus, View};

const SHAPE: [u8; 5] = [2, 2, 2, 4, 2];
/// Enough for eight links on each node.
const INJECTION: Fifos = Fifos { count: 26, reserved: 2 };
const RECEPTION: Fifos = Fifos { count: 9, reserved: 1 };
static_assertions::const_assert!(
    Fifo::reception(INJECTION, RECEPTION.count).start_low.offset() <= super::Board::REGISTERS
);

/// The most descriptors, and about the most bytes, of one FIFO's turn.
const TURN: (usize, usize) = (64, 256 << 10);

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
    /// The interrupts that the step in progress has caused.
    raised: Vec<(Place, Events)>,
    /// The injection FIFOs that it has lied about, with the head that it claimed.
    lies: Vec<(u16, u16, u32)>,
    activity: u32,
}

/// A receive context: its node, and the number of its reception FIFO.
type Place = (u16, u16);

/// The device's side of one node's registers.
#[derive(Clone, Copy)]
struct Node<'a> {
    bus: Bus<'a>,
    number: u16,
    registers: View<'a>,
}

impl<'a> Deref for Node<'a> {
    type Target = View<'a>;

    fn deref(&self) -> &View<'a> {
        &self.registers
    }
}

impl<'a> Node<'a> {
    fn new(bus: Bus<'a>, number: u16) -> Self {
        Self { bus, number, registers: bus.registers(number) }
    }

    fn is_running(self, fifo: Fifo) -> bool {
        self.get(fifo.run) == 1 && self.get(fifo.fault).is_empty()
    }
}

fn geometry(bus: Bus<'_>) -> Geometry {
    Geometry::new(SHAPE, bus.nodes().into(), INJECTION, RECEPTION)
        .expect("a board has 1 to 64 nodes")
}

fn nodes(bus: Bus<'_>) -> impl Iterator<Item = Node<'_>> {
    (0..bus.nodes()).map(move |number| Node::new(bus, number))
}

impl FakeNic {
    /// A NIC, for a [`Device`](super::Device).
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `work` as one step, and then raises the interrupts that it has caused.
    fn within_step(&mut self, bus: Bus<'_>, work: impl FnOnce(&mut Self)) {
        let announce = |nic: &mut Self| {
            nic.activity = nic.activity.wrapping_add(1);
            nodes(bus).for_each(|node| node.set(ACTIVITY, nic.activity));
            bus.registers(0).fence();
        };
        announce(self);
        work(self);
        announce(self);
        for ((number, fifo), events) in self.raised.drain(..) {
            let (node, context) =
                (Node::new(bus, number), Context::of(Fifo::reception(INJECTION, fifo)));
            let armed = node.get(context.arm);
            if armed.intersects(events) && armed != node.get(context.fired) {
                node.set(context.fired, armed);
                bus.interrupt(number, context.interrupt.offset());
            }
        }
    }

    fn raise(&mut self, place: Place, events: Events) {
        if place.1 < RECEPTION.count && !self.raised.contains(&(place, events)) {
            self.raised.push((place, events));
        }
    }

    /// Gives up on a FIFO, and tells its driver.
    fn fault(&mut self, node: Node<'_>, fifo: Fifo, fault: Fault) {
        node.set(fifo.fault, fault);
        self.raise(context_of(node, fifo), Events::all());
    }

    fn has_work(&mut self, node: Node<'_>, number: u16) -> bool {
        let fifo = Fifo::injection(number);
        if !node.is_running(fifo) {
            return false;
        }
        // Going on from a false head would repeat old descriptors, so that waits for a restart.
        let head = node.get(fifo.cursor);
        self.lies.retain(|&lie| (lie.0, lie.1) != (node.number, number) || lie.2 == head);
        head != node.get(fifo.doorbell) && !self.lies.contains(&(node.number, number, head))
    }

    /// Gives an injection FIFO its turn.
    fn serve(&mut self, node: Node<'_>, fifo: Fifo) -> Result<(), Fault> {
        let (mut queue, mut budget) = (Queue::read(node, fifo, Descriptor::SIZE)?, TURN.1);
        let place = context_of(node, fifo);
        for _ in 0..TURN.0 {
            if queue.cursor == queue.doorbell || budget == 0 {
                break;
            }
            let mut bytes = [0; Descriptor::SIZE];
            queue.read_slot(&mut bytes)?;
            let descriptor = Descriptor::decode(&bytes).ok_or(Fault::DESCRIPTOR)?;
            if self.execute(node, place, &descriptor, &mut budget)? {
                queue.advance(Descriptor::SIZE);
                self.raise(place, Events::FINISHED);
            }
        }
        Ok(())
    }
}

fn context_of(node: Node<'_>, fifo: Fifo) -> Place {
    (node.number, node.get(fifo.context).try_into().unwrap_or(u16::MAX))
}

impl Behaviour for FakeNic {
    fn step(&mut self, bus: Bus<'_>, number: u16) -> bool {
        let (node, mut has_worked) = (Node::new(bus, number), false);
        for number in 0..INJECTION.count {
            if self.has_work(node, number) {
                has_worked = true;
                self.within_step(bus, |nic| {
                    // The driver may have stopped the FIFO just before the step began.
                    if nic.has_work(node, number)
                        && let Err(fault) = nic.serve(node, Fifo::injection(number))
                    {
                        nic.fault(node, Fifo::injection(number), fault);
                    }
                });
            }
        }
        has_worked
    }

    fn reset(&mut self, bus: Bus<'_>) {
        // The last device may have died within a step, which a driver may be waiting out.
        self.activity = (Node::new(bus, 0).get(ACTIVITY) | 1).wrapping_add(1);
        self.lies.clear();
        self.within_step(bus, |nic| {
            for node in nodes(bus) {
                node.set(IDENTITY.node, node.number.into());
                node.set(IDENTITY.nodes, bus.nodes().into());
                node.set(
                    IDENTITY.shape,
                    SHAPE.iter().rfold(0, |bits, &size| bits << 5 | u32::from(size)),
                );
                node.set(IDENTITY.injection, INJECTION);
                node.set(IDENTITY.reception, RECEPTION);
                node.set(IDENTITY.magic, MAGIC);
                let reception =
                    (0..RECEPTION.count).map(|number| Fifo::reception(INJECTION, number));
                for fifo in (0..INJECTION.count).map(Fifo::injection).chain(reception) {
                    if node.is_running(fifo) {
                        nic.fault(node, fifo, Fault::RESET);
                    }
                }
            }
        });
    }

    /// Moves the head of an injection FIFO to a slot that it has not finished, between two slots or
    /// past the end; or adds a packet that is longer than any.
    fn lie(&mut self, bus: Bus<'_>, number: u16, random: u64) {
        let (node, [pick, kind, slots, ..]) = (Node::new(bus, number), random.to_le_bytes());
        self.within_step(bus, |nic| {
            let mut fifos =
                (0..INJECTION.count).map(|fifo| (fifo + u16::from(pick)) % INJECTION.count);
            let Some(fifo) = fifos.find(|&fifo| node.is_running(Fifo::injection(fifo))) else {
                return;
            };
            let (registers, place) =
                (Fifo::injection(fifo), context_of(node, Fifo::injection(fifo)));
            let head = node.get(registers.cursor);
            let claim = match kind % 4 {
                0 => head.saturating_add(Descriptor::SIZE as u32 * (1 + u32::from(slots % 8))),
                1 => head | 4,
                2 => 0xFFFF * Descriptor::SIZE as u32,
                _ => {
                    let from = Address::from_bits(0);
                    let header = Header { from, len: 0xFFFF, envelope: [0; 24] };
                    _ = nic.deliver(bus, place, &header, &[]);
                    return;
                }
            };
            node.set(registers.cursor, claim);
            nic.lies.push((number, fifo, claim));
            nic.raise(place, Events::all());
        });
    }
}
