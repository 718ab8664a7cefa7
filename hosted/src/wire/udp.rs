//! UDP as a wire.
//!
//! [`Udp`] owns the socket, the table of peers and one batch of datagrams in each direction. It
//! never blocks, and passes on only datagrams from the address of a peer.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use lapwing::port::Wire;
use socket2::{SockAddr, SockRef};

use super::batch::{self, Batch, Received};
use super::socket::{self, QueuedError};
use crate::Error;
use crate::error::invalid;
use crate::fork::Origin;
use crate::wake_source::WakeSource;

/// The longest payload of a datagram over IPv4.
const MAX_MTU: usize = 65_507;
/// About what the kernel charges a socket's buffer for a datagram, beyond its bytes.
const DATAGRAM_COST: usize = 1024;
const STRANGERS: usize = 32;
/// The most errors that one call takes from the socket, and the most that are kept for the link.
const ERRORS: usize = 64;

#[derive(Clone, Debug)]
struct Peer {
    address: SockAddr,
    /// The local address that the peer sends to, if the socket is bound to every address.
    local: Option<IpAddr>,
}

/// A [`Wire`] on a UDP socket; [the module](super) has an example.
///
/// It has a numbered list of peers, and drops datagrams from any other address.
///
/// A socket that is bound to `0.0.0.0` or `::` answers each peer from the address that the peer
/// called. A packet that meets a closed port is [returned](Wire::recv_undeliverable) to the link.
#[derive(Debug)]
pub struct Udp {
    /// The only descriptor, so whoever closes it in a forked child frees the address there.
    socket: Arc<UdpSocket>,
    source: WakeSource,
    is_ipv4: bool,
    peers: Vec<Option<Peer>>,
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
    /// The packets that met a closed port, oldest first.
    refused: VecDeque<QueuedError>,
    /// The socket has been found empty since the last of those came back.
    may_report_refused: bool,
    error: Option<io::Error>,
    origin: Origin,
}

