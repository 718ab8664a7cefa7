//! A link on a NIC that sends packets, and puts, gets and applies atomics by DMA.
//!
//! `docs/nic.md` describes the device, and the hosted crate has a fake one with an example.
//!
//! | To | Use |
//! |---|---|
//! | Reach the device | A [`Platform`] |
//! | Name peers | [`Geometry`], [`Address`] and [`Name`], in an [`AddressVector`] |
//! | Run a domain | [`Nic`] |
//! | Post descriptors yourself | Contexts from the [`Budget`], a [`FifoMap`](registers::FifoMap) and [`Descriptor`] |
//!
//! # Scalable endpoints
//!
//! A process has one address, and several receive contexts under it. Each can carry a link and a
//! domain of its own, on a thread of its own: [`Config::with_context`] picks the context, and a
//! peer reaches it through [`Geometry::rx_addr`].
#![allow(unsafe_code)]

mod address;
mod barrier;
mod budget;
mod config;
mod driver;
mod format;
mod geometry;
mod lane;
mod lanes;
mod offload;
mod progress;
pub mod registers;
mod vector;

use core::fmt;
use core::mem::ManuallyDrop;
use core::ops::DerefMut;

pub use address::{Address, Name};
pub use budget::{Budget, Receive, Transmit};
pub use config::Config;
pub use format::{ByteCounter, Descriptor, Envelope, Header, MAX_PAYLOAD, ONE, Work, ZERO};
pub use geometry::{Fifos, Geometry};
pub use lane::Lane;
pub use vector::AddressVector;

use self::driver::Driver;
use super::{DmaEngine, Lanes};
use crate::bat::KeyGenerator;
use crate::port::{Buffer, Dma, Loan, Memory, Registers, Window};
use crate::{ConfigError, Error, Returned};

type Area = crate::port::Area<Memory>;

/// One process's way to its node's NIC.
///
/// # Safety
/// A link frees memory on the word of these methods. So the registers are those of the device that
/// the addresses are for, clones reach the same device and budget, and a device that is said to be
/// gone does none of the work that it was given.
pub unsafe trait Platform: Registers + Dma {
    /// The process's contexts: [`Budget::new`] on what [`Geometry::read`] returns.
    fn budget(&self) -> &Budget;

    /// Lets the device get on for a moment, while a link is closing. Returns false, at the latest
    /// for some number of `pauses` so far, when the link should wait no longer.
    fn pause(&self, pauses: u32) -> bool {
        core::hint::spin_loop();
        pauses < 100_000
    }

    /// Whether the device is known to have stopped for good, as one that is unplugged has.
    fn device_is_gone(&self) -> bool {
        false
    }

    /// Whether the process at `address` has ended, if the platform can tell.
    fn peer_is_gone(&self, _address: Address) -> Option<bool> {
        None
    }

    /// Whether this platform is the copy that a forked process has inherited. Dropping its link
    /// then leaves the original running.
    fn is_forked_copy(&self) -> bool {
        false
    }
}

// SAFETY: it gives the answers of `P`.
unsafe impl<P: Platform> Platform for &P {
    fn budget(&self) -> &Budget {
        P::budget(self)
    }

    fn pause(&self, pauses: u32) -> bool {
        P::pause(self, pauses)
    }

    fn device_is_gone(&self) -> bool {
        P::device_is_gone(self)
    }

    fn peer_is_gone(&self, address: Address) -> Option<bool> {
        P::peer_is_gone(self, address)
    }

    fn is_forked_copy(&self) -> bool {
        P::is_forked_copy(self)
    }
}

/// A link with a lane for each entry of its [`AddressVector`], in the DMA memory `M`.
///
/// It takes a transmit and a receive context, and gives them back when it is dropped. A frame holds
/// 512 bytes, and a lane has up to 32 under way. When the device faults, resets or lies, every lane
/// ends its epoch with [`Cause::Device`](crate::Cause::Device), and the link starts it again.
///
/// If the device does not stop when the link is dropped, the memory and the contexts are leaked.
pub struct Nic<P: Platform, M = &'static mut [u8], S: Lanes<Lane> = [Lane; 1]> {
    driver: Driver<P>,
    addresses: AddressVector<S>,
    /// The frames and the stage of each lane.
    lanes: Area,
    config: Config,
    /// Makes the keys of rendezvous buffers.
    keys: KeyGenerator,
    address: Address,
    /// What the device may use, until it is known to have stopped.
    lent: Option<(Loan<M>, Contexts)>,
    /// The lane of the last packet, which the next is likely to share.
    recent: usize,
    /// A lane may owe its peer a packet.
    is_due: bool,
    /// Something has found the injection FIFO full since the last `progress` began.
    was_full: bool,
    /// Since the domain last asked, a peer has reached a barrier or a descriptor has had a result.
    has_news: bool,
    is_shut: bool,
    /// The device's count of writes when it was last taken, and whether a change should wake.
    writes: u32,
    watches_writes: bool,
}

