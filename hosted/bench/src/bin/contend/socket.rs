//! A pair of Unix sockets, between two processes.

use std::os::fd::OwnedFd;

use anyhow::Result;
use lapwing_bench::{CAPACITY, End, Sample, Trial, pair, run_side};
use rustix::io::{self, Errno};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair, sockopt};

struct Socket<'a>(&'a OwnedFd);

impl End for Socket<'_> {
    /// A long piece, as a system call is dear. It fits the smallest usual socket buffer.
    fn piece(&self) -> usize {
        64 << 10
    }

    fn send(&mut self, mut piece: &[u8]) -> Result<()> {
        while !piece.is_empty() {
            piece = &piece[retry(|| io::write(self.0, piece))?..];
        }
        Ok(())
    }

    fn recv(&mut self, sink: &mut [u8]) -> Result<usize> {
        Ok(retry(|| io::read(self.0, &mut *sink))?)
    }
}

fn retry(mut call: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    loop {
        match call() {
            Err(Errno::AGAIN | Errno::INTR) => {}
            result => return result,
        }
    }
}

pub(crate) fn run(trial: Trial, kind: SocketType, flags: SocketFlags) -> Result<Sample> {
    let sockets: [OwnedFd; 2] = socketpair(AddressFamily::UNIX, kind, flags, None)?.into();
    for socket in &sockets {
        // As much as a ring holds, or as the system allows.
        sockopt::set_socket_send_buffer_size(socket, CAPACITY)?;
    }
    pair::processes(|worker| run_side(worker, trial, Socket(&sockets[worker.side as usize])))
}
