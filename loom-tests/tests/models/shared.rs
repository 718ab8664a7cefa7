//! However the driver, a future and an interrupt interleave on a `Shared`, every wake-up comes.
//!
//! Each model races them once, and then polls only tasks that have been woken. The channel's memory
//! is not modelled here, as the other models cover it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake};
use std::time::Duration;

use lapwing::Error;
use lapwing::domain::{Domain, Endpoint, Shared, Timer};
use lapwing::ring::{Consume, Produce};
use loom::sync::atomic::AtomicBool;
use loom::thread::{self, JoinHandle};

use crate::domain::{Link, Peer, connect, leak, model, spawn};
use crate::window::{Bell, Flag};

type Hub = Shared<'static, Link, &'static mut [u8]>;

struct Frozen;

impl Timer for Frozen {
    fn now(&mut self) -> Duration {
        Duration::ZERO
    }

    fn poll_until(&mut self, _: &mut Context<'_>, _: Duration) -> Poll<()> {
        Poll::Pending
    }
}

/// A future, and whether an executor would poll it.
struct Task {
    future: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
    woken: Arc<Flag>,
}

impl Task {
    fn new(future: impl Future<Output = ()> + Send + 'static) -> Self {
        Self { future: Some(Box::pin(future)), woken: Arc::default() }
    }

    fn poll(&mut self) {
        let waker = self.woken.clone().into();
        self.future
            .take_if(|future| future.as_mut().poll(&mut Context::from_waker(&waker)).is_ready());
    }

    /// Polls once on another thread, with a new waker.
    fn race(mut self) -> JoinHandle<Self> {
        spawn(move || {
            self.woken = Arc::default();
            self.poll();
            self
        })
    }
}

struct World {
    hub: &'static Hub,
    endpoint: Endpoint,
    peer: Peer,
    /// The hub's interrupt.
    bell: Bell,
}

impl World {
    /// A connected hub whose driver has gone to sleep.
    fn new() -> (Self, Task) {
        let bell = Bell::default();
        let (domain, endpoint, peer) = connect(32, bell.clone());
        let hub: &Hub = leak(Shared::new(domain));
        let mut driver = Task::new(async { match hub.drive(Frozen, Domain::hold).await {} });
        driver.poll();
        let world = Self { hub, endpoint, peer, bell };
        world.settle([&mut driver]);
        (world, driver)
    }

    fn interrupt(&self) {
        if self.bell.take() {
            self.hub.signal();
        }
    }

    /// Runs woken tasks until there are none.
    fn settle<const N: usize>(&self, mut tasks: [&mut Task; N]) {
        for _ in 0..20 {
            self.interrupt();
            let Some(task) = tasks.iter_mut().find(|task| task.woken.take()) else { return };
            task.poll();
        }
        panic!("they never sleep");
    }
}

#[test]
fn a_message_and_its_interrupt_race_the_driver_and_the_receiver() {
    model(|| {
        let (mut world, driver) = World::new();
        let World { hub, endpoint, .. } = world;
        let receiver = Task::new(async move {
            let receive = hub.until(|domain| {
                let result = domain.recv(endpoint, &mut []);
                // Loom switches threads only at its own operations, and the lock is still held
                // here.
                thread::yield_now();
                result
            });
            assert_eq!(receive.await, Ok((7, 0)));
        });
        let (driver, receiver) = (driver.race(), receiver.race());
        thread::yield_now();
        world.peer.send(7, &[]).unwrap();
        world.interrupt();

        let (mut driver, mut receiver) = (driver.join().unwrap(), receiver.join().unwrap());
        world.settle([&mut driver, &mut receiver]);
        assert!(receiver.future.is_none(), "a lost wake-up");
    });
}

