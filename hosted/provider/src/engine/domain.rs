//! One libfabric domain: its objects, and progress on them.

use std::net::Ipv4Addr;
use std::time::Instant;

use lapwing::bat::Access;
use rustix::time::{ClockId, Timespec, clock_gettime};
use slab::Slab;

use super::endpoint::Endpoint;
use super::queue::{Bindings, Counts, Objects};
use super::regions::Regions;
use super::traffic::Turn;
use super::{Memory, Name, Profile};
use crate::error::{Errno, Result};
use crate::settings::Settings;

pub(crate) struct Domain {
    /// Before `regions`, so that they are dropped first.
    pub(crate) endpoints: Slab<Box<Endpoint>>,
    pub(crate) objects: Objects,
    regions: Regions,
    /// The address of its interface.
    ip: Ipv4Addr,
    settings: Settings,
    started: Instant,
    /// The coarse clock, when the endpoints were last tended.
    tick: Timespec,
}

impl Domain {
    pub(crate) fn new(ip: Ipv4Addr, settings: Settings) -> Result<Self> {
        Ok(Self {
            endpoints: Slab::new(),
            objects: Objects::default(),
            regions: Regions::new()?,
            ip,
            settings,
            started: Instant::now(),
            tick: Timespec::default(),
        })
    }

    /// Moves every endpoint on. Returns whether anything happened.
    pub(crate) fn progress(&mut self) -> bool {
        self.progress_within(0)
    }

    /// The same. First it looks up to `spins` times for a frame on shared memory.
    pub(super) fn progress_within(&mut self, mut spins: u32) -> bool {
        // This clock is cheap, and moves every few milliseconds.
        let tick = clock_gettime(ClockId::MonotonicCoarse);
        let (is_due, mut is_busy) = (std::mem::replace(&mut self.tick, tick) != tick, false);
        for endpoint in Self::enabled(&mut self.endpoints) {
            let mut turn = endpoint.turn(&mut self.objects);
            if is_due || turn.traffic.wired > 0 {
                is_busy |= turn.poll(self.started.elapsed());
            }
            if is_due {
                turn.tend();
            }
            if turn.traffic.wired == 0 {
                turn.await_frame(std::mem::take(&mut spins));
            }
            is_busy |= turn.serve();
        }
        is_busy
    }

    /// `name`, with this domain's address if it has none.
    pub(crate) fn locate(&self, name: Name) -> Name {
        if name.ip().is_unspecified() { Name::new(self.ip, name.port()) } else { name }
    }

    pub(crate) fn open_endpoint(&mut self, name: Name, profile: Profile) -> Result<usize> {
        let endpoint = Endpoint::new(self.locate(name), profile, self.settings)?;
        Ok(self.endpoints.insert(Box::new(endpoint)))
    }

    pub(crate) fn enable(&mut self, index: usize) -> Result {
        let endpoint = &mut self.endpoints[index];
        if !endpoint.is_enabled {
            endpoint.check_bindings()?;
            self.regions
                .keys()
                .into_iter()
                .try_for_each(|key| self.regions.publish(key, endpoint))?;
            endpoint.is_enabled = true;
            // Timeouts count from the last poll.
            endpoint.turn(&mut self.objects).poll(self.started.elapsed());
        }
        Ok(())
    }

    /// Begins to close an endpoint: the program hears no more of it.
    pub(super) fn silence(&mut self, index: usize) {
        for key in self.regions.keys() {
            self.endpoints[index].withdraw(key);
        }
        self.regions.count(&mut self.objects.counters);
        self.endpoints[index].count_reads(&mut self.objects);
        self.endpoints[index].traffic.bindings = Bindings::default();
    }

