//! Creates a NIC link, and tears it down.
//!
//! The link's memory and contexts are given back only if the device never started or has stopped.
#![allow(unsafe_code)]

use core::mem::ManuallyDrop;
use core::ops::DerefMut;

use super::Nic;
use crate::bat::KeyGenerator;
use crate::link::nic::driver::{Area, Contexts, Driver};
use crate::link::nic::{AddressVector, Budget, Config, Lane, Platform};
use crate::link::{DmaEngine, Lanes};
use crate::port::{Buffer, Loan, Window};
use crate::{ConfigError, Error, Returned};

impl<P: Platform + Clone, M: Buffer + DerefMut, S: Lanes<Lane>> Nic<P, M, S> {
    /// Creates a link in `memory`, which holds [`Config::memory_size`] bytes.
    ///
    /// # Errors
    /// [`ConfigError::TooSmall`] or [`Error::Unmapped`] for the memory; [`Error::TooBig`] if the
    /// regions and 32 for each lane exceed 65,536; [`ConfigError::NoRandomness`]; or those of
    /// [`Budget::open_receive`]. The memory comes back.
    pub fn new(
        platform: P,
        memory: M,
        mut addresses: AddressVector<S>,
        config: Config,
    ) -> Result<Self, Returned<M>> {
        let mut keys = KeyGenerator::new(config.seed);
        if let Err(error) = keys.ensure_seeded() {
            return Err(Returned { error: error.into(), value: memory });
        }
        let (memory, bytes) = Loan::new(memory);
        let count = addresses.lanes();
        // SAFETY: a buffer's bytes stay put. This one is not looked at again, and is given up
        // only before the device has started or once it has stopped. The link writes to it only
        // through `&mut self`.
        let area = unsafe { Area::from_raw(bytes, &platform) };
        let (driver, lane_memory, contexts) = match Self::open(&platform, area, &config, count) {
            Ok(parts) => parts,
            Err(error) => return Err(Returned { error, value: memory.end() }),
        };
        for (peer, lane) in addresses.peers_mut().iter_mut().zip(0_u32..) {
            // Ids differ between lanes, as an address may move from one to another.
            let id = config.incarnation.wrapping_add(lane.wrapping_mul(0x85EB_CA6B));
            peer.start(id);
        }
        let mut link = Self {
            driver,
            addresses,
            lane_memory,
            config,
            keys,
            address: contexts.receive.address(),
            lent: Some((memory, contexts)),
            last_lane: 0,
            control_is_due: true,
            was_full: false,
            has_events: false,
            is_shut_down: false,
            writes_seen: 0,
            wakes_on_writes: false,
        };
        link.poll_device();
        Ok(link)
    }

    fn open(
        platform: &P,
        area: Result<Area, Error>,
        config: &Config,
        lanes: usize,
    ) -> Result<(Driver<P>, Area, Contexts), Error> {
        let mut area = area?;
        let budget = platform.budget();
        let needed = config.memory_size(lanes);
        if config.entries(lanes) > 1 << 16 {
            return Err(Error::TooBig { len: config.entries(lanes), max: 1 << 16 });
        }
        // The area has lost the word that an odd address cuts in two.
        if area.size() < needed - 4 {
            return Err(ConfigError::TooSmall { needed }.into());
        }
        let receive = budget.open_receive(config.context)?;
        let contexts = match budget.open_transmit() {
            Ok(transmit) => Contexts { transmit, receive },
            Err(error) => {
                budget.close_receive(receive);
                return Err(error);
            }
        };
        match Driver::new(platform, &mut area, &config.sizes(lanes), &contexts) {
            Ok(driver) => Ok((driver, area, contexts)),
            Err(error) => {
                close_contexts(budget, contexts);
                Err(error)
            }
        }
    }
}

fn close_contexts(budget: &Budget, Contexts { transmit, receive }: Contexts) {
    budget.close_transmit(transmit);
    budget.close_receive(receive);
}

impl<P: Platform, M, S: Lanes<Lane>> Drop for Nic<P, M, S> {
    fn drop(&mut self) {
        // It is leaked too if the platform panics.
        let lent = ManuallyDrop::new(self.lent.take());
        if self.shut_down()
            && let Some((_memory, contexts)) = ManuallyDrop::into_inner(lent)
        {
            close_contexts(self.platform().budget(), contexts);
        }
    }
}
