//! One libfabric endpoint, and what the program has set on it.

use std::any::Any;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;

use lapwing::bat::Key;

use super::Name;
use super::meeting::Listener;
use super::queue::{COUNTED, Objects};
use super::traffic::{Traffic, Turn};
use super::transport::Transport;
use crate::abi::*;
use crate::error::{Errno, Result, say};
use crate::settings::Settings;

/// What `fi_info` says of an endpoint.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Profile {
    pub(crate) caps: u64,
    /// The flags of calls that take none.
    pub(crate) tx_flags: u64,
    pub(crate) rx_flags: u64,
}

pub(crate) struct Endpoint {
    pub(crate) profile: Profile,
    /// `FI_COMPLETION`, unless that direction's completions are selective.
    pub(super) tx_always: u64,
    pub(super) rx_always: u64,
    pub(super) is_enabled: bool,
    pub(super) transport: Transport,
    pub(super) traffic: Traffic,
    /// How many of its peers' reads have been counted.
    reads: u64,
    kept: Option<Arc<dyn Any + Send + Sync>>,
}

/// Takes the address `name`, or any port if that has none.
fn bind(name: Name, settings: &Settings) -> Result<(Name, Option<Listener>, Transport)> {
    let socket = UdpSocket::bind(name)?;
    let SocketAddr::V4(name) = socket.local_addr()? else { return Err(Errno::ADDRNOTAVAIL) };
    let listener = settings.uses_shm.then(|| Listener::new(name)).transpose()?;
    Ok((name, listener, Transport::new(socket, settings)?))
}

impl Endpoint {
    pub(super) fn new(name: Name, profile: Profile, settings: Settings) -> Result<Self> {
        let (name, listener, transport) = bind(name, &settings)?;
        let mut traffic = Traffic::new(name, listener, settings);
        traffic.bindings.tells_source = profile.caps & FI_SOURCE != 0;
        let (tx_always, rx_always) = (FI_COMPLETION, FI_COMPLETION);
        Ok(Self {
            profile,
            tx_always,
            rx_always,
            is_enabled: false,
            transport,
            traffic,
            reads: 0,
            kept: None,
        })
    }

    #[inline(always)]
    pub(super) fn turn<'a>(&'a mut self, objects: &'a mut Objects) -> Turn<'a> {
        Turn { core: &mut self.transport.core, traffic: &mut self.traffic, objects }
    }

    pub(crate) fn name(&self) -> Name {
        self.traffic.name
    }

    pub(crate) fn rename(&mut self, name: Name) -> Result {
        self.check_is_new()?;
        if name != self.name() {
            let Traffic { name: own, listener, settings, .. } = &mut self.traffic;
            (*own, *listener, self.transport) = bind(name, settings)?;
        }
        Ok(())
    }

    /// `FI_OPT_MIN_MULTI_RECV`.
    pub(crate) fn least_room(&mut self) -> &mut usize {
        &mut self.traffic.matcher.least_room
    }

    fn check_is_new(&self) -> Result {
        Errno::OPBADSTATE.unless(!self.is_enabled)
    }

    pub(crate) fn bind_vector(&mut self, vector: usize) -> Result {
        self.check_is_new()?;
        let bound = &mut self.traffic.bindings.vector;
        Errno::INVAL.unless(bound.is_none()).map(|()| *bound = Some(vector))
    }

    /// Holds on to an object until the endpoint closes.
    pub(crate) fn keep(&mut self, object: Arc<dyn Any + Send + Sync>) -> Result {
        self.check_is_new()?;
        Errno::INVAL.unless(self.kept.is_none()).map(|()| self.kept = Some(object))
    }

    pub(crate) fn bind_queue(&mut self, queue: usize, flags: u64) -> Result {
        self.check_is_new()?;
        Errno::BADFLAGS.unless(flags & !(FI_SEND | FI_RECV | FI_SELECTIVE_COMPLETION) == 0)?;
        Errno::BADFLAGS.unless(flags & (FI_SEND | FI_RECV) != 0)?;
        let bindings = &mut self.traffic.bindings;
        let mut ways = [
            (FI_SEND, &mut bindings.tx_queue, &mut self.tx_always),
            (FI_RECV, &mut bindings.rx_queue, &mut self.rx_always),
        ];
        Errno::INVAL
            .unless(ways.iter().all(|(way, bound, _)| flags & way == 0 || bound.is_none()))?;
        for (_, bound, always) in ways.iter_mut().filter(|(way, ..)| flags & way != 0) {
            **bound = Some(queue);
            **always = if flags & FI_SELECTIVE_COMPLETION == 0 { FI_COMPLETION } else { 0 };
        }
        Ok(())
    }

    pub(crate) fn bind_counter(&mut self, counter: usize, flags: u64) -> Result {
        self.check_is_new()?;
        Errno::BADFLAGS.unless(COUNTED.iter().fold(flags, |rest, kind| rest & !kind) == 0)?;
        let mut counters = self.traffic.bindings.counters;
        for (bound, _) in counters.iter_mut().zip(COUNTED).filter(|(_, kind)| flags & kind != 0) {
            Errno::INVAL.unless(bound.replace(counter).is_none())?;
        }
        self.traffic.bindings.counters = counters;
        self.traffic.bindings.counted |= flags;
        Ok(())
    }

    /// Checks that it has an address vector, and a completion queue for each direction that it has.
    pub(super) fn check_bindings(&self) -> Result {
        let (bindings, caps) = (&self.traffic.bindings, self.profile.caps);
        Errno::NOAV.unless(bindings.vector.is_some())?;
        Errno::NOCQ
            .unless(bindings.tx_queue.is_some() || caps & (FI_SEND | FI_READ | FI_WRITE) == 0)?;
        Errno::NOCQ.unless(bindings.rx_queue.is_some() || caps & FI_RECV == 0)
    }

    /// Moves its peers' reads so far to the program's counter.
    pub(super) fn count_reads(&mut self, objects: &mut Objects) {
        let reads = self.transport.core.statistics().answered;
        let new = reads - std::mem::replace(&mut self.reads, reads);
        if let Some(counter) = self.traffic.bindings.remote_reads() {
            let count = &mut objects.counters[counter].succeeded;
            *count = count.wrapping_add(new);
        }
    }

    /// Closes a region to its peers, if it has that.
    pub(super) fn withdraw(&mut self, key: u64) {
        let _ = self.transport.core.deregister(Key::from_bits(key));
    }

    pub(super) fn print_statistics(&self) {
        let (counts, [shm, udp]) = (self.transport.core.statistics(), self.traffic.bytes);
        say(format_args!(
            "{} sent={} received={} queued={} resets={} shm_bytes={shm} udp_bytes={udp}",
            self.name(),
            counts.sent,
            counts.received,
            counts.queued,
            counts.resets,
        ));
    }
}
