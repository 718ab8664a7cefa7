//! The memory of a domain whose sizes are known only at run time.
#![allow(unsafe_code)]

use core::mem::MaybeUninit;

use super::completion::{self, Claim};
use super::config::Config;
use super::engine::{Domain, Lane, Tables};
use super::op::Operation;
use super::quota::Usage;
use super::rma::Region;
use crate::ConfigError;
use crate::arbiter::Group;
use crate::bat;
use crate::link::Link;
use crate::port::Buffer;
use crate::scb::{self, Anchor, Pool, Queue};

/// Returns the bytes that [`Domain::new_in`] needs, at any address, for a domain whose large buffers are
/// `B`s; `usize::MAX` if no memory could be enough.
///
/// Beside the pool's arena, it grows by a fixed amount for each lane, SCB and region.
pub const fn memory_size<B>(config: &Config, lanes: usize, regions: usize) -> usize {
    const fn room<T>(len: usize) -> usize {
        size_of::<T>().saturating_mul(len).saturating_add(align_of::<T>() - 1)
    }
    room::<Anchor>(1)
        .saturating_add(room::<scb::Slot>(config.pool().scbs()))
        .saturating_add(config.pool().arena_size())
        .saturating_add(room::<Lane<'_>>(lanes))
        .saturating_add(room::<Group<Queue<'_>>>(lanes))
        .saturating_add(room::<Usage>(lanes))
        .saturating_add(room::<Operation<B>>(config.pool().scbs()))
        .saturating_add(room::<Claim>(config.pool().scbs()))
        .saturating_add(room::<completion::Entry<'_>>(config.pool().scbs()))
        .saturating_add(room::<bat::Slot>(regions))
        .saturating_add(room::<Option<Region<'_, B>>>(regions))
}

impl<'a, L: Link, B: Buffer> Domain<'a, L, B> {
    /// Builds a domain on `link`, with room for `regions` regions, in memory that the caller lends.
    /// This is [`Storage::take`](super::Storage::take) for sizes that are chosen at run time.
    ///
    /// With no `regions`, a peer that asks for an access ends its epoch. The last waker given to
    /// [`arm`](Self::arm) stays in the memory, and is never dropped.
    ///
    /// ```
    /// # use lapwing::channel::{self, Channel, Layout, Side};
    /// # use lapwing::port::{NoDoorbell, Region};
    /// use lapwing::domain::{self, Config, Domain};
    /// # let ram = Region::<4096>::new();
    /// # let side = channel::Config::new(Side::A, Layout::fit(4096));
    /// # let link = lapwing::link::Shm::new([Channel::new(ram.window(), NoDoorbell, side)?]);
    ///
    /// let config = Config::new(lapwing::scb::Config::new(100).with_immediate(256));
    /// let mut memory = Box::new_uninit_slice(domain::memory_size::<&[u8]>(&config, 1, 0));
    /// let mut domain: Domain<_, &[u8]> = Domain::new_in(&mut memory, link, config, 0)?;
    /// domain.create(0)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`ConfigError::TooSmall`] if `memory` is under [`memory_size`]; [`ConfigError::Count`]
    /// for over 65,536 regions; or as for [`Storage::take`](super::Storage::take).
    pub fn new_in(
        mut memory: &'a mut [MaybeUninit<u8>],
        mut link: L,
        config: Config,
        regions: usize,
    ) -> Result<Self, ConfigError> {
        let lanes = link.lanes();
        let scbs = config.pool().scbs();
        Self::check(&mut link, lanes, &config, regions)?;
        let needed = memory_size::<B>(&config, lanes, regions);
        let short = ConfigError::TooSmall { needed };
        // Less might do at this address, and then fail at the next.
        if memory.len() < needed {
            return Err(short);
        }
        let rest = &mut memory;
        let anchor = carve(rest, 1).and_then(<[Anchor]>::first_mut).ok_or(short)?;
        let slots = carve(rest, scbs).ok_or(short)?;
        let arena = carve(rest, config.pool().arena_size()).ok_or(short)?;
        let pool = Pool::new(anchor, slots, arena, config.pool())?;
        let tables = Tables {
            lanes: carve(rest, lanes).ok_or(short)?,
            send_queues: carve(rest, lanes).ok_or(short)?,
            usage: carve(rest, lanes).ok_or(short)?,
            operations: carve(rest, scbs).ok_or(short)?,
            claims: carve(rest, scbs).ok_or(short)?,
            completions: carve(rest, scbs).ok_or(short)?,
            keys: carve(rest, regions).ok_or(short)?,
            regions: carve(rest, regions).ok_or(short)?,
        };
        let mut domain = Self::assemble(link, config, pool, tables)?;
        if regions > 0 {
            domain.enable_one_sided();
        }
        Ok(domain)
    }
}

/// Takes `len` default items from the front of `memory`. They are never dropped.
fn carve<'a, T: Default>(
    memory: &mut &'a mut [MaybeUninit<u8>],
    len: usize,
) -> Option<&'a mut [T]> {
    memory.split_off_mut(..memory.as_ptr().addr().wrapping_neg() % align_of::<T>())?;
    let start = memory.split_off_mut(..size_of::<T>().checked_mul(len)?)?.as_mut_ptr().cast::<T>();
    // SAFETY: the bytes are aligned, hold `len` items, and have left `memory` for all of `'a`.
    // Their lender gets them back as `MaybeUninit`, which may hold anything.
    unsafe {
        (0..len).for_each(|index| start.add(index).write(T::default()));
        Some(core::slice::from_raw_parts_mut(start, len))
    }
}
