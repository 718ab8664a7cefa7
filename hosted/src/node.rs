//! A domain whose calls wait.

use std::time::Duration;

use lapwing::Error::{NotConnected, WouldBlock};
use lapwing::bat::Key;
use lapwing::channel::{self, Layout, Side};
use lapwing::domain::{Completion, Config, Domain, Endpoint, Event, Storage};
use lapwing::link::Shm;
use lapwing::port::{Buffer, Window};

use crate::clock::now;
use crate::wait::{SPINS_PER_POLL, Wait, let_sender_lead, spin_until};
use crate::{Channel, Error, Futex, HostedLink, Mapping, Pause, WaitSet};

/// A [`Domain`] with calls that wait: they poll it, spin briefly, and then sleep. On a NIC they
/// yield instead of spinning, as the fake device needs a core too.
///
/// Its endpoints are [paused](Domain::pause), so messages wait for [`recv`](Self::recv). Nothing
/// moves between calls; a [`Progress`](crate::Progress) thread changes that. [The crate](crate) has
/// an example.
///
/// # Errors
///
/// Each call gives [`Error::TimedOut`] after the [time limit](Self::set_timeout), having done
/// nothing, or [`Error::Transport`] with an [error of the domain](lapwing::domain#errors).
#[derive(Debug)]
pub struct Node<'a, L: HostedLink = Shm<Mapping, Futex>, B = &'static mut [u8]> {
    domain: Domain<'a, L, B>,
    set: WaitSet,
    timeout: Option<Duration>,
    /// How many messages had been received when a `recv` last found none.
    caught_up: u64,
    /// The last `recv` found a frame waiting, so the next need not look before it takes one.
    is_behind: bool,
}

impl<'a, B: Buffer> Node<'a, Shm<Mapping, Futex>, B> {
    /// The simplest node: one side of a channel that fills `mapping`, and its endpoint.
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
    /// Wraps `domain`.
    pub fn new(domain: Domain<'a, L, B>) -> Self {
        let mut set = WaitSet::new();
        set.follow(domain.link());
        Self { domain, set, timeout: None, caught_up: 0, is_behind: false }
    }