    /// Whether every peer has taken what the endpoint has sent, or has gone.
    pub(super) fn is_flushed(&mut self, index: usize) -> bool {
        let Turn { core, traffic, .. } = self.endpoints[index].turn(&mut self.objects);
        // Each lane is asked, so that they all hurry at once.
        let waiting = traffic.lanes.iter().filter(|&&lane| {
            let flushed = core.flush(lane).and_then(|mut flush| core.flushed(&mut flush));
            flushed == Err(lapwing::Error::WouldBlock)
        });
        waiting.count() == 0
            && !traffic.operations.iter().any(|(_, operation)| operation.is_injected())
    }

    /// Says goodbye on UDP. Returns whether every peer there has answered.
    pub(super) fn hang_up(&mut self, index: usize) -> bool {
        let endpoint = &mut self.endpoints[index];
        if std::mem::take(&mut endpoint.is_enabled) {
            if self.settings.prints_statistics {
                endpoint.print_statistics();
            }
            endpoint.transport.core.hang_up();
        }
        endpoint.transport.core.poll(self.started.elapsed(), lapwing::domain::Domain::hold);
        !endpoint.transport.core.is_lingering()
    }

    fn is_bound(&self, has: impl Fn(&Bindings) -> bool) -> bool {
        self.endpoints.iter().any(|(_, endpoint)| has(&endpoint.traffic.bindings))
    }

    pub(crate) fn remove_addresses(&mut self, vector: usize, addresses: &[u64]) -> Result {
        let vector = &mut self.objects.vectors[vector];
        addresses.iter().try_for_each(|&address| vector.name(address).map(drop))?;
        for (_, endpoint) in &mut self.endpoints {
            for &address in addresses {
                endpoint.traffic.routes.get_mut(address as usize).map(Option::take);
            }
        }
        addresses.iter().try_for_each(|&address| vector.remove(address))
    }

    pub(crate) fn close_vector(&mut self, index: usize) -> Result {
        Errno::BUSY.unless(!self.is_bound(|to| to.vector == Some(index)))?;
        self.objects.vectors.remove(index);
        Ok(())
    }

    pub(crate) fn close_queue(&mut self, index: usize) -> Result {
        Errno::BUSY
            .unless(!self.is_bound(|to| [to.tx_queue, to.rx_queue].contains(&Some(index))))?;
        self.objects.queues.remove(index);
        Ok(())
    }

    pub(crate) fn close_counter(&mut self, index: usize) -> Result {
        let is_bound = self.is_bound(|to| to.counters.contains(&Some(index)));
        Errno::BUSY.unless(!is_bound && !self.regions.uses(index))?;
        self.regions.count(&mut self.objects.counters);
        self.objects.counters.remove(index);
        Ok(())
    }

    /// A counter, brought up to date.
    pub(crate) fn counter(&mut self, index: usize) -> &mut Counts {
        self.regions.count(&mut self.objects.counters);
        Self::enabled(&mut self.endpoints).for_each(|of| of.count_reads(&mut self.objects));
        &mut self.objects.counters[index]
    }

    #[inline(always)]
    fn enabled(endpoints: &mut Slab<Box<Endpoint>>) -> impl Iterator<Item = &mut Endpoint> {
        endpoints
            .iter_mut()
            .map(|(_, endpoint)| &mut **endpoint)
            .filter(|endpoint| endpoint.is_enabled)
    }

    /// Returns the key.
    pub(crate) fn register(&mut self, memory: Memory, access: Access) -> Result<u64> {
        let key = self.regions.insert(memory, access)?;
        Self::enabled(&mut self.endpoints).try_for_each(|to| self.regions.publish(key, to))?;
        Ok(key)
    }

    pub(crate) fn count_writes(&mut self, key: u64, counter: usize) -> Result {
        let bound =
            self.regions.counter(key).filter(|bound| bound.is_none()).ok_or(Errno::INVAL)?;
        *bound = Some(counter);
        Self::enabled(&mut self.endpoints).try_for_each(|to| self.regions.connect_counters(key, to))
    }

    pub(crate) fn deregister(&mut self, key: u64) -> Result {
        self.endpoints.iter_mut().for_each(|(_, endpoint)| endpoint.withdraw(key));
        self.regions.remove(key)
    }
}
