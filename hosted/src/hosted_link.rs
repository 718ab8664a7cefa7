//! What wakes a side, on each kind of link.

use std::os::fd::{AsFd, BorrowedFd};

use lapwing::channel::Channel;
use lapwing::link::nic::{self, Platform};
use lapwing::link::{Datagram, Lanes, Link, Nic, Reliable, Shm, datagram, reliable};
use lapwing::port::Window;
use rustix::event::epoll::EventFlags;

use crate::Futex;
use crate::bell::Bell;
use crate::fake::{FakeExchange, NicPort};
use crate::wire::Udp;

/// A link that a host can sleep on: [`Shm`] on hosted channels, [`Reliable`] on [`Udp`] or a
/// `Tty`, [`Datagram`] on a [`FakeExchange`], [`Nic`] on a [`NicPort`], or a pair of such. It is
/// sealed.
#[expect(private_bounds, reason = "the supertrait seals this one")]
pub trait HostedLink: Link + Wakes {}

impl<L: Link + Wakes> HostedLink for L {}

pub(crate) trait Wakes {
    /// What a side does between two polls, before it sleeps.
    const PAUSE: Pause;

    fn sources<'a>(&'a self, sources: &mut Vec<Source<'a>>);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pause {
    Spin,
    /// A poll is a system call, which is pause enough.
    None,
    /// A third party moves the frames, and may need this core.
    Yield,
}

pub(crate) enum Source<'a> {
    Bell(Bell),
    Descriptor(BorrowedFd<'a>, EventFlags),
}

impl<W: Window, S: Lanes<Channel<W, Futex>>> Wakes for Shm<W, Futex, S> {
    const PAUSE: Pause = Pause::Spin;

    fn sources(&self, sources: &mut Vec<Source<'_>>) {
        let bells = self.channels().iter().map(|channel| channel.doorbell().peer_bell().clone());
        sources.extend(bells.map(Source::Bell));
    }
}

impl<S: Lanes<datagram::Lane>> Wakes for Datagram<FakeExchange, S> {
    const PAUSE: Pause = Pause::Spin;

    fn sources(&self, sources: &mut Vec<Source<'_>>) {
        sources.push(Source::Bell(self.device().interrupt()));
    }
}

impl<P: Platform + AsRef<NicPort>, M, S: Lanes<nic::Lane>> Wakes for Nic<P, M, S> {
    const PAUSE: Pause = Pause::Yield;

    fn sources(&self, sources: &mut Vec<Source<'_>>) {
        let interrupt = self.context().interrupt.offset();
        sources.push(Source::Bell(self.platform().as_ref().interrupt(interrupt)));
    }
}

impl<'l, S: Lanes<reliable::Lane<'l>>> Wakes for Reliable<'l, Udp, S> {
    const PAUSE: Pause = Pause::None;

    fn sources<'a>(&'a self, sources: &mut Vec<Source<'a>>) {
        sources.push(Source::Descriptor(self.wire().as_fd(), EventFlags::IN));
    }
}

#[cfg(feature = "embedded-io")]
impl<'l, B: AsMut<[u8]>, S: Lanes<reliable::Lane<'l>>> Wakes
    for Reliable<'l, lapwing::port::Serial<crate::wire::Tty, B>, S>
{
    const PAUSE: Pause = Pause::None;

    fn sources<'a>(&'a self, sources: &mut Vec<Source<'a>>) {
        sources.push(Source::Descriptor(
            self.wire().stream().as_fd(),
            EventFlags::IN | EventFlags::OUT,
        ));
    }
}

impl<A: Wakes, B: Wakes> Wakes for (A, B) {
    const PAUSE: Pause = if A::PAUSE as u8 > B::PAUSE as u8 { A::PAUSE } else { B::PAUSE };

    fn sources<'a>(&'a self, sources: &mut Vec<Source<'a>>) {
        self.0.sources(sources);
        self.1.sources(sources);
    }
}
