//! A domain that several tasks, threads or interrupts use, and its futures.
//!
//! [`Shared`] owns the domain and its lock. `signals` has the wake-ups around that lock, and
//! `waiters` the lists of waiting tasks.
//!
//! # Invariants
//!
//! - A task that waits for progress joins its list while it holds the lock, so the driver's next
//!   turn cannot miss it.
//! - No task but the driver is woken while the lock is held.

mod signals;
mod waiters;

use core::convert::Infallible;
use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;

use self::signals::Signals;
use self::waiters::{Reason, Waiter};
use super::completion::Claims;
use super::engine::Domain;
use super::event::{Completion, Endpoint, Event, Sent};
use crate::link::{Link, Payload};
use crate::port::Buffer;
use crate::sync::{Mutex, MutexGuard};
use crate::{Error, Returned};

/// The clock and the alarm of an executor, for [`Shared::drive`].
pub trait Timer {
    /// Returns the time since any fixed moment.
    fn now(&mut self) -> Duration;

    /// Is ready at `deadline`, and otherwise has the task woken then.
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Duration) -> Poll<()>;
}

/// A [`Domain`] that several tasks, threads or interrupts use, with a future for each call.
///
/// One task runs [`drive`](Self::drive), and the doorbell's interrupt calls
/// [`signal`](Self::signal). Any number of tasks can wait, at any priorities. One that finds the
/// domain in use sleeps until it is free, so no task or interrupt ever spins on it.
///
/// On bare metal or an RTOS, the `critical-section` crate guards the list of waiting tasks for a few
/// instructions at a time. The program must link an implementation of it, as executors do.
///
/// # Errors
///
/// Beside the [errors of its call](super#errors), a future can give these:
///
/// | Error | Meaning |
/// |---|---|
/// | [`Unread`](Error::Unread) | It waits for an endpoint that is [stalled](Domain::stalled) by unread messages |
/// | [`Cancelled`](Error::Cancelled) | The driver has panicked. Calls fail until a driver runs again |
///
/// A future that would repeat an error first lets the driver take a turn, so retrying in a loop is
/// right.
///
/// # Cancellation
///
/// Dropping a future never loses or half-sends a message: each takes effect in its last poll.
///
/// Dropping one of [`completion_of`](Self::completion_of) *abandons* the operations that have its
/// context. They still run. Their completions, and so their buffers, can be had in three ways:
///
/// | Until | From | With |
/// |---|---|---|
/// | The context is used again | `completion_of`, or [`completion`](Self::completion) | Their result |
/// | Their SCB is needed | `completion` | [`Error::Cancelled`], as they must not answer the later operation |
/// | Then | The [reclaimer](Domain::set_reclaimer) | Either |
///
/// Abandoning takes a step for each SCB of the pool, and so does starting an operation or waiting
/// for one while an abandoned one can still be claimed.
pub struct Shared<'a, L: Link, B = &'static mut [u8]> {
    state: Mutex<State<'a, L, B>>,
    signals: Signals,
    claims: Claims<'a>,
}

/// What the lock guards.
struct State<'a, L: Link, B> {
    domain: Domain<'a, L, B>,
    /// A future has failed at its first poll since the driver's last turn.
    has_failed_at_once: bool,
}

/// The held lock. Dropping it, also in a panic, wakes those who have found it taken.
struct Locked<'s, 'a, L: Link, B> {
    state: MutexGuard<'s, State<'a, L, B>>,
    // Fields are dropped in order, so this follows the unlocking.
    _wake: OnDrop<'s>,
}

/// Calls a function on the signals when it is dropped.
struct OnDrop<'s>(&'s Signals, fn(&Signals));

impl Drop for OnDrop<'_> {
    fn drop(&mut self) {
        self.1(self.0);
    }
}

/// How far one future has come.
enum Call {
    New,
    Waiting,
    /// The call has failed, and returns this error once the driver has had a turn.
    Yielding(Error),
}

