//! A fake NIC of three nodes that is stepped by hand, also between a driver's accesses.

mod trio;

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;

use lapwing::link::Nic;
use lapwing::link::nic::registers::{Context, Fifo};
use lapwing::link::nic::{Address, AddressVector, Budget, Config, Geometry, Lane, Platform};
use lapwing::port::{Dma, OutOfRange, Register, Registers, Window};
use lapwing_hosted::fake::{Behaviour, Board, Device, FakeNic, NicPort};

pub use self::trio::{GUARD, Map, Tamper, Trio};

pub const NODES: usize = 3;
/// A link that is alone on its node has this FIFO, as its receive context takes the first.
pub const INJECTION: Fifo = Fifo::injection(1);

pub type Link<'a, M> = Nic<Port<'a>, M, [Lane; 2]>;

/// What happens around a driver.
pub trait Surroundings {
    /// Runs before each access to a register. Returns bits to set in what is read.
    fn access(&self, node: usize, offset: usize, writes: bool) -> u32;

    /// Returns whether a link that is closing should go on waiting.
    fn pause(&self) -> bool {
        false
    }

    fn is_gone(&self, _node: usize) -> Option<bool> {
        None
    }
}

pub struct Rig {
    pub board: Board,
    pub ports: [NicPort; NODES],
    device: RefCell<Device<FakeNic>>,
    boots: Cell<u32>,
}

impl Rig {
    pub fn fresh() -> Self {
        // Faulting in a new board would take most of the time of a run.
        thread_local!(static BOARD: Board = Board::memfd(NODES as u16, 2 << 20).unwrap());
        let board = BOARD.with(Board::clone);
        for node in 0..board.nodes() {
            board.bus().registers(node).write(0, &[0; Board::REGISTERS]).unwrap();
        }
        let device = RefCell::new(Device::new(&board, FakeNic::new()).unwrap());
        let ports = [0, 1, 2].map(|node| NicPort::new(&board, node).unwrap());
        Self { board, ports, device, boots: Cell::new(0) }
    }

    pub fn geometry(&self) -> Geometry {
        self.ports[0].budget().geometry()
    }

    /// The reception FIFO of each node's link.
    pub fn reception(&self) -> Fifo {
        Fifo::reception(self.geometry().injection(), 0)
    }

    pub fn context(&self) -> Context {
        Context::of(self.reception())
    }

    pub fn address(&self, node: usize) -> Address {
        self.ports[node].budget().address()
    }

    /// Reads a register, unseen by the surroundings.
    pub fn get<T: From<u32>, const W: bool>(&self, node: usize, at: Register<T, true, W>) -> T {
        at.read(&self.ports[node]).unwrap()
    }

    /// Gives `node` a turn of the device, and returns whether it had work.
    pub fn step(&self, node: usize) -> bool {
        self.device.borrow_mut().behaviour().step(self.board.bus(), node as u16)
    }

    pub fn step_all(&self) -> bool {
        self.device.borrow_mut().step()
    }

    pub fn reset(&self) {
        self.device.borrow_mut().reset();
    }

    pub fn lie(&self, node: usize, random: u64) {
        self.device.borrow_mut().behaviour().lie(self.board.bus(), node as u16, random);
    }

    /// The bytes that a link needs.
    pub const MEMORY: usize = Self::config(0).memory_size(2);

    const fn config(incarnation: u32) -> Config {
        Config::new(incarnation).with_regions(4)
    }

    /// A link whose lane 0 leads to the next node, and whose lane 1 to the one before.
    pub fn link<'a, M>(
        &'a self,
        node: usize,
        around: &'a dyn Surroundings,
        memory: M,
    ) -> Link<'a, M>
    where
        M: lapwing::port::Buffer + std::ops::DerefMut,
    {
        let mut addresses = AddressVector::new(self.geometry(), [Lane::new(), Lane::new()]);
        for ahead in [1, 2] {
            addresses.insert(self.address((node + ahead) % NODES)).unwrap();
        }
        self.boots.update(|boots| boots + 1);
        let port = Port { inner: &self.ports[node], node, around };
        let link = Nic::new(port, memory, addresses, Self::config(self.boots.get()));
        link.unwrap()
    }
}

#[derive(Clone, Copy)]
pub struct Port<'a> {
    inner: &'a NicPort,
    node: usize,
    around: &'a dyn Surroundings,
}

impl Registers for Port<'_> {
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        Ok(self.around.access(self.node, offset, false) | self.inner.load_acquire(offset)?)
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.around.access(self.node, offset, true);
        self.inner.store_release(offset, value)
    }

    fn fence(&self) {}
}

// SAFETY: it gives the answers of the port within.
unsafe impl Dma for Port<'_> {
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64> {
        self.inner.translate(memory)
    }
}

// SAFETY: as above. The device lies only where a target has it do so.
unsafe impl Platform for Port<'_> {
    fn budget(&self) -> &Budget {
        self.inner.budget()
    }

    fn pause(&self, pauses: u32) -> bool {
        pauses < 8 && self.around.pause()
    }

    fn peer_is_gone(&self, address: Address) -> Option<bool> {
        self.around.is_gone(self.budget().geometry().locate(address).ok()?.0 as usize)
    }
}
