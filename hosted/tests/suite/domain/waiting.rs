//! Nodes, futures, threads and descriptors.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use lapwing::channel::{self, Side};
use lapwing::domain::{Domain, Endpoint, Shared};
use lapwing::port::NoDoorbell;
use lapwing_hosted::conformance::Fabric;
use lapwing_hosted::conformance::rig::{CONFIG, bytes, domain, pair, settle};
use lapwing_hosted::{Error, Events, HostedLink, Node, Progress, WaitSet};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::fabrics::{Datagrams, RING, SharedMemory};
use super::wires::Sockets;

const LIMIT: Duration = Duration::from_secs(60);

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls only when woken, so a lost wake-up fails the test.
fn block_on<F: Future>(future: F) -> F::Output {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let start = Instant::now();
        thread::park_timeout(LIMIT);
        assert!(start.elapsed() < LIMIT, "never woken");
    }
}

fn node<F: Fabric<Link: HostedLink>>(
    fabric: &F,
    number: usize,
) -> (Node<'static, F::Link, Vec<u8>>, Endpoint) {
    let mut node = Node::new(domain(fabric.open(number), CONFIG));
    node.set_timeout(Some(LIMIT));
    let endpoint = node.create(0).unwrap();
    (node, endpoint)
}

fn futures_talk_to_a_blocking_node<F: Fabric<Link: HostedLink + Send + 'static>>()
where
    Domain<'static, F::Link, Vec<u8>>: Send,
{
    let fabric = F::new(1);
    let ((a, to_b), (mut b, to_a)) = (node(&fabric, 0), node(&fabric, 1));
    let shared = Arc::new(Shared::<_, _>::new(a.into_inner()));
    let _progress = Progress::spawn(shared.clone(), Domain::hold).unwrap();
    let len = |tag: u16| usize::from(tag) * 37 % 1500;
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..200).for_each(|tag| {
                _ = block_on(shared.send(to_b, tag, &bytes(tag, len(tag))[..])).unwrap()
            });
            block_on(shared.flush(to_b)).unwrap();
        });
        scope.spawn(|| {
            let mut buffer = [0; 1500];
            for tag in 0..200 {
                // A future that is dropped takes a whole message or none.
                let first = pin!(shared.recv(to_b, &mut buffer))
                    .poll(&mut Context::from_waker(Waker::noop()));
                let received = match first {
                    Poll::Ready(received) => received,
                    Poll::Pending => block_on(shared.recv(to_b, &mut buffer)),
                };
                assert_eq!(received, Ok((tag, len(tag))));
                assert!(buffer[..len(tag)] == bytes(tag, len(tag)));
            }
        });
        let mut buffer = [0; 1500];
        for _ in 0..200 {
            let (tag, len) = b.recv(to_a, &mut buffer).unwrap();
            b.send(to_a, tag, &buffer[..len]).unwrap();
        }
        b.flush(to_a).unwrap();
    });
}

#[test]
fn futures_talk_to_a_blocking_node_over_shared_memory() {
    futures_talk_to_a_blocking_node::<SharedMemory>();
}

#[test]
fn futures_talk_to_a_blocking_node_over_datagrams() {
    futures_talk_to_a_blocking_node::<Datagrams>();
}

#[test]
fn futures_talk_to_a_blocking_node_over_udp() {
    futures_talk_to_a_blocking_node::<Sockets>();
}

#[test]
fn every_waiting_future_hears_of_a_reset() {
    let ((mut a, to_b), (mut b, to_a)) = pair::<SharedMemory>();
    a.domain.pause(to_b).unwrap();
    let shared: Shared<_, _> = Shared::new(a.domain);
    let (mut first, mut second) = ([0], [0]);
    let mut futures = [pin!(shared.recv(to_b, &mut first)), pin!(shared.recv(to_b, &mut second))];
    let mut poll = || {
        futures
            .each_mut()
            .map(|future| future.as_mut().poll(&mut Context::from_waker(Waker::noop())))
    };
    assert_eq!(poll(), [Poll::Pending; 2]);
    b.domain.reset(to_a).unwrap();
    assert!(
        poll().iter().all(|result| matches!(result, Poll::Ready(Err(lapwing::Error::Reset(_)))))
    );
}

