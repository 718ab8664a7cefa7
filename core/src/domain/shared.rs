//! A domain that several tasks, threads or interrupts use, and its futures.

use core::fmt;
use core::future::poll_fn;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::task::{Context, Poll, Waker, ready};
use core::time::Duration;

use super::peer::State;
use super::{Completion, Domain, Endpoint, Event, Payload, Sent};
use crate::link::Link;
use crate::port::Buffer;
use crate::sync::{AtomicBool, Mutex, fence};
use crate::{Error, Returned};

/// The clock and the alarm of an executor, for [`Shared::drive`].
pub trait Timer {
    /// The time since any fixed moment. It never goes back.
    fn now(&mut self) -> Duration;

    /// Is ready at `deadline`, and otherwise has the task woken then.
    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Duration) -> Poll<()>;
}

/// A [`Domain`] behind a lock that is only ever tried, so an interrupt cannot deadlock on it.
///
/// One task runs [`drive`](Self::drive), and the doorbell's interrupt calls
/// [`signal`](Self::signal). Any other future that finds the lock taken asks to be polled again, so
/// it must not run at a higher priority than another user on its core. Up to `WAITERS` tasks can
/// wait at once; more still work, but they spin, as each wakes the others.
///
/// Dropping a future never loses or half-sends a message: each takes effect in its last poll.
pub struct Shared<'a, L: Link, B = &'static mut [u8], const WAITERS: usize = 8> {
    inner: Mutex<Inner<'a, L, B, WAITERS>>,
    /// Apart from the domain, so that it can be woken while that is locked.
    driver: Mutex<Option<Waker>>,
    /// The driver has found the domain locked.
    driver_waits: AtomicBool,
}

struct Inner<'a, L: Link, B, const WAITERS: usize> {
    domain: Domain<'a, L, B>,
    waiters: heapless::Vec<Waker, WAITERS>,
}

impl<'a, L: Link, B: Buffer, const WAITERS: usize> Shared<'a, L, B, WAITERS> {
    /// Shares `domain`.
    pub fn new(domain: Domain<'a, L, B>) -> Self {
        let inner = Mutex::new(Inner { domain, waiters: heapless::Vec::new() });
        Self { inner, driver: Mutex::new(None), driver_waits: AtomicBool::new(false) }
    }

