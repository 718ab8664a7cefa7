//! Sleeping on the doorbells and wires of any number of links.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{self, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Wake, Waker};
use std::time::Duration;

use rustix::event::EventfdFlags;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::Errno;
use rustix::thread::futex::{self, Flags, Timespec, Wait, WaitFlags, WaitPtr, WaitvFlags};
use rustix::time::{ClockId, clock_gettime};

use crate::HostedLink;
use crate::bell::{self, Bell};
use crate::hosted_link::Source;
use crate::wait::NAPS;

/// One thread's sleep on several domains. It needs Linux 5.16.
///
/// It sleeps for good on up to 127 doorbells, or on any number of wires. With more, with both
/// kinds, or with a peer that cannot ring, such as firmware, it wakes at the shortest
/// [interval](crate::Mapping::with_poll_interval) of its mappings, or sooner.
///
/// ```
/// # use std::time::Duration;
/// # use lapwing::{channel::Side, domain::{Domain, Storage}};
/// # use lapwing_hosted::{Mapping, Node, WaitSet};
/// # let storage: [Storage; 2] = [Storage::new(), Storage::new()];
/// # let mapping = Mapping::memfd(4096)?;
/// # let start = |side| Node::shm(&storage[side as usize], mapping.clone(), side).map(|node| node.0.into_inner());
/// let mut domains = [start(Side::A)?, start(Side::B)?];
/// let mut set = WaitSet::new();
/// domains.iter().for_each(|domain| set.add(domain.link()));
///
/// for _ in 0..5 {
///     let deadline = domains.iter_mut().filter_map(|domain| domain.poll(set.now(), Domain::hold)).min();
///     set.wait(deadline, |waker| domains.iter_mut().all(|domain| domain.arm(waker)));
/// }
/// # Ok::<(), lapwing_hosted::Error>(())
/// ```
#[derive(Debug)]
pub struct WaitSet {
    bells: Vec<Bell>,
    /// What watches the wires, if there are any; and whether it has been refused one.
    epoll: Option<OwnedFd>,
    is_deaf: bool,
    kick: Arc<Kick>,
    waker: Waker,
    /// The kick and then each bell, with the count that was last read.
    waits: Vec<(usize, u32)>,
    nap: Duration,
}

/// The bell that a waker rings, and the eventfd that stands for it among wires.
#[derive(Debug, Default)]
struct Kick(AtomicU32, OnceLock<OwnedFd>);

impl Wake for Kick {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        bell::ring(&self.0);
        // Each write is an edge, and the count takes centuries to fill.
        let _ = self.1.get().map(|event| rustix::io::write(event, &1_u64.to_ne_bytes()));
    }
}

/// The most that `futex_waitv` takes.
const MAX_WAITS: usize = 128;

impl WaitSet {
    /// A set with no links.
    pub fn new() -> Self {
        let kick = Arc::<Kick>::default();
        Self {
            bells: Vec::new(),
            epoll: None,
            is_deaf: false,
            waker: kick.clone().into(),
            kick,
            waits: Vec::with_capacity(MAX_WAITS),
            nap: NAPS.0,
        }
    }

    /// Adds the doorbells and wires of `link`. The set keeps the memory of the doorbells mapped.
    pub fn add(&mut self, link: &impl HostedLink) {
        let mut sources = Vec::new();
        link.sources(&mut sources);
        for source in sources {
            match source {
                Source::Bell(bell) => self.bells.push(bell),
                Source::Descriptor(fd, events) => self.is_deaf |= self.watch(fd, events).is_err(),
            }
        }
    }

