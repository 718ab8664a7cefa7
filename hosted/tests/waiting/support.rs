//! What the tests of waiting share.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use lapwing::channel::{self, Layout, Side};
use lapwing::domain::{Config, Domain, Endpoint, Storage};
use lapwing::scb;
use lapwing_hosted::{Channel, Error, HostedLink, Mapping, Node};
use rustix::time::{ClockId, clock_gettime};

pub(crate) const LIMIT: Duration = Duration::from_secs(60);
pub(crate) const MS: Duration = Duration::from_millis(1);
pub(crate) const LAYOUT: Layout = Layout::new(4096);

pub(crate) fn region() -> Mapping {
    Mapping::memfd(LAYOUT.region_size()).unwrap()
}

pub(crate) fn channel(memory: &Mapping, side: Side) -> Channel {
    let mut channel = Channel::new(memory.clone(), channel::Config::new(side, LAYOUT)).unwrap();
    channel.set_timeout(Some(LIMIT));
    channel
}

/// A node with default storage and a time limit, and the endpoint of its only lane.
pub(crate) fn node<L: HostedLink>(link: L) -> (Node<'static, L>, Endpoint) {
    let storage: &Storage = Box::leak(Box::new(Storage::new()));
    let mut node = Node::new(storage.take(link, Config::DEFAULT).unwrap());
    node.set_timeout(Some(LIMIT));
    let endpoint = node.create(0).unwrap();
    (node, endpoint)
}

/// A node with two lanes, and their endpoints.
pub(crate) fn hub<L: HostedLink>(link: L) -> (Node<'static, L>, [Endpoint; 2]) {
    const POOL: scb::Config = Config::DEFAULT.pool();
    type Hub = Storage<&'static mut [u8], 2, { POOL.scbs() }, { POOL.arena_size() }>;
    let storage: &Hub = Box::leak(Box::new(Storage::new()));
    let mut node = Node::new(storage.take(link, Config::DEFAULT).unwrap());
    node.set_timeout(Some(LIMIT));
    let endpoints = [0, 1].map(|lane| node.create(lane).unwrap());
    (node, endpoints)
}

/// Runs `test` on a thread, and fails if it does not end in time.
pub(crate) fn within_limit(test: impl FnOnce() + Send + 'static) {
    let (done, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _done = done;
        test();
    });
    assert_eq!(ended.recv_timeout(2 * LIMIT), Err(mpsc::RecvTimeoutError::Disconnected));
    thread.join().unwrap();
}

/// Repeats `call` until it succeeds, as a program that ignores errors would.
pub(crate) fn retry<T>(mut call: impl FnMut() -> Result<T, Error>) -> T {
    let start = Instant::now();
    loop {
        match call() {
            Ok(value) => return value,
            Err(error) => assert!(start.elapsed() < LIMIT, "still failing: {error}"),
        }
        thread::sleep(MS);
    }
}

/// What a thread has spent, on a wait or since it began.
pub(crate) struct Effort {
    pub(crate) cpu: Duration,
    pub(crate) sleeps: u32,
}

impl Effort {
    pub(crate) fn of(action: impl FnOnce()) -> Self {
        let before = Self::so_far();
        action();
        let after = Self::so_far();
        Self { cpu: after.cpu - before.cpu, sleeps: after.sleeps - before.sleeps }
    }

    fn so_far() -> Self {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        let cpu = clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap();
        Self { cpu, sleeps: count.unwrap().trim().parse().unwrap() }
    }
}

/// Has `node` wait a second for a message that does not come.
pub(crate) fn idle_second(node: &mut Node<'_, impl HostedLink>, endpoint: Endpoint) -> Effort {
    node.set_timeout(Some(1000 * MS));
    let wait = || assert!(matches!(node.recv(endpoint, &mut [0; 8]), Err(Error::TimedOut)));
    let effort = Effort::of(wait);
    node.set_timeout(Some(LIMIT));
    effort
}

/// Checks that a node sleeps through an idle second: it neither spins nor polls every 20 ms.
pub(crate) fn assert_sleeps(node: &mut Node<'_, impl HostedLink>, endpoint: Endpoint) {
    let Effort { cpu, sleeps } = idle_second(node, endpoint);
    assert!(cpu < 100 * MS && (1..35).contains(&sleeps), "{sleeps} sleeps took {cpu:?}");
}

/// Sends `count` messages, each after the peer has had time to fall asleep, and checks the echoes.
pub(crate) fn ask(node: &mut Node<'_, impl HostedLink>, endpoint: Endpoint, count: u16) {
    for tag in 0..count {
        thread::sleep(5 * MS);
        node.send(endpoint, tag, b"ping").unwrap();
        assert_eq!(node.recv(endpoint, &mut [0; 8]).unwrap(), (tag, 4));
    }
}

/// Sends `count` messages back.
pub(crate) fn echo(node: &mut Node<'_, impl HostedLink>, endpoint: Endpoint, count: u16) {
    let mut buffer = [0; 8];
    for _ in 0..count {
        let (tag, len) = node.recv(endpoint, &mut buffer).unwrap();
        node.send(endpoint, tag, &buffer[..len]).unwrap();
    }
}

/// Has one node ask and the other answer.
pub(crate) fn talk<L: HostedLink, M: HostedLink>(
    (asker, to_answerer): &mut (Node<'static, L>, Endpoint),
    (answerer, to_asker): &mut (Node<'static, M>, Endpoint),
) where
    Node<'static, L>: Send,
{
    thread::scope(|scope| {
        scope.spawn(|| ask(asker, *to_answerer, 5));
        echo(answerer, *to_asker, 5);
    });
}

/// The payload of the message with this tag.
pub(crate) fn bytes(tag: u16, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(tag.into()).fill(&mut bytes);
    bytes
}

/// Receives the next message, and checks it.
pub(crate) fn expect(node: &mut Node<'_, impl HostedLink>, peer: Endpoint, tag: u16, len: usize) {
    let mut buffer = vec![0; len];
    assert_eq!(node.recv(peer, &mut buffer).unwrap(), (tag, len));
    assert!(buffer == bytes(tag, len), "message {tag} is damaged");
}

/// Polls two nodes in turn until they are connected.
pub(crate) fn connect<L: HostedLink>(ends: &mut [(Node<'static, L>, Endpoint); 2]) {
    retry(|| {
        ends.iter_mut().for_each(|(node, _)| node.poll(Domain::hold));
        Ok(ends.iter_mut().try_for_each(|(node, peer)| node.get_mut().status(*peer))?)
    });
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls only when woken, so a lost wake-up fails the test.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let start = Instant::now();
        thread::park_timeout(LIMIT);
        assert!(start.elapsed() < LIMIT, "never woken");
    }
}