impl<P: Platform + Clone, M: Buffer + DerefMut, S: Lanes<Lane>> Nic<P, M, S> {
    /// A link in `memory`, which holds [`Config::memory_size`] bytes.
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
        let ((memory, bytes), count) = (Loan::new(memory), addresses.peers().len());
        // SAFETY: a buffer's bytes stay put. This one is not looked at again, and is given up
        // only before the device has started or once it has stopped. The link writes to it only
        // through `&mut self`.
        let area = unsafe { Area::from_raw(bytes, &platform) };
        let (driver, lanes, contexts) = match Self::open(&platform, area, &config, count) {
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
            lanes,
            config,
            keys,
            address: contexts.1.address(),
            lent: Some((memory, contexts)),
            recent: 0,
            is_due: true,
            was_full: false,
            has_news: false,
            is_shut: false,
            writes: 0,
            watches_writes: false,
        };
        link.run();
        Ok(link)
    }

    fn open(
        platform: &P,
        area: Result<Area, Error>,
        config: &Config,
        lanes: usize,
    ) -> Result<(Driver<P>, Area, Contexts), Error> {
        let (mut area, budget, needed) = (area?, platform.budget(), config.memory_size(lanes));
        if config.entries(lanes) > 1 << 16 {
            return Err(Error::TooBig { len: config.entries(lanes), max: 1 << 16 });
        }
        // The area has lost the word that an odd address cuts in two.
        if area.size() < needed - 4 {
            return Err(ConfigError::TooSmall { needed }.into());
        }
        let receive = budget.open_receive(config.context)?;
        let contexts = match budget.open_transmit() {
            Ok(transmit) => (transmit, receive),
            Err(error) => {
                budget.close_receive(receive);
                return Err(error);
            }
        };
        match Driver::new(platform, &mut area, &config.sizes(lanes), &contexts) {
            Ok(driver) => Ok((driver, area, contexts)),
            Err(error) => {
                give_back(budget, contexts);
                Err(error)
            }
        }
    }
}

type Contexts = (Transmit, Receive);

fn give_back(budget: &Budget, (transmit, receive): Contexts) {
    budget.close_transmit(transmit);
    budget.close_receive(receive);
}

impl<P: Platform, M, S: Lanes<Lane>> Nic<P, M, S> {
    /// The platform.
    pub fn platform(&self) -> &P {
        self.driver.platform()
    }

    /// Where peers send to this link.
    pub fn address(&self) -> Address {
        self.address
    }

    /// The registers of its receive context, which has its interrupt.
    pub fn context(&self) -> registers::Context {
        self.driver.context
    }

    /// Whom its lanes lead to.
    pub fn addresses(&self) -> &AddressVector<S> {
        &self.addresses
    }

    pub(crate) fn insert_address(&mut self, address: Address) -> Result<usize, Error> {
        self.is_due = true;
        self.addresses.insert(address)
    }

    pub(crate) fn remove_address(&mut self, lane: usize) -> Result<Address, Error> {
        if self.addresses.peer(lane).is_ok_and(|peer| !peer.has_endpoint) {
            // If the FIFO is full, the peer finds this side silent instead.
            self.close(lane);
        }
        self.addresses.remove(lane)
    }

    /// Reaches the next barrier on `lane`, if this side has not. Returns whether the peer has too.
    pub(crate) fn reach_barrier(&mut self, lane: usize) -> bool {
        let has_come = self.addresses.peer(lane).is_ok_and(|peer| peer.barrier.reach());
        self.tend(lane);
        has_come
    }

    pub(crate) fn leave_barrier(&mut self) {
        self.addresses.peers_mut().iter_mut().for_each(|peer| peer.barrier.leave());
    }
}

impl<P: Platform, M, S: Lanes<Lane>> Drop for Nic<P, M, S> {
    fn drop(&mut self) {
        // It is leaked too if the platform panics.
        let lent = ManuallyDrop::new(self.lent.take());
        if self.shut_down()
            && let Some((_memory, contexts)) = ManuallyDrop::into_inner(lent)
        {
            give_back(self.platform().budget(), contexts);
        }
    }
}

impl<P: Platform, M, S: Lanes<Lane>> fmt::Debug for Nic<P, M, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nic").field("address", &self.address).finish_non_exhaustive()
    }
}
