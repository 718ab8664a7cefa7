//! The baseline latency of UDP: plain datagrams, awaited in the way that a `Node` does.

use std::io;
use std::mem::MaybeUninit;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;

use lapwing_hosted::Error;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;

use super::end::End;

/// How often a `Node` tries to receive before its first sleep, arming included.
const FIRST_TRIES: u32 = 34;
/// How often it tries between two sleeps.
const LATER_TRIES: u32 = 2;
/// The longest wait for a datagram. Nothing is sent again, so a loss would otherwise hang.
const TIMEOUT: Timespec = Timespec { tv_sec: 15, tv_nsec: 0 };

/// An unconnected socket, and its peer.
pub(super) struct Bare {
    socket: UdpSocket,
    peer: SocketAddr,
    epoll: OwnedFd,
}

impl Bare {
    pub(super) fn new(socket: UdpSocket, peer: SocketAddr) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        epoll::add(&epoll, &socket, EventData::new_u64(0), EventFlags::IN | EventFlags::ET)?;
        Ok(Self { socket, peer, epoll })
    }

    fn sleep(&self) -> Result<(), Error> {
        match epoll::wait(&self.epoll, &mut [MaybeUninit::uninit()], Some(&TIMEOUT)) {
            Ok(([], _)) => Err(Error::TimedOut),
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(Error::Io(error.into())),
        }
    }
}

impl End for Bare {
    /// The longest datagram.
    const FRAGMENT: usize = 65_507;

    fn send(&mut self, _: u16, payload: &[u8]) -> Result<(), Error> {
        Ok(self.socket.send_to(payload, self.peer).map(drop)?)
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize), Error> {
        let mut tries = FIRST_TRIES;
        loop {
            for _ in 0..tries {
                match self.socket.recv_from(buffer) {
                    Ok((len, from)) if from == self.peer => return Ok((0, len)),
                    Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error)?,
                    _ => {}
                }
            }
            self.sleep()?;
            tries = LATER_TRIES;
        }
    }
}
