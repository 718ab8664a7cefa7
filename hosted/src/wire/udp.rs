//! UDP as a wire.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};

use lapwing::port::Wire;
use socket2::{SockAddr, SockRef};

use super::batch::{self, Batch};
use crate::Error;
use crate::error::invalid;
use crate::wake_source::WakeSource;

/// The longest payload of a datagram over IPv4.
const MAX_MTU: usize = 65_507;
/// About what the kernel charges a socket's buffer for a datagram, beyond its bytes.
const DATAGRAM_COST: usize = 1024;
const STRANGERS: usize = 32;

/// A [`Wire`] to numbered peers. It drops datagrams from any other address. [The module](super) has
/// an example.
///
/// A peer that is absent, or that cannot be reached, only looks like one that loses every packet.
#[derive(Debug)]
pub struct Udp {
    socket: UdpSocket,
    source: WakeSource,
    is_ipv4: bool,
    peers: Vec<Option<SockAddr>>,
    numbers: BTreeMap<SocketAddr, u16>,
    strangers: Vec<SocketAddr>,
    received: u64,
    mtu: usize,
    outgoing: Box<Batch>,
    unsent: usize,
    incoming: Box<Batch>,
    unread: Range<usize>,
    /// The last batch was not full, so the next `recv` ends the poll without asking again.
    is_drained: bool,
    error: Option<io::Error>,
}

/// The address without the flow label, which differs from one packet to the next.
fn plain(mut address: SocketAddr) -> SocketAddr {
    if let SocketAddr::V6(address) = &mut address {
        address.set_flowinfo(0);
    }
    address
}

impl Udp {
    /// An MTU that fits every IPv6 path, and nearly every IPv4 path, without fragments.
    pub const MTU: usize = 1200;

    /// A wire on a new socket at `local`, with the usual [`MTU`](Self::MTU).
    ///
    /// # Errors
    /// The address cannot be bound, or as for [`new`](Self::new).
    pub fn bind(local: SocketAddr, peers: &[SocketAddr]) -> Result<Self, Error> {
        Self::new(UdpSocket::bind(local)?, peers, Self::MTU)
    }

    /// A wire on a socket that is bound and not connected. `peers` are numbered in that order, and
    /// each must use the same `mtu`.
    ///
    /// # Errors
    /// The MTU is over 65,507, there are over 65,536 peers, or as for [`insert`](Self::insert).
    pub fn new(socket: UdpSocket, peers: &[SocketAddr], mtu: usize) -> Result<Self, Error> {
        if !(1..=MAX_MTU).contains(&mtu) {
            return Err(invalid("UDP allows an MTU of up to 65507"));
        }
        socket.set_nonblocking(true)?;
        let mut wire = Self {
            is_ipv4: socket.local_addr()?.is_ipv4(),
            source: WakeSource::readable(&socket)?,
            socket,
            peers: Vec::new(),
            numbers: BTreeMap::new(),
            strangers: Vec::new(),
            received: 0,
            mtu,
            outgoing: Batch::new(mtu),
            unsent: 0,
            incoming: Batch::new(mtu),
            unread: 0..0,
            is_drained: false,
            error: None,
        };
        for (number, &peer) in peers.iter().enumerate() {
            let number = number.try_into().map_err(|_| invalid("UDP allows up to 65536 peers"))?;
            wire.insert(number, peer)?;
        }
        Ok(wire)
    }

