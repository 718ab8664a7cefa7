//! The handshake by which two endpoints on one host come to share memory, with no file.
//!
//! Each listens on an abstract Unix socket that is named after its address. That reaches as far as
//! the network namespace, so a peer is local if it answers there. The lower address makes the
//! memory and passes it on; the higher requests it.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use lapwing::channel::{Config, Layout, Side};
use lapwing_hosted::{Channel, Mapping, MemoryKind};
use rustix::fs::SealFlags;
use rustix::io::Errno as Raw;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use super::transport::Local;
use crate::error::{Errno, Result};
use crate::fork::Registration;
use crate::protocol::{Name, VERSION};

const LAYOUT: Layout = Layout::new(256 << 10);
const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);
/// How many peers can be between connecting and sending. Others wait in the kernel's queue.
const MAX_ACCEPTED: usize = 32;

/// Makes the memory for a channel.
pub(super) fn create_memory() -> Result<Mapping> {
    Ok(Mapping::memfd(LAYOUT.region_size())?)
}

/// Maps the memory that a peer has passed, which must not be able to shrink under this side.
pub(super) fn map_memory(memory: OwnedFd) -> Result<Mapping> {
    Errno::INVAL.unless(rustix::fs::fcntl_get_seals(&memory)?.contains(SealFlags::SHRINK))?;
    Ok(Mapping::from_fd(memory, 0, LAYOUT.region_size(), MemoryKind::Normal)?)
}

pub(super) fn channel(memory: Mapping, side: Side) -> Result<Local> {
    Ok(Channel::new(memory, Config::new(side, LAYOUT).polling())?.into_inner())
}

/// A Unix socket that no forked child keeps.
struct Socket {
    /// Dropped before `fd`.
    _registration: Registration,
    fd: OwnedFd,
}

impl Socket {
    fn open(open: impl FnOnce() -> rustix::io::Result<OwnedFd>) -> rustix::io::Result<Self> {
        let (registration, fd) = Registration::socket(open)?;
        Ok(Self { _registration: registration, fd })
    }

    fn new() -> rustix::io::Result<Self> {
        Self::open(|| net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None))
    }

    /// Whether the other end has this user. An abstract socket has no permissions of its own.
    fn has_our_user(&self) -> bool {
        let peer = net::sockopt::socket_peercred(&self.fd);
        peer.is_ok_and(|peer| peer.uid == rustix::process::geteuid())
    }
}

/// The address of the socket on which the endpoint `name` listens.
fn address(name: Name) -> rustix::io::Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("lapwing/{VERSION}/{name}").as_bytes())
}

/// A connection to a local peer, for one message and its answer.
pub(super) struct Handshake(Socket);

impl Handshake {
    /// Connects to `name`. Returns `None` if no endpoint of this user listens there.
    pub(super) fn dial(name: Name) -> Result<Option<Self>> {
        let socket = Socket::new()?;
        match net::connect(&socket.fd, &address(name)?) {
            Ok(()) => Ok(socket.has_our_user().then_some(Self(socket))),
            Err(Raw::CONNREFUSED) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Sends this side's `name`, with `memory` or else as a request for memory.
    pub(super) fn send(&self, name: Name, memory: Option<&Mapping>) -> Result {
        let fds: Option<[BorrowedFd<'_>; 1]> = memory.map(|memory| [memory.as_fd()]);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if let Some(fds) = &fds {
            control.push(SendAncillaryMessage::ScmRights(fds));
        }
        let text = name.to_string();
        let parts = [IoSlice::new(text.as_bytes())];
        net::sendmsg(&self.0.fd, &parts, &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// Tells the peer that its memory is in use. To refuse, drop the handshake.
    pub(super) fn agree(self) {
        // A peer that has only made a request has hung up by now.
        let _ = net::send(&self.0.fd, &[1], SendFlags::NOSIGNAL);
    }

    /// Whether the peer has agreed, once that is known.
    pub(super) fn answer(&self) -> Option<bool> {
        match net::recv(&self.0.fd, &mut [0], RecvFlags::empty()) {
            Err(Raw::AGAIN) => None,
            result => Some(result.is_ok_and(|(len, _)| len == 1)),
        }
    }
}

/// A handshake that a peer has begun.
pub(super) struct Incoming {
    pub(super) handshake: Handshake,
    pub(super) name: Name,
    /// `None` if the peer requests memory.
    pub(super) memory: Option<OwnedFd>,
}

/// The socket on which an endpoint listens for local peers.
pub(super) struct Listener {
    socket: Socket,
    /// The peers that have connected, and sent nothing yet.
    accepted: Vec<Socket>,
}

impl Listener {
    pub(super) fn new(name: Name) -> Result<Self> {
        let socket = Socket::new()?;
        net::bind(&socket.fd, &address(name)?)?;
        net::listen(&socket.fd, libc::SOMAXCONN)?;
        Ok(Self { socket, accepted: Vec::new() })
    }

    /// Takes the handshakes whose message has come.
    pub(super) fn accept(&mut self) -> Vec<Incoming> {
        let accept = || Socket::open(|| net::accept_with(&self.socket.fd, FLAGS)).ok();
        let room = MAX_ACCEPTED - self.accepted.len();
        self.accepted.extend(std::iter::from_fn(accept).take(room).filter(Socket::has_our_user));
        let mut incoming = Vec::new();
        for socket in std::mem::take(&mut self.accepted) {
            match receive(&socket.fd) {
                Ok(Some((name, memory))) => {
                    incoming.push(Incoming { handshake: Handshake(socket), name, memory });
                }
                Err(Raw::AGAIN) => self.accepted.push(socket),
                _ => {}
            }
        }
        incoming
    }
}

/// Reads a peer's name, and any memory that it has passed. Returns `None` if it sent no name.
fn receive(socket: &OwnedFd) -> rustix::io::Result<Option<(Name, Option<OwnedFd>)>> {
    let mut text = [0; 32];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let parts = &mut [IoSliceMut::new(&mut text)];
    let len = net::recvmsg(socket, parts, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
    let memory = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    let name = str::from_utf8(&text[..len]).ok().and_then(|text| text.parse().ok());
    Ok(name.map(|name| (name, memory)))
}
