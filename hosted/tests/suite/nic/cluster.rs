//! Domains on one NIC, stepped by hand on a virtual clock.

use std::collections::BTreeMap;
use std::time::Duration;

use lapwing::domain::{Config, Domain, Endpoint, Event, Message, Storage};
use lapwing::link::nic::{self, Address, AddressVector, Lane, Platform};
use lapwing::{Error, scb};
use lapwing_hosted::fake::{Device, DmaBuffer, FakeNic, NicLink, NicPort};

use crate::dma::dma_buffer;

pub(super) type NicDomain = Domain<'static, NicLink, DmaBuffer>;

pub(super) fn domain(link: NicLink) -> NicDomain {
    const POOL: scb::Config = scb::Config::new(96).with_immediate(64).with_buffers(24, 2048);
    type Roomy = Storage<DmaBuffer, 8, { POOL.scbs() }, { POOL.arena_size() }>;
    Box::leak(Box::new(Roomy::new())).take(link, Config::new(POOL)).unwrap()
}

/// A copy of `bytes` that the device can reach.
pub(super) fn buffer(domain: &NicDomain, bytes: &[u8]) -> DmaBuffer {
    let mut buffer = dma_buffer(domain.link().platform(), bytes.len());
    buffer.copy_from_slice(bytes);
    buffer
}

/// Puts the messages of each lane together from their fragments.
#[derive(Default)]
pub(super) struct Fragments(BTreeMap<usize, Vec<u8>>);

impl Fragments {
    pub(super) fn add(&mut self, domain: &NicDomain, message: Message) -> Option<Vec<u8>> {
        let bytes = self.0.entry(message.endpoint.lane()).or_default();
        bytes.truncate(message.offset);
        bytes.append(&mut vec![0; message.len]);
        domain.read(0, &mut bytes[message.offset..]).unwrap();
        message.is_last().then(|| std::mem::take(bytes))
    }
}

/// A domain, with a log of what its handler has been given.
pub(super) struct Party {
    pub(super) domain: NicDomain,
    /// One for each address that it began with.
    pub(super) endpoints: Vec<Endpoint>,
    /// The lane, tag and bytes of each message.
    pub(super) inbox: Vec<(usize, u16, Vec<u8>)>,
    /// What has ended each epoch.
    pub(super) ends: Vec<Error>,
    fragments: Fragments,
}

impl Party {
    fn poll(&mut self, now: Duration) {
        self.domain.poll(now, |domain, event| match event {
            Event::Message(message) => {
                let whole = self.fragments.add(domain, message);
                self.inbox.extend(whole.map(|bytes| (message.endpoint.lane(), message.tag, bytes)));
            }
            Event::Disconnected { error, .. } => self.ends.push(error),
            _ => {}
        });
    }

    pub(super) fn is_connected(&mut self) -> bool {
        self.endpoints.iter().all(|&endpoint| self.domain.status(endpoint).is_ok())
    }
}

pub(super) struct Cluster {
    pub(super) parties: Vec<Party>,
    pub(super) device: Option<Device<FakeNic>>,
    now: Duration,
    boots: u32,
}

impl Cluster {
    /// One without parties.
    pub(super) fn new(nodes: u16) -> Self {
        Self { parties: Vec::new(), device: Some(super::nic(nodes)), now: Duration::ZERO, boots: 0 }
    }

    /// One with a party on each node, connected to all the others.
    pub(super) fn mesh(nodes: u16) -> Self {
        let mut cluster = Self::new(nodes);
        (0..nodes).for_each(|node| cluster.join_mesh(node));
        cluster.connect();
        cluster
    }

    pub(super) fn device(&mut self) -> &mut Device<FakeNic> {
        self.device.as_mut().unwrap()
    }

    pub(super) fn port(&mut self, node: u16) -> NicPort {
        NicPort::new(self.device().board(), node).unwrap()
    }

    /// Adds a party on a context of `port`, with an endpoint for each of `peers`.
    pub(super) fn join(&mut self, port: &NicPort, context: u16, peers: &[Address]) {
        let lanes = peers.iter().map(|_| Lane::new()).collect();
        let mut addresses = AddressVector::new(port.budget().geometry(), lanes);
        peers.iter().for_each(|&peer| _ = addresses.insert(peer).unwrap());
        self.boots += 1;
        let config = nic::Config::new(self.boots << 16).with_context(context);
        let mut domain = domain(port.link_with(addresses, config).unwrap());
        let endpoints = (0..peers.len()).map(|lane| domain.create(lane).unwrap()).collect();
        self.parties.push(Party {
            domain,
            endpoints,
            inbox: Vec::new(),
            ends: Vec::new(),
            fragments: Fragments::default(),
        });
    }

    /// Adds a party on `node`, whose lanes lead to the next nodes in turn.
    pub(super) fn join_mesh(&mut self, node: u16) {
        let port = self.port(node);
        let geometry = port.budget().geometry();
        let node = u32::from(node);
        let peer = |ahead| geometry.address((node + ahead) % geometry.nodes(), 0).unwrap();
        self.join(&port, 0, &(1..geometry.nodes()).map(peer).collect::<Vec<_>>());
    }

    /// Lets a millisecond pass, in which each party polls and the device steps.
    pub(super) fn step(&mut self) {
        self.now += Duration::from_millis(1);
        self.parties.iter_mut().for_each(|party| party.poll(self.now));
        self.device.as_mut().map(Device::step);
    }

    /// Runs for long enough that each party looks at the health of its peers.
    pub(super) fn settle(&mut self) {
        (0..150).for_each(|_| self.step());
    }

    #[track_caller]
    pub(super) fn until(&mut self, mut holds: impl FnMut(&mut [Party]) -> bool) {
        for _ in 0..50_000 {
            if holds(&mut self.parties) {
                return;
            }
            self.step();
        }
        panic!("timed out");
    }

    #[track_caller]
    pub(super) fn connect(&mut self) {
        self.until(|parties| parties.iter_mut().all(Party::is_connected));
    }
}