    /// Gives `number` to the peer at `address`.
    ///
    /// # Errors
    /// The number or the address is taken, or the address is of the other IP version or names no
    /// one host and port.
    pub fn insert(&mut self, number: u16, address: SocketAddr) -> Result<(), Error> {
        let (index, ip) = (usize::from(number), address.ip());
        let is_many = ip.is_unspecified() || ip.is_multicast() || ip == Ipv4Addr::BROADCAST;
        let fault = if address.is_ipv4() != self.is_ipv4 {
            "is not of the local address's IP version"
        } else if is_many || address.port() == 0 {
            "does not name one host and port"
        } else if self.numbers.contains_key(&plain(address)) {
            "is given twice"
        } else if let Some(Some(_)) = self.peers.get(index) {
            "is given a number that is taken"
        } else {
            // Room for each peer's window and its ACKs, as far as the system allows.
            let room = (128 * (self.mtu + DATAGRAM_COST)).saturating_mul(self.numbers.len() + 1);
            SockRef::from(&self.socket).set_recv_buffer_size(room.min(1 << 26))?;
            self.peers.resize(self.peers.len().max(index + 1), None);
            self.peers[index] = Some(address.into());
            self.numbers.insert(plain(address), number);
            return Ok(());
        };
        Err(invalid(format!("the peer {address} {fault}")))
    }

    /// Forgets a peer, and returns its address. Packets for its number are then lost.
    pub fn remove(&mut self, number: u16) -> Option<SocketAddr> {
        let address = self.peers.get_mut(usize::from(number))?.take()?.as_socket()?;
        self.numbers.remove(&plain(address));
        Some(address)
    }

    /// Takes an address whose datagram was dropped because it is no peer's. Up to 32 are kept.
    ///
    /// To accept it, [`insert`](Self::insert) it and create the endpoint of its lane. Anyone can
    /// forge such an address.
    pub fn take_stranger(&mut self) -> Option<SocketAddr> {
        self.strangers.pop()
    }

    /// How many packets it has taken from its peers.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// Why the system last refused a packet, which may explain a peer that seems absent.
    pub fn last_error(&self) -> Option<&io::Error> {
        self.error.as_ref()
    }

    fn refill(&mut self) {
        // The first packet after a wait is likely to be alone, and to be waited for.
        let most = if self.unread.end == 0 { 1 } else { batch::SIZE };
        let count = self.incoming.recv(self.socket.as_fd(), most).unwrap_or(0);
        (self.unread, self.is_drained) = (0..count, (1..batch::SIZE).contains(&count));
    }
}

impl Wire for Udp {
    fn mtu(&self) -> usize {
        self.mtu
    }

    fn send(&mut self, peer: u16, packet: &[u8]) {
        if let Some(Some(to)) =
            self.peers.get(usize::from(peer)).filter(|_| packet.len() <= self.mtu)
        {
            self.outgoing.set(self.unsent, to, packet);
            self.unsent += 1;
        }
        if self.unsent == batch::SIZE {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let (mut first, end) = (0, std::mem::take(&mut self.unsent));
        while first < end {
            // An error is about the first of the rest. That one is lost, and the others may not be.
            let sent = self.outgoing.send(self.socket.as_fd(), first, end);
            first += sent.map_err(|error| self.error = Some(error)).unwrap_or(0).max(1);
        }
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<(u16, usize)> {
        if self.unread.is_empty() && !std::mem::take(&mut self.is_drained) {
            self.refill();
        }
        self.unread.find_map(|index| {
            let (from, packet) = self.incoming.get(index)?;
            let Some(&peer) = self.numbers.get(&plain(from)) else {
                if self.strangers.len() < STRANGERS && !self.strangers.contains(&plain(from)) {
                    self.strangers.push(plain(from));
                }
                return None;
            };
            buffer.get_mut(..packet.len())?.copy_from_slice(packet);
            self.received += 1;
            Some((peer, packet.len()))
        })
    }

    /// UDP's own checksum has only 16 bits, and is optional.
    fn checksum(&self, bytes: &[u8]) -> Option<u32> {
        Some(crc32fast::hash(bytes))
    }

    fn wake_source(&self) -> Option<&dyn std::any::Any> {
        Some(&self.source)
    }

    fn arm(&mut self, wants_room: bool) -> bool {
        if self.unread.is_empty() {
            self.refill();
        }
        !wants_room && self.unread.is_empty()
    }
}

impl AsFd for Udp {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
