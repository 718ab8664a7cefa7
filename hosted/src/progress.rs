//! Threads that keep a shared domain moving.

use std::cell::Cell;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use lapwing::domain::{Domain, Event, Shared, Timer};
use lapwing::port::Buffer;

use crate::clock::now;
use crate::fork::Origin;
use crate::wait_set::Armed;
use crate::{HostedLink, WaitSet};

/// A thread that sleeps on a [`WaitSet`], and ends when this is dropped.
#[derive(Debug)]
struct Worker {
    stop: Arc<AtomicBool>,
    waker: Waker,
    thread: Option<JoinHandle<()>>,
    origin: Origin,
}

impl Worker {
    /// `body` must return once its flag is set, and read that before each sleep.
    fn spawn(
        name: &str,
        set: WaitSet,
        body: impl FnOnce(WaitSet, &AtomicBool) + Send + 'static,
    ) -> io::Result<Self> {
        let (stop, waker) = (Arc::<AtomicBool>::default(), set.waker().clone());
        let flag = Arc::clone(&stop);
        let thread =
            std::thread::Builder::new().name(name.to_owned()).spawn(move || body(set, &flag))?;
        Ok(Self { stop, waker, thread: Some(thread), origin: Origin::new() })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if self.origin.is_forked_copy() {
            // The thread stayed with the parent.
            return std::mem::forget(self.thread.take());
        }
        self.stop.store(true, Ordering::Release);
        self.waker.wake_by_ref();
        // A panic in a handler has been printed already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// A thread that [drives](Shared::drive) a domain, so that its futures work under any executor.
/// Dropping it stops the thread.
#[derive(Debug)]
pub struct Progress {
    _worker: Worker,
}

impl Progress {
    /// Starts a thread that polls `shared` with `handler`, and sleeps when it is idle.
    ///
    /// ```
    /// # use lapwing::{channel::Side, domain::{Domain, Shared, Storage}};
    /// # use std::sync::Arc;
    /// # use lapwing_hosted::{Mapping, Node, Progress};
    /// # static STORAGE: [Storage; 2] = [Storage::new(), Storage::new()];
    /// # let mapping = Mapping::memfd(4096)?;
    /// # let (mut peer, from) = Node::shm(&STORAGE[1], mapping.clone(), Side::B)?;
    /// # peer.set_timeout(Some(std::time::Duration::from_secs(60)));
    /// let (node, endpoint) = Node::shm(&STORAGE[0], mapping, Side::A)?;
    /// let shared = Arc::new(Shared::<_, _>::new(node.into_inner()));
    /// let _progress = Progress::spawn(shared.clone(), Domain::hold)?;
    /// while shared.try_with(|domain| domain.send(endpoint, 1, b"queued")).is_none() {}
    /// assert_eq!(peer.recv(from, &mut [0; 8])?, (1, 6));
    /// # Ok::<(), lapwing_hosted::Error>(())
    /// ```
    ///
    /// # Errors
    /// The thread could not be started.
    pub fn spawn<L, B>(
        shared: Arc<Shared<'static, L, B>>,
        handler: impl FnMut(&mut Domain<'static, L, B>, Event) + Send + 'static,
    ) -> io::Result<Self>
    where
        L: HostedLink + 'static,
        B: Buffer,
        Domain<'static, L, B>: Send,
    {
        let mut set = WaitSet::new();
        while shared.try_with(|domain| set.add(domain.link())).is_none() {
            std::thread::yield_now();
        }
        let _worker = Worker::spawn("lapwing-progress", set, move |mut set, stop| {
            let deadline = Cell::new(None);
            let mut driver = pin!(shared.drive(Alarm(&deadline), handler));
            while !stop.load(Ordering::Acquire) {
                // A driver with more to do wakes itself, which ends the sleep at once.
                set.wait_with(|waker| {
                    let _ = driver.as_mut().poll(&mut Context::from_waker(waker));
                    Armed::Until(deadline.take())
                });
            }
        })?;
        Ok(Self { _worker })
    }
}

/// Notes the deadline for the thread's next sleep.
struct Alarm<'a>(&'a Cell<Option<Duration>>);

impl Timer for Alarm<'_> {
    fn now(&mut self) -> Duration {
        now()
    }

    fn poll_until(&mut self, _: &mut Context<'_>, deadline: Duration) -> Poll<()> {
        self.0.set(Some(deadline));
        Poll::Pending
    }
}

/// A descriptor that becomes readable when a link's doorbell rings, for `epoll` or an async
/// runtime.
///
/// A futex has no descriptor, so a thread waits on it and writes to a pipe. When that is readable,
/// [`clear`](Self::clear) it, and then poll the domain until it can be armed, or
/// [signal](Shared::signal) its driver. `examples/tokio.rs` shows how.
///
/// The thread does not see the traffic. So with a peer that cannot ring, such as firmware, each
/// message may wait a whole [interval](crate::Mapping::with_poll_interval). [`Progress`] is quicker
/// there, and simpler under any runtime.
#[derive(Debug)]
pub struct Events {
    // Stopped first, so that it never writes to a closed pipe.
    _worker: Worker,
    pipe: PipeReader,
}

impl Events {
    /// Starts to watch the links of `set`. The descriptor is non-blocking, and starts out readable.
    ///
    /// # Errors
    /// The pipe or the thread could not be made.
    pub fn new(set: WaitSet) -> io::Result<Self> {
        let (pipe, mut writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        let _worker = Worker::spawn("lapwing-events", set, move |mut set, stop| {
            while !stop.load(Ordering::Acquire) {
                // The set is listening by then, so a ring after this write causes another.
                set.wait(None, |_| {
                    // A full pipe is readable already.
                    let _ = writer.write(&[0]);
                    true
                });
            }
        })?;
        Ok(Self { _worker, pipe })
    }

    /// Makes the descriptor unreadable until the next ring.
    pub fn clear(&self) {
        let mut bytes = [0; 1024];
        while (&self.pipe).read(&mut bytes).is_ok_and(|len| len == bytes.len()) {}
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

impl AsRawFd for Events {
    fn as_raw_fd(&self) -> RawFd {
        self.pipe.as_raw_fd()
    }
}
