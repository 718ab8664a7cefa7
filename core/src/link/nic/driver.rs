//! The driver for one pair of NIC contexts: their FIFOs, their BAT and their interrupt.
//!
//! A [`Driver`] owns the memory that the device uses, and knows nothing of lanes. Each descriptor
//! has a payload area and a byte counter, which are reused only once its result has been read.

use super::address::Address;
use super::budget::{Receive, Transmit};
use super::config::{LINE, SLOTS, Sizes};
use super::fifo_map::{FifoMap, StepWait, write_address};
use super::format::{ByteCounter, Descriptor, Header, MAX_PAYLOAD, Work};
use super::platform::Platform;
use super::register_layout::{Context, Events, Fifo};
use crate::arbiter::Bounded;
use crate::bat::{ENTRY_SIZE, Entry, Key, Mirror, Table};
use crate::fifo::{Injection, Reception};
use crate::link::Source;
use crate::link::payload::Room;
use crate::port::{Memory, OutOfRange, Window};
use crate::{Error, Refusal, Violation};

pub(super) type Area = crate::port::Area<Memory>;

/// The contexts that a link takes from its budget.
pub(super) struct Contexts {
    pub(super) transmit: Transmit,
    pub(super) receive: Receive,
}

/// What a descriptor was posted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Packet,
    Access,
    Fetch,
}

/// The lane and epoch that a descriptor's result belongs to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    pub(super) purpose: Purpose,
    pub(super) lane: u16,
    pub(super) serial: u32,
}

/// A descriptor that the device has finished.
pub(super) struct Finished {
    pub(super) ticket: Ticket,
    pub(super) result: Result<u64, Refusal>,
    /// The key was refused only because the target's context was not running.
    pub(super) target_was_stopped: bool,
}

/// The local bytes of a descriptor.
#[derive(Clone, Copy)]
pub(super) struct Local {
    /// The device's address for them.
    pub(super) address: u64,
    pub(super) len: usize,
}

/// A wait until the device has finished the work that it had been given.
#[derive(Clone, Copy, Debug)]
struct Fence {
    /// How many descriptors had been posted.
    posted: u64,
    step: StepWait,
}

#[derive(Debug)]
pub(super) struct Driver<P: Platform> {
    injection: Injection<Descriptor, FifoMap<P>, Bounded<Ticket, { SLOTS - 1 }>, Memory>,
    reception: Reception<Header, FifoMap<P>, Memory>,
    context: Context,
    /// One for each slot of the injection FIFO.
    counters: Area,
    payloads: Area,
    table: Table<Area>,
    table_area: Area,
    /// The device's counts of puts and atomics: a total, and then one for each entry of the BAT.
    writes: Area,
    /// How many descriptors have ever been posted.
    posted: u64,
    /// How many of them have been reclaimed or recovered.
    retired: u64,
    /// The slot of the oldest outstanding descriptor.
    oldest: usize,
    /// How many outstanding descriptors have a result that someone waits for.
    awaited: usize,
    fence: Option<Fence>,
    /// The value last written to the `arm` register.
    armed: u32,
    is_running: bool,
    is_batching: bool,
}

