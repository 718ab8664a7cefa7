//! A link of your own, on a Unix datagram socket, written only with the public API.
//!
//! `cargo run --example link` joins a `Node` and a `Shared` with it. Such a socket loses and reorders
//! nothing, so the link only adds epochs, acknowledgements and a window. `cargo test --example link`
//! runs the conformance suite on it.

use std::collections::VecDeque;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::time::Duration;

use lapwing::domain::{Config, Domain, Shared, Storage};
use lapwing::link::{Backlog, Frame, Label, Link, Payload, Presence};
use lapwing::{Cause, Error, Reset};
use lapwing_hosted::{HostedLink, Node, Progress, WakeSource, incarnation};

/// A packet has five little-endian words: kind, tag, sender's id, receiver's id, frames consumed.
const HEADER: usize = 20;
const MAX_FRAME: usize = 1024;
/// So many frames and their acknowledgements always fit the socket's buffer.
const WINDOW: u64 = 16;
/// The kinds of the link's own packets.
const HELLO: u16 = Label::KINDS;
const ACK: u16 = Label::KINDS + 1;
const GOODBYE: u16 = Label::KINDS + 2;

struct UnixLink {
    socket: UnixDatagram,
    source: WakeSource,
    /// This side takes a new id at each start and reset. It is never 0.
    id: u32,
    epoch: Epoch,
    /// The end of the last epoch, until `connect` has reported it.
    reset: Option<Reset>,
}

#[derive(Default)]
struct Epoch {
    /// The peer's id, or 0 while there is no peer.
    peer: u32,
    is_closed: bool,
    /// A new peer has called while the frames of a closed one were unread.
    has_successor: bool,
    sent: u64,
    confirmed: u64,
    consumed: u64,
    inbox: VecDeque<(Label, Vec<u8>)>,
}

impl UnixLink {
    fn new(socket: UnixDatagram) -> Result<Self, lapwing_hosted::Error> {
        socket.set_nonblocking(true)?;
        let source = WakeSource::readable(&socket)?;
        let mut link = Self { socket, source, id: 0, epoch: Epoch::default(), reset: None };
        link.reset(0);
        Ok(link)
    }

    fn transmit(&self, kind: u16, tag: u16, payload: &[u8]) -> Result<(), Error> {
        let header =
            [kind.into(), tag.into(), self.id, self.epoch.peer, self.epoch.consumed as u32];
        let packet = [header.map(u32::to_le_bytes).as_flattened(), payload].concat();
        self.socket.send(&packet).map(drop).or(Err(Error::Unreachable))
    }

    fn receive(&mut self, packet: &[u8]) -> Option<()> {
        let (header, payload) = packet.split_at_checked(HEADER)?;
        let words: [[u8; 4]; 5] = header.as_chunks().0.try_into().ok()?;
        let [kind, tag, from, to, consumed] = words.map(u32::from_le_bytes);
        let label = Label { kind: kind as u16, tag: tag as u16 };
        if label.kind == HELLO && from != self.epoch.peer && (to == 0 || to == self.id) {
            if self.epoch.is_closed && !self.epoch.inbox.is_empty() {
                // The reset that follows the last of those frames calls it back.
                self.epoch.has_successor = true;
                return Some(());
            }
            let old = std::mem::replace(&mut self.epoch, Epoch { peer: from, ..Epoch::default() });
            self.reset =
                self.reset.or((old.peer != 0).then(|| Reset::new(Cause::Peer, old.confirmed)));
            self.transmit(HELLO, 0, &[]).ok()?;
        } else if from == self.epoch.peer && to == self.id {
            let epoch = &mut self.epoch;
            let newly_confirmed = u64::from(consumed.wrapping_sub(epoch.confirmed as u32));
            epoch.confirmed = epoch.sent.min(epoch.confirmed + newly_confirmed);
            epoch.is_closed |= label.kind == GOODBYE;
            if label.kind < Label::KINDS && epoch.inbox.len() < WINDOW as usize {
                epoch.inbox.push_back((label, payload.to_vec()));
            }
        }
        Some(())
    }

    /// Fails unless an epoch has begun, and the domain knows that the last one ended.
    fn check_connected(&self) -> Result<(), Error> {
        self.reset.map_or(Ok(()), |reset| Err(Error::Reset(reset)))?;
        if self.epoch.peer == 0 { Err(Error::NotConnected) } else { Ok(()) }
    }
}

impl Link for UnixLink {
    fn max_frame(&self, _: usize) -> usize {
        MAX_FRAME
    }

    fn connect(&mut self, _: usize) -> Result<(), Error> {
        self.check_connected().inspect_err(|_| self.reset = None)
    }

    fn reset(&mut self, _: usize) -> u64 {
        let old = std::mem::take(&mut self.epoch);
        self.id = incarnation().max(1);
        let _ = self.transmit(HELLO, 0, &[]);
        self.reset.take().map_or(old.confirmed, |reset| reset.confirmed)
    }

