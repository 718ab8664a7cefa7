//! A domain on shared memory, with one busy endpoint and any number of idle ones.

use std::time::Duration;

use anyhow::Result;
use lapwing::channel::{self, Channel, Layout, Side};
use lapwing::domain::{Config, Domain, Endpoint, Storage};
use lapwing::link::Shm;
use lapwing::port::{Buffer, Window};
use lapwing::scb;
use lapwing_bench::CAPACITY;
use lapwing_hosted::{Futex, Mapping};

pub(crate) const MAX_IDLE: usize = 256;
const LANES: usize = MAX_IDLE + 1;
const POOL: scb::Config = scb::Config::new(4 * LANES).with_immediate(64);
const BUSY: Layout = Layout::new(CAPACITY as u32);
const IDLE: Layout = Layout::new(4096);

/// One type for any number of lanes, so that the same code runs with few and with many.
pub(crate) type ShmDomain<B = &'static mut [u8]> =
    Domain<'static, Shm<Mapping, Futex, Vec<Channel<Mapping, Futex>>>, B>;

/// The memory of each lane, which is made before the fork.
pub(crate) struct Lanes {
    lanes: Vec<(Mapping, Layout)>,
    busy: usize,
}

impl Lanes {
    /// The busy lane is in the middle, which favours no order of polling.
    pub(crate) fn new(idle: usize) -> Result<Self> {
        let busy = idle / 2;
        let lanes = (0..=idle).map(|lane| {
            let layout = if lane == busy { BUSY } else { IDLE };
            Ok((Mapping::memfd(layout.region_size())?, layout))
        });
        Ok(Self { lanes: lanes.collect::<Result<_>>()?, busy })
    }

    /// Connects every lane, and returns the busy endpoint. No message may come before it returns.
    pub(crate) fn connect<B: Buffer>(
        &self,
        side: Side,
        sleeps: bool,
    ) -> Result<(ShmDomain<B>, Endpoint)> {
        let channels = self.lanes.iter().map(|(mapping, layout)| {
            // The first touch of each page is no part of any test.
            for at in (0..mapping.size()).step_by(4096) {
                mapping.load_acquire(at)?;
            }
            let config = channel::Config::new(side, *layout);
            let config = if sleeps { config } else { config.polling() };
            Ok(lapwing_hosted::Channel::new(mapping.clone(), config)?.into_inner())
        });
        let link = Shm::new(channels.collect::<Result<Vec<_>>>()?);
        let storage: &Storage<B, LANES, { POOL.scbs() }, { POOL.arena_size() }> =
            Box::leak(Box::default());
        let mut domain = storage.take(link, Config::new(POOL))?;
        let endpoints = (0..self.lanes.len()).map(|lane| domain.create(lane));
        let endpoints = endpoints.collect::<Result<Vec<_>, _>>()?;
        while endpoints.iter().any(|&endpoint| domain.status(endpoint).is_err()) {
            domain.poll(Duration::ZERO, |_, _| {});
        }
        Ok((domain, endpoints[self.busy]))
    }
}
