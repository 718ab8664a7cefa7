//! The futures of a shared domain: cancelling them, waking them, and a driver that panics.

use std::sync::Mutex;
use std::time::Duration;

use lapwing::bat::{Access, Key};
use lapwing::domain::{Completion, Config, Domain, Endpoint, Event, Shared, memory_size};
use lapwing::{Error, scb};
use lapwing_hosted::conformance::Fabric;
use lapwing_hosted::conformance::panics::{panics, unwind};
use lapwing_hosted::conformance::rig::{CONFIG, Party, TestDomain, bytes, pair, pair_on};
use lapwing_hosted::conformance::tasks::{Driver, ManualClock, ManualTask};
use rustix::time::{ClockId, clock_gettime};

use super::fabrics::SharedMemory;

type Link = <SharedMemory as Fabric>::Link;
type SharedDomain = Shared<'static, Link, Vec<u8>>;

/// A shared domain whose peer has a region in which each byte is its own offset.
struct Client {
    shared: &'static SharedDomain,
    driver: Driver<'static, Link>,
    peer: Endpoint,
    key: Key,
}

impl Client {
    fn new() -> Self {
        let ((mut a, peer), (mut b, _)) = pair::<SharedMemory>();
        a.domain.pause(peer).unwrap();
        let key = b.domain.register(bytes(0, 250), Access::READ).unwrap();
        let shared = Box::leak(Box::new(Shared::new(a.domain)));
        Self { driver: Driver::new(shared, b), shared, peer, key }
    }

    /// Starts a get of the byte at `offset`.
    fn get(&mut self, offset: u8, context: u64) {
        let Self { peer, key, .. } = *self;
        let get =
            |domain: &mut TestDomain<_>, to| domain.get(peer, key.at(offset.into()), to, context);
        self.driver.run(self.shared.until_with(vec![0xEE], get)).expect("no SCB is free").unwrap();
    }

    /// Starts a get, begins to wait for it, and gives up.
    fn abandon_get(&mut self, offset: u8, context: u64) {
        self.get(offset, context);
        assert!(ManualTask::new(self.shared.completion_of(context)).run().is_none());
    }

    fn wait_for(&mut self, context: u64) -> Option<(Result<(), Error>, u8)> {
        self.driver.run(self.shared.completion_of(context)).map(|done| summary(done.unwrap()))
    }

    fn wait_for_any(&mut self) -> Option<(Result<(), Error>, u8)> {
        self.driver.run(self.shared.completion()).map(|done| summary(done.unwrap()))
    }
}

fn summary(done: Completion<Vec<u8>>) -> (Result<(), Error>, u8) {
    (done.result, done.buffer.unwrap()[0])
}

#[test]
fn the_completion_of_a_dropped_future_can_still_be_claimed() {
    for has_finished in [false, true] {
        let mut client = Client::new();
        client.abandon_get(1, 7);
        client.abandon_get(2, 8);
        if has_finished {
            client.driver.settle();
        }
        assert_eq!(client.wait_for(8), Some((Ok(()), 2)));
        assert_eq!(client.wait_for_any(), Some((Ok(()), 1)));
        assert_eq!(client.wait_for_any(), None);
    }
}

#[test]
fn an_abandoned_completion_never_answers_a_later_operation() {
    for has_finished in [false, true] {
        let mut client = Client::new();
        client.abandon_get(1, 7);
        if has_finished {
            client.driver.settle();
        }
        client.get(2, 7);
        assert_eq!(client.wait_for(7), Some((Ok(()), 2)));
        assert_eq!(client.wait_for(7), None);
        assert_eq!(
            client.wait_for_any(),
            Some((Err(Error::Cancelled), 1)),
            "its buffer comes back"
        );
    }
}

#[test]
fn a_future_that_is_dropped_before_its_first_poll_abandons_too() {
    let mut client = Client::new();
    client.get(1, 7);
    drop(client.shared.completion_of(7));
    client.get(2, 7);
    assert_eq!(client.wait_for(7), Some((Ok(()), 2)));
}

#[test]
fn a_future_that_is_dropped_while_the_domain_is_locked_abandons_too() {
    let mut client = Client::new();
    client.get(1, 7);
    let future = client.shared.completion_of(7);
    client.shared.try_with(|_| drop(future)).unwrap();
    client.get(2, 7);
    assert_eq!(client.wait_for(7), Some((Ok(()), 2)));
}

#[test]
fn an_operation_that_starts_under_the_same_lock_as_the_drop_gets_no_stale_answer() {
    let mut client = Client::new();
    client.get(1, 7);
    let Client { shared, peer, key, .. } = client;
    let future = shared.completion_of(7);
    shared.try_with(|domain| {
        drop(future);
        domain.get(peer, key.at(2), vec![0xEE], 7).unwrap();
    });
    assert_eq!(client.wait_for(7), Some((Ok(()), 2)));
}

