//! The driver, as a kernel would have it: no heap, no waiting, and no trust in the engine.

use lapwing::bat::{self, Access, Bat, ENTRY_SIZE, Entry, Key, Remote, Table};
use lapwing::fifo::{Descriptor, Header, Injection, Reception, RegisterMap};
use lapwing::port::{Area, Dma, OutOfRange, Registers};
use lapwing::scb::{self, Anchor, Pool, Queue};
use lapwing::{ConfigError, Error, Refusal, Returned, Violation};

use crate::spec::{CONTROL, Fault, Fifo, MAX_BLOCK, REPORTS, REQUESTS, Report, Request};

pub(crate) const POOL: scb::Config =
    scb::Config::new(8).with_immediate(64).with_buffers(4, MAX_BLOCK).with_page(64);
const KEYS: usize = 4;
/// One slot of a FIFO stays free.
const SLOTS: usize = POOL.scbs() + 1;
const SHARED: usize = KEYS * ENTRY_SIZE + SLOTS * (Request::SIZE + Report::SIZE);
/// The bytes of DMA memory that a driver needs.
pub(crate) const MEMORY: usize = SHARED + POOL.arena_size();

/// What the driver keeps where the engine cannot reach it.
#[derive(Default)]
pub(crate) struct State {
    anchor: Anchor,
    scbs: [scb::Slot; POOL.scbs()],
    keys: [bat::Slot; KEYS],
}

pub(crate) struct Driver<P: Registers> {
    port: P,
    pool: Pool<'static>,
    requests: Injection<Request, Map<P, { Request::SIZE as u32 }>, Queue<'static>>,
    reports: Reception<Report, Map<P, { Report::SIZE as u32 }>>,
    bat: Bat<'static, Table<Area>>,
    table: u64,
    /// The memory of each key. Holding it keeps everyone else from looking.
    outputs: [Option<&'static mut [u8]>; KEYS],
    /// The number of the oldest outstanding request.
    reported: u64,
}

impl<P: Registers + Dma + Clone> Driver<P> {
    /// A driver in [`MEMORY`] bytes of zeros, yet to be [started](Self::start).
    pub(crate) fn new(
        port: P,
        memory: &'static mut [u8],
        state: &'static mut State,
        boots: u32,
    ) -> Result<Self, Error> {
        let too_small = ConfigError::TooSmall { needed: MEMORY };
        let (shared, arena) = memory.split_at_mut_checked(SHARED).ok_or(too_small)?;
        let mut area = Area::new(shared, &port)?;
        let table = area.take_front(KEYS * ENTRY_SIZE)?;
        let requests = area.take_front(SLOTS * Request::SIZE)?;
        let map = Map { port: port.clone(), fifo: REQUESTS };
        let requests = Injection::new(requests, map, Queue::new())?;
        Ok(Self {
            pool: Pool::new(&mut state.anchor, &mut state.scbs, arena, POOL)?,
            requests,
            reports: Reception::new(area, Map { port: port.clone(), fifo: REPORTS })?,
            table: table.address(),
            bat: Bat::new(&mut state.keys, Table::new(table), boots)?,
            port,
            outputs: Default::default(),
            reported: 0,
        })
    }

    /// Starts the engine, or recovers it and forgets the outstanding requests. It would block until
    /// the engine has stopped.
    pub(crate) fn start(&mut self) -> Result<(), Error> {
        self.requests.stop().and(self.reports.stop())?;
        while let Some(scb) = self.requests.recover() {
            self.pool.release(scb);
        }
        CONTROL.table_low.write(&self.port, self.table as u32)?;
        CONTROL.table_high.write(&self.port, (self.table >> 32) as u32)?;
        CONTROL.entries.write(&self.port, KEYS as u32)?;
        self.reports.start()?;
        self.requests.start()
    }

    /// Lets requests write to `output`. It comes back with an error.
    pub(crate) fn register(
        &mut self,
        output: &'static mut [u8],
    ) -> Result<Key, Returned<&'static mut [u8]>> {
        let address = output.as_ptr().addr() as u64;
        let len = output.len() as u64;
        let device = self.port.translate((&*output).into()).ok_or(Error::Unmapped);
        let entry = device.map(|device| Entry::new(address, Some(device), len, Access::WRITE));
        match entry.and_then(|entry| self.bat.insert(entry)) {
            Ok(key) => {
                self.outputs[key.index()] = Some(output);
                Ok(key)
            }
            Err(error) => Err(Returned { error, value: output }),
        }
    }

