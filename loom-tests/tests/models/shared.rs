//! However the driver, a future and an interrupt interleave on a `Shared`, every wake-up comes.
//!
//! Each model races them once, and then polls only tasks that have been woken. The channel's memory
//! is not modelled here, as the other models cover it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use lapwing::channel::{self, Channel, Layout, Side};
use lapwing::domain::{Config, Domain, Endpoint, Shared, Storage, Timer};
use lapwing::link::Shm;
use lapwing::port::{Region, Words};
use lapwing::ring::{Consume, Produce};
use lapwing::scb;
use loom::thread::{self, JoinHandle};

use crate::window::{Bell, Flag};

const LAYOUT: Layout = Layout::new(32).with_line(8);
const POOL: scb::Config = scb::Config::new(3).with_immediate(8);

type Hub = Shared<'static, Shm<Words<'static>, Bell>, &'static mut [u8], 1>;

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

/// A domain needs more stack than loom gives by default.
fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 15).spawn(body).unwrap()
}

struct World {
    hub: &'static Hub,
    endpoint: Endpoint,
    peer: Channel<Words<'static>, Bell>,
    /// The hub's interrupt.
    bell: Bell,
}

impl World {
    /// A connected hub whose driver has gone to sleep. Loom's threads are `'static`, so it is
    /// leaked.
    fn new() -> (Self, Task) {
        let region = Box::leak(Box::new(Region::<{ LAYOUT.region_size() }>::new())).window();
        let bell = Bell::default();
        let boot =
            |side, bell| Channel::new(region, bell, channel::Config::new(side, LAYOUT)).unwrap();
        let storage: &Storage<_, 1, 3, { POOL.arena_size() }> = Box::leak(Box::default());
        let mut domain =
            storage.take(Shm::new([boot(Side::A, Bell::default())]), Config::new(POOL)).unwrap();
        let (endpoint, mut peer) = (domain.create(0).unwrap(), boot(Side::B, bell.clone()));
        for _ in 0..3 {
            let _ = (domain.poll(Duration::ZERO, Domain::hold), peer.poll());
        }
        let hub: &Hub = Box::leak(Box::new(Shared::new(domain)));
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

fn model(body: fn()) {
    crate::model(3, move || spawn(body).join().unwrap());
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
