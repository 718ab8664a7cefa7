//! The contexts that one process has open.

use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use portable_atomic::AtomicUsize;
use spin::mutex::SpinMutex;

use super::address::MAX_FIFOS;
use super::{Address, Geometry};
use crate::Error;

/// One process's share of its node's FIFOs, handed out as contexts within the limits of its
/// [`Geometry`]. Its calls take a spin lock, so they are not for interrupts.
///
/// ```
/// use lapwing::Error;
/// use lapwing::link::nic::{Budget, Fifos, Geometry};
///
/// let fifos = Fifos { count: 4, reserved: 1 };
/// let budget = Budget::new(Geometry::new([1; 5], 1, fifos, fifos)?, 0, 0)?;
/// let (transmit, receive) = (budget.open_transmit()?, budget.open_receive(0)?);
/// assert_eq!(budget.open_receive(1).err(), Some(Error::Exhausted));
/// budget.close_transmit(transmit);
/// assert!(budget.open_receive(1).is_ok());
/// # budget.close_receive(receive);
/// # Ok::<(), Error>(())
/// ```
pub struct Budget {
    geometry: Geometry,
    address: Address,
    /// The process's first injection FIFO.
    first: u16,
    /// Its contexts carry this, so that those of another budget cannot free a FIFO that is in use.
    id: usize,
    open: SpinMutex<Open>,
}

#[derive(Default)]
struct Open {
    transmit: u16,
    receive: u16,
    injection: Set,
    reception: Set,
}

#[derive(Default)]
struct Set([u32; MAX_FIFOS as usize / 32]);

impl Set {
    /// Returns whether that was a change.
    fn set(&mut self, fifo: u16, is_taken: bool) -> bool {
        let (word, bit) = (self.0.get_mut(usize::from(fifo / 32)), 1 << (fifo % 32));
        word.filter(|word| (**word & bit != 0) != is_taken).map(|word| *word ^= bit).is_some()
    }
}

/// A transmit context: the right to two injection FIFOs.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "it stays open until it is given back to its budget"]
pub struct Transmit {
    injection: [u16; 2],
    budget: usize,
}

impl Transmit {
    /// The numbers of its FIFOs.
    pub fn injection(&self) -> [u16; 2] {
        self.injection
    }
}

/// A receive context: the right to a reception FIFO, and an injection FIFO.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "it stays open until it is given back to its budget"]
pub struct Receive {
    address: Address,
    injection: u16,
    budget: usize,
}

impl Receive {
    /// Where others send to it.
    pub fn address(&self) -> Address {
        self.address
    }

    /// The number of its reception FIFO.
    pub fn reception(&self) -> u16 {
        self.address.fifo()
    }

    /// The number of its injection FIFO.
    pub fn injection(&self) -> u16 {
        self.injection
    }
}

impl Budget {
    /// The budget of `process` on `node`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if there is no such process.
    pub fn new(geometry: Geometry, node: u32, process: u16) -> Result<Self, Error> {
        static BUDGETS: AtomicUsize = AtomicUsize::new(0);
        let (address, id) = (geometry.address(node, process)?, BUDGETS.fetch_add(1, Relaxed));
        let first = process * geometry.injection_share();
        Ok(Self { geometry, address, first, id, open: SpinMutex::default() })
    }

    /// The fabric.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The address of the process.
    pub fn address(&self) -> Address {
        self.address
    }

    /// How many transmit contexts, and how many receive contexts, are open.
    pub fn counts(&self) -> (u16, u16) {
        let open = self.open.lock();
        (open.transmit, open.receive)
    }

    /// Opens a transmit context.
    ///
    /// # Errors
    /// [`Error::Exhausted`].
    pub fn open_transmit(&self) -> Result<Transmit, Error> {
        let mut open = self.open.lock();
        if open.transmit >= self.geometry.tx_max(open.receive) {
            return Err(Error::Exhausted);
        }
        open.transmit += 1;
        let injection = [self.take_injection(&mut open)?, self.take_injection(&mut open)?];
        Ok(Transmit { injection, budget: self.id })
    }

    /// Opens the receive context that [`rx_addr`](Geometry::rx_addr) calls `index`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`], [`Error::Exhausted`] or [`Error::InUse`].
    pub fn open_receive(&self, index: u16) -> Result<Receive, Error> {
        let (address, mut open) = (self.geometry.rx_addr(self.address, index)?, self.open.lock());
        if open.receive >= self.geometry.rx_max(open.transmit) {
            return Err(Error::Exhausted);
        }
        if !open.reception.set(address.fifo(), true) {
            return Err(Error::InUse);
        }
        open.receive += 1;
        Ok(Receive { address, injection: self.take_injection(&mut open)?, budget: self.id })
    }

    /// Gives back a context whose FIFOs have stopped. One of another budget is ignored.
    pub fn close_transmit(&self, context: Transmit) {
        if context.budget == self.id {
            let mut open = self.open.lock();
            context.injection.into_iter().for_each(|fifo| _ = open.injection.set(fifo, false));
            open.transmit -= 1;
        }
    }

    /// Gives back a context whose FIFOs have stopped. One of another budget is ignored.
    pub fn close_receive(&self, context: Receive) {
        if context.budget == self.id {
            let mut open = self.open.lock();
            open.reception.set(context.reception(), false);
            open.injection.set(context.injection, false);
            open.receive -= 1;
        }
    }

    /// The limits leave one free for each context that they admit.
    fn take_injection(&self, open: &mut Open) -> Result<u16, Error> {
        let mut share = self.first..self.first + self.geometry.injection_share();
        share.find(|&fifo| open.injection.set(fifo, true)).ok_or(Error::Exhausted)
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("address", &self.address).finish_non_exhaustive()
    }
}