#[test]
fn a_node_times_out_and_notices_a_dead_peer() {
    let memory = SharedMemory::new(1);
    let (mut a, to_b) = node(&memory, 0);
    a.set_timeout(Some(Duration::from_millis(1)));
    assert!(matches!(a.connect(to_b), Err(Error::TimedOut)));

    // A killed process loses its lock, and leaves its block open.
    let config = channel::Config::new(Side::B, RING).with_owner(1);
    let lock = lapwing_hosted::Channel::new(memory.0[0].clone(), config).unwrap();
    let mut dead = channel::Channel::new(memory.0[0].clone(), NoDoorbell, config).unwrap();
    assert!((0..5).any(|_| {
        a.poll(Domain::hold);
        dead.poll().is_ok()
    }));
    drop(lock);
    a.set_timeout(Some(LIMIT));
    let lost = a.send(to_b, 0, b"").and_then(|()| a.flush(to_b));
    assert!(matches!(lost, Err(Error::Transport(lapwing::Error::Unreachable))), "{lost:?}");
}

#[test]
fn a_wait_set_hears_each_of_its_links() {
    let ((mut near, _), (mut near_peer, to_near)) = pair::<SharedMemory>();
    let ((mut far, _), (mut far_peer, to_far)) = pair::<Datagrams>();
    let mut set = WaitSet::new();
    set.add(near.domain.link());
    set.add(far.domain.link());
    for turn in 0..2 {
        let deadline = set.now() + LIMIT;
        set.wait(Some(deadline), |waker| {
            assert!(near.domain.arm(waker) && far.domain.arm(waker));
            if turn == 0 {
                near_peer.domain.send(to_near, 0, b"")
            } else {
                far_peer.domain.send(to_far, 0, b"")
            }
            .is_ok()
        });
        assert!(set.now() < deadline);
        for _ in 0..3 {
            near.poll();
            far.poll();
        }
    }
    assert_eq!((near.inbox.len(), far.inbox.len()), (1, 1));
}

#[test]
fn the_descriptor_is_readable_after_a_ring_and_only_then() {
    let ((mut a, _), (mut b, to_a)) = pair::<SharedMemory>();
    let mut set = WaitSet::new();
    set.add(a.domain.link());
    let events = Events::new(set).unwrap();
    let readable = |time: Duration| {
        let timeout = Timespec::try_from(time).unwrap();
        rustix::event::poll(&mut [PollFd::new(&events, PollFlags::IN)], Some(&timeout)) == Ok(1)
    };
    assert!(readable(LIMIT));
    events.clear();
    assert!(a.domain.arm(Waker::noop()) && !readable(Duration::from_millis(50)));
    b.domain.send(to_a, 0, b"").unwrap();
    assert!(readable(LIMIT));
}

#[test]
fn each_task_gets_its_own_buffer_back_from_a_pool_that_is_too_small_for_all() {
    let fabric = SharedMemory::new(1);
    let ((a, to_b), (mut b, _)) = (node(&fabric, 0), node(&fabric, 1));
    let key = b.get_mut().register(bytes(0, 256), lapwing::bat::Access::READ).unwrap();
    let [a, b] = [a, b].map(|node| Arc::new(Shared::<_, _>::new(node.into_inner())));
    let _progress = [&a, &b].map(|shared| Progress::spawn(shared.clone(), Domain::hold).unwrap());
    let fetch = async |task: u64| {
        let get = |domain: &mut Domain<'_, _, _>, to| domain.get(to_b, key.at(task), to, task);
        a.until_with(vec![0; task as usize], get).await.unwrap();
        let done = a.completion_of(task).await.unwrap();
        assert_eq!(done.buffer.unwrap(), bytes(0, 256)[task as usize..][..task as usize]);
    };
    let (fetch, tasks) = (&fetch, CONFIG.pool().scbs() as u64 + 8);
    thread::scope(|scope| {
        (1..tasks).for_each(|task| _ = scope.spawn(move || block_on(fetch(task))))
    });

    let send = |domain: &mut Domain<'_, _, _>, buffer| {
        _ = domain.destroy(to_b, drop);
        domain.send_buffer(to_b, 0, buffer, 0)
    };
    let returned = block_on(a.until_with(vec![7], send)).unwrap_err();
    assert_eq!((returned.error, returned.value), (lapwing::Error::Stale, vec![7]));
}

#[test]
fn taking_one_completion_leaves_the_others_in_order() {
    let ((mut a, to_b), (mut b, _)) = pair::<SharedMemory>();
    for (tag, context) in (0..).zip([1, 2, 3, 2]) {
        a.domain.send_tracked(to_b, tag, b"", context).unwrap();
    }
    settle(&mut a, &mut b);
    assert_eq!([2, 9].map(|of| a.domain.completion_of(of).map(|done| done.tag)), [Some(1), None]);
    assert_eq!(Vec::from_iter(a.completions().iter().map(|done| done.tag)), [0, 2, 3]);
}