impl<P: Platform + Clone> Driver<P> {
    /// Takes its parts from the front of `memory`. The device does not run yet.
    pub(super) fn new(
        platform: &P,
        memory: &mut Area,
        sizes: &Sizes,
        contexts: &Contexts,
    ) -> Result<Self, Error> {
        let [injection, _] = contexts.transmit.injection();
        let number = contexts.receive.reception();
        let reception = Fifo::reception(platform.budget().geometry().injection(), number);
        let map = |fifo: Fifo| FifoMap::new(platform.clone(), fifo, number);
        memory.take_front(memory.address().wrapping_neg() as usize % LINE)?;
        let table_area = memory.take_front(sizes.table)?;
        let writes = memory.take_front(sizes.writes)?;
        (0..sizes.table).step_by(4).try_for_each(|at| table_area.write_word(at, 0))?;
        let injection = map(Fifo::injection(injection));
        Ok(Self {
            injection: Injection::new(
                memory.take_front(sizes.injection)?,
                injection,
                Bounded::new(),
            )
            .or(Err(Error::OutOfRange))?,
            reception: Reception::new(memory.take_front(sizes.reception)?, map(reception))
                .or(Err(Error::OutOfRange))?,
            context: Context::of(reception),
            counters: memory.take_front(sizes.counters)?,
            payloads: memory.take_front(sizes.payloads)?,
            table: Table::new(table_area.clone()),
            table_area,
            writes,
            posted: 0,
            retired: 0,
            oldest: 0,
            awaited: 0,
            fence: None,
            armed: 0,
            is_running: false,
            is_batching: false,
        })
    }
}

impl<P: Platform> Driver<P> {
    #[inline]
    pub(super) fn platform(&self) -> &P {
        self.injection.map().platform()
    }

    pub(super) fn context(&self) -> Context {
        self.context
    }