impl<'a, L: Link, B: Buffer> Shared<'a, L, B> {
    /// Puts `domain` behind a lock, to be shared.
    pub fn new(domain: Domain<'a, L, B>) -> Self {
        let claims = domain.claims();
        let state = Mutex::new(State { domain, has_failed_at_once: false });
        Self { state, signals: Signals::new(), claims }
    }

    /// Calls `action` with the domain, unless someone else has it. The driver then takes a turn.
    pub fn try_with<R>(&self, action: impl FnOnce(&mut Domain<'a, L, B>) -> R) -> Option<R> {
        let result = action(&mut self.try_lock()?.state.domain);
        self.signal();
        Some(result)
    }

    /// Calls `action` with the link, unless someone else has the domain. The driver is not woken.
    pub fn try_with_link<R>(&self, action: impl FnOnce(&L) -> R) -> Option<R> {
        Some(action(self.try_lock()?.state.domain.link()))
    }

    /// Wakes the driver. This is fit for an interrupt if the driver's waker is.
    pub fn signal(&self) {
        self.signals.wake_driver();
    }

    /// Polls the domain whenever it needs it, for ever. The handler runs under the lock;
    /// [`Domain::hold`] is the one for a program that only uses [`recv`](Self::recv).
    pub fn drive(
        &self,
        mut timer: impl Timer,
        mut handler: impl FnMut(&mut Domain<'a, L, B>, Event),
    ) -> impl Future<Output = Infallible> {
        let mut registration = None;
        self.signals.waiters().future(move |waiter, cx| {
            registration.get_or_insert_with(|| {
                self.signals.add_driver();
                OnDrop(&self.signals, Signals::remove_driver)
            });
            // This comes first, so that a signal during the turn causes another.
            waiter.wait_for(Reason::Signal, cx.waker());
            if !self.take_turn(cx, &mut timer, &mut handler) {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
    }

    /// Repeats `attempt` whenever the domain has made progress, until it does not say
    /// [`Error::WouldBlock`].
    ///
    /// This makes a future of any call; the ones below are made so.
    pub fn until<R>(
        &self,
        mut attempt: impl FnMut(&mut Domain<'a, L, B>) -> Result<R, Error>,
    ) -> impl Future<Output = Result<R, Error>> {
        let mut call = Call::New;
        let waiters = self.signals.waiters();
        waiters.future(move |waiter, cx| self.poll_call(&mut call, waiter, cx, &mut attempt))
    }

    /// Like [`until`](Self::until), for a call that takes a buffer and may hand it back.
    ///
    /// ```
    /// # use lapwing::{Error, bat::Remote, domain::{Endpoint, Shared}, link::Link};
    /// /// Each task that does this at one time has a `context` of its own.
    /// async fn fetch(
    ///     shared: &Shared<'_, impl Link>,
    ///     (endpoint, from): (Endpoint, Remote),
    ///     buffer: &'static mut [u8],
    ///     context: u64,
    /// ) -> Result<Option<&'static mut [u8]>, Error> {
    ///     shared.until_with(buffer, |domain, to| domain.get(endpoint, from, to, context)).await?;
    ///     let done = shared.completion_of(context).await?;
    ///     done.result.map(|()| done.buffer)
    /// }
    /// ```
    pub fn until_with<R>(
        &self,
        buffer: B,
        mut attempt: impl FnMut(&mut Domain<'a, L, B>, B) -> Result<R, Returned<B>>,
    ) -> impl Future<Output = Result<R, Returned<B>>> {
        let mut held = Some(buffer);
        let mut call = Call::New;
        self.signals.waiters().future(move |waiter, cx| {
            let result = ready!(self.poll_call(&mut call, waiter, cx, |domain| {
                // The buffer is gone only for a poll after the last.
                attempt(domain, held.take().ok_or(Error::WouldBlock)?).map_err(|returned| {
                    held = Some(returned.value);
                    returned.error
                })
            }));
            match (result, held.take()) {
                (Ok(done), _) => Poll::Ready(Ok(done)),
                (Err(error), Some(value)) => Poll::Ready(Err(Returned { error, value })),
                (Err(_), None) => Poll::Pending,
            }
        })
    }

    /// Waits until a message has been [sent or queued](Domain::send).
    pub fn send(
        &self,
        endpoint: Endpoint,
        tag: u16,
        mut payload: impl Payload,
    ) -> impl Future<Output = Result<Sent, Error>> {
        self.within_epoch(endpoint, move |domain| {
            let result = domain.send_from(endpoint, tag, &mut payload);
            unless_stalled(result, || domain.is_stalled(endpoint))
        })
    }

    /// Waits for a message on a [paused](Domain::pause) endpoint, and [copies](Domain::recv) it.
    pub fn recv(
        &self,
        endpoint: Endpoint,
        buffer: &mut [u8],
    ) -> impl Future<Output = Result<(u16, usize), Error>> {
        self.within_epoch(endpoint, move |domain| domain.recv(endpoint, buffer))
    }

    /// Waits for a message on a paused endpoint, and [drops](Domain::discard) it. This is the way
    /// past one that is too long for [`recv`](Self::recv).
    pub fn discard(&self, endpoint: Endpoint) -> impl Future<Output = Result<(), Error>> {
        self.within_epoch(endpoint, move |domain| domain.discard(endpoint))
    }

    /// Waits until the peer has [taken](Domain::flush) all that came before the first poll.
    pub fn flush(&self, endpoint: Endpoint) -> impl Future<Output = Result<(), Error>> {
        let mut flush = None;
        self.until(move |domain| {
            let begun = flush.map_or_else(|| domain.flush(endpoint), Ok)?;
            let result = domain.flushed(flush.insert(begun));
            unless_stalled(result, || domain.is_stalled(endpoint))
        })
    }

    /// Waits for the next [completion](Domain::completion), whichever task asked for it.
    pub fn completion(&self) -> impl Future<Output = Result<Completion<B>, Error>> {
        self.until(|domain| {
            let result = domain.completion().ok_or(Error::WouldBlock);
            unless_stalled(result, || domain.stalled().next().is_some())
        })
    }

    /// Waits for the [completion that has `context`](Domain::completion_of).
    ///
    /// If the future is dropped or fails, the operation is [abandoned](Shared#cancellation).
    pub fn completion_of(
        &self,
        context: u64,
    ) -> impl Future<Output = Result<Completion<B>, Error>> {
        let mut claimant =
            Claimant { claims: self.claims, signals: &self.signals, context, is_served: false };
        self.until(move |domain| {
            if let Some(completion) = domain.completion_of(context) {
                claimant.note_served();
                return Ok(completion);
            }
            domain.wait_again_for(context);
            unless_stalled(Err(Error::WouldBlock), || domain.is_context_stalled(context))
        })
    }

    /// Like `until`, but fails if the epoch ends meanwhile, though another task has had that error.
    fn within_epoch<R>(
        &self,
        endpoint: Endpoint,
        mut attempt: impl FnMut(&mut Domain<'a, L, B>) -> Result<R, Error>,
    ) -> impl Future<Output = Result<R, Error>> {
        let mut first_epoch = None;
        self.until(move |domain| {
            domain.check_same_epoch(endpoint, &mut first_epoch)?;
            attempt(domain)
        })
    }

    fn try_lock(&self) -> Option<Locked<'_, 'a, L, B>> {
        let mut state = self.state.try_lock()?;
        if self.signals.take_abandoned() {
            state.domain.note_abandoned();
        }
        Some(Locked { state, _wake: OnDrop(&self.signals, Signals::after_unlock) })
    }

    /// Takes one turn of the driver. Returns whether the driver may sleep.
    fn take_turn(
        &self,
        cx: &mut Context<'_>,
        timer: &mut impl Timer,
        handler: impl FnMut(&mut Domain<'a, L, B>, Event),
    ) -> bool {
        // This is declared before the lock is taken, so that it runs after the unlocking.
        let wake_waiters =
            OnDrop(&self.signals, |signals| signals.waiters().wake(Reason::Progress));
        let Some(mut locked) = self.signals.lock_for_driver(|| self.try_lock()) else {
            core::mem::forget(wake_waiters);
            return true;
        };
        // A panic leaves this set, and wakes the waiters to find it.
        self.signals.set_driver_panicked(true);
        let State { domain, has_failed_at_once } = &mut *locked.state;
        let must_wake_waiters = core::mem::take(has_failed_at_once) || domain.has_progressed();
        let deadline = domain.poll(timer.now(), handler);
        let is_quiet = domain.arm(cx.waker());
        self.signals.set_driver_panicked(false);
        drop(locked);

        if is_quiet && !must_wake_waiters {
            core::mem::forget(wake_waiters);
        }
        is_quiet && deadline.is_none_or(|deadline| timer.poll_until(cx, deadline).is_pending())
    }

    /// Polls one future: makes its attempt, or has it wait for the lock or for progress.
    fn poll_call<R>(
        &self,
        call: &mut Call,
        waiter: Pin<&Waiter<'_>>,
        cx: &mut Context<'_>,
        attempt: impl FnOnce(&mut Domain<'a, L, B>) -> Result<R, Error>,
    ) -> Poll<Result<R, Error>> {
        let is_first_poll = match core::mem::replace(call, Call::Waiting) {
            Call::New => true,
            Call::Waiting => false,
            Call::Yielding(error) => return Poll::Ready(Err(error)),
        };
        let locked = self.try_lock().or_else(|| {
            waiter.wait_for(Reason::Unlock, cx.waker());
            self.signals.request_unlock_wake();
            self.try_lock()
        });
        let Some(mut locked) = locked else { return Poll::Pending };
        let state = &mut *locked.state;
        let result = match self.signals.has_driver_panicked() {
            true => Err(Error::Cancelled),
            false => attempt(&mut state.domain),
        };
        let is_refused = matches!(result, Err(Error::WouldBlock));
        // A reset is reported once, so it must not wait in a future that may be dropped.
        let fails_at_once =
            is_first_poll && !matches!(result, Ok(_) | Err(Error::WouldBlock | Error::Reset(_)));
        let must_yield = fails_at_once && core::mem::replace(&mut state.has_failed_at_once, true);
        if is_refused || must_yield {
            waiter.wait_for(Reason::Progress, cx.waker());
        }
        let needs_driver = !is_refused || state.domain.has_progressed();
        drop(locked);

        // A task that wakes itself would starve a driver of lower priority.
        if must_yield && (!self.signals.has_driver() || self.signals.has_driver_panicked()) {
            cx.waker().wake_by_ref();
        }
        if needs_driver {
            self.signal();
        }
        match result {
            Err(Error::WouldBlock) => Poll::Pending,
            Err(error) if must_yield => {
                *call = Call::Yielding(error);
                Poll::Pending
            }
            result => Poll::Ready(result),
        }
    }
}

/// Turns a refusal into [`Error::Unread`] if waiting would not help.
fn unless_stalled<R>(
    result: Result<R, Error>,
    is_stalled: impl FnOnce() -> bool,
) -> Result<R, Error> {
    match result {
        Err(Error::WouldBlock) if is_stalled() => Err(Error::Unread),
        result => result,
    }
}

/// The wait for one context. Dropping it before it has been served abandons that context.
struct Claimant<'s, 'a> {
    claims: Claims<'a>,
    signals: &'s Signals,
    context: u64,
    is_served: bool,
}

impl Claimant<'_, '_> {
    fn note_served(&mut self) {
        self.is_served = true;
    }
}

impl Drop for Claimant<'_, '_> {
    fn drop(&mut self) {
        if !self.is_served && self.claims.abandon(self.context) {
            self.signals.note_abandoned();
        }
    }
}

impl<L: Link, B> fmt::Debug for Shared<'_, L, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}
