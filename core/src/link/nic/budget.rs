//! The transmit and receive contexts that one process has open.
//!
//! A [`Budget`] owns the counts of open contexts, and the sets of FIFOs that they hold. A context
//! is counted before it takes its injection FIFOs and until it has freed them, so whoever has been
//! counted finds enough of them free. Nothing here takes a lock.

use core::fmt;
use core::sync::atomic::Ordering::{AcqRel, Relaxed};

use portable_atomic::{AtomicU32, AtomicUsize};

use super::address::{Address, MAX_FIFOS};
use super::geometry::Geometry;
use crate::Error;

/// One process's share of its node's FIFOs, handed out as contexts within the limits of its
/// [`Geometry`]. Any thread or interrupt may call it.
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
    /// The id that this budget's contexts carry, so that another's cannot free a FIFO that is in use.
    id: usize,
    /// The bits of a [`Counts`].
    counts: AtomicU32,
    injection: FifoSet,
    reception: FifoSet,
}

/// How many contexts of each kind are open. They change together, as each limits the other.
#[derive(Clone, Copy)]
struct Counts {
    transmit: u16,
    receive: u16,
}

impl Counts {
    const ONE_TRANSMIT: u32 = 1;
    const ONE_RECEIVE: u32 = 1 << 16;

    fn from_bits(bits: u32) -> Self {
        Self { transmit: bits as u16, receive: (bits >> 16) as u16 }
    }
}

/// The numbers of the FIFOs that are in use.
#[derive(Default)]
struct FifoSet([AtomicU32; MAX_FIFOS as usize / 32]);

impl FifoSet {
    /// Returns false if `fifo` was in the set already.
    fn insert(&self, fifo: u16) -> bool {
        let bit = 1 << (fifo % 32);
        self.0.get(usize::from(fifo / 32)).is_some_and(|word| word.fetch_or(bit, AcqRel) & bit == 0)
    }

    fn remove(&self, fifo: u16) {
        if let Some(word) = self.0.get(usize::from(fifo / 32)) {
            word.fetch_and(!(1 << (fifo % 32)), AcqRel);
        }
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
    /// Returns the numbers of the context's injection FIFOs.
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
    /// Returns the address at which other nodes reach this context.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Returns the number of the context's reception FIFO.
    pub fn reception(&self) -> u16 {
        self.address.fifo()
    }

    /// Returns the number of the context's injection FIFO.
    pub fn injection(&self) -> u16 {
        self.injection
    }
}

impl Budget {
    /// Creates the budget of `process` on `node`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if there is no such process.
    pub fn new(geometry: Geometry, node: u32, process: u16) -> Result<Self, Error> {
        static BUDGETS: AtomicUsize = AtomicUsize::new(0);
        let address = geometry.address(node, process)?;
        let id = BUDGETS.fetch_add(1, Relaxed);
        let first = process * geometry.injection_share();
        Ok(Self {
            geometry,
            address,
            first,
            id,
            counts: AtomicU32::new(0),
            injection: FifoSet::default(),
            reception: FifoSet::default(),
        })
    }

    /// Returns the geometry of the fabric.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Returns the address of the process.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Returns how many transmit contexts, and how many receive contexts, are open.
    pub fn counts(&self) -> (u16, u16) {
        let counts = Counts::from_bits(self.counts.load(Relaxed));
        (counts.transmit, counts.receive)
    }

    /// Opens a transmit context.
    ///
    /// # Errors
    /// [`Error::Exhausted`].
    pub fn open_transmit(&self) -> Result<Transmit, Error> {
        self.count(Counts::ONE_TRANSMIT, |open| {
            open.transmit < self.geometry.tx_max(open.receive)
        })?;
        Ok(Transmit { injection: [self.take_injection(), self.take_injection()], budget: self.id })
    }

    /// Opens the receive context that [`rx_addr`](Geometry::rx_addr) calls `index`.
    ///
    /// # Errors
    /// [`Error::OutOfRange`], [`Error::Exhausted`] or [`Error::InUse`].
    pub fn open_receive(&self, index: u16) -> Result<Receive, Error> {
        let address = self.geometry.rx_addr(self.address, index)?;
        let has_room = |open: Counts| open.receive < self.geometry.rx_max(open.transmit);
        if !self.reception.insert(address.fifo()) {
            let open = Counts::from_bits(self.counts.load(Relaxed));
            return Err(if has_room(open) { Error::InUse } else { Error::Exhausted });
        }
        self.count(Counts::ONE_RECEIVE, has_room)
            .inspect_err(|_| self.reception.remove(address.fifo()))?;
        Ok(Receive { address, injection: self.take_injection(), budget: self.id })
    }

    /// Closes a transmit context whose FIFOs have stopped. One of another budget is ignored.
    pub fn close_transmit(&self, context: Transmit) {
        if context.budget == self.id {
            context.injection.into_iter().for_each(|fifo| self.injection.remove(fifo));
            self.counts.fetch_sub(Counts::ONE_TRANSMIT, AcqRel);
        }
    }

    /// Closes a receive context whose FIFOs have stopped. One of another budget is ignored.
    pub fn close_receive(&self, context: Receive) {
        if context.budget == self.id {
            self.injection.remove(context.injection);
            self.counts.fetch_sub(Counts::ONE_RECEIVE, AcqRel);
            self.reception.remove(context.reception());
        }
    }

    /// Adds `one` context to the counts, if they have room for it.
    fn count(&self, one: u32, has_room: impl Fn(Counts) -> bool) -> Result<(), Error> {
        let add = |bits| has_room(Counts::from_bits(bits)).then(|| bits + one);
        self.counts.fetch_update(AcqRel, Relaxed, add).map(drop).or(Err(Error::Exhausted))
    }

    /// Takes an injection FIFO for a context that has been counted.
    fn take_injection(&self) -> u16 {
        // One is always free. A pass misses it only if others have freed and taken one meanwhile.
        loop {
            let mut share = self.first..self.first + self.geometry.injection_share();
            if let Some(fifo) = share.find(|&fifo| self.injection.insert(fifo)) {
                return fifo;
            }
        }
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("address", &self.address).finish_non_exhaustive()
    }
}