    /// Withdraws `key` at once. It would block while a request may still be writing.
    pub(crate) fn deregister(&mut self, key: Key) -> Result<&'static mut [u8], Error> {
        self.bat.revoke(key)?;
        if self.outstanding() > 0 {
            return Err(Error::WouldBlock);
        }
        self.bat.remove(key)?;
        self.outputs[key.index()].take().ok_or(Refusal::Key.into())
    }

    /// Queues a request on a copy of `block`. The engine sees it after the next
    /// [`poll`](Self::poll).
    pub(crate) fn submit(&mut self, block: &[u8], secret: u64, to: Remote) -> Result<(), Error> {
        let mut scb = self.pool.alloc(block.len())?;
        scb.copy_from_slice(block);
        let source = self.port.address_of(&scb)?;
        let number = self.reported + self.outstanding() as u64;
        let request = Request { number, source, len: block.len() as u64, secret, to };
        self.requests.post(&request, scb).map_err(Into::into)
    }

    /// The checksum of the oldest outstanding request, or why the engine refused it.
    ///
    /// After any error but `WouldBlock`, look at the [fault](Self::fault) and start again.
    pub(crate) fn poll(&mut self) -> Result<Result<u64, Refusal>, Error> {
        if !self.fault()?.is_empty() {
            return Err(Error::NotConnected);
        }
        self.requests.ring()?;
        let report = *self.reports.recv_packet()?.header();
        self.reports.ring()?;
        if report.number != self.reported || self.outstanding() == 0 {
            return Err(Violation::Count.into());
        }
        let outcome = report.status.try_into().ok().and_then(Refusal::decode);
        let outcome = outcome.ok_or(Violation::Access)?;
        // The head passes a request before its report comes, so there is no waiting for it.
        let scb = self.requests.reclaim().or(Err(Violation::Cursor))?;
        self.pool.release(scb);
        self.reported += 1;
        Ok(outcome.map(|()| report.checksum))
    }

    /// Why the engine has halted; empty if it has not.
    pub(crate) fn fault(&self) -> Result<Fault, OutOfRange> {
        CONTROL.fault.read(&self.port)
    }

    /// How many requests have not been reported.
    pub(crate) fn outstanding(&self) -> usize {
        self.requests.outstanding()
    }

    /// How many SCBs, and how many bounce buffers, are free.
    pub(crate) fn available(&mut self) -> (usize, usize) {
        (self.pool.available(), self.pool.available_buffers())
    }
}

/// The registers of a FIFO whose slots have `SLOT` bytes.
struct Map<P, const SLOT: u32> {
    port: P,
    fifo: Fifo,
}

impl<P: Registers, const SLOT: u32> RegisterMap for Map<P, SLOT> {
    fn start(&mut self, start: u64, end: u64) -> Result<(), OutOfRange> {
        let Self { port, fifo } = self;
        fifo.start_low.write(port, start as u32)?;
        fifo.start_high.write(port, (start >> 32) as u32)?;
        fifo.slots.write(port, (end - start) as u32 / SLOT)?;
        fifo.doorbell.write(port, 0)?;
        fifo.command.write(port, fifo.command.read(port)? | 1)
    }

    fn stop(&mut self) -> bool {
        let Self { port, fifo } = self;
        let Ok(command) = fifo.command.read(port) else { return false };
        let command = command.wrapping_add(command % 2);
        fifo.command.write(port, command).is_ok() && fifo.phase.read(port) == Ok(command)
    }

    fn cursor(&self) -> Result<u32, OutOfRange> {
        // A product that wrapped could pass for a valid cursor.
        Ok(self.fifo.cursor.read(&self.port)?.saturating_mul(SLOT))
    }

    fn ring(&self, cursor: u32) -> Result<(), OutOfRange> {
        self.fifo.doorbell.write(&self.port, cursor / SLOT)
    }
}
