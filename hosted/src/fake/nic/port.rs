//! The [`Platform`] that the NIC driver runs on in a hosted process.
//!
//! The clones of a [`NicPort`] share one port and one budget. None of the share's FIFOs is running
//! when it is opened.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use lapwing::fifo::RegisterMap;
use lapwing::link::Nic;
use lapwing::link::nic::registers::{Fifo, FifoMap};
use lapwing::link::nic::{Address, AddressVector, Budget, Config, Geometry, Lane, Platform};
use lapwing::port::{Dma, OutOfRange, Registers};

use crate::error::invalid;
use crate::fake::board::Board;
use crate::fake::buffer::DmaBuffer;
use crate::fake::port::Port;
use crate::wake_source::WakeSource;
use crate::{Error, incarnation};

/// A link on the fake NIC.
pub type NicLink = Nic<NicPort, DmaBuffer, Vec<Lane>>;

/// Register and DMA access for the NIC driver, on a [`FakeNic`](super::FakeNic).
#[derive(Clone, Debug)]
pub struct NicPort {
    port: Port,
    budget: Arc<Budget>,
    /// The interrupts that have been asked for, by the offset of their register.
    interrupts: Arc<Mutex<BTreeMap<usize, WakeSource>>>,
}

impl NicPort {
    /// Opens all of `node`, for one process.
    ///
    /// # Errors
    /// As for [`shared`](Self::shared).
    pub fn new(board: &Board, node: u16) -> Result<Self, Error> {
        Self::shared(board, node, 0, 1)
    }

    /// Opens the share of one of up to 8 `processes` on `node`.
    ///
    /// It stops the FIFOs that the last user of that share left running.
    ///
    /// # Errors
    /// [`Error::NoDevice`] if no NIC is on the board; [`Error::TimedOut`] if that does not stop
    /// within about a second; or those of [`Port::shared`].
    pub fn shared(board: &Board, node: u16, process: u16, processes: u16) -> Result<Self, Error> {
        let port = Port::shared(board, node, process, processes)?;
        let found = Geometry::read(&port).ok().filter(|_| !port.device_is_gone());
        let geometry = found.ok_or(Error::NoDevice)?.0.with_processes(processes)?;
        let port = Self {
            port,
            budget: Arc::new(Budget::new(geometry, node.into(), process)?),
            interrupts: Arc::default(),
        };

        let share = |count: u16| process * (count / processes)..(process + 1) * (count / processes);
        let injection = geometry.injection();
        let reception = geometry.reception();
        let fifos = share(injection.count - injection.reserved).map(Fifo::injection).chain(
            share(reception.count - reception.reserved)
                .map(|fifo| Fifo::reception(injection, fifo)),
        );
        for mut map in fifos.map(|fifo| FifoMap::new(&port, fifo, 0)) {
            // A device that is still starting is within a step, although it does not run yet.
            let start = Instant::now();
            while !map.stop() {
                if start.elapsed() > Duration::from_secs(1) && !map.stop() {
                    return Err(Error::TimedOut);
                }
                std::thread::sleep(Duration::from_micros(100));
            }
        }
        Ok(port)
    }

    /// Allocates DMA memory; see [`Port::alloc`].
    ///
    /// # Errors
    /// There is not enough.
    ///
    /// # Safety
    /// As for [`Port::alloc`]. It holds if the program only gives the buffer to a domain or a link,
    /// and nobody writes to the board's registers, bus or file by hand.
    pub unsafe fn alloc(&self, len: usize) -> Result<DmaBuffer, Error> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.port.alloc(len) }
    }

    /// Creates a link with a lane to the first process of each of `nodes`.
    ///
    /// It uses the first receive context, and a random incarnation.
    ///
    /// # Errors
    /// A node does not exist or comes twice; or as for [`link_with`](Self::link_with).
    pub fn link(&self, nodes: impl IntoIterator<Item = u16>) -> Result<NicLink, Error> {
        let geometry = self.budget.geometry();
        let nodes = Vec::from_iter(nodes);
        let mut addresses =
            AddressVector::new(geometry, nodes.iter().map(|_| Lane::new()).collect());
        for node in nodes {
            let last = geometry.nodes() - 1;
            let missing =
                |_| invalid(format!("there is no node {node}; the device has 0 to {last}"));
            addresses.insert(geometry.address(node.into(), 0).map_err(missing)?)?;
        }
        self.link_with(addresses, Config::new(incarnation()))
    }

    /// Creates a link with these addresses and settings, in new DMA memory.
    ///
    /// # Errors
    /// Those of [`alloc`](Self::alloc) and [`Nic::new`].
    pub fn link_with(
        &self,
        addresses: AddressVector<Vec<Lane>>,
        config: Config,
    ) -> Result<NicLink, Error> {
        // SAFETY: a link reaches its memory only through windows, and never lends it.
        let memory = unsafe { self.alloc(config.memory_size(addresses.lanes())) }?;
        Nic::new(self.clone(), memory, addresses, config).map_err(Into::into)
    }

    /// The interrupt whose register is at `offset`.
    pub(crate) fn wake_source(&self, offset: usize) -> WakeSource {
        let mut interrupts = self.interrupts.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || WakeSource::bell(self.port.interrupt(offset), None);
        interrupts.entry(offset).or_insert_with(new).clone()
    }
}

impl AsRef<NicPort> for NicPort {
    fn as_ref(&self) -> &Self {
        self
    }
}

// SAFETY: all is the one port's, and a `Device` holds its claim for as long as it can be stepped.
// A behaviour that is stepped without one reaches only the board, whose buffers come under the
// promise made to `alloc`.
unsafe impl Platform for NicPort {
    fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Waits for about a second in all, and not at all for a device that is stepped by hand.
    fn pause(&self, pauses: u32) -> bool {
        let is_worth_it = pauses < 1000 && self.port.device_runs();
        if is_worth_it {
            std::thread::sleep(Duration::from_micros(u64::from(pauses) * 2));
        }
        is_worth_it
    }

    fn device_is_gone(&self) -> bool {
        self.port.device_is_gone()
    }

    fn peer_is_gone(&self, address: Address) -> Option<bool> {
        // A node has as many shares as reception FIFOs.
        let (node, fifo) = self.budget.geometry().locate(address).ok()?;
        self.port.is_taken(node.try_into().ok()?, fifo).map(|is_taken| !is_taken)
    }

    fn is_forked_copy(&self) -> bool {
        self.port.is_forked_copy()
    }
}

impl Registers for NicPort {
    #[inline]
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.port.load_acquire(offset)
    }

    #[inline]
    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.port.store_release(offset, value)
    }

    #[inline]
    fn fence(&self) {
        self.port.fence();
    }
}

// SAFETY: it gives the answers of the port.
unsafe impl Dma for NicPort {
    #[inline]
    fn translate(&self, memory: NonNull<[u8]>) -> Option<u64> {
        self.port.translate(memory)
    }
}
