//! The futures of a shared domain: who is woken when, cancellation, and panics.
//!
//! Each test is its own executor, and polls a task only where it says so.

use core::cell::Cell;
use core::panic::AssertUnwindSafe;
use core::pin::Pin;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use core::task::{Context, Poll, Waker};

use super::rig::{CHECK_INTERVAL, Rig, TestDomain};
use super::std::panic::{catch_unwind, resume_unwind};
use super::std::sync::{Arc, Mutex};
use super::std::task::Wake;
use super::*;
use crate::domain::{Completion, Domain, Sent, Shared, Timer};

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// A future with a waker of its own.
struct Spawned<T> {
    future: Pin<Box<dyn Future<Output = T>>>,
    woken: Arc<Flag>,
}

fn spawn<T>(future: impl Future<Output = T> + 'static) -> Spawned<T> {
    Spawned { future: Box::pin(future), woken: Arc::default() }
}

/// Spawns a future, and checks that its first poll has to wait.
#[track_caller]
fn waiting<T>(future: impl Future<Output = T> + 'static) -> Spawned<T> {
    let mut task = spawn(future);
    assert!(task.poll().is_none());
    task
}

impl<T> Spawned<T> {
    fn poll(&mut self) -> Option<T> {
        self.woken.0.store(false, Relaxed);
        match self.future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.woken.clone())))
        {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        }
    }

    fn is_woken(&self) -> bool {
        self.woken.0.load(Relaxed)
    }

    /// Checks that the task has been woken, and then finishes.
    #[track_caller]
    fn finish(mut self) -> T {
        assert!(self.is_woken(), "the task was not woken");
        self.poll().expect("the task still waits")
    }
}

/// A timer whose time the test sets.
#[derive(Default)]
struct MockTimer {
    now: Cell<Duration>,
    alarm: Cell<Option<Duration>>,
}

impl Timer for &MockTimer {
    fn now(&mut self) -> Duration {
        self.now.get()
    }

