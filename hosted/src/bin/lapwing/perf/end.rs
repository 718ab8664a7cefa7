//! The layers that can be measured, behind the few calls that the tests need.

use std::ops::DerefMut;
use std::time::Duration;

use anyhow::{Result, bail};
use lapwing::bat::Key;
use lapwing::domain::{Completion, Domain, Endpoint, Task};
use lapwing::link::Shm;
use lapwing::port::Buffer;
use lapwing_hosted::fake::{NicLink, NicPort};
use lapwing_hosted::{Channel, Error, Futex, HostedLink, Mapping, Node};

use super::access;
use super::job::Job;
use crate::bulk::{Bulk, Part};

/// One process's end of a connection.
pub(super) trait End {
    /// A longer message goes in pieces, so that the receiver copies one while the next is written.
    const FRAGMENT: usize = 16 << 10;

    fn send(&mut self, tag: u16, payload: &[u8]) -> Result<(), Error>;

    /// Returns the tag and the length.
    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize), Error>;

    /// Whether the peer is known to have died.
    fn peer_is_gone(&mut self) -> bool {
        false
    }

    /// Plays one part in a job of puts or gets.
    fn access(&mut self, _job: Job, _leads: bool) -> Result<Duration> {
        bail!("a ring has no put or get")
    }
}

/// An end that is a domain's endpoint.
pub(super) trait OneSided: End {
    type Link: HostedLink;
    type Buffer: Buffer + DerefMut;

    fn parts(&mut self) -> (&mut Domain<'static, Self::Link, Self::Buffer>, Endpoint);

    /// Zeroed memory, of the kind that the link moves fastest.
    fn alloc(&self, len: usize) -> Result<Self::Buffer, Error>;

    /// Waits for the end of a put or get.
    fn completion(&mut self) -> Result<Completion<Self::Buffer>, Error>;

    fn deregister(&mut self, key: Key) -> Result<Self::Buffer, Error>;
}

impl End for Channel {
    #[inline(always)]
    fn send(&mut self, tag: u16, payload: &[u8]) -> Result<(), Error> {
        self.send(tag.into(), payload)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize), Error> {
        self.recv(buffer).map(|(tag, len)| (tag as u16, len))
    }

    fn peer_is_gone(&mut self) -> bool {
        Channel::peer_is_gone(self).unwrap_or(false)
    }
}

/// An endpoint whose link moves any memory equally fast.
pub(super) struct HeapEnd<L: HostedLink> {
    pub(super) node: Node<'static, L, Vec<u8>>,
    pub(super) endpoint: Endpoint,
    /// The region that both processes map, with `--mapped`.
    pub(super) region: Option<&'static Mapping>,
}

pub(super) type ShmEnd = HeapEnd<Shm<Mapping, Futex>>;

impl End for ShmEnd {
    #[inline(always)]
    fn send(&mut self, tag: u16, payload: &[u8]) -> Result<(), Error> {
        self.node.send(self.endpoint, tag, payload)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize), Error> {
        self.node.recv(self.endpoint, buffer)
    }

    fn peer_is_gone(&mut self) -> bool {
        self.node.peer_is_gone(self.endpoint)
    }

    fn access(&mut self, job: Job, leads: bool) -> Result<Duration> {
        match self.region.filter(|_| !leads) {
            Some(region) => access::share(self, job.size, region).map(|()| Duration::ZERO),
            None => access::play(self, job, leads),
        }
    }
}

impl<L: HostedLink> OneSided for HeapEnd<L>
where
    Self: End,
{
    type Link = L;
    type Buffer = Vec<u8>;

    fn parts(&mut self) -> (&mut Domain<'static, Self::Link, Vec<u8>>, Endpoint) {
        (self.node.get_mut(), self.endpoint)
    }

    fn alloc(&self, len: usize) -> Result<Vec<u8>, Error> {
        Ok(vec![0; len])
    }

    fn completion(&mut self) -> Result<Completion<Vec<u8>>, Error> {
        self.node.get_mut().completion().map_or_else(|| self.node.completion(), Ok)
    }

    fn deregister(&mut self, key: Key) -> Result<Vec<u8>, Error> {
        self.node.deregister(key)
    }
}

pub(super) struct NicEnd {
    pub(super) node: Node<'static, NicLink, Part>,
    pub(super) endpoint: Endpoint,
    pub(super) port: NicPort,
    pub(super) bulk: Bulk,
}

impl End for NicEnd {
    const FRAGMENT: usize = 256 << 10;

    fn send(&mut self, tag: u16, payload: &[u8]) -> Result<(), Error> {
        self.bulk.send(&mut self.node, self.endpoint, tag, payload)
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize), Error> {
        self.bulk.recv(&mut self.node, self.endpoint, buffer)
    }

    fn peer_is_gone(&mut self) -> bool {
        self.node.peer_is_gone(self.endpoint)
    }

    fn access(&mut self, job: Job, leads: bool) -> Result<Duration> {
        access::play(self, job, leads)
    }
}

impl OneSided for NicEnd {
    type Link = NicLink;
    type Buffer = Part;

    fn parts(&mut self) -> (&mut Domain<'static, NicLink, Part>, Endpoint) {
        (self.node.get_mut(), self.endpoint)
    }

    #[expect(unsafe_code)]
    fn alloc(&self, len: usize) -> Result<Part, Error> {
        // SAFETY: only the NIC and its links use the board.
        unsafe { self.port.alloc(len) }.map(Part::from)
    }

    /// It never sleeps, as the device would have to leave its copying to wake it.
    fn completion(&mut self) -> Result<Completion<Part>, Error> {
        let mut has_polled = false;
        loop {
            match self.node.get_mut().completion() {
                Some(done) if done.task == Task::Send => self.bulk.give_back(done)?,
                Some(done) => return Ok(done),
                None => {
                    if std::mem::replace(&mut has_polled, true) {
                        std::thread::yield_now();
                    }
                    self.node.poll(Domain::hold);
                }
            }
        }
    }

    fn deregister(&mut self, key: Key) -> Result<Part, Error> {
        self.node.deregister(key)
    }
}