#[test]
fn abandoned_operations_give_up_their_scbs_and_the_reclaimer_gets_their_buffers() {
    static RECLAIMED: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    fn reclaim(done: Completion<Vec<u8>>) {
        RECLAIMED.lock().unwrap().push(summary(done).1);
    }

    for reuses_context in [false, true] {
        let mut client = Client::new();
        client.shared.try_with(|domain| domain.set_reclaimer(&reclaim)).unwrap();
        for offset in 0..200 {
            client.abandon_get(offset, if reuses_context { 0 } else { offset.into() });
        }
        client.driver.settle();
        let mut offsets = std::mem::take(&mut *RECLAIMED.lock().unwrap());
        assert_eq!(offsets.len(), 200 - 63, "only those whose SCB was needed");
        offsets.extend(std::iter::from_fn(|| client.wait_for_any()).map(|(_, offset)| offset));
        assert!(offsets.into_iter().eq(0..200));
    }
}

#[test]
fn a_completion_that_is_wanted_keeps_its_scb_and_dropping_its_future_frees_it() {
    let mut client = Client::new();
    client.abandon_get(0, 0);
    let mut second_wait = ManualTask::new(client.shared.completion_of(0));
    assert!(second_wait.run().is_none());
    (1..63).for_each(|offset| client.get(offset, offset.into()));

    let Client { shared, peer, .. } = client;
    let mut flush = ManualTask::new(shared.until(|domain| domain.flush_tracked(peer, 99)));
    for _ in 0..20 {
        client.driver.settle();
        assert_eq!(flush.run(), None);
    }
    assert!(!client.driver.task.is_woken());
    drop(second_wait);
    assert!(client.driver.task.is_woken());
    client.driver.turn();
    assert_eq!(flush.run(), Some(Ok(())));
}

#[test]
fn a_future_that_finds_the_domain_locked_sleeps_until_it_is_free() {
    let client = Client::new();
    let mut sends = [1, 2].map(|tag| ManualTask::new(client.shared.send(client.peer, tag, b"")));
    client.shared.try_with(|_| {
        // An interrupt's task runs here. If it woke itself, it would keep the core for ever.
        assert!(sends.iter_mut().all(|send| send.run().is_none() && !send.is_woken()));
    });
    assert!(sends.iter_mut().all(|send| matches!(send.run(), Some(Ok(_)))));
}

#[test]
fn a_driver_that_finds_the_domain_locked_sleeps_until_it_is_free() {
    let Client { shared, mut driver, peer, .. } = Client::new();
    driver.settle();
    // This call is refused, so it has no other reason to wake the driver.
    let refused = shared.until(|domain| {
        driver.task.poll();
        assert!(!driver.task.is_woken());
        domain.recv(peer, &mut [])
    });
    assert_eq!(ManualTask::new(refused).run(), None);
    assert!(driver.task.is_woken());
}

#[test]
fn any_number_of_idle_tasks_sleep_and_each_gets_a_message() {
    let Client { shared, mut driver, peer, .. } = Client::new();
    let receive = async || shared.recv(peer, &mut []).await.unwrap().0;
    let mut tasks: Vec<_> = (0..300).map(|_| ManualTask::new(receive())).collect();
    for _ in 0..5 {
        assert!(tasks.iter_mut().all(|task| task.run().is_none()));
        driver.settle();
    }
    assert!(!tasks.iter().any(ManualTask::is_woken));

    // Some leave from the start, the middle and the end of the list.
    let mut index = 0..;
    tasks.retain(|_| index.next().is_some_and(|index| index % 3 != 0 && index != 299));
    let count = tasks.len() as u16;
    let mut tags = Vec::new();
    for tag in 0..count {
        driver.peer.domain.send(peer, tag, b"").unwrap();
        driver.turn();
        tasks.retain_mut(|task| task.run().map(|tag| tags.push(tag)).is_none());
    }
    assert!(tags.into_iter().eq(0..count));
}

#[test]
fn a_task_can_discard_a_message_that_is_too_long_and_go_on() {
    let Client { shared, mut driver, peer, .. } = Client::new();
    let mut discard = ManualTask::new(shared.discard(peer));
    assert_eq!(discard.run(), None);
    for (tag, len) in [(0, 1), (1, 100), (2, 64)] {
        driver.peer.domain.send(peer, tag, &bytes(tag, len)[..]).unwrap();
    }
    driver.settle();
    assert_eq!(discard.run(), Some(Ok(())));
    let mut buffer = [0; 64];
    let result = driver.run(shared.recv(peer, &mut buffer));
    assert_eq!(result, Some(Err(Error::BufferTooSmall { needed: 100 })));
    assert_eq!(driver.run(shared.discard(peer)), Some(Ok(())));
    assert_eq!(driver.run(shared.recv(peer, &mut buffer)), Some(Ok((2, 64))));
}

