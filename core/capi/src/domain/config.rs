//! The sizes and limits of a domain, and the storage that they take.

use core::cell::Cell;
use core::num::NonZeroU16;

use lapwing::bat::Seed;
use lapwing::domain::{Config, Endpoint, memory_size};

use super::buffer::Lent;
use super::state::lapwing_domain;
use crate::argument::versioned;
use crate::channel::config::{Channel, lapwing_channel_config};
use crate::handle::{Handle, Unopened};
use crate::pool::sizes;
use crate::status::*;
use crate::storage::*;
use crate::time;

/// The channels, sizes and limits of a domain.
///
/// Each queued send, lent buffer, put, get, flush, and completion not yet taken holds one SCB. A
/// copy that is queued, or a message that `lapwing_endpoint_recv` joins from several frames,
/// also needs an immediate area or a bounce buffer of its length.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct lapwing_domain_config {
    /// Set this to `sizeof(lapwing_domain_config)`.
    pub size: usize,
    /// A pointer to the configuration of each lane's channel. Their memories lie apart.
    pub channels: *const *const lapwing_channel_config,
    /// How many lanes there are, at least 1.
    pub lanes: u32,
    /// How many SCBs there are: more than `reserve + 1` for each lane, and at most 65,535.
    pub scbs: u32,
    /// The bytes that each SCB has of its own.
    pub immediate: u32,
    /// How many bounce buffers there are, at most one for each SCB. With more than two for each
    /// lane, a stalled endpoint cannot hold them all.
    pub buffers: u32,
    /// The bytes of each bounce buffer, up to 1 GiB.
    pub buffer_size: u32,
    /// How many regions can be registered at once, up to 65,536. With 0, every put and get of a
    /// peer is refused.
    pub regions: u32,
    /// How many SCBs each endpoint is sure of for sending, up to 65,535. 0 means 1.
    pub reserve: u32,
    /// How many SCBs an endpoint may have, up to 65,535. 0 means no limit.
    pub cap: u32,
    /// How many frames an endpoint may send, and receive, in one poll, up to 65,535. 0 means 16.
    pub quota: u32,
    /// The microseconds after which a peer that is absent, or does not poll, is unreachable. It
    /// should be 300,000 or more. 0 means never.
    pub liveness_us: u32,
    /// The bits that region keys are derived from, which must differ each time that the side starts.
    /// Random ones make keys that no peer can guess. A count of boots from 1 at least keeps the keys
    /// of an earlier boot from working.
    ///
    /// With all zeros, the operating system's randomness is used. Bare metal has none, so there
    /// registering then returns `LAPWING_ERR_NO_SEED`.
    pub seed: [u32; 4],
}

versioned!(lapwing_domain_config, liveness_us);

impl lapwing_domain_config {
    pub(super) fn limits(&self) -> Result<Config, lapwing_status> {
        if self.lanes == 0 {
            return Err(LAPWING_ERR_CONFIG);
        }
        let count = |value| u16::try_from(value).map(NonZeroU16::new).or(Err(LAPWING_ERR_CONFIG));
        let reserve = count(self.reserve)?.unwrap_or(NonZeroU16::MIN);
        let cap = count(self.cap)?.unwrap_or(NonZeroU16::MAX);
        let pool = sizes(self.scbs, self.immediate, self.buffers, self.buffer_size);
        let config = Config::new(pool).with_share(reserve, cap);
        let config = count(self.quota)?.map_or(config, |quota| config.with_quota(quota));
        let config = self.seed().map_or(config, |seed| config.with_seed(seed));
        Ok(match self.liveness_us {
            0 => config,
            micros => config.with_liveness(time::from_micros(micros.into())),
        })
    }

    fn seed(&self) -> Option<Seed> {
        let bits = self.seed.iter().fold(0, |bits, &word| bits << 32 | u128::from(word));
        (bits != 0).then(|| Seed::new(bits.to_le_bytes()))
    }
}

/// The value of `LAPWING_DOMAIN_STORAGE_SIZE`.
pub(super) const fn storage_size(config: &Config, lanes: usize, regions: usize) -> usize {
    words(LAPWING_WORDS_DOMAIN, 1)
        .saturating_add(words(LAPWING_WORDS_DOMAIN_LANE, lanes))
        .saturating_add(words(LAPWING_WORDS_DOMAIN_SCB, config.pool().scbs()))
        .saturating_add(words(LAPWING_WORDS_DOMAIN_REGION, regions))
        .saturating_add(payloads(&config.pool()))
}

// What is promised and what is used both grow by a fixed amount for each item. So the promise holds
// for all sizes if it does for the least, and no item adds more to the use than to the promise.
const _: () = {
    const fn spare(lanes: usize, scbs: u32, buffers: u32, regions: usize) -> isize {
        let config = Config::new(sizes(scbs, 64, buffers, 64));
        let used = Unopened::<lapwing_domain>::ROOM
            + room::<Handle<lapwing_domain>>(1)
            + lanes * (room::<Channel>(1) + room::<Cell<Option<Endpoint>>>(1))
            // A domain without regions has a slot for one.
            + memory_size::<Lent>(&config, lanes, regions + 1);
        storage_size(&config, lanes, regions) as isize - used as isize
    }
    // The least domain has one lane and three SCBs.
    let least = spare(1, 3, 0, 0);
    assert!(least >= 0);
    assert!(spare(2, 3, 0, 0) >= least, "a lane");
    assert!(spare(1, 4, 0, 0) >= least, "an SCB");
    assert!(spare(1, 3, 1, 0) >= least, "a bounce buffer");
    assert!(spare(1, 3, 0, 1) >= least, "a region");
};