    #[inline]
    pub(super) fn reception(&mut self) -> &mut Reception<Header, FifoMap<P>, Memory> {
        &mut self.reception
    }

    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.is_running
    }

    /// Writes or clears an entry of the device's BAT.
    pub(super) fn write_entry(
        &mut self,
        index: usize,
        slot: Option<(Key, Entry)>,
    ) -> Result<(), OutOfRange> {
        self.table.write(index, slot)
    }

    /// Returns how many puts and atomics the device has applied, modulo 2³².
    pub(super) fn total_writes(&self) -> u32 {
        self.writes.load_acquire(0).unwrap_or(0)
    }

    /// Returns how many of them went through entry `index` of the BAT.
    pub(super) fn writes_to(&self, index: usize) -> u32 {
        self.writes.load_acquire(4 + 4 * index).unwrap_or(0)
    }

    /// Asks the device to stop, and returns whether it has. Unfinished descriptors are dropped.
    pub(super) fn stop(&mut self) -> bool {
        self.is_running = false;
        let has_stopped = self.injection.stop().and(self.reception.stop()).is_ok();
        if has_stopped {
            while self.injection.recover().is_some() {}
            self.retired = self.posted;
            self.oldest = 0;
            self.awaited = 0;
        }
        has_stopped
    }

    /// Starts the device on empty FIFOs, once it has stopped.
    pub(super) fn start(&mut self) -> Result<(), Error> {
        self.stop().then_some(()).ok_or(Error::WouldBlock)?;
        let device = self.platform();
        let context = self.context;
        write_address(device, [context.table_low, context.table_high], self.table_area.address())?;
        context.entries.write(device, (self.table_area.size() / ENTRY_SIZE) as u32)?;
        write_address(device, [context.writes_low, context.writes_high], self.writes.address())?;
        // Not `fired`: an old request may yet fire, and its value must not be used again.
        self.armed = context.arm.read(device)?.bits();
        self.reception.start()?;
        self.injection.start()?;
        self.is_running = true;
        Ok(())
    }

    /// Whether the device has given up on either FIFO.
    #[inline]
    pub(super) fn has_faulted(&self) -> bool {
        let maps = [self.injection.map(), self.reception.map()];
        maps.iter().any(|map| !map.fault().is_ok_and(|fault| fault.is_empty()))
    }

    /// Whether nothing can be posted. A slot is in use until its counter has been read.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        !self.is_running || self.injection.outstanding() == SLOTS - 1
    }

    pub(super) fn is_idle(&self) -> bool {
        self.posted == self.retired
    }

    /// The slot of the next descriptor.
    #[inline]
    fn slot(&self) -> Result<usize, Error> {
        let slot = (self.oldest + self.injection.outstanding()) % SLOTS;
        if self.is_full() { Err(Error::WouldBlock) } else { Ok(slot) }
    }

    /// Copies `payload`, which is at most a packet's, to the slot of the next descriptor.
    #[inline]
    pub(super) fn copy(&mut self, payload: &mut impl Source) -> Result<Local, Error> {
        let at = self.slot()? * MAX_PAYLOAD;
        let len = Room::new(&self.payloads, at, payload.capacity()).fill(payload)?;
        Ok(Local { address: self.payloads.address().wrapping_add(at as u64), len })
    }

    #[inline]
    pub(super) fn post(
        &mut self,
        to: Address,
        work: Work,
        local: Local,
        ticket: Ticket,
    ) -> Result<(), Error> {
        let at = self.slot()? * ByteCounter::SIZE;
        let len = local.len as u32;
        ByteCounter(at).start(&self.counters, len)?;
        let counter = self.counters.address().wrapping_add(at as u64);
        let descriptor = Descriptor { to, work, local: local.address, len, counter };
        // The next `reap` reports whatever is wrong with the FIFO.
        self.injection.post(&descriptor, ticket).or(Err(Error::WouldBlock))?;
        self.posted += 1;
        self.awaited += usize::from(ticket.purpose != Purpose::Packet);
        self.ring();
        Ok(())
    }

    /// Holds back the doorbell, and returns whether it was held back already.
    pub(super) fn begin_batch(&mut self) -> bool {
        core::mem::replace(&mut self.is_batching, true)
    }

    /// Holds back the doorbell, or rings it for all that has been posted.
    #[inline]
    pub(super) fn set_batching(&mut self, is_batching: bool) {
        self.is_batching = is_batching;
        self.ring();
    }

    #[inline]
    fn ring(&mut self) {
        if !self.is_batching {
            // As above. The register was there when the FIFO started.
            let _ = self.injection.ring();
        }
    }

    /// Takes the oldest finished descriptor. Any error but `WouldBlock` is the device's fault.
    #[inline]
    pub(super) fn reap(&mut self) -> Result<Finished, Error> {
        let ticket = self.injection.reclaim()?;
        let counter = ByteCounter(self.oldest * ByteCounter::SIZE);
        let result = match counter.result(&self.counters) {
            Ok(value) => Ok(value),
            Err(Error::Refused(refusal)) => Err(refusal),
            Err(_) => return Err(Violation::Cursor.into()),
        };
        self.oldest = (self.oldest + 1) % SLOTS;
        self.retired += 1;
        self.awaited -= usize::from(ticket.purpose != Purpose::Packet);
        let target_was_stopped =
            result == Err(Refusal::Key) && counter.target_was_stopped(&self.counters);
        Ok(Finished { ticket, result, target_was_stopped })
    }

    pub(super) fn begin_fence(&mut self) {
        self.fence = Some(Fence { posted: self.posted, step: StepWait::default() });
    }

    pub(super) fn has_passed_fence(&mut self) -> bool {
        if let Some(Fence { posted, mut step }) = self.fence {
            let is_over = step.is_over(self.platform());
            // The next device faults the FIFO before it looks at any descriptor.
            let has_passed =
                (is_over && self.retired >= posted) || self.platform().device_is_gone();
            self.fence = (!has_passed).then_some(Fence { posted, step });
        }
        self.fence.is_none()
    }

    /// Asks for an interrupt for `events`, and for finished descriptors if any is awaited. Returns
    /// those events, unless there is something to wait for that has no interrupt.
    pub(super) fn arm(&mut self, mut events: Events) -> Option<Events> {
        if !self.is_running || self.fence.is_some_and(|fence| self.retired >= fence.posted) {
            return None;
        }
        if self.awaited > 0 || self.fence.is_some() {
            events |= Events::FINISHED;
        }
        self.armed = (self.armed | Events::all().bits()).wrapping_add(1) | events.bits();
        self.context.arm.write(self.platform(), self.armed.into()).ok()?;
        self.platform().fence();
        Some(events)
    }
}