    fn poll_until(&mut self, _: &mut Context<'_>, deadline: Duration) -> Poll<()> {
        self.alarm.set(Some(deadline));
        if deadline <= self.now.get() { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// A shared domain with a paused, connected endpoint, and a driver that sleeps.
struct Fixture {
    shared: &'static Shared<'static, MockLink, Bytes>,
    peer: Endpoint,
    timer: &'static MockTimer,
    driver: Spawned<core::convert::Infallible>,
}

impl Fixture {
    fn new() -> Self {
        Self::with(MockLink::new(1), CONFIG, Domain::hold)
    }

    fn with(link: MockLink, config: Config, handler: fn(&mut TestDomain, Event)) -> Self {
        let (mut rig, peer) = Rig::new(link, config).connect();
        rig.pause(peer).unwrap();
        let shared = &*leak(Shared::new(rig.domain));
        let timer = &*leak(MockTimer::default());
        Self { shared, peer, timer, driver: waiting(shared.drive(timer, handler)) }
    }

    /// Polls the driver for as long as it is woken.
    #[track_caller]
    fn run_driver(&mut self) {
        for _ in 0..20 {
            if !self.driver.is_woken() {
                return;
            }
            self.driver.poll();
        }
        panic!("the driver never sleeps");
    }

    /// Acts on the domain, and then runs the driver.
    #[track_caller]
    fn act<R>(&mut self, action: impl FnOnce(&mut TestDomain) -> R) -> R {
        let result = self.shared.try_with(action).unwrap();
        self.run_driver();
        result
    }

    /// Plays the peer, and then runs the driver.
    #[track_caller]
    fn peer_does(&mut self, action: impl FnOnce(&mut MockLane)) {
        self.act(|domain| action(domain.link_mut().lane()));
    }

    fn recv(&self) -> impl Future<Output = Result<(u16, usize), Error>> + 'static {
        self.shared.recv(self.peer, leak([0; 8]))
    }

    /// Sends a buffer with `context`, and returns a watch on that buffer.
    fn send_buffer(&mut self, context: u64) -> Watch {
        let (peer, buffer) = (self.peer, Bytes::zeroed(1));
        let watch = buffer.watch();
        self.act(|domain| domain.send_buffer(peer, 0, buffer, context).unwrap());
        watch
    }

    /// Starts a send with `context`, abandons it, and lets it finish.
    fn abandon_a_send(&mut self, context: u64) -> Watch {
        let watch = self.send_buffer(context);
        drop(waiting(self.shared.completion_of(context)));
        self.peer_does(MockLane::confirm_all);
        watch
    }

    /// Lets enough time pass for accesses that stand still to count as stalled.
    fn wait_for_stall(&mut self) {
        for _ in 0..11 {
            self.timer.now.set(self.timer.now.get() + CHECK_INTERVAL);
            self.act(|_| {});
        }
    }
}

#[test]
fn the_driver_sleeps_until_it_is_signalled() {
    let mut fixture = Fixture::new();
    assert!(!fixture.driver.is_woken());
    fixture.shared.signal();
    assert!(fixture.driver.is_woken());
    fixture.driver.poll();
    assert!(!fixture.driver.is_woken());
}

#[test]
fn the_driver_is_woken_through_its_latest_waker() {
    let mut fixture = Fixture::new();
    fixture.driver.woken = Arc::default();
    fixture.driver.poll();
    fixture.shared.signal();
    assert!(fixture.driver.is_woken());
}

#[test]
fn the_driver_sets_the_alarm_and_does_not_sleep_past_it() {
    let mut fixture = Fixture::new();
    fixture.act(|domain| domain.link_mut().timer = Some(500));
    assert_eq!(fixture.timer.alarm.get(), Some(Duration::from_micros(500)));
    fixture.shared.try_with(|domain| domain.link_mut().timer = Some(0));
    fixture.driver.poll();
    assert!(fixture.driver.is_woken());
}

#[test]
fn a_receiver_is_woken_by_a_message_and_not_by_an_idle_turn() {
    let mut fixture = Fixture::new();
    let receiver = waiting(fixture.recv());
    assert!(!fixture.driver.is_woken(), "a refused call gives the driver nothing to do");
    fixture.act(|_| {});
    assert!(!receiver.is_woken());
    fixture.peer_does(|lane| lane.deliver(&[whole(7, b"abc")]));
    assert_eq!(receiver.finish(), Ok((7, 3)));
    assert!(fixture.driver.is_woken(), "the driver must acknowledge the message");
}

#[test]
fn a_sender_waits_until_its_queue_has_moved() {
    let config = CONFIG.with_share(non_zero(1), non_zero(1));
    let mut fixture = Fixture::with(MockLink::new(1), config, Domain::hold);
    fixture.peer_does(|lane| lane.room = 0);
    let send = || fixture.shared.send(fixture.peer, 1, &b"a"[..]);
    assert_eq!(spawn(send()).poll(), Some(Ok(Sent::Queued)));
    let sender = waiting(send());
    fixture.peer_does(|lane| lane.room = 2);
    assert_eq!(sender.finish(), Ok(Sent::Now));
}

#[test]
fn a_flush_wakes_the_driver_and_ends_with_the_confirmation() {
    let mut fixture = Fixture::new();
    spawn(fixture.shared.send(fixture.peer, 1, &b"a"[..])).poll();
    fixture.run_driver();
    let mut flush = waiting(fixture.shared.flush(fixture.peer));
    assert!(fixture.driver.is_woken(), "the driver must begin to follow the confirmations");
    fixture.run_driver();
    spawn(fixture.shared.send(fixture.peer, 1, &b"later"[..])).poll();
    assert!(flush.poll().is_none());
    fixture.peer_does(|lane| lane.peer_consumed = 1);
    assert_eq!(flush.finish(), Ok(()));
}

#[test]
fn one_task_s_progress_wakes_another_though_the_driver_finds_nothing_to_do() {
    let mut fixture = Fixture::new();
    let peer = fixture.peer;
    let receiver = waiting(fixture.recv());
    fixture.act(|domain| domain.destroy(peer, drop).unwrap());
    assert_eq!(receiver.finish(), Err(Error::Stale));
}

#[test]
fn discarding_gets_past_a_message_that_is_too_long() {
    let mut fixture = Fixture::new();
    fixture.peer_does(|lane| lane.deliver(&[whole(1, &[0; 9]), whole(2, b"")]));
    assert_eq!(spawn(fixture.recv()).poll(), Some(Err(Error::BufferTooSmall { needed: 9 })));
    assert_eq!(spawn(fixture.shared.discard(fixture.peer)).poll(), Some(Ok(())));
    assert_eq!(spawn(fixture.recv()).poll(), Some(Ok((2, 0))));
}

#[test]
fn a_call_with_a_buffer_keeps_it_while_it_waits_and_hands_it_back_on_failure() {
    let config = CONFIG.with_share(non_zero(1), non_zero(1));
    let mut fixture = Fixture::with(MockLink::new(1), config, Domain::hold);
    let (shared, peer) = (fixture.shared, fixture.peer);
    let lend = || shared.until_with(Bytes::zeroed(5), move |domain, to| domain.lend(peer, to, 0));
    assert!(matches!(spawn(lend()).poll(), Some(Ok(()))));
    let lender = waiting(lend());
    fixture.peer_does(|lane| lane.fail(Error::Closed));
    let returned = lender.finish().unwrap_err();
    assert_eq!((returned.error, returned.value.len()), (Error::Closed, 5));
}

#[test]
fn every_waiting_task_learns_of_a_reset() {
    let mut fixture = Fixture::new();
    let receivers = [(); 3].map(|()| waiting(fixture.recv()));
    fixture.peer_does(|lane| lane.fail(peer_reset(0)));
    assert_eq!(receivers.map(Spawned::finish), [Err(peer_reset(0)); 3]);
    waiting(fixture.recv());
}

#[test]
fn a_waiting_receiver_still_gets_the_last_message_of_a_peer_that_has_left() {
    let mut fixture = Fixture::new();
    let peer = fixture.peer;
    let receiver = waiting(fixture.recv());
    fixture.act(|domain| {
        domain.link_mut().lane().deliver(&[whole(7, b"bye")]);
        domain.link_mut().lane().fail(Error::Closed);
        assert_eq!(domain.send(peer, 0, &b""[..]), Err(Error::Closed));
    });
    assert_eq!(receiver.finish(), Ok((7, 3)));
}

#[test]
fn any_number_of_tasks_can_wait_and_any_of_them_can_be_dropped() {
    let mut fixture = Fixture::new();
    let mut tasks: Vec<_> = (0..100).map(|_| waiting(fixture.recv())).collect();
    for index in [99, 50, 50, 0] {
        tasks.remove(index);
    }
    tasks.push(waiting(fixture.recv()));
    // A second poll replaces the waker.
    tasks[7].woken = Arc::default();
    tasks[7].poll();
    fixture.peer_does(|lane| lane.deliver(&[whole(7, b"")]));
    assert!(tasks.iter().all(Spawned::is_woken));
}

#[test]
fn a_dropped_task_leaves_no_waker_behind() {
    let fixture = Fixture::new();
    let woken = waiting(fixture.recv()).woken;
    assert_eq!(Arc::strong_count(&woken), 1);
}

#[test]
fn a_task_that_finds_the_domain_locked_is_woken_when_it_is_unlocked() {
    let fixture = Fixture::new();
    let shared = fixture.shared;
    let sender = shared.try_with(|_| {
        assert!(shared.try_with(|_| {}).is_none());
        let sender = waiting(shared.send(fixture.peer, 1, &b"a"[..]));
        assert!(!sender.is_woken(), "it must not spin");
        sender
    });
    assert_eq!(sender.unwrap().finish(), Ok(Sent::Now));
}

#[test]
fn a_driver_that_finds_the_domain_locked_is_woken_even_by_a_refused_call() {
    let Fixture { shared, mut driver, .. } = Fixture::new();
    let woken = driver.woken.clone();
    let _holder = waiting(shared.until(move |_| {
        driver.poll();
        assert!(!driver.is_woken(), "it must not spin");
        Err::<(), _>(Error::WouldBlock)
    }));
    assert!(woken.0.load(Relaxed));
}

#[test]
fn a_repeated_error_comes_only_after_the_driver_s_next_turn() {
    let mut fixture = Fixture::new();
    fixture.peer_does(|lane| lane.fail(Error::Closed));
    for _ in 0..2 {
        assert_eq!(spawn(fixture.recv()).poll(), Some(Err(Error::Closed)));
        let retry = waiting(fixture.recv());
        assert!(!retry.is_woken());
        fixture.run_driver();
        assert_eq!(retry.finish(), Err(Error::Closed));
    }
}

#[test]
fn tasks_that_repeat_an_error_do_not_wake_each_other() {
    let mut fixture = Fixture::new();
    fixture.peer_does(|lane| lane.fail(Error::Closed));
    spawn(fixture.recv()).poll();
    let retries = [waiting(fixture.recv()), waiting(fixture.recv())];
    assert!(!retries.iter().any(Spawned::is_woken));
    fixture.run_driver();
    assert_eq!(retries.map(Spawned::finish), [Err(Error::Closed); 2]);
}

#[test]
fn either_of_two_drivers_carries_on_alone() {
    for keeps_the_first in [true, false] {
        let mut fixture = Fixture::new();
        let mut other = waiting(fixture.shared.drive(fixture.timer, Domain::hold));
        if !keeps_the_first {
            core::mem::swap(&mut fixture.driver, &mut other);
        }
        drop(other);
        fixture.peer_does(|lane| lane.fail(Error::Closed));
        spawn(fixture.recv()).poll();
        let retry = waiting(fixture.recv());
        assert!(!retry.is_woken());
        fixture.run_driver();
        assert_eq!(retry.finish(), Err(Error::Closed));
    }
}

#[test]
fn a_reset_never_waits_for_the_driver() {
    let Fixture { shared, driver: _driver, .. } = Fixture::new();
    for error in [Error::Closed, peer_reset(0), peer_reset(0)] {
        assert_eq!(spawn(shared.until(move |_| Err::<(), _>(error))).poll(), Some(Err(error)));
    }
}

#[test]
fn without_a_driver_a_repeated_error_waits_for_nobody() {
    let Fixture { shared, driver, .. } = Fixture::new();
    let fail = || shared.until(|_| Err::<(), _>(Error::Closed));
    spawn(fail()).poll();
    let retry = waiting(fail());
    drop(driver);
    assert_eq!(retry.finish(), Err(Error::Closed));
    assert_eq!(waiting(fail()).finish(), Err(Error::Closed));
}

#[test]
fn a_panic_of_the_driver_fails_every_call_until_it_runs_again() {
    let mut fixture = Fixture::with(MockLink::new(1), CONFIG, |_, _| resume_unwind(Box::new(())));
    let (shared, peer) = (fixture.shared, fixture.peer);
    let receiver = waiting(fixture.recv());
    shared.try_with(|domain| domain.queue_work(peer, 0).unwrap());
    assert!(catch_unwind(AssertUnwindSafe(|| fixture.driver.poll())).is_err());
    assert_eq!(receiver.finish(), Err(Error::Cancelled));
    assert_eq!(spawn(fixture.recv()).poll(), Some(Err(Error::Cancelled)));
    assert_eq!(waiting(fixture.recv()).finish(), Err(Error::Cancelled));

    fixture.run_driver();
    assert_eq!(spawn(shared.send(peer, 1, &b"a"[..])).poll(), Some(Ok(Sent::Now)));
}

#[test]
fn each_task_gets_the_completion_of_its_own_context() {
    let mut fixture = Fixture::new();
    (1..=3).for_each(|context| _ = fixture.send_buffer(context));
    let second = waiting(fixture.shared.completion_of(2));
    let any = waiting(fixture.shared.completion());
    fixture.peer_does(MockLane::confirm_all);
    assert_eq!([second.finish(), any.finish()].map(|done| done.unwrap().context), [2, 1]);
}

#[test]
fn a_served_future_abandons_no_other_operation_with_its_context() {
    let mut fixture = Fixture::new();
    (0..2).for_each(|_| _ = fixture.send_buffer(7));
    fixture.peer_does(MockLane::confirm_all);
    assert!(spawn(fixture.shared.completion_of(7)).poll().is_some());
    fixture.send_buffer(7);
    assert_eq!(fixture.act(|domain| domain.completion().unwrap().result), Ok(()));
}

#[test]
fn an_abandoned_operation_keeps_its_result_until_its_context_is_used_again() {
    let mut fixture = Fixture::new();
    fixture.abandon_a_send(7);
    assert_eq!(spawn(fixture.shared.completion_of(7)).poll().unwrap().unwrap().result, Ok(()));

    fixture.abandon_a_send(7);
    fixture.send_buffer(7);
    let _later = waiting(fixture.shared.completion_of(7));
    let old = fixture.act(|domain| domain.completion().unwrap());
    assert_eq!((old.result, old.buffer.is_some()), (Err(Error::Cancelled), true));
}

#[test]
fn waiting_again_takes_an_abandoned_operation_back() {
    let mut fixture = Fixture::new();
    fixture.send_buffer(7);
    drop(waiting(fixture.shared.completion_of(7)));
    let again = waiting(fixture.shared.completion_of(7));
    fixture.send_buffer(7);
    fixture.peer_does(|lane| lane.peer_consumed = 1);
    assert_eq!(again.finish().unwrap().result, Ok(()));
}

#[test]
fn an_abandoned_completion_goes_to_the_reclaimer_only_when_its_scb_would_help() {
    let config = CONFIG.with_share(non_zero(1), non_zero(2));
    let mut fixture = Fixture::with(MockLink::new(1), config, Domain::hold);
    let peer = fixture.peer;
    let reclaimed = &*leak(Mutex::new(Vec::new()));
    let reclaimer = leak(|done: Completion<Bytes>| reclaimed.lock().unwrap().push(done.context));
    fixture.act(|domain| domain.set_reclaimer(reclaimer));
    fixture.abandon_a_send(1);
    fixture.abandon_a_send(2);
    let lent = [(); 3].map(|()| fixture.act(|it| it.lend(peer, Bytes::zeroed(1), 0).is_ok()));
    assert_eq!((lent, reclaimed.lock().unwrap().len()), ([true, true, false], 0));
    fixture.send_buffer(3);
    assert_eq!(*reclaimed.lock().unwrap(), [1]);
}

#[test]
fn an_empty_pool_takes_back_the_abandoned_completion_of_any_lane() {
    let mut fixture = Fixture::with(MockLink::new(2), CONFIG, Domain::hold);
    fixture.send_buffer(0);
    fixture.peer_does(MockLane::confirm_all);
    let abandoned = fixture.abandon_a_send(1);
    let other = fixture.act(|domain| domain.create(1).unwrap());
    fixture.act(|domain| while domain.flush_tracked(other, 2).is_ok() {});
    assert!(abandoned.is_dropped());
    assert!(fixture.act(|domain| domain.completion_of(0).is_some()));
}

#[test]
fn abandoning_wakes_the_tasks_that_may_wait_for_an_scb() {
    let config = CONFIG.with_share(non_zero(1), non_zero(1));
    let mut fixture = Fixture::with(MockLink::new(1), config, Domain::hold);
    let peer = fixture.peer;
    fixture.send_buffer(7);
    fixture.peer_does(MockLane::confirm_all);
    let task = waiting(fixture.shared.until(move |domain| domain.flush_tracked(peer, 8)));
    drop(fixture.shared.completion_of(7));
    fixture.run_driver();
    assert_eq!(task.finish(), Ok(()));
}

#[test]
fn only_the_futures_that_wait_for_a_stalled_access_give_up() {
    let mut fixture = Fixture::with(MockLink::new(2), CONFIG, Domain::hold);
    let (shared, peer) = (fixture.shared, fixture.peer);
    fixture.peer_does(|lane| {
        lane.deliver(&[first(0, 2, b"a")]);
        lane.is_inbound_full = true;
    });
    let other = fixture.act(|domain| {
        domain.recv_part(peer, &mut [0]).unwrap();
        domain.link_mut().lane().deliver(&[more(0, b"b")]);
        domain.atomic(peer, KEY.at(0), Atomic::add(1_u32), 1).unwrap();
        domain.lend(peer, Bytes::zeroed(1), 2).unwrap();
        let other = domain.create(1).unwrap();
        domain.send_buffer(other, 0, Bytes::zeroed(1), 3).unwrap();
        other
    });
    let [access, mut receive, mut send] = [1, 2, 3].map(|it| waiting(shared.completion_of(it)));
    let [flush, mut other_flush] = [peer, other].map(|endpoint| waiting(shared.flush(endpoint)));
    let any = waiting(shared.completion());
    fixture.wait_for_stall();
    assert!(receive.poll().is_none() && send.poll().is_none() && other_flush.poll().is_none());
    assert_eq!([access.finish().err(), any.finish().err()], [Some(Error::Unread); 2]);
    assert_eq!(flush.finish(), Err(Error::Unread));
}
