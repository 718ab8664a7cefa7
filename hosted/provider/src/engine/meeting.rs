//! How two endpoints on one host come to share memory, with no file.
//!
//! Each listens on an abstract Unix socket that is named after its address. That reaches as far as
//! the network namespace, so a peer is local if it answers there. The lower address makes the
//! memory and passes it on; the higher knocks to ask for it.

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
use super::{Name, VERSION};
use crate::error::{Errno, Result};

const LAYOUT: Layout = Layout::new(256 << 10);
const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);
/// How many callers can be between connecting and speaking. Others wait in the kernel's queue.
const CALLERS: usize = 32;

/// New memory for a channel.
pub(super) fn create() -> Result<Mapping> {
    Ok(Mapping::memfd(LAYOUT.region_size())?)
}

/// The memory that a peer has passed, which must not be able to shrink under this side.
pub(super) fn accept(memory: OwnedFd) -> Result<Mapping> {
    Errno::INVAL.unless(rustix::fs::fcntl_get_seals(&memory)?.contains(SealFlags::SHRINK))?;
    Ok(Mapping::from_fd(memory, 0, LAYOUT.region_size(), MemoryKind::Normal)?)
}

pub(super) fn channel(memory: Mapping, side: Side) -> Result<Local> {
    Ok(Channel::new(memory, Config::new(side, LAYOUT).polling())?.into_inner())
}

fn socket(name: Name) -> Result<(OwnedFd, SocketAddrUnix)> {
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)?;
    Ok((socket, SocketAddrUnix::new_abstract_name(format!("lapwing/{VERSION}/{name}").as_bytes())?))
}

/// An abstract socket has no permissions, so each side checks the other's user.
fn is_ours(socket: &OwnedFd) -> bool {
    net::sockopt::socket_peercred(socket).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

/// A connection to a local peer, for one message and its answer.
pub(super) struct Call(OwnedFd);

impl Call {
    /// `None` if no endpoint of this user listens at `name`.
    pub(super) fn dial(name: Name) -> Result<Option<Self>> {
        let (socket, address) = socket(name)?;
        match net::connect(&socket, &address) {
            Err(Raw::CONNREFUSED) => Ok(None),
            result => Ok(result.map(|()| is_ours(&socket).then_some(Self(socket)))?),
        }
    }

    /// Says who is calling. Without `memory`, that is a knock.
    pub(super) fn tell(&self, caller: Name, memory: Option<&Mapping>) -> Result {
        let fds: Option<[BorrowedFd<'_>; 1]> = memory.map(|memory| [memory.as_fd()]);
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if let Some(fds) = &fds {
            control.push(SendAncillaryMessage::ScmRights(fds));
        }
        let text = caller.to_string();
        net::sendmsg(&self.0, &[IoSlice::new(text.as_bytes())], &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// Tells the caller that its memory is in use. To refuse, drop the call.
    pub(super) fn agree(self) {
        // One that has only knocked is gone by now.
        let _ = net::send(&self.0, &[1], SendFlags::NOSIGNAL);
    }

    /// Whether the peer has agreed, once that is known.
    pub(super) fn answer(&self) -> Option<bool> {
        match net::recv(&self.0, &mut [0], RecvFlags::empty()) {
            Err(Raw::AGAIN) => None,
            result => Some(result.is_ok_and(|(len, _)| len == 1)),
        }
    }
}

pub(super) struct Listener {
    socket: OwnedFd,
    callers: Vec<OwnedFd>,
}

impl Listener {
    pub(super) fn new(name: Name) -> Result<Self> {
        let (socket, address) = socket(name)?;
        net::bind(&socket, &address)?;
        net::listen(&socket, libc::SOMAXCONN)?;
        Ok(Self { socket, callers: Vec::new() })
    }

    /// Takes the calls that have come: who made each, and any memory that it passed.
    pub(super) fn answer(&mut self) -> Vec<(Call, Name, Option<OwnedFd>)> {
        let accepted = std::iter::from_fn(|| net::accept_with(&self.socket, FLAGS).ok());
        self.callers.extend(accepted.take(CALLERS - self.callers.len()).filter(is_ours));
        let mut calls = Vec::new();
        for caller in std::mem::take(&mut self.callers) {
            match hear(&caller) {
                Ok(Some((name, memory))) => calls.push((Call(caller), name, memory)),
                Err(Raw::AGAIN) => self.callers.push(caller),
                _ => {}
            }
        }
        calls
    }
}

fn hear(caller: &OwnedFd) -> rustix::io::Result<Option<(Name, Option<OwnedFd>)>> {
    let (mut text, mut space) =
        ([0; 32], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let parts = &mut [IoSliceMut::new(&mut text)];
    let len = net::recvmsg(caller, parts, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
    let memory = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    let name = str::from_utf8(&text[..len]).ok().and_then(|text| text.parse().ok());
    Ok(name.map(|name| (name, memory)))
}
