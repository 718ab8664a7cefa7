//! Shared memory and the fake datagram device as fabrics.

use std::cell::Cell;

use lapwing::channel::{self, Layout, Side};
use lapwing::link::datagram::Lane;
use lapwing::link::{Datagram, Shm};
use lapwing_hosted::conformance::Fabric;
use lapwing_hosted::fake::FakeExchange;
use lapwing_hosted::{Channel, Futex, Mapping};

pub(super) const RING: Layout = Layout::new(1024);

pub(super) struct SharedMemory(pub(super) Vec<Mapping>);

impl Fabric for SharedMemory {
    type Link = Shm<Mapping, Futex, Vec<channel::Channel<Mapping, Futex>>>;

    fn new(peers: usize) -> Self {
        Self((0..peers).map(|_| Mapping::memfd(RING.region_size()).unwrap()).collect())
    }

    fn open(&self, node: usize) -> Self::Link {
        let (side, regions) =
            if node == 0 { (Side::A, &self.0[..]) } else { (Side::B, &self.0[node - 1..node]) };
        let open = |region: &Mapping| {
            Channel::new(region.clone(), channel::Config::new(side, RING)).unwrap().into_inner()
        };
        Shm::new(regions.iter().map(open).collect())
    }
}

pub(super) struct Datagrams {
    pub(super) device: Mapping,
    nodes: u16,
    boots: Cell<u32>,
}

impl Fabric for Datagrams {
    type Link = Datagram<FakeExchange, Vec<Lane>>;

    fn new(peers: usize) -> Self {
        let nodes = peers as u16 + 1;
        Self {
            device: Mapping::memfd(FakeExchange::region_size(nodes)).unwrap(),
            nodes,
            boots: Cell::new(0),
        }
    }

    fn open(&self, node: usize) -> Self::Link {
        self.boots.update(|boots| boots + 1);
        let peers = if node == 0 { 1..self.nodes } else { 0..1 };
        let port = FakeExchange::new(self.device.clone(), self.nodes, node as u16).unwrap();
        Datagram::new(port, peers.map(Lane::new).collect(), self.boots.get()).unwrap()
    }
}
