//! Futures that are polled by hand, and a [`Shared`] domain whose driver is one of them.

use std::cell::Cell;
use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use lapwing::domain::{Domain, Shared, Timer};
use lapwing::link::Link;

use super::rig::Party;

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// A future that is polled only when it has been woken, as an executor would.
pub struct ManualTask<'a, T> {
    future: Pin<Box<dyn Future<Output = T> + 'a>>,
    woken: Arc<Woken>,
}

impl<'a, T> ManualTask<'a, T> {
    pub fn new(future: impl Future<Output = T> + 'a) -> Self {
        Self { future: Box::pin(future), woken: Arc::new(Woken(AtomicBool::new(true))) }
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(Relaxed)
    }

    /// Polls the future if it is new or has been woken, and returns its output if it has finished.
    pub fn run(&mut self) -> Option<T> {
        self.is_woken().then(|| self.poll())?
    }

    /// Polls the future in any case.
    pub fn poll(&mut self) -> Option<T> {
        self.woken.0.store(false, Relaxed);
        let waker = Waker::from(self.woken.clone());
        match self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    }
}

/// A clock that stands still unless it is set, and has no alarm.
#[derive(Clone, Default)]
pub struct ManualClock(Rc<Cell<Duration>>);

impl Timer for ManualClock {
    fn now(&mut self) -> Duration {
        self.0.get()
    }

    fn poll_until(&mut self, _: &mut Context<'_>, _: Duration) -> Poll<()> {
        Poll::Pending
    }
}

/// The driver of a shared domain, and the peer of that domain.
pub struct Driver<'s, L: Link> {
    pub task: ManualTask<'s, Infallible>,
    pub peer: Party<L>,
    clock: ManualClock,
}

impl<'s, L: Link> Driver<'s, L> {
    pub fn new(shared: &'s Shared<'static, L, Vec<u8>>, peer: Party<L>) -> Self {
        let clock = ManualClock(Rc::new(Cell::new(peer.now)));
        Self { task: ManualTask::new(shared.drive(clock.clone(), Domain::hold)), peer, clock }
    }

    /// Lets 10 ms pass, and gives the driver and the peer a turn each.
    pub fn turn(&mut self) {
        self.peer.now += Duration::from_millis(10);
        self.clock.0.set(self.peer.now);
        self.task.poll();
        self.peer.poll();
    }

    pub fn settle(&mut self) {
        (0..20).for_each(|_| self.turn());
    }

    /// Runs `future` for up to five seconds of the clock, and returns its output if it finishes.
    pub fn run<T>(&mut self, future: impl Future<Output = T>) -> Option<T> {
        let mut task = ManualTask::new(future);
        for _ in 0..500 {
            if let Some(output) = task.run() {
                return Some(output);
            }
            self.turn();
        }
        None
    }
}
