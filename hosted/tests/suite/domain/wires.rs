//! UDP and serial lines as fabrics.

use std::cell::Cell;
use std::net::UdpSocket;

use lapwing::link::reliable::Config;
use lapwing::port::{Serial, Wire, serial_buffer_size};
use lapwing_hosted::conformance::Fabric;
use lapwing_hosted::sim::{Conditions, Network, SimStream};
use lapwing_hosted::wire::{Packets, Udp, WireLink};

const MTU: usize = 300;

fn link<X: Wire>(wire: X, peers: usize, boots: &Cell<u32>) -> WireLink<'static, X> {
    boots.update(|boots| boots + 1);
    let (packets, lanes) =
        (Box::leak(Box::new(Packets::new())), (0..peers as u16).map(|peer| (peer, 0)));
    packets.link_with(wire, lanes, 8, Config::new(boots.get())).unwrap()
}

/// Sockets on loopback. They outlive their links, so that a node restarts at the same address.
pub(super) struct Sockets(Vec<UdpSocket>, Cell<u32>);

impl Fabric for Sockets {
    type Link = WireLink<'static, Udp>;

    fn new(peers: usize) -> Self {
        Self((0..=peers).map(|_| UdpSocket::bind("127.0.0.1:0").unwrap()).collect(), Cell::new(0))
    }

    fn open(&self, node: usize) -> Self::Link {
        let peers = if node == 0 { &self.0[1..] } else { &self.0[..1] };
        let peers: Vec<_> = peers.iter().map(|socket| socket.local_addr().unwrap()).collect();
        link(
            Udp::new(self.0[node].try_clone().unwrap(), &peers, MTU).unwrap(),
            peers.len(),
            &self.1,
        )
    }
}

/// A line from the hub to each peer.
pub(super) struct Lines(Vec<Network>, Cell<u32>);

/// Several lines as one wire.
pub(super) struct Uarts(Vec<Serial<SimStream, [u8; serial_buffer_size(MTU)]>>);

impl Wire for Uarts {
    fn mtu(&self) -> usize {
        MTU
    }

    fn send(&mut self, peer: u16, packet: &[u8]) {
        self.0[usize::from(peer)].send(0, packet);
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<(u16, usize)> {
        self.0.iter_mut().zip(0..).find_map(|(uart, peer)| Some((peer, uart.recv(buffer)?.1)))
    }

    fn checksum(&self, bytes: &[u8]) -> Option<u32> {
        self.0[0].checksum(bytes)
    }

    fn arm(&mut self, wants_room: bool) -> bool {
        self.0.iter_mut().all(|uart| uart.arm(wants_room))
    }
}

impl Fabric for Lines {
    type Link = WireLink<'static, Uarts>;

    fn new(peers: usize) -> Self {
        Self((0..peers).map(|_| Network::new(0, Conditions::perfect())).collect(), Cell::new(0))
    }

    fn open(&self, node: usize) -> Self::Link {
        let (end, lines) = if node == 0 { (0, &self.0[..]) } else { (1, &self.0[node - 1..node]) };
        let uart = |line: &Network| Serial::new(line.stream(end, 1 - end), [0; _], MTU).unwrap();
        link(Uarts(lines.iter().map(uart).collect()), lines.len(), &self.1)
    }
}
