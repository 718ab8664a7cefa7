//! The Lapwing domain of one endpoint: lanes on shared memory, then as many on UDP.
#![allow(unsafe_code)]

use std::any::Any;
use std::net::UdpSocket;
use std::num::NonZeroU16;
use std::ptr::NonNull;
use std::time::Duration;

use lapwing::channel::Channel;
use lapwing::domain;
use lapwing::link::reliable::{self, Lane};
use lapwing::link::{Reliable, Shm, Slots};
use lapwing::scb::{self, Anchor, Pool};
use lapwing_hosted::wire::Udp;
use lapwing_hosted::{Futex, Mapping, incarnation};

use super::memory::Bytes;
use crate::error::Result;
use crate::settings::Settings;

/// How many operations can wait for one peer, in Lapwing's queue or for its confirmation.
pub(crate) const QUEUE_SIZE: usize = 1024;
pub(crate) const REGIONS: usize = 4096;

pub(super) type Local = Channel<Mapping, Futex>;
type Link =
    (Shm<Mapping, Futex, Slots<Vec<Option<Local>>>>, Reliable<'static, Udp, Vec<Lane<'static>>>);
pub(super) type Core = domain::Domain<'static, Link, Bytes>;

/// The domain, and the heap memory that it borrows.
pub(super) struct Transport {
    pub(super) core: Core,
    /// Dropped after `core`.
    _loans: Loans,
}

impl Transport {
    pub(super) fn new(socket: UdpSocket, settings: &Settings) -> Result<Self> {
        let (peers, mut loans) = (usize::from(settings.peers), Loans::default());
        let slots = std::iter::repeat_with(|| None).take(peers).collect();
        let shm = Shm::with_slots(slots, incarnation());

        // A pool has at most 65,535 SCBs.
        let packets = reliable::Config::pool(peers, (32_767 / peers).min(64), Udp::MTU);
        // SAFETY: the pool ends up in `core`, or is dropped before `loans` is.
        let pool = unsafe {
            Pool::new(
                &mut loans.lend(Box::new([Anchor::new()]))[0],
                loans.lend((0..packets.scbs()).map(|_| scb::Slot::new()).collect()),
                // The system backs these zeros only as they are used.
                loans.lend(vec![0; packets.arena_size()].into()),
                packets,
            )?
        };
        let lanes = (0..settings.peers).map(|peer| Lane::new(peer, 0)).collect();
        // The domain's timeout decides when a peer has gone.
        let retries =
            reliable::Config::new(incarnation()).with_retries(u16::MAX, Duration::from_millis(500));
        let wire = Reliable::new(Udp::new(socket, &[], Udp::MTU)?, pool, lanes, retries)?;

        let cap = const { NonZeroU16::new(QUEUE_SIZE as u16).unwrap() };
        let config = domain::Config::new(scb::Config::new(4 * peers + 4 * QUEUE_SIZE));
        let config = config.with_share(NonZeroU16::MIN, cap);
        let config = settings.timeout.map_or(config, |timeout| config.with_liveness(timeout));
        let size = domain::memory_size::<Bytes>(&config, 2 * peers, REGIONS);
        // SAFETY: only `core` has the memory, and it lends none of it on.
        let memory = unsafe { loans.lend(Box::new_uninit_slice(size)) };
        Ok(Self { core: Core::new_in(memory, (shm, wire), config, REGIONS)?, _loans: loans })
    }
}

/// Heap memory that is lent as `'static`, and freed with this.
#[derive(Default)]
pub(super) struct Loans(Vec<Box<dyn Any>>);

// SAFETY: it only frees memory, which `lend` has required to be `Send`.
unsafe impl Send for Loans {}

struct Loan<T>(NonNull<[T]>);

impl Loans {
    /// # Safety
    /// The reference is not used once `self` has been dropped.
    pub(super) unsafe fn lend<T: Send + 'static>(&mut self, items: Box<[T]>) -> &'static mut [T] {
        let mut items = NonNull::from(Box::leak(items));
        self.0.push(Box::new(Loan(items)));
        // SAFETY: this is the only reference, and the caller bounds its life.
        unsafe { items.as_mut() }
    }
}

impl<T> Drop for Loan<T> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and its borrower has finished.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
