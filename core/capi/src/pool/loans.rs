//! The SCBs that C holds.
//!
//! C gets a number and not a pointer: an index, and above it a generation. The pool reuses the SCB
//! that was released last, so a second release of a pointer would usually free someone else's.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU32};

use lapwing::scb::Scb;

use super::lapwing_scb;
use crate::status::*;

const INDEX: u32 = 0xFFFF;

/// The place of one SCB while it is out.
#[derive(Default)]
pub(crate) struct Ticket {
    /// Its number. Once it is redeemed, only the generation of that, with an index that none has.
    number: AtomicU32,
    /// Belongs to the pool's owner until `number` is set, and then to whoever changes that.
    scb: Cell<Option<Scb<'static>>>,
    /// Atomic, so that a look with a stale number is no race.
    data: AtomicPtr<u8>,
    len: AtomicU32,
}

/// A ticket for each SCB, by its index.
pub(crate) struct Tickets(pub(super) &'static [Ticket]);

impl Tickets {
    pub(super) fn issue(&self, mut scb: Scb<'static>) -> Result<lapwing_scb, lapwing_status> {
        let ticket = self.0.get(scb.index()).ok_or(LAPWING_ERR_OTHER)?;
        let generation = (ticket.number.load(Relaxed) >> 16) % 0xFFFF + 1;
        let number = generation << 16 | scb.index() as u32;
        ticket.len.store(scb.len() as u32, Relaxed);
        ticket.data.store(scb.as_mut_ptr(), Relaxed);
        ticket.scb.set(Some(scb));
        ticket.number.store(number, Release);
        Ok(number)
    }

    pub(super) fn payload(&self, number: lapwing_scb) -> Result<(*mut u8, usize), lapwing_status> {
        let ticket = self.find(number).filter(|ticket| ticket.number.load(Acquire) == number);
        let ticket = ticket.ok_or(LAPWING_ERR_STALE)?;
        Ok((ticket.data.load(Relaxed), ticket.len.load(Relaxed) as usize))
    }

    /// Of any calls with one number, only one gets the SCB.
    pub(super) fn redeem(&self, number: lapwing_scb) -> Result<Scb<'static>, lapwing_status> {
        let claim = |ticket: &&Ticket| {
            ticket.number.compare_exchange(number, number | INDEX, Acquire, Relaxed).is_ok()
        };
        self.find(number).filter(claim).and_then(|it| it.scb.take()).ok_or(LAPWING_ERR_STALE)
    }

    fn find(&self, number: lapwing_scb) -> Option<&Ticket> {
        // A ticket that was never issued holds 0.
        self.0.get((number & INDEX) as usize).filter(|_| number != 0)
    }
}
