//! A domain on the mock link, with a clock that the test moves.

use core::ops::{Deref, DerefMut};
use core::task::Waker;

use super::*;
use crate::domain::{Completion, Domain, Storage};

pub(super) type TestDomain = Domain<'static, MockLink, Bytes>;
pub(super) type TestStorage<const REGIONS: usize> =
    Storage<Bytes, 10, { POOL.scbs() }, { POOL.arena_size() }, REGIONS>;

/// The time from one health check to the next.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// A domain, to which it derefs, and its caller's time.
pub(super) struct Rig {
    pub domain: TestDomain,
    pub now: Duration,
    /// What the last poll returned.
    pub deadline: Option<Duration>,
}

impl Rig {
    /// Builds a domain that has room for four regions, and no endpoint.
    pub(super) fn new(link: MockLink, config: Config) -> Self {
        Self::from(leak(TestStorage::<4>::new()).take(link, config).unwrap())
    }

    /// Returns a quiet domain with a connected endpoint on its one lane.
    pub(super) fn connected() -> (Self, Endpoint) {
        Self::new(MockLink::new(1), CONFIG).connect()
    }

    /// Like `connected`, but the endpoint is paused.
    pub(super) fn paused() -> (Self, Endpoint) {
        let (mut rig, peer) = Self::connected();
        rig.pause(peer).unwrap();
        (rig, peer)
    }

    /// Like `connected`, but the link has a DMA device.
    pub(super) fn with_device() -> (Self, Endpoint) {
        Self::new(MockLink::with_device(), CONFIG).connect()
    }

    /// Creates and connects the endpoint of lane 0.
    pub(super) fn connect(mut self) -> (Self, Endpoint) {
        let peer = self.create(0).unwrap();
        assert_eq!(self.settle(), [Event::Connected(peer)]);
        (self, peer)
    }

    /// Returns lane 0 of the link.
    pub(super) fn lane(&mut self) -> &mut MockLane {
        self.link_mut().lane()
    }

    pub(super) fn device(&mut self) -> &mut MockDevice {
        self.link_mut().device()
    }

    /// Polls once with `handler`, and returns the events that it was given.
    pub(super) fn poll_with(
        &mut self,
        handler: &mut dyn FnMut(&mut TestDomain, Event),
    ) -> Vec<Event> {
        let mut events = Vec::new();
        self.deadline = self.domain.poll(self.now, |domain, event| {
            events.push(event);
            handler(domain, event);
        });
        events
    }

    /// Polls once with a handler that takes every event.
    pub(super) fn poll(&mut self) -> Vec<Event> {
        self.poll_with(&mut |_, _| {})
    }

    /// Polls once, and returns whether that has made progress.
    pub(super) fn poll_progresses(&mut self) -> bool {
        self.poll();
        self.has_progressed()
    }

    /// Polls once, and returns the bytes of each message or fragment that the handler was given.
    pub(super) fn poll_and_read(&mut self) -> Vec<Vec<u8>> {
        let mut fragments = Vec::new();
        self.poll_with(&mut |domain, event| {
            if let Event::Message(message) = event {
                let mut bytes = vec![0; message.len];
                domain.read(0, &mut bytes).unwrap();
                fragments.push(bytes);
            }
        });
        fragments
    }

    /// Polls until the domain may sleep, and returns the events. Fails if it never may.
    #[track_caller]
    pub(super) fn settle(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for _ in 0..20 {
            events.extend(self.poll());
            if self.can_sleep() {
                return events;
            }
        }
        panic!("the domain never sleeps");
    }

    /// Lets the time of `count` health checks pass, with a poll for each. Returns the events.
    pub(super) fn run_checks(&mut self, count: usize) -> Vec<Event> {
        let mut events = Vec::new();
        for _ in 0..count {
            self.now += CHECK_INTERVAL;
            events.extend(self.poll());
        }
        events
    }

    pub(super) fn can_sleep(&mut self) -> bool {
        self.arm(Waker::noop())
    }

    pub(super) fn take_completions(&mut self) -> Vec<Completion<Bytes>> {
        core::iter::from_fn(|| self.completion()).take(POOL.scbs() + 1).collect()
    }

    /// Takes every completion, and returns its context and result.
    pub(super) fn results(&mut self) -> Vec<(u64, Result<(), Error>)> {
        self.take_completions().iter().map(|done| (done.context, done.result)).collect()
    }

    /// Receives a message of up to 256 bytes with `recv`, and returns its tag and bytes.
    pub(super) fn recv_vec(&mut self, endpoint: Endpoint) -> Result<(u16, Vec<u8>), Error> {
        let mut buffer = [0; 256];
        let (tag, len) = self.recv(endpoint, &mut buffer)?;
        Ok((tag, buffer[..len].to_vec()))
    }

    /// Registers 64 bytes of the [`pattern`] under [`KEY`], with all rights.
    pub(super) fn register_pattern(&mut self) {
        let rights = Access::READ | Access::WRITE | Access::ATOMIC;
        self.register_at(KEY, Bytes::from(&pattern(64)[..]), rights).unwrap();
    }
}

impl From<TestDomain> for Rig {
    fn from(domain: TestDomain) -> Self {
        Self { domain, now: Duration::ZERO, deadline: None }
    }
}

impl Deref for Rig {
    type Target = TestDomain;

    fn deref(&self) -> &TestDomain {
        &self.domain
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut TestDomain {
        &mut self.domain
    }
}

pub(super) fn disconnected(endpoint: Endpoint, error: Error, confirmed: u64) -> Event {
    Event::Disconnected { endpoint, error, confirmed }
}
