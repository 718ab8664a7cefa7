//! One pair of contexts of the NIC: its FIFOs, its BAT and its interrupt. It knows nothing of
//! lanes.

use super::config::{LINE, SLOTS, Sizes};
use super::registers::{Context, Events, Fifo, FifoMap, Pause, write_address};
use super::{
    Address, Area, ByteCounter, Descriptor, Header, MAX_PAYLOAD, Platform, Receive, Transmit, Work,
};
use crate::arbiter::Bounded;
use crate::bat::{ENTRY_SIZE, Table};
use crate::fifo::{Injection, Reception};
use crate::link::Source;
use crate::link::payload::Room;
use crate::port::{Memory, Window};
use crate::{Error, Refusal, Violation};

/// What a descriptor was posted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Packet,
    Access,
    Fetch,
}

/// Whom the result of a descriptor is for.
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

/// The local bytes of a descriptor: the device's address for them, and their length.
pub(super) type Local = (u64, usize);

#[derive(Debug)]
pub(super) struct Driver<P: Platform> {
    injection: Injection<Descriptor, FifoMap<P>, Bounded<Ticket, { SLOTS - 1 }>, Memory>,
    pub(super) reception: Reception<Header, FifoMap<P>, Memory>,
    pub(super) context: Context,
    /// One for each slot of the injection FIFO.
    counters: Area,
    payloads: Area,
    pub(super) table: Table<Area>,
    table_area: Area,
    pub(super) writes: Area,
    /// The descriptors ever posted, and those of them reclaimed or recovered.
    posted: u64,
    retired: u64,
    /// The slot of the oldest one that is neither, and how many of those are not mere packets.
    oldest: usize,
    awaited: usize,
    /// The descriptors, and the step of the device, that a fence waits for.
    fence: Option<(u64, Pause)>,
    armed: u32,
    pub(super) is_running: bool,
    pub(super) is_batching: bool,
}

impl<P: Platform + Clone> Driver<P> {
    /// Takes its parts from the front of `memory`. The device does not run yet.
    pub(super) fn new(
        platform: &P,
        memory: &mut Area,
        sizes: &Sizes,
        (transmit, receive): &(Transmit, Receive),
    ) -> Result<Self, Error> {
        let ([injection, _], number) = (transmit.injection(), receive.reception());
        let reception = Fifo::reception(platform.budget().geometry().injection(), number);
        let map = |fifo: Fifo| FifoMap::new(platform.clone(), fifo, number);
        memory.take_front(memory.address().wrapping_neg() as usize % LINE)?;
        let (table_area, writes) =
            (memory.take_front(sizes.table)?, memory.take_front(sizes.writes)?);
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
        &self.injection.map().platform
    }

    /// Tells the device to stop. Once it has, the descriptors that it has not finished are void.
    pub(super) fn stop(&mut self) -> bool {
        self.is_running = false;
        let has_stopped = self.injection.stop().and(self.reception.stop()).is_ok();
        if has_stopped {
            while self.injection.recover().is_some() {}
            (self.retired, self.oldest, self.awaited) = (self.posted, 0, 0);
        }
        has_stopped
    }

    /// Starts the device on empty FIFOs, once it has stopped.
    pub(super) fn start(&mut self) -> Result<(), Error> {
        self.stop().then_some(()).ok_or(Error::WouldBlock)?;
        let (device, context) = (self.platform(), self.context);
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
        Ok((self.payloads.address().wrapping_add(at as u64), len))
    }

    #[inline]
    pub(super) fn post(
        &mut self,
        to: Address,
        work: Work,
        (local, len): Local,
        ticket: Ticket,
    ) -> Result<(), Error> {
        let (at, len) = (self.slot()? * ByteCounter::SIZE, len as u32);
        ByteCounter(at).start(&self.counters, len)?;
        let counter = self.counters.address().wrapping_add(at as u64);
        let descriptor = Descriptor { to, work, local, len, counter };
        // The next `reap` reports whatever is wrong with the FIFO.
        self.injection.post(&descriptor, ticket).or(Err(Error::WouldBlock))?;
        self.posted += 1;
        self.awaited += usize::from(ticket.purpose != Purpose::Packet);
        self.ring();
        Ok(())
    }

    #[inline]
    pub(super) fn ring(&mut self) {
        if !self.is_batching {
            // As above. The register was there when the FIFO started.
            let _ = self.injection.ring();
        }
    }

    /// Takes the oldest finished descriptor. An error other than `WouldBlock` is the device's lie.
    #[inline]
    pub(super) fn reap(&mut self) -> Result<Finished, Error> {
        let ticket = self.injection.reclaim()?;
        let counter = ByteCounter(self.oldest * ByteCounter::SIZE);
        let result = match counter.result(&self.counters) {
            Ok(value) => Ok(value),
            Err(Error::Refused(refusal)) => Err(refusal),
            Err(_) => return Err(Violation::Cursor.into()),
        };
        (self.oldest, self.retired) = ((self.oldest + 1) % SLOTS, self.retired + 1);
        self.awaited -= usize::from(ticket.purpose != Purpose::Packet);
        let target_was_stopped =
            result == Err(Refusal::Key) && counter.target_was_stopped(&self.counters);
        Ok(Finished { ticket, result, target_was_stopped })
    }

    pub(super) fn begin_fence(&mut self) {
        self.fence = Some((self.posted, Pause::default()));
    }

    pub(super) fn has_passed_fence(&mut self) -> bool {
        if let Some((posted, mut pause)) = self.fence {
            let is_over = pause.is_over(self.platform());
            // The next device faults the FIFO before it looks at any descriptor.
            let has_passed =
                (is_over && self.retired >= posted) || self.platform().device_is_gone();
            self.fence = (!has_passed).then_some((posted, pause));
        }
        self.fence.is_none()
    }

    /// Asks for an interrupt for `events`, and for finished descriptors if any is awaited. Returns
    /// those events, unless there is something to wait for that has no interrupt.
    pub(super) fn arm(&mut self, mut events: Events) -> Option<Events> {
        if !self.is_running || self.fence.is_some_and(|(posted, _)| self.retired >= posted) {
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