    fn has_room(&mut self, _: usize, _: usize) -> Result<(), Error> {
        self.check_connected()?;
        match self.epoch.sent - self.epoch.confirmed {
            _ if self.epoch.is_closed => Err(Error::Closed),
            WINDOW => Err(Error::WouldBlock),
            _ => Ok(()),
        }
    }

    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Payload) -> Result<(), Error> {
        self.has_room(lane, payload.max_len())?;
        let mut bytes = [0; MAX_FRAME];
        let len = payload.write_to(&mut bytes)?;
        self.transmit(label.kind, label.tag, &bytes[..len])?;
        self.epoch.sent += 1;
        Ok(())
    }

    fn confirmed(&self, _: usize) -> u64 {
        self.reset.map_or(self.epoch.confirmed, |reset| reset.confirmed)
    }

    fn peek(&mut self, _: usize) -> Result<Frame, Error> {
        self.check_connected()?;
        let empty = if self.epoch.is_closed { Error::Closed } else { Error::WouldBlock };
        let (label, bytes) = self.epoch.inbox.front().ok_or(empty)?;
        Ok(Frame::new(*label, bytes.len(), 0))
    }

    fn read(&self, _: usize, _: &Frame, offset: usize, to: &mut [u8]) -> Result<(), Error> {
        let (_, bytes) = self.epoch.inbox.front().ok_or(Error::OutOfRange)?;
        to.copy_from_slice(&bytes[offset..][..to.len()]);
        Ok(())
    }

    fn consume(&mut self, _: usize, _: &Frame) {
        self.epoch.inbox.pop_front();
        self.epoch.consumed += 1;
        let _ = self.transmit(ACK, 0, &[]);
    }

    fn begin_poll(&mut self, _: u32) -> bool {
        let mut packet = [0; HEADER + MAX_FRAME];
        while let Ok(len) = self.socket.recv(&mut packet) {
            self.receive(&packet[..len]);
        }
        false
    }

    fn probe(&mut self, _: usize) -> Result<Presence, Error> {
        Ok(if self.epoch.has_successor { Presence::Replaced } else { Presence::Unknown })
    }

    /// What the kernel has taken stays readable after this side has gone.
    fn backlog(&self, _: usize) -> Backlog {
        Backlog::Delivered
    }
}

impl Drop for UnixLink {
    fn drop(&mut self) {
        let _ = self.transmit(GOODBYE, 0, &[]);
    }
}

impl HostedLink for UnixLink {
    fn wake_sources(&self, sources: &mut Vec<WakeSource>) {
        sources.push(self.source.clone());
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    static STORAGE: [Storage; 2] = [Storage::new(), Storage::new()];
    const LIMIT: Duration = Duration::from_secs(60);
    let (first, second) = UnixDatagram::pair()?;

    // One side is a thread with calls that wait. It answers with the length of a message.
    let mut node = Node::new(STORAGE[0].take(UnixLink::new(first)?, Config::DEFAULT)?);
    node.set_timeout(Some(LIMIT));
    let to_client = node.create(0)?;
    let server = std::thread::spawn(move || {
        let (tag, len) = node.recv(to_client, &mut [0; 4096])?;
        node.send(to_client, tag, format!("{len} bytes").as_bytes())?;
        node.close()
    });

    // The other is a task, with a thread that drives its domain.
    let mut domain = STORAGE[1].take(UnixLink::new(second)?, Config::DEFAULT)?;
    let to_server = domain.create(0)?;
    let shared = Arc::new(Shared::new(domain));
    let _progress = Progress::spawn(shared.clone(), Domain::hold)?;
    let mut answer = [0; 64];
    let ask = async {
        shared.send(to_server, 1, &[7; 2000]).await?;
        shared.recv(to_server, &mut answer).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let (_, len) = runtime.block_on(async { tokio::time::timeout(LIMIT, ask).await })??;

    assert_eq!(&answer[..len], b"2000 bytes");
    println!("the server received {}", str::from_utf8(&answer[..len])?);
    Ok(server.join().expect("the server does not panic")?)
}

#[test]
fn a_node_and_a_shared_domain_talk() {
    main().unwrap();
}

/// A pair of sockets, on which the conformance suite opens links again and again.
#[cfg(test)]
struct Sockets([UnixDatagram; 2]);

#[cfg(test)]
impl lapwing_hosted::conformance::Fabric for Sockets {
    type Link = UnixLink;

    fn new(_peers: usize) -> Self {
        Self(UnixDatagram::pair().unwrap().into())
    }

    fn open(&self, node: usize) -> UnixLink {
        UnixLink::new(self.0[node].try_clone().unwrap()).unwrap()
    }
}

#[cfg(test)]
lapwing_hosted::conformance_tests!(unix: Sockets, without: [many_lanes, look_ahead]);