#[test]
fn a_send_that_queues_and_its_flush_race_the_driver() {
    model(|| {
        let (mut world, driver) = World::new();
        let World { hub, endpoint, .. } = world;
        let sender = Task::new(async move {
            for tag in 0..5 {
                hub.send(endpoint, tag, &[0; 8]).await.unwrap();
            }
            hub.flush(endpoint).await.unwrap();
        });
        let (driver, sender) = (driver.race(), sender.race());
        let (mut driver, mut sender) = (driver.join().unwrap(), sender.join().unwrap());
        for tag in 0..5 {
            world.settle([&mut driver, &mut sender]);
            assert!(sender.future.is_some(), "an early flush");
            assert_eq!(world.peer.recv_frame().map(|frame| frame.tag()), Ok(tag), "a lost wake-up");
        }
        world.settle([&mut driver, &mut sender]);
        assert!(sender.future.is_none(), "a lost wake-up");
    });
}

#[test]
fn a_flush_that_begins_while_the_driver_sleeps_has_it_listen() {
    model(|| {
        let (mut world, mut driver) = World::new();
        let World { hub, endpoint, .. } = world;
        hub.try_with(|domain| domain.try_send(endpoint, 0, &[])).unwrap().unwrap();
        world.peer.recv_frame().unwrap();
        world.peer.acknowledge();
        hub.try_with(|domain| domain.try_send(endpoint, 1, &[])).unwrap().unwrap();
        world.settle([&mut driver]);

        let flusher = Task::new(async move { hub.flush(endpoint).await.unwrap() });
        let (driver, flusher) = (driver.race(), flusher.race());
        let (mut driver, mut flusher) = (driver.join().unwrap(), flusher.join().unwrap());
        world.settle([&mut driver, &mut flusher]);
        world.peer.recv_frame().unwrap();
        world.peer.acknowledge();
        world.settle([&mut driver, &mut flusher]);
        assert!(flusher.future.is_none(), "a lost wake-up");
    });
}

