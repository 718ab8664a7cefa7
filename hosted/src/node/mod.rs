//! A domain whose calls wait.
//!
//! A [`Node`] owns the domain, the wait set that it sleeps on, and the parts of long messages that
//! calls have left unfinished. `state` has those, `send`, `receive` and `close` have the calls of
//! each kind, and this file has the rest.
//!
//! # Invariants
//!
//! - Every call that waits does so in [`Node::wait_for`], which also sends the unfinished messages.
//! - Every call that fails has polled, so a program that only retries lets a new peer connect.
//! - An error that is reported once is taken only by a call on its endpoint, which returns it.

mod burst;
mod close;
mod partial;
mod receive;
mod send;
mod state;

use std::mem::ManuallyDrop;
use std::time::Duration;

use lapwing::Error::{Unread, WouldBlock};
use lapwing::bat::Key;
use lapwing::channel::{self, Layout, Side};
use lapwing::domain::{Completion, Config, Domain, Endpoint, Storage};
use lapwing::link::Shm;
use lapwing::port::{Buffer, Window};

use self::burst::Burst;
use self::partial::{Unfinished, Unsent};
pub use self::state::Node;
use crate::delivery::DELIVERY_TIMEOUT;
use crate::fork::Origin;
use crate::{Channel, Error, Futex, HostedLink, Mapping, WaitSet};

impl<'a, B: Buffer> Node<'a, Shm<Mapping, Futex>, B> {
    /// Starts one side of a channel that fills `mapping`, and returns its node and endpoint.
    ///
    /// Its layout is [`Layout::fit`]. For another, as firmware often has, or for other sizes, take
    /// the steps yourself:
    ///
    /// ```
    /// use lapwing::channel::{self, Layout, Side};
    /// use lapwing::{domain, link::Shm};
    /// use lapwing_hosted::{Channel, Mapping, Node};
    ///
    /// static STORAGE: domain::Storage<Vec<u8>> = domain::Storage::new();
    /// let config = channel::Config::new(Side::A, Layout::asymmetric(1024, 14_912).with_line(32));
    /// let channel = Channel::new(Mapping::memfd(16 << 10)?, config)?.into_inner();
    /// let mut node = Node::new(STORAGE.take(Shm::new([channel]), domain::Config::DEFAULT)?);
    /// let firmware = node.create(0)?;
    /// # Ok::<(), lapwing_hosted::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of [`Channel::new`] and [`Storage::take`].
    pub fn shm(
        storage: &'a Storage<B>,
        mapping: Mapping,
        side: Side,
    ) -> Result<(Self, Endpoint), Error> {
        let config = channel::Config::new(side, Layout::fit(mapping.size()));
        let link = Shm::new([Channel::new(mapping, config)?.into_inner()]);
        let mut node = Self::new(storage.take(link, Config::DEFAULT)?);
        node.create(0).map(|endpoint| (node, endpoint))
    }
}

impl<'a, L: HostedLink, B: Buffer> Node<'a, L, B> {
    /// Makes a node of `domain`.
    pub fn new(domain: Domain<'a, L, B>) -> Self {
        let mut set = WaitSet::new();
        set.follow(domain.link());
        let lanes = domain.link().lanes();
        Self {
            endpoints: Vec::with_capacity(lanes),
            domain: ManuallyDrop::new(domain),
            owns_domain: true,
            on_drop: Some(Self::shut_down_on_drop),
            origin: Origin::new(),
            set,
            timeout: None,
            drop_timeout: DELIVERY_TIMEOUT,
            unsent: Unsent::default(),
            unfinished: Unfinished::default(),
            sending: Burst::default(),
            receiving: Burst::default(),
            polled_at: Duration::ZERO,
            idle_peers: Vec::with_capacity(lanes),
            caught_up: 0,
            is_behind: false,
        }
    }

    /// Limits how long each call waits. With `None`, the default, it waits for ever.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// Returns the domain, whose calls never wait.
    pub fn get_mut(&mut self) -> &mut Domain<'a, L, B> {
        &mut self.domain
    }

    /// [Creates](Domain::create) a paused endpoint.
    ///
    /// # Errors
    /// The lane does not exist, or is in use.
    pub fn create(&mut self, lane: usize) -> Result<Endpoint, Error> {
        let endpoint = self.domain.create(lane)?;
        self.domain.pause(endpoint)?;
        self.endpoints.retain(|old| old.lane() != lane);
        self.endpoints.push(endpoint);
        Ok(endpoint)
    }

    /// Waits until the endpoint is connected, as every other call does when it has to.
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    pub fn connect(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        self.until(Domain::hold, |domain| domain.status(endpoint))
    }

    /// Waits until the peer has [taken](Domain::flush) everything sent.
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    pub fn flush(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        let mut flush = None;
        self.wait_for(&mut self.begin_wait(), Domain::hold, |node, wait| {
            let begun = flush.map_or_else(|| node.domain.flush(endpoint), Ok)?;
            let result = node.domain.flushed(flush.insert(begun));
            node.unless_stalled(endpoint, wait, result)
        })
    }

    /// Waits for the next [completion](Domain::completion).
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    pub fn completion(&mut self) -> Result<Completion<B>, Error> {
        self.wait_for(&mut self.begin_wait(), Domain::hold, |node, wait| {
            let completion = node.domain.completion();
            completion.ok_or_else(|| {
                let is_stalled = !wait.is_spinning() && node.domain.stalled().next().is_some();
                if is_stalled { Unread } else { WouldBlock }
            })
        })
    }

    /// [Withdraws](Domain::deregister) a key, and waits for its buffer.
    ///
    /// # Errors
    /// See [`Node`](Node#errors). After a timeout the key is withdrawn, and the call can be
    /// repeated.
    pub fn deregister(&mut self, key: Key) -> Result<B, Error> {
        self.until(Domain::hold, |domain| domain.deregister(key))
    }

    /// Returns whether the peer's process, or the device between, is known to have ended.
    pub fn peer_is_gone(&mut self, endpoint: Endpoint) -> bool {
        self.domain.peer_is_gone(endpoint) == Some(true)
    }
}