#[test]
fn a_task_that_retries_an_error_lets_the_driver_connect_a_new_peer() {
    let fabric = SharedMemory::new(1);
    let ((a, peer), b) = pair_on(&fabric, CONFIG);
    let shared = Shared::new(a.domain);
    let mut driver = ManualTask::new(shared.drive(ManualClock::default(), Domain::hold));
    drop(b);
    (0..3).for_each(|_| _ = driver.poll());
    let mut sender = ManualTask::new(async {
        for _ in 0..100 {
            if shared.send(peer, 1, b"").await.is_ok() {
                return;
            }
        }
        panic!("it never yields");
    });
    assert!(sender.run().is_none() && !sender.is_woken(), "it outranks the driver, so must sleep");

    let mut successor = Party::new(fabric.open(1), CONFIG);
    assert!((0..20).any(|_| {
        successor.poll();
        driver.run();
        sender.run().is_some()
    }));
}

#[test]
fn futures_fail_after_the_handler_panics_and_work_under_the_next_driver() {
    let ((a, peer), (mut b, _)) = pair::<SharedMemory>();
    let shared = Shared::new(a.domain);
    let handler = |_: &mut TestDomain<_>, _: Event| unwind();
    let mut driver = ManualTask::new(shared.drive(ManualClock::default(), handler));
    let mut waiting = ManualTask::new(shared.completion());
    assert!(driver.run().is_none() && waiting.run().is_none());
    (1..3).for_each(|tag| _ = b.domain.send(peer, tag, b"").unwrap());
    assert!(panics(|| driver.poll()));
    assert!(matches!(waiting.run(), Some(Err(Error::Cancelled))));
    for _ in 0..3 {
        let mut send = ManualTask::new(shared.send(peer, 0, b""));
        assert_eq!(send.run().or_else(|| send.run()), Some(Err(Error::Cancelled)));
    }

    drop(driver);
    let mut driver = Driver::new(&shared, b);
    driver.turn();
    assert_eq!(driver.run(shared.recv(peer, &mut [])), Some(Ok((2, 0))));
}

#[test]
fn a_packer_that_panics_in_a_future_leaves_the_domain_unlocked() {
    let Client { shared, mut driver, peer, .. } = Client::new();
    let payload = lapwing::domain::Packed::new(8, |_: &mut lapwing::domain::Packer<'_>| unwind());
    assert!(panics(|| driver.run(shared.send(peer, 1, payload))));
    assert!(matches!(driver.run(shared.send(peer, 2, b"")), Some(Ok(_))));
    assert_eq!(driver.run(shared.flush(peer)), Some(Ok(())));
    assert_eq!(driver.peer.tags(), [2]);
}

/// Returns the processor time that it takes to claim one of `count` completions by its context.
fn time_per_claim(count: u64, stride: u64, order: fn(u64, u64) -> u64) -> Duration {
    let config = Config::new(scb::Config::new(count as usize + 1));
    let memory = Box::leak(Box::new_uninit_slice(memory_size::<Vec<u8>>(&config, 1, 0)));
    let link = SharedMemory::new(1).open(0);
    let mut domain: TestDomain<_> = Domain::new_in(memory, link, config, 0).unwrap();
    let peer = domain.create(0).unwrap();
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let mut round = || {
        // With nothing before it, a flush completes at once.
        (0..count).for_each(|index| domain.flush_tracked(peer, index * stride).unwrap());
        let start = now();
        for context in (0..count).map(|index| order(index, count) * stride) {
            assert_eq!(domain.completion_of(context).map(|done| done.context), Some(context));
        }
        (now() - start) / count as u32
    };
    round().min(round())
}

#[test]
fn claiming_a_completion_costs_the_same_however_many_wait() {
    let orders: [fn(u64, u64) -> u64; 3] =
        [|index, _| index, |index, count| count - 1 - index, |index, count| index * 7919 % count];
    // A context may be a count, an address, or a number in its upper half.
    for (stride, order) in [1, 4096, 1 << 32].into_iter().flat_map(|it| orders.map(|by| (it, by))) {
        let [few, many] = [100, 10_000].map(|count| time_per_claim(count, stride, order));
        // A search of the queue would cost 100 times as much.
        assert!(many < few * 20, "{few:?} and {many:?} with a stride of {stride}");
    }
}