#[test]
fn a_signal_that_finds_the_waker_locked_is_seen_by_the_next_turn() {
    /// Is dropped under the lock, and lets loom switch threads there.
    struct Old;

    impl Wake for Old {
        fn wake(self: Arc<Self>) {}
    }

    impl Drop for Old {
        fn drop(&mut self) {
            thread::yield_now();
        }
    }

    /// Each turn asks the time, so this records whether one saw the cause of the signal.
    struct Watch(&'static AtomicBool, Arc<Flag>);

    impl Timer for Watch {
        fn now(&mut self) -> Duration {
            if self.0.load(Relaxed) {
                self.1.wake_by_ref();
            }
            Duration::ZERO
        }

        fn poll_until(&mut self, _: &mut Context<'_>, _: Duration) -> Poll<()> {
            Poll::Pending
        }
    }

    model(|| {
        let (World { hub, .. }, _) = World::new();
        let old = Arc::new(Old).into();
        let _ = pin!(hub.drive(Frozen, Domain::hold)).poll(&mut Context::from_waker(&old));
        drop(old);

        let (cause, seen) = (leak(AtomicBool::new(false)), Arc::<Flag>::default());
        let watch = Watch(cause, seen.clone());
        let driver = Task::new(async { match hub.drive(watch, Domain::hold).await {} }).race();
        thread::yield_now();
        cause.store(true, Relaxed);
        hub.signal();
        assert!(driver.join().unwrap().woken.is_set() || seen.is_set(), "a lost wake-up");
    });
}

/// Lets loom switch threads here, which it does only at its own operations.
fn preempt<R>(result: R) -> R {
    thread::yield_now();
    result
}

#[test]
fn a_task_that_finds_the_domain_locked_is_woken_without_a_driver() {
    model(|| {
        let (domain, endpoint, _) = connect(128, Bell::default());
        let hub: &Hub = leak(Shared::new(domain));
        let sender = Task::new(async move { _ = hub.send(endpoint, 0, &[]).await.unwrap() }).race();
        hub.try_with(|_| preempt(()));
        let mut sender = sender.join().unwrap();
        if sender.woken.take() {
            sender.poll();
        }
        assert!(sender.future.is_none(), "a lost wake-up");
    });
}

#[test]
fn two_tasks_that_lock_each_other_out_both_finish() {
    model(|| {
        let (domain, _, _) = connect(128, Bell::default());
        let hub: &Hub = leak(Shared::new(domain));
        let call = || Task::new(async { hub.until(|_| preempt(Ok(()))).await.unwrap() }).race();
        let racers = [call(), call()];
        hub.try_with(|_| preempt(()));
        for mut task in racers.map(|racer| racer.join().unwrap()) {
            if task.woken.take() {
                task.poll();
            }
            assert!(task.future.is_none(), "a lost wake-up");
        }
    });
}

#[test]
fn a_waiter_that_is_dropped_during_a_wake_up_costs_the_others_nothing() {
    for dropped in 0..3 {
        model(move || {
            let (mut world, mut driver) = World::new();
            let World { hub, endpoint, .. } = world;
            let receive = || Task::new(async move { _ = hub.recv(endpoint, &mut []).await });
            let mut tasks = vec![receive(), receive(), receive()];
            tasks.iter_mut().for_each(Task::poll);
            world.settle([&mut driver]);
            assert!(tasks.iter().all(|task| !task.woken.is_set()));

            world.peer.send(7, &[]).unwrap();
            let driver = driver.race();
            thread::yield_now();
            tasks.remove(dropped);
            driver.join().unwrap();
            assert!(tasks.iter().all(|task| task.woken.is_set()), "a lost wake-up");
        });
    }
}

#[test]
fn abandoning_races_the_driver_and_frees_an_scb_for_a_waiting_task() {
    model(|| {
        let (world, mut driver) = World::new();
        let World { hub, endpoint, .. } = world;
        // Two completions hold every SCB that the endpoint may send with.
        for context in 0..2 {
            hub.try_with(|domain| domain.flush_tracked(endpoint, context)).unwrap().unwrap();
        }
        let claim = hub.completion_of(0);
        let mut starter = Task::new(async move {
            hub.until(|domain| domain.flush_tracked(endpoint, 2)).await.unwrap();
        });
        starter.poll();
        world.settle([&mut driver, &mut starter]);
        assert!(starter.future.is_some());

        let driver = driver.race();
        thread::yield_now();
        drop(claim);
        world.settle([&mut driver.join().unwrap(), &mut starter]);
        assert!(starter.future.is_none(), "a lost wake-up");
    });
}

#[test]
fn an_operation_after_a_dropped_future_gets_its_own_completion() {
    model(|| {
        let (mut world, mut driver) = World::new();
        let World { hub, endpoint, .. } = world;
        hub.try_with(|domain| domain.send_tracked(endpoint, 1, &[], 7)).unwrap().unwrap();
        world.peer.recv_frame().unwrap();
        world.peer.acknowledge();
        world.settle([&mut driver]);

        let retry = Task::new(async move {
            drop(hub.completion_of(7));
            hub.until(|domain| domain.send_tracked(endpoint, 2, &[], 7)).await.unwrap();
            assert_eq!(hub.completion_of(7).await.unwrap().tag, 2, "a stale answer");
        });
        let racers = [driver.race(), retry.race()];
        let [mut driver, mut retry] = racers.map(|racer| racer.join().unwrap());
        world.settle([&mut driver, &mut retry]);
        world.peer.recv_frame().unwrap();
        world.peer.acknowledge();
        world.settle([&mut driver, &mut retry]);
        assert!(retry.future.is_none(), "a lost wake-up");
    });
}

/// A task whose calls fail at once, until the second one has yielded.
fn failing_task(hub: &'static Hub) -> Task {
    Task::new(async {
        for _ in 0..2 {
            assert_eq!(hub.until(|_| Err::<(), _>(Error::Closed)).await, Err(Error::Closed));
        }
    })
}

#[test]
fn a_task_that_yields_after_an_error_is_woken_again() {
    model(|| {
        let (world, driver) = World::new();
        let racers = [driver.race(), failing_task(world.hub).race()];
        let [mut driver, mut task] = racers.map(|racer| racer.join().unwrap());
        world.settle([&mut driver, &mut task]);
        assert!(task.future.is_none(), "a lost wake-up");
    });
}

#[test]
fn a_task_that_yields_to_a_driver_that_is_being_dropped_is_woken() {
    model(|| {
        let (world, driver) = World::new();
        let task = failing_task(world.hub).race();
        thread::yield_now();
        drop(driver);
        let mut task = task.join().unwrap();
        world.settle([&mut task]);
        assert!(task.future.is_none(), "a lost wake-up");
    });
}