    /// Limits how long each call waits. With `None`, the default, it waits for ever.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.timeout = timeout;
    }

    /// The domain, whose calls never wait.
    pub fn get_mut(&mut self) -> &mut Domain<'a, L, B> {
        &mut self.domain
    }

    /// Gives the domain back.
    pub fn into_inner(self) -> Domain<'a, L, B> {
        self.domain
    }

    /// [Creates](Domain::create) a paused endpoint.
    ///
    /// # Errors
    /// The lane does not exist, or is in use.
    pub fn create(&mut self, lane: usize) -> Result<Endpoint, Error> {
        let endpoint = self.domain.create(lane)?;
        self.domain.pause(endpoint)?;
        Ok(endpoint)
    }

    /// Waits until the endpoint is connected, as every other call does when it has to.
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    pub fn connect(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        self.until(Domain::hold, |domain| domain.status(endpoint))
    }

    /// Waits for room and sends a message. One that is longer than a frame is
    /// [queued](Domain::send), and later calls move it on.
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    #[inline(always)]
    pub fn send(&mut self, endpoint: Endpoint, tag: u16, payload: &[u8]) -> Result<(), Error> {
        match self.domain.try_send(endpoint, tag, payload) {
            Ok(()) => Ok(()),
            Err(error) => self.send_slowly(error, endpoint, tag, payload),
        }
    }

    #[inline(never)]
    fn send_slowly(
        &mut self,
        error: lapwing::Error,
        endpoint: Endpoint,
        tag: u16,
        payload: &[u8],
    ) -> Result<(), Error> {
        match error {
            WouldBlock => {
                self.until(Domain::hold, |domain| domain.try_send(endpoint, tag, payload))
            }
            lapwing::Error::TooBig { .. } => {
                self.until(Domain::hold, |domain| domain.send(endpoint, tag, payload).map(drop))
            }
            error => Err(self.explain(error)),
        }
    }

    /// Waits for a message, [copies](Domain::recv) it, and returns its tag and length.
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    #[inline(always)]
    pub fn recv(&mut self, endpoint: Endpoint, buffer: &mut [u8]) -> Result<(u16, usize), Error> {
        if !self.is_behind {
            self.spin_for_frame(endpoint);
        }
        match self.domain.recv(endpoint, buffer) {
            Ok(message) => Ok(message),
            Err(WouldBlock) => self.recv_slowly(endpoint, buffer),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// A reply is often only a moment away, and a poll would delay seeing it.
    #[inline(always)]
    fn spin_for_frame(&mut self, endpoint: Endpoint) {
        self.is_behind = L::PAUSE != Pause::Spin || self.domain.has_frame(endpoint);
        if !self.is_behind {
            self.domain.acknowledge(endpoint);
            let received = self.domain.statistics().received;
            let_sender_lead(
                received.wrapping_sub(std::mem::replace(&mut self.caught_up, received)),
            );
            spin_until(4 * SPINS_PER_POLL, || self.domain.has_frame(endpoint));
        }
    }

    #[inline(never)]
    fn recv_slowly(
        &mut self,
        endpoint: Endpoint,
        buffer: &mut [u8],
    ) -> Result<(u16, usize), Error> {
        if self.is_behind {
            self.spin_for_frame(endpoint);
        }
        self.until(Domain::hold, move |domain| domain.recv(endpoint, buffer))
    }

    /// Waits until the peer has [taken](Domain::flush) everything sent.
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    pub fn flush(&mut self, endpoint: Endpoint) -> Result<(), Error> {
        let mut flush = self.domain.flush(endpoint).map_err(|error| self.explain(error))?;
        self.until(Domain::hold, |domain| domain.flushed(&mut flush))
    }

    /// Waits for the next [completion](Domain::completion).
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    pub fn completion(&mut self) -> Result<Completion<B>, Error> {
        self.until(Domain::hold, |domain| domain.completion().ok_or(WouldBlock))
    }

    /// [Withdraws](Domain::deregister) a key, and waits for its buffer.
    ///
    /// # Errors
    /// See [`Node`](Node#errors). After a timeout the key is withdrawn, and the call can be
    /// repeated.
    pub fn deregister(&mut self, key: Key) -> Result<B, Error> {
        self.until(Domain::hold, |domain| domain.deregister(key))
    }

    /// Ends every endpoint, and on a wire [lingers](Domain::is_lingering) so that each peer learns
    /// what has been received. Whatever has not been [flushed](Self::flush) may be lost.
    ///
    /// # Errors
    /// [`Error::TimedOut`]. The node is gone all the same.
    pub fn close(mut self) -> Result<(), Error> {
        self.domain.hang_up();
        self.until(
            Domain::hold,
            |domain| if domain.is_lingering() { Err(WouldBlock) } else { Ok(()) },
        )
    }

    /// Whether the peer's process, or the device between, is known to have ended.
    pub fn peer_is_gone(&mut self, endpoint: Endpoint) -> bool {
        self.domain.peer_is_gone(endpoint) == Some(true)
    }

    /// Polls the domain once, without waiting.
    pub fn poll(&mut self, handler: impl FnMut(&mut Domain<'a, L, B>, Event)) {
        self.domain.poll(now(), handler);
    }

    /// Polls with `handler` until `attempt` says neither "would block" nor "not connected".
    ///
    /// This makes any call wait; the ones above are made so.
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    #[inline(never)]
    pub fn until<R>(
        &mut self,
        mut handler: impl FnMut(&mut Domain<'a, L, B>, Event),
        mut attempt: impl FnMut(&mut Domain<'a, L, B>) -> Result<R, lapwing::Error>,
    ) -> Result<R, Error> {
        let mut wait = Wait::new(self.timeout, L::PAUSE, SPINS_PER_POLL);
        loop {
            let deadline = self.domain.poll(wait.now(), &mut handler);
            match attempt(&mut self.domain) {
                Err(WouldBlock | NotConnected) => {}
                result => return result.map_err(|error| self.explain(error)),
            }
            if !wait.is_spinning() {
                self.set.follow(self.domain.link());
            }
            wait.pause(&mut self.set, deadline, |waker| self.domain.arm(waker))?;
        }
    }

    #[cold]
    #[inline(never)]
    fn explain(&self, error: lapwing::Error) -> Error {
        self.domain.link().explain(error)
    }
}
