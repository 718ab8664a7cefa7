//! Sleeping on the doorbells of any number of links.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Wake, Waker};
use std::time::Duration;

use lapwing::channel::Channel;
use lapwing::link::nic::{Peers, Platform};
use lapwing::link::{Datagram, Link, Nic, Peer, Shm};
use lapwing::port::Window;
use rustix::io::Errno;
use rustix::thread::futex::{self, Timespec, Wait, WaitFlags, WaitPtr, WaitvFlags};
use rustix::time::{ClockId, clock_gettime};

use crate::Futex;
use crate::bell::{self, Bell};
use crate::fake::{FakeExchange, NicPort};
use crate::wait::NAPS;

/// A link that a host can sleep on: [`Shm`] on hosted channels, [`Datagram`] on a
/// [`FakeExchange`], [`Nic`] on a [`NicPort`], or a pair of such. It is sealed.
#[expect(private_bounds, reason = "the supertrait seals this one")]
pub trait HostedLink: Link + Rings {}

pub(crate) trait Rings {
    /// Whether a third party moves its frames, and may need the core of a side that waits.
    const YIELDS: bool = false;

    fn bells(&self, bells: &mut Vec<Bell>);
}

impl<W: Window, S: AsRef<[Channel<W, Futex>]> + AsMut<[Channel<W, Futex>]>> HostedLink
    for Shm<W, Futex, S>
{
}
impl<W: Window, S: AsRef<[Channel<W, Futex>]> + AsMut<[Channel<W, Futex>]>> Rings
    for Shm<W, Futex, S>
{
    fn bells(&self, bells: &mut Vec<Bell>) {
        bells.extend(self.channels().iter().map(|channel| channel.doorbell().peer_bell().clone()));
    }
}

impl<S: AsRef<[Peer]> + AsMut<[Peer]>> HostedLink for Datagram<FakeExchange, S> {}
impl<S: AsRef<[Peer]> + AsMut<[Peer]>> Rings for Datagram<FakeExchange, S> {
    fn bells(&self, bells: &mut Vec<Bell>) {
        bells.push(self.device().interrupt());
    }
}

impl<P: Platform + AsRef<NicPort>, M, S: Peers> HostedLink for Nic<P, M, S> {}
impl<P: Platform + AsRef<NicPort>, M, S: Peers> Rings for Nic<P, M, S> {
    const YIELDS: bool = true;

    fn bells(&self, bells: &mut Vec<Bell>) {
        bells.push(self.platform().as_ref().interrupt(self.context().interrupt.offset()));
    }
}

impl<A: HostedLink, B: HostedLink> HostedLink for (A, B) {}
impl<A: HostedLink, B: HostedLink> Rings for (A, B) {
    const YIELDS: bool = A::YIELDS || B::YIELDS;

    fn bells(&self, bells: &mut Vec<Bell>) {
        self.0.bells(bells);
        self.1.bells(bells);
    }
}

/// One thread's sleep on several domains. It needs Linux 5.16.
///
/// It sleeps for good on up to 127 doorbells. With more, or with a peer that cannot ring, such as
/// firmware, it wakes every 20 ms or sooner.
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
    kick: Arc<Kick>,
    waker: Waker,
    /// The kick and then each bell, with the count that was last read.
    waits: Vec<(usize, u32)>,
    nap: Duration,
}

/// The bell that a waker rings.
#[derive(Debug, Default)]
struct Kick(AtomicU32);

impl Wake for Kick {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        bell::ring(&self.0);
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
            waker: kick.clone().into(),
            kick,
            waits: Vec::with_capacity(MAX_WAITS),
            nap: NAPS.0,
        }
    }

    /// Adds the doorbells of `link`. The set keeps their memory mapped.
    pub fn add(&mut self, link: &impl HostedLink) {
        link.bells(&mut self.bells);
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
        let hears_all = self.waits.len() > self.bells.len()
            && self.bells.iter().all(|bell| bell.owner() != Some(0));
        let awaits_peer = self.bells.iter().any(Bell::is_unstarted);
        let nap = if !hears_all { Some(self.nap) } else { awaits_peer.then_some(UNSTARTED) };
        self.nap = (self.nap * 2).min(NAPS.1);
        let deadline = deadline.into_iter().chain(nap.map(|nap| now() + nap)).min();

        let mut waits = [Wait::new(); MAX_WAITS];
        for (wait, &(address, count)) in waits.iter_mut().zip(&self.waits) {
            (wait.uaddr, wait.val, wait.flags) = (
                WaitPtr::new(std::ptr::with_exposed_provenance_mut(address)),
                count.into(),
                WaitFlags::SIZE_U32,
            );
        }
        let timeout = deadline.and_then(|deadline| Timespec::try_from(deadline).ok());
        match futex::waitv(
            &waits[..self.waits.len()],
            WaitvFlags::empty(),
            timeout.as_ref(),
            ClockId::Monotonic,
        ) {
            Ok(_) | Err(Errno::AGAIN) => self.hurry(),
            Err(Errno::INTR | Errno::TIMEDOUT) => {}
            // The kernel refuses a futex in RAM that a driver has mapped.
            Err(_) => std::thread::sleep(
                deadline.map_or(self.nap, |deadline| deadline.saturating_sub(now()).min(self.nap)),
            ),
        }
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
