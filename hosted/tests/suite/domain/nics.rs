//! The fake NIC as a fabric.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;

use lapwing::link::Nic;
use lapwing::link::nic::{self, Address, AddressVector, Budget, Platform};
use lapwing::port::{Dma, OutOfRange, Registers};
use lapwing_hosted::conformance::Fabric;
use lapwing_hosted::conformance::owner::Bytes;
use lapwing_hosted::fake::{Board, Device, DmaBuffer, FakeNic, NicPort};

use crate::dma::dma_buffer;

/// A fake NIC that does all its work within each register write.
pub(super) struct Nics {
    pub(super) device: Rc<RefCell<Device<FakeNic>>>,
    pub(super) board: Board,
    pub(super) is_frozen: Rc<Cell<bool>>,
    /// The next pause of a link panics.
    pub(super) panics: Rc<Cell<bool>>,
    boots: Cell<u32>,
}

/// A port that runs the device after each register write, and counts its register accesses.
#[derive(Clone)]
pub(super) struct EagerPort {
    port: NicPort,
    device: Rc<RefCell<Device<FakeNic>>>,
    is_frozen: Rc<Cell<bool>>,
    panics: Rc<Cell<bool>>,
    pub(super) reads: Rc<Cell<usize>>,
    pub(super) writes: Rc<Cell<usize>>,
}

impl Registers for EagerPort {
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.reads.update(|reads| reads + 1);
        self.port.load_acquire(offset)
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.writes.update(|writes| writes + 1);
        self.port.store_release(offset, value)?;
        while !self.is_frozen.get() && self.device.borrow_mut().step() {}
        Ok(())
    }

    fn fence(&self) {
        self.port.fence();
    }
}

#[allow(unsafe_code)]
// SAFETY: it gives the answers of the port.
unsafe impl Dma for EagerPort {
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64> {
        self.port.translate(memory)
    }
}

#[allow(unsafe_code)]
// SAFETY: as above.
unsafe impl Platform for EagerPort {
    fn budget(&self) -> &Budget {
        self.port.budget()
    }

    fn pause(&self, _: u32) -> bool {
        assert!(!self.panics.take(), "on purpose");
        false
    }
}

impl AsRef<NicPort> for EagerPort {
    fn as_ref(&self) -> &NicPort {
        &self.port
    }
}

impl Nics {
    pub(super) fn port(&self, node: usize) -> EagerPort {
        let port = NicPort::new(&self.board, node as u16).unwrap();
        let (device, is_frozen) = (self.device.clone(), self.is_frozen.clone());
        EagerPort {
            port,
            device,
            is_frozen,
            panics: self.panics.clone(),
            reads: Rc::default(),
            writes: Rc::default(),
        }
    }

    pub(super) fn link(
        &self,
        port: EagerPort,
        peers: &[Address],
        context: u16,
    ) -> <Self as Fabric>::Link {
        self.boots.update(|boots| boots + 1);
        let lanes = peers.iter().map(|_| nic::Lane::new()).collect();
        let mut addresses = AddressVector::new(port.budget().geometry(), lanes);
        peers.iter().for_each(|&peer| _ = addresses.insert(peer).unwrap());
        let config = nic::Config::new(self.boots.get()).with_context(context);
        let memory = dma_buffer(&port.port, config.memory_size(peers.len()));
        Nic::new(port, memory, addresses, config).unwrap()
    }

    pub(super) fn thaw(&self) {
        self.is_frozen.set(false);
        while self.device.borrow_mut().step() {}
    }
}

impl Fabric for Nics {
    type Link = Nic<EagerPort, DmaBuffer, Vec<nic::Lane>>;

    fn new(peers: usize) -> Self {
        let board = Board::memfd(peers as u16 + 1, 8 << 20).unwrap();
        let device = Rc::new(RefCell::new(Device::new(&board, FakeNic::new()).unwrap()));
        Self { device, board, is_frozen: Rc::default(), panics: Rc::default(), boots: Cell::new(0) }
    }

    fn open(&self, node: usize) -> Self::Link {
        let (port, peers) = (self.port(node), if node == 0 { 1..self.board.nodes() } else { 0..1 });
        let address = |peer: u16| port.budget().geometry().address(peer.into(), 0).unwrap();
        self.link(port.clone(), &peers.map(address).collect::<Vec<_>>(), 0)
    }

    fn buffer(link: &Self::Link, bytes: &[u8]) -> Bytes {
        let mut buffer = dma_buffer(&link.platform().port, bytes.len());
        buffer.copy_from_slice(bytes);
        Bytes::Dma(buffer)
    }
}
