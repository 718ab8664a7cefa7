//! The parts of long messages that a node keeps on the heap between calls.
//!
//! A call that has to return in the middle of a message leaves the unsent end, or the received start,
//! here. Each endpoint has at most one of each. The domain knows that the message is open, so it
//! keeps later sends behind it, and reports its loss with the epoch.

use std::collections::TryReserveError;

use lapwing::Error;
use lapwing::domain::{Domain, Endpoint};
use lapwing::link::Link;
use lapwing::port::Buffer;

/// The unsent ends of messages that have been accepted.
#[derive(Debug, Default)]
pub(super) struct Unsent(Vec<Tail>);

struct Tail {
    endpoint: Endpoint,
    tag: u16,
    /// The length of the whole message, and how much of that has been sent.
    total: usize,
    sent: usize,
    /// The last bytes of the message, which include all that are unsent.
    bytes: Vec<u8>,
}

impl Unsent {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, endpoint: Endpoint) -> bool {
        self.endpoints().any(|other| other == endpoint)
    }

    pub(super) fn endpoints(&self) -> impl Iterator<Item = Endpoint> {
        self.0.iter().map(|tail| tail.endpoint)
    }

    /// Copies what follows the `sent` bytes of `message`.
    pub(super) fn keep(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        message: &[u8],
        sent: usize,
    ) -> Result<(), TryReserveError> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(message.len() - sent)?;
        bytes.extend_from_slice(&message[sent..]);
        self.0.push(Tail { endpoint, tag, total: message.len(), sent, bytes });
        Ok(())
    }

    /// Sends as much as there is room for, and drops what has lost its epoch. Returns whether any
    /// bytes have gone.
    #[cold]
    pub(super) fn send<L: Link, B: Buffer>(&mut self, domain: &mut Domain<'_, L, B>) -> bool {
        let mut has_progressed = false;
        self.0.retain_mut(|tail| {
            let rest = &tail.bytes[tail.bytes.len() - (tail.total - tail.sent)..];
            match domain.send_part(tail.endpoint, tail.tag, tail.total, tail.sent, rest) {
                Ok(len) => {
                    has_progressed = true;
                    tail.sent += len;
                    tail.sent < tail.total
                }
                Err(Error::WouldBlock) => true,
                Err(_) => {
                    domain.abandon_parts(tail.endpoint);
                    false
                }
            }
        });
        has_progressed
    }
}

/// The starts of messages whose ends have yet to come.
#[derive(Debug, Default)]
pub(super) struct Unfinished(Vec<Head>);

struct Head {
    endpoint: Endpoint,
    bytes: Vec<u8>,
}

impl Unfinished {
    /// Takes the bytes that are kept for `endpoint`, which may be of an epoch that has ended.
    pub(super) fn take(&mut self, endpoint: Endpoint) -> Vec<u8> {
        let index = self.0.iter().position(|head| head.endpoint.lane() == endpoint.lane());
        let head = index.map(|index| self.0.swap_remove(index));
        head.filter(|head| head.endpoint == endpoint).map_or_else(Vec::new, |head| head.bytes)
    }

    pub(super) fn keep(&mut self, endpoint: Endpoint, bytes: Vec<u8>) {
        self.0.push(Head { endpoint, bytes });
    }
}

// The bytes may be gigabytes.
impl std::fmt::Debug for Tail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} has sent {} of {} bytes", self.endpoint, self.sent, self.total)
    }
}

impl std::fmt::Debug for Head {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} has received {} bytes", self.endpoint, self.bytes.len())
    }
}
