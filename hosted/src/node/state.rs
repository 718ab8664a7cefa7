//! What a node holds, and the one loop in which all its calls wait.

use std::mem::ManuallyDrop;
use std::time::Duration;

use lapwing::Error::{NotConnected, Unread, WouldBlock};
use lapwing::domain::{Domain, Endpoint, Event};
use lapwing::link::Shm;
use lapwing::port::Buffer;

use super::burst::Burst;
use super::partial::{Unfinished, Unsent};
use crate::clock::now;
use crate::delivery::Standstill;
use crate::fork::Origin;
use crate::wait::{SPINS_PER_POLL, Wait};
use crate::{Error, Futex, HostedLink, Mapping, WaitSet};

/// A [`Domain`] with calls that wait: they poll it, spin briefly, and then sleep.
///
/// Its endpoints are [paused](Domain::pause), so messages wait for [`recv`](Self::recv).
/// [The crate](crate) has an example.
///
/// Dropping a node [closes](Self::close) it: that waits until what it has accepted is delivered, and
/// gives up after [five seconds](Self::set_drop_timeout) without progress. With nothing to deliver, it takes no time on shared
/// memory, and at most 200 ms on a wire.
///
/// # Between calls
///
/// A node has no thread, so nothing moves between its calls: no lost packet is repeated, and no
/// peer's get is answered. A program that is away for long can [flush](Self::flush) first, or use a
/// [`Progress`](crate::Progress) thread instead.
///
/// # Errors
///
/// | Error | Meaning |
/// |---|---|
/// | [`TimedOut`](Error::TimedOut) | The [time limit](Self::set_timeout) passed. Nothing is lost or half done, so the call can be repeated |
/// | [`Transport`](Error::Transport) with [`Unread`] | The call cannot end until messages that fill the link are read, here or at the peer |
/// | Another `Transport` | An [error of the domain](lapwing::domain#errors). Retrying any call lets a restarted or new peer connect |
/// | [`Io`](Error::Io) | Such an error, with [details](HostedLink::explain) like a device's name |
#[derive(Debug)]
pub struct Node<'a, L: HostedLink = Shm<Mapping, Futex>, B = &'static mut [u8]> {
    /// Dropped by hand, because [`into_inner`](Self::into_inner) takes it out.
    pub(super) domain: ManuallyDrop<Domain<'a, L, B>>,
    pub(super) owns_domain: bool,
    /// Closes the node, unless that has been done. `Drop` cannot name it, as it needs `B: Buffer`.
    pub(super) on_drop: Option<fn(&mut Self)>,
    pub(super) origin: Origin,
    pub(super) set: WaitSet,
    pub(super) timeout: Option<Duration>,
    pub(super) drop_timeout: Duration,
    /// The endpoints that [`create`](Self::create) has made, at most one for each lane.
    pub(super) endpoints: Vec<Endpoint>,
    pub(super) unsent: Unsent,
    pub(super) unfinished: Unfinished,
    pub(super) sending: Burst,
    pub(super) receiving: Burst,
    /// The tick of the coarse clock in which a send last polled.
    pub(super) polled_at: Duration,
    pub(super) idle_peers: Vec<IdlePeer>,
    /// How many messages had been received when a `recv` last found none.
    pub(super) caught_up: u64,
    /// The last `recv` found a frame waiting, so the next need not look before it takes one.
    pub(super) is_behind: bool,
}

/// A peer that a send has timed out waiting for. Later sends do not repeat that wait until it reads.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct IdlePeer {
    pub(super) lane: usize,
    /// How many frames it had taken.
    pub(super) confirmed: u64,
}

impl<'a, L: HostedLink, B: Buffer> Node<'a, L, B> {
    /// Polls the domain once, without waiting.
    pub fn poll(&mut self, handler: impl FnMut(&mut Domain<'a, L, B>, Event)) {
        self.origin.adopt();
        self.domain.poll(now(), handler);
        if !self.unsent.is_empty() {
            self.unsent.send(&mut self.domain);
        }
    }

    /// Polls with `handler` until `attempt` says neither "would block" nor "not connected".
    ///
    /// This makes any call of the domain wait.
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    #[inline(never)]
    pub fn until<R>(
        &mut self,
        handler: impl FnMut(&mut Domain<'a, L, B>, Event),
        mut attempt: impl FnMut(&mut Domain<'a, L, B>) -> Result<R, lapwing::Error>,
    ) -> Result<R, Error> {
        self.wait_for(&mut self.begin_wait(), handler, |node, _| attempt(&mut node.domain))
    }

    #[inline]
    pub(super) fn begin_wait(&self) -> Wait {
        Wait::new(self.timeout, L::PAUSE, SPINS_PER_POLL)
    }

    /// Polls and pauses until `attempt` says neither "would block" nor "not connected".
    #[inline]
    pub(super) fn wait_for<R>(
        &mut self,
        wait: &mut Wait,
        mut handler: impl FnMut(&mut Domain<'a, L, B>, Event),
        mut attempt: impl FnMut(&mut Self, &mut Wait) -> Result<R, lapwing::Error>,
    ) -> Result<R, Error> {
        self.origin.adopt();
        loop {
            let deadline = self.domain.poll(wait.now(), &mut handler);
            if !self.unsent.is_empty() && self.unsent.send(&mut self.domain) {
                wait.resume_spinning();
            }
            match attempt(self, wait) {
                Err(WouldBlock | NotConnected) => {}
                result => return result.map_err(|error| self.explain(error)),
            }
            self.pause(wait, deadline)?;
        }
    }

    fn pause(&mut self, wait: &mut Wait, deadline: Option<Duration>) -> Result<(), Error> {
        if !wait.is_spinning() {
            self.set.follow(self.domain.link());
        }
        wait.pause(&mut self.set, deadline, |waker| self.domain.arm(waker))
    }

    /// Whether nothing has moved for `timeout`. If not, the wait wakes when that time has passed.
    pub(super) fn has_stood_still(
        &self,
        timeout: Duration,
        wait: &mut Wait,
        standstill: &mut Standstill,
    ) -> bool {
        if wait.is_spinning() {
            return false;
        }
        let end = standstill.since(&self.domain, wait.now()).saturating_add(timeout);
        wait.wake_at(end);
        wait.now() >= end
    }

    /// Turns "would block" into [`Unread`] if waiting for the endpoint would not help.
    pub(super) fn unless_stalled<R>(
        &self,
        endpoint: Endpoint,
        wait: &Wait,
        result: Result<R, lapwing::Error>,
    ) -> Result<R, lapwing::Error> {
        let is_stalled = || !wait.is_spinning() && self.domain.stalled().any(|it| it == endpoint);
        match result {
            Err(WouldBlock) if is_stalled() => Err(Unread),
            result => result,
        }
    }

    /// Returns the error for a call that has failed at once, after a poll for the next peer's sake.
    #[cold]
    #[inline(never)]
    pub(super) fn fail(&mut self, error: lapwing::Error) -> Error {
        let error = self.explain(error);
        self.poll(Domain::hold);
        error
    }

    #[cold]
    #[inline(never)]
    fn explain(&self, error: lapwing::Error) -> Error {
        self.domain.link().explain(error)
    }
}