    /// Calls `action` with the domain, unless someone else has it. The driver then takes a turn.
    pub fn try_with<R>(&self, action: impl FnOnce(&mut Domain<'a, L, B>) -> R) -> Option<R> {
        let result = action(&mut self.inner.try_lock()?.domain);
        self.signal();
        Some(result)
    }

    /// Wakes the driver. This never waits, and is fit for an interrupt if the driver's waker is.
    pub fn signal(&self) {
        // Whoever has the lock is the driver, about to take a turn, or is about to wake it.
        fence(SeqCst);
        // The driver may run at once, so the lock must be free by then.
        let driver = self.driver.try_lock().and_then(|driver| driver.clone());
        driver.into_iter().for_each(Waker::wake);
    }

    /// Polls the domain whenever it needs it, for ever. The handler runs under the lock;
    /// [`Domain::hold`] is the one for a program that only uses [`recv`](Self::recv).
    pub fn drive(
        &self,
        mut timer: impl Timer,
        mut handler: impl FnMut(&mut Domain<'a, L, B>, Event),
    ) -> impl Future<Output = core::convert::Infallible> {
        let mut known: Option<Waker> = None;
        poll_fn(move |cx| {
            if !known.as_ref().is_some_and(|known| known.will_wake(cx.waker())) {
                known = self
                    .driver
                    .try_lock()
                    .map(|mut driver| driver.insert(cx.waker().clone()).clone());
            }
            if known.is_none() || !self.turn(cx, &mut timer, &mut handler) {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
    }

    /// One turn of the driver. Returns whether it may sleep.
    fn turn(
        &self,
        cx: &mut Context<'_>,
        timer: &mut impl Timer,
        handler: impl FnMut(&mut Domain<'a, L, B>, Event),
    ) -> bool {
        // Whoever has the domain sees this flag after letting go, and signals. Trying again instead
        // would hang a core on which the driver has interrupted that holder.
        self.driver_waits.store(true, Relaxed);
        // This also lets the turn see the cause of a signal that found the waker locked.
        fence(SeqCst);
        let Some(mut inner) = self.inner.try_lock() else { return true };
        self.driver_waits.store(false, Relaxed);

        let Inner { domain, waiters } = &mut *inner;
        let changed = domain.engine.books.changed;
        let deadline = domain.poll(timer.now(), handler);
        let is_quiet = domain.arm(cx.waker());
        let woken =
            if changed || !is_quiet { core::mem::take(waiters) } else { heapless::Vec::new() };
        drop(inner);
        woken.into_iter().for_each(Waker::wake);
        is_quiet && deadline.is_none_or(|deadline| timer.poll_until(cx, deadline).is_pending())
    }

    /// Repeats `attempt` whenever the domain has changed, until it does not say
    /// [`Error::WouldBlock`].
    ///
    /// This makes a future of any call; the ones below are made so.
    pub fn until<R>(
        &self,
        mut attempt: impl FnMut(&mut Domain<'a, L, B>) -> Result<R, Error>,
    ) -> impl Future<Output = Result<R, Error>> {
        poll_fn(move |cx| self.poll_attempt(cx, &mut attempt))
    }

    fn poll_attempt<R>(
        &self,
        cx: &mut Context<'_>,
        attempt: impl FnOnce(&mut Domain<'a, L, B>) -> Result<R, Error>,
    ) -> Poll<Result<R, Error>> {
        let Some(mut inner) = self.inner.try_lock() else {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        };
        let result = attempt(&mut inner.domain);
        let is_pending = matches!(result, Err(Error::WouldBlock));
        let needs_driver = !is_pending || inner.domain.engine.books.changed;
        let waiters = &mut inner.waiters;
        let mut crowded_out = heapless::Vec::new();
        if is_pending && !waiters.iter().any(|waiter| waiter.will_wake(cx.waker())) {
            // Some of a full list may have stopped waiting. The others will come back.
            if waiters.is_full() {
                crowded_out = core::mem::take(waiters);
            }
            waiters.push(cx.waker().clone()).unwrap_or_else(Waker::wake);
        }
        drop(inner);
        crowded_out.into_iter().for_each(Waker::wake);
        fence(SeqCst);
        if needs_driver || self.driver_waits.load(Relaxed) {
            self.signal();
        }
        if is_pending { Poll::Pending } else { Poll::Ready(result) }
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
        poll_fn(move |cx| {
            let result = ready!(self.poll_attempt(cx, |domain| {
                // It is gone only for a poll after the last.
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

    /// Like `until`, but fails if the epoch ends meanwhile, though another task has had that error.
    fn within_epoch<R>(
        &self,
        endpoint: Endpoint,
        mut attempt: impl FnMut(&mut Domain<'a, L, B>) -> Result<R, Error>,
    ) -> impl Future<Output = Result<R, Error>> {
        let mut first = None;
        self.until(move |domain| {
            let (_, peer) = domain.lane(endpoint)?;
            let has_ended = *first.get_or_insert(peer.epoch) != peer.epoch;
            match peer.state {
                State::Connecting | State::Connected if has_ended => Err(peer.error),
                _ => attempt(domain),
            }
        })
    }

    /// Waits until the message has been [sent or queued](Domain::send).
    pub fn send(
        &self,
        endpoint: Endpoint,
        tag: u16,
        mut payload: impl Payload,
    ) -> impl Future<Output = Result<Sent, Error>> {
        self.within_epoch(endpoint, move |domain| domain.send_from(endpoint, tag, &mut payload))
    }

    /// Waits for a message on a [paused](Domain::pause) endpoint, and [copies](Domain::recv)
    /// it.
    pub fn recv(
        &self,
        endpoint: Endpoint,
        buffer: &mut [u8],
    ) -> impl Future<Output = Result<(u16, usize), Error>> {
        self.within_epoch(endpoint, move |domain| domain.recv(endpoint, buffer))
    }

    /// Waits until the peer has [taken](Domain::flush) all that came before the first poll.
    pub fn flush(&self, endpoint: Endpoint) -> impl Future<Output = Result<(), Error>> {
        let mut flush = None;
        self.until(move |domain| {
            let begun = flush.map_or_else(|| domain.flush(endpoint), Ok)?;
            domain.flushed(flush.insert(begun))
        })
    }

    /// Waits for the next [completion](Domain::completion), whichever task asked for it. It gives
    /// no error of its own.
    pub fn completion(&self) -> impl Future<Output = Result<Completion<B>, Error>> {
        self.until(|domain| domain.completion().ok_or(Error::WouldBlock))
    }

    /// Waits for the [completion that has `context`](Domain::completion_of). If the future is
    /// dropped, that stays in the queue and holds its SCB, until something else takes it.
    pub fn completion_of(
        &self,
        context: u64,
    ) -> impl Future<Output = Result<Completion<B>, Error>> {
        self.until(move |domain| domain.completion_of(context).ok_or(Error::WouldBlock))
    }
}

impl<L: Link, B, const WAITERS: usize> fmt::Debug for Shared<'_, L, B, WAITERS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared").finish_non_exhaustive()
    }
}