/// The address without the flow label, which differs from one packet to the next.
fn without_flow_label(mut address: SocketAddr) -> SocketAddr {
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
        let local = socket.local_addr()?;
        let is_wildcard = local.ip().to_canonical().is_unspecified();
        socket::report_errors(socket.as_fd(), local.is_ipv4())?;
        if is_wildcard {
            socket::report_destinations(socket.as_fd(), local.is_ipv4())?;
        }
        let socket = Arc::new(socket);
        let mut wire = Self {
            is_ipv4: local.is_ipv4(),
            source: WakeSource::shared_readable(socket.clone()),
            socket,
            peers: Vec::new(),
            numbers: BTreeMap::new(),
            strangers: Vec::new(),
            received: 0,
            mtu,
            outgoing: Batch::new(mtu, is_wildcard),
            unsent: 0,
            incoming: Batch::new(mtu, is_wildcard),
            unread: 0..0,
            is_drained: false,
            refused: VecDeque::with_capacity(ERRORS),
            may_report_refused: false,
            error: None,
            origin: Origin::new(),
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
        let index = usize::from(number);
        let ip = address.ip();
        let is_many = ip.is_unspecified() || ip.is_multicast() || ip == Ipv4Addr::BROADCAST;
        let fault = if address.is_ipv4() != self.is_ipv4 {
            "is not of the local address's IP version"
        } else if is_many || address.port() == 0 {
            "does not name one host and port"
        } else if self.numbers.contains_key(&without_flow_label(address)) {
            "is given twice"
        } else if let Some(Some(_)) = self.peers.get(index) {
            "is given a number that is taken"
        } else {
            // Room for each peer's window and its ACKs, as far as the system allows.
            let room = (128 * (self.mtu + DATAGRAM_COST)).saturating_mul(self.numbers.len() + 1);
            SockRef::from(&self.socket).set_recv_buffer_size(room.min(1 << 26))?;
            self.peers.resize(self.peers.len().max(index + 1), None);
            self.peers[index] = Some(Peer { address: address.into(), local: None });
            self.numbers.insert(without_flow_label(address), number);
            return Ok(());
        };
        Err(invalid(format!("the peer {address} {fault}")))
    }

    /// Forgets a peer, and returns its address. Packets for its number are then lost.
    pub fn remove(&mut self, number: u16) -> Option<SocketAddr> {
        let address = self.peers.get_mut(usize::from(number))?.take()?.address.as_socket()?;
        self.numbers.remove(&without_flow_label(address));
        Some(address)
    }

    /// Takes the newest of the [unknown addresses](Self::strangers) that have sent datagrams.
    ///
    /// To accept it, [`insert`](Self::insert) it and create the endpoint of its lane. Anyone can
    /// forge such an address.
    pub fn take_stranger(&mut self) -> Option<SocketAddr> {
        self.strangers.pop()
    }

    /// How many packets have been received from the peers.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// The addresses that are no peer's and have sent datagrams, oldest first. Up to 32 are kept.
    pub fn strangers(&self) -> &[SocketAddr] {
        &self.strangers
    }

    /// Why the system or a router last refused a packet, which may explain a peer that seems absent.
    pub fn last_error(&self) -> Option<&io::Error> {
        self.error.as_ref()
    }

    fn refill(&mut self) {
        self.origin.adopt();
        // The first packet after a wait is likely to be alone, and to be waited for.
        let most = if self.unread.end == 0 { 1 } else { batch::SIZE };
        let mut result = self.incoming.recv(self.socket.as_fd(), most);
        let is_empty = |result: &io::Result<usize>| {
            result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        };
        if result.is_err() && !is_empty(&result) {
            self.take_errors();
            result = self.incoming.recv(self.socket.as_fd(), most);
        }
        self.may_report_refused |= is_empty(&result);
        let count = result.unwrap_or(0);
        self.unread = 0..count;
        self.is_drained = (1..batch::SIZE).contains(&count);
    }

    /// Empties the socket's queue of errors about earlier packets. Returns whether it held any.
    fn take_errors(&mut self) -> bool {
        let errors = std::iter::from_fn(|| socket::recv_error(self.socket.as_fd()));
        let mut has_any = false;
        for error in errors.take(ERRORS) {
            has_any = true;
            match error.errno {
                libc::ECONNREFUSED if self.refused.len() < ERRORS => {
                    self.refused.push_back(error);
                    self.may_report_refused = false;
                }
                // After a report of the path's MTU, the system fragments later datagrams.
                libc::ECONNREFUSED | libc::EMSGSIZE => {}
                // A host or route that is missing may come back, so this only explains a silence.
                errno => self.error = Some(io::Error::from_raw_os_error(errno)),
            }
        }
        has_any
    }

    /// Notes a packet that the system refused to send.
    fn on_send_error(&mut self, error: io::Error) {
        if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENETUNREACH)) {
            // The host may have lost an address. Each peer's next packet tells which one to use.
            self.peers.iter_mut().flatten().for_each(|peer| peer.local = None);
        }
        self.error = Some(error);
    }

    /// Notes a datagram from an address that is no peer's.
    fn on_stranger(&mut self, from: SocketAddr, to: Option<IpAddr>) {
        if self.strangers.len() < STRANGERS && !self.strangers.contains(&from) {
            self.strangers.push(from);
        }
        if to.is_none() {
            return;
        }
        // It may be from a peer that has several addresses too, and does not yet know which to use.
        // That peer learns it only from a packet that comes from the address which it called.
        for peer in self.peers.iter_mut().flatten().filter(|peer| peer.local.is_none()) {
            if peer.address.as_socket().is_some_and(|address| address.port() == from.port()) {
                peer.local = to;
            }
        }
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
            self.outgoing.set(self.unsent, to.local, &to.address, packet);
            self.unsent += 1;
        }
        if self.unsent == batch::SIZE {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let end = std::mem::take(&mut self.unsent);
        // A forked child that only drops its copy must not tell the peers that the link has closed.
        if self.origin.is_forked_copy() {
            return;
        }
        let mut first = 0;
        let mut is_retry = false;
        while first < end {
            let result = self.outgoing.send(self.socket.as_fd(), first, end);
            // An error about an earlier packet, perhaps to another peer, stops a call too.
            let is_whole = result.as_ref().is_ok_and(|&sent| first + sent == end);
            let had_errors = !is_whole && self.take_errors();
            is_retry = result.is_err() && had_errors && !is_retry;
            match result {
                Ok(sent) => first += sent.max(1),
                Err(_) if is_retry => {}
                // The first of the rest is lost, and the others may not be.
                Err(error) => {
                    self.on_send_error(error);
                    first += 1;
                }
            }
        }
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<(u16, usize)> {
        if self.unread.is_empty() && !std::mem::take(&mut self.is_drained) {
            self.refill();
        }
        while let Some(index) = self.unread.next() {
            let Some(Received { from, to, packet }) = self.incoming.get(index) else { continue };
            let Some(&number) = self.numbers.get(&without_flow_label(from)) else {
                self.on_stranger(without_flow_label(from), to);
                continue;
            };
            let Some(room) = buffer.get_mut(..packet.len()) else { continue };
            room.copy_from_slice(packet);
            if let Some(peer) = &mut self.peers[usize::from(number)] {
                peer.local = to;
            }
            self.received += 1;
            return Some((number, packet.len()));
        }
        None
    }

    fn returns_undeliverable(&self) -> bool {
        true
    }

    fn recv_undeliverable(&mut self, buffer: &mut [u8]) -> Option<(u16, usize)> {
        // The peer's last packets, which may say that it closed, must be read first.
        while let Some(error) = self.refused.pop_front_if(|_| self.may_report_refused) {
            if let Some(&number) = error.to.and_then(|to| self.numbers.get(&without_flow_label(to)))
            {
                let len = error.packet().len().min(buffer.len());
                buffer[..len].copy_from_slice(&error.packet()[..len]);
                return Some((number, len));
            }
        }
        None
    }

    // UDP's own checksum has only 16 bits, and is optional.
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
        !wants_room && self.unread.is_empty() && self.refused.is_empty()
    }
}

impl AsFd for Udp {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
