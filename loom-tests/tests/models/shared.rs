//! However the driver, a future and an interrupt interleave on a `Shared`, every wake-up comes.
//!
//! Each model races them once, and then polls only tasks that have been woken. The channel's memory
//! is not modelled here, as the other models cover it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Wake};
use std::time::Duration;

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