    /// Only edges count, as with a bell. So a thread that watches for another need not wait for
    /// that one to read.
    fn watch(&mut self, fd: BorrowedFd<'_>, events: EventFlags) -> io::Result<()> {
        let data = EventData::new_u64(0);
        let epoll = match &mut self.epoll {
            Some(epoll) => epoll,
            none => {
                // It starts out rung, in case the waker has been.
                let event =
                    rustix::event::eventfd(1, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
                let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
                epoll::add(
                    &epoll,
                    self.kick.1.get_or_init(|| event),
                    data,
                    EventFlags::IN | EventFlags::ET,
                )?;
                none.insert(epoll)
            }
        };
        Ok(epoll::add(epoll, fd, data, events | EventFlags::ET)?)
    }

    /// The monotonic clock, which deadlines are on.
    pub fn now(&self) -> Duration {
        now()
    }

    /// A waker that ends the wait from any thread.
    pub fn waker(&self) -> &Waker {
        &self.waker
    }

    /// Calls `arm`, which arms each domain. If that returns true, sleeps until a doorbell rings,
    /// the waker is woken, or `deadline`; if not, only yields. It may return early.
    pub fn wait(&mut self, deadline: Option<Duration>, arm: impl FnOnce(&Waker) -> bool) {
        self.listen();
        if arm(&self.waker) {
            self.sleep(deadline);
        } else {
            self.hurry();
            std::thread::yield_now();
        }
    }

    /// Goes back to short naps, as the peers are busy.
    pub(crate) fn hurry(&mut self) {
        self.nap = NAPS.0;
    }

    /// Reads the counts that the next sleep starts from.
    pub(crate) fn listen(&mut self) {
        let words = std::iter::once(&self.kick.0).chain(self.bells.iter().filter_map(Bell::word));
        self.waits.clear();
        self.waits.extend(
            words
                .take(MAX_WAITS)
                .map(|word| (word.as_ptr().expose_provenance(), word.load(Ordering::Acquire))),
        );
    }

    /// Sleeps unless something has rung since [`listen`](Self::listen).
    pub(crate) fn sleep(&mut self, deadline: Option<Duration>) {
        let (mut awaits_peer, mut has_firmware) = (false, false);
        for owner in self.bells.iter().filter(|bell| bell.has_ringer()).map(Bell::owner) {
            (awaits_peer, has_firmware) =
                (awaits_peer || owner.is_none(), has_firmware || owner == Some(0));
        }
        let hears_all = self.waits.len() > self.bells.len()
            && !has_firmware
            && !self.is_deaf
            && (self.epoll.is_none() || self.bells.is_empty());
        let nap = if !hears_all { Some(self.nap) } else { awaits_peer.then_some(UNSTARTED) };
        let longest = self.bells.iter().map(Bell::poll_interval).min().unwrap_or(NAPS.1);
        self.nap = (self.nap * 2).min(longest);
        let deadline = deadline.into_iter().chain(nap.map(|nap| now() + nap)).min();
        if let Some(epoll) = &self.epoll {
            let time = deadline.and_then(|deadline| deadline.saturating_sub(now()).try_into().ok());
            let mut events = [MaybeUninit::uninit(); 16];
            if epoll::wait(epoll, &mut events, time.as_ref())
                .is_ok_and(|(ready, _)| !ready.is_empty())
            {
                self.hurry();
            }
            return;
        }

        let outcome = match self.only_bell() {
            Some((word, rings)) => {
                let time =
                    deadline.and_then(|deadline| deadline.saturating_sub(now()).try_into().ok());
                futex::wait(word, Flags::empty(), rings, time.as_ref())
            }
            None => self.wait_for_any(deadline),
        };
        match outcome {
            Ok(()) | Err(Errno::AGAIN) => self.hurry(),
            Err(Errno::INTR | Errno::TIMEDOUT) => {}
            // The kernel refuses a futex in RAM that a driver has mapped.
            Err(_) => std::thread::sleep(
                deadline.map_or(self.nap, |deadline| deadline.saturating_sub(now()).min(self.nap)),
            ),
        }
    }

    /// The one word that can end the sleep, with its count, if there is one bell and nobody has the
    /// waker. A plain futex wakes sooner than a list of them.
    fn only_bell(&self) -> Option<(&AtomicU32, u32)> {
        let ([bell], &[(_, kicks), (_, rings)]) = (&self.bells[..], &self.waits[..]) else {
            return None;
        };
        // The set has two itself. Whoever has dropped a third may have used it first.
        let is_alone = Arc::strong_count(&self.kick) == 2;
        atomic::fence(Ordering::Acquire);
        let is_quiet = self.kick.0.load(Ordering::Acquire) == kicks;
        bell.word().filter(|_| is_alone && is_quiet).map(|word| (word, rings))
    }

    fn wait_for_any(&self, deadline: Option<Duration>) -> Result<(), Errno> {
        let mut waits = [Wait::new(); MAX_WAITS];
        for (wait, &(address, count)) in waits.iter_mut().zip(&self.waits) {
            wait.uaddr = WaitPtr::new(std::ptr::with_exposed_provenance_mut(address));
            (wait.val, wait.flags) = (count.into(), WaitFlags::SIZE_U32);
        }
        let timeout = deadline.and_then(|deadline| Timespec::try_from(deadline).ok());
        let waits = &waits[..self.waits.len()];
        futex::waitv(waits, WaitvFlags::empty(), timeout.as_ref(), ClockId::Monotonic).map(drop)
    }
}

/// The longest sleep while a peer has never started, and so may yet turn out to be firmware.
const UNSTARTED: Duration = Duration::from_millis(100);

impl Default for WaitSet {
    fn default() -> Self {
        Self::new()
    }
}

pub(crate) fn now() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}
