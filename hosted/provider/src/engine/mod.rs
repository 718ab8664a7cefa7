//! What the provider does, in safe Rust but for the lifetimes of memory.
//!
//! Each libfabric endpoint is a Lapwing domain with a lane for each peer. Lapwing queues, fragments
//! and confirms messages, and does the reads and writes. This adds tags, matching, credits for
//! unexpected messages, and the finding of peers.

mod access;
mod calls;
mod connect;
mod domain;
mod endpoint;
mod matching;
mod meeting;
mod memory;
mod progress;
mod protocol;
mod queue;
mod receive;
mod regions;
mod send;
#[cfg(test)]
mod tests;
mod traffic;
mod transport;
mod vector;

pub(crate) use access::Target;
pub(crate) use calls::{Call, INJECT_SIZE, Mode, RX_FLAGS, TX_FLAGS};
pub(crate) use domain::Domain;
pub(crate) use endpoint::{Endpoint, Profile};
pub(crate) use matching::Pattern;
pub(crate) use memory::{IOV_LIMIT, Memory};
pub(crate) use progress::Shared;
pub(crate) use protocol::{Envelope, MAX_MESSAGE, MIN_CREDIT, VERSION};
pub(crate) use queue::{Counts, Entry, Queue, Request};
pub(crate) use transport::{QUEUE_SIZE, REGIONS};
pub(crate) use vector::Vector;

/// The address of an endpoint: that of its UDP socket.
pub(crate) type Name = std::net::SocketAddrV4;
