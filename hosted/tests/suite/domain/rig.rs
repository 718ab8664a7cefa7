//! A hub and its peers, stepped by hand on a virtual clock.

use std::cell::Cell;
use std::time::Duration;

use lapwing::channel::{self, Layout, Side};
use lapwing::domain::{Completion, Config, Domain, Endpoint, Event, Storage};
use lapwing::link::datagram::Lane;
use lapwing::link::{Datagram, Link, Shm};
use lapwing::port::Buffer;
use lapwing::scb;
use lapwing_hosted::fake::FakeExchange;
use lapwing_hosted::{Channel, Futex, Mapping};

pub(super) use super::nics::Nics;
use super::owner::Bytes;
pub(super) use super::wires::{Lines, Sockets};

pub(super) const POOL: scb::Config =
    scb::Config::new(64).with_immediate(64).with_buffers(12, 2048).with_page(64);
pub(super) const CONFIG: Config = Config::new(POOL);
pub(super) const RING: Layout = Layout::new(1024);

pub(super) type Test<L, B = Vec<u8>> = Domain<'static, L, B>;

pub(super) fn domain<L: Link, B: Buffer>(link: L, config: Config) -> Test<L, B> {
    type Roomy<B> = Storage<B, 4, { POOL.scbs() }, { POOL.arena_size() }>;
    Box::leak(Box::new(Roomy::<B>::new())).take(link, config).unwrap()
}

pub(super) fn bytes(seed: u16, len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8 ^ seed as u8).collect()
}

/// What joins node 0, the hub, to each of the nodes from 1 up.
pub(super) trait Fabric {
    type Link: Link;
    fn new(peers: usize) -> Self;
    fn open(&self, node: usize) -> Self::Link;

    /// A copy of `bytes` that the link's device, if it has one, can reach.
    fn buffer(_: &Self::Link, bytes: &[u8]) -> Bytes {
        Bytes::Heap(bytes.to_vec())
    }
}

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

/// A domain, with a log of what its handler has been given.
pub(super) struct Party<L: Link, B: Buffer = Vec<u8>> {
    pub(super) domain: Test<L, B>,
    pub(super) endpoints: Vec<Endpoint>,
    pub(super) now: Duration,
    /// Whole messages, with their tags.
    pub(super) inbox: Vec<(u16, Vec<u8>)>,
    pub(super) events: Vec<Event>,
    partial: Vec<u8>,
}

impl<L: Link> Party<L> {
    pub(super) fn new(link: L, config: Config) -> Self {
        Self::with_buffers(link, config)
    }
}

impl<L: Link, B: Buffer> Party<L, B> {
    pub(super) fn with_buffers(link: L, config: Config) -> Self {
        let mut domain = domain(link, config);
        let endpoints = (0..).map_while(|lane| domain.create(lane).ok()).collect();
        Self {
            domain,
            endpoints,
            now: Duration::ZERO,
            inbox: Vec::new(),
            events: Vec::new(),
            partial: Vec::new(),
        }
    }

    pub(super) fn poll(&mut self) {
        self.now += Duration::from_micros(100);
        self.domain.poll(self.now, |domain, event| match event {
            Event::Message(message) => {
                self.partial.resize(message.offset + message.len, 0);
                domain.read(0, &mut self.partial[message.offset..]).unwrap();
                if message.is_last() {
                    self.inbox.push((message.tag, std::mem::take(&mut self.partial)));
                }
            }
            event => self.events.push(event),
        });
    }

    pub(super) fn tags(&self) -> Vec<u16> {
        self.inbox.iter().map(|message| message.0).collect()
    }

    pub(super) fn completions(&mut self) -> Vec<Completion<B>> {
        std::iter::from_fn(|| self.domain.completion()).collect()
    }

    /// The errors and confirmed counts of the ends that the handler has been told of.
    pub(super) fn ends(&mut self) -> Vec<(lapwing::Error, u64)> {
        let end = |event| match event {
            Event::Disconnected { error, confirmed, .. } => Some((error, confirmed)),
            _ => None,
        };
        self.events.drain(..).filter_map(end).collect()
    }
}

pub(super) fn settle(a: &mut Party<impl Link, impl Buffer>, b: &mut Party<impl Link, impl Buffer>) {
    for _ in 0..200 {
        a.poll();
        b.poll();
    }
}

pub(super) type End<F> = (Party<<F as Fabric>::Link>, Endpoint);

/// The hub and its one peer, connected.
pub(super) fn pair_on<F: Fabric>(fabric: &F, config: Config) -> (End<F>, End<F>) {
    let [mut a, mut b] = [0, 1].map(|node| Party::new(fabric.open(node), config));
    settle(&mut a, &mut b);
    let (to_b, to_a) = (a.endpoints[0], b.endpoints[0]);
    assert_eq!((a.domain.status(to_b), b.domain.status(to_a)), (Ok(()), Ok(())));
    ((a, to_b), (b, to_a))
}

pub(super) fn pair<F: Fabric>() -> (End<F>, End<F>) {
    pair_on(&F::new(1), CONFIG)
}
