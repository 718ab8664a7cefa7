//! The FIFOs of a DMA device: descriptors go in by an [`Injection`], and packets come out by a
//! [`Reception`].
//!
//! Each lies in an [`Area`] from *start* to *end*. Its producer moves the *tail* and its consumer
//! the *head*, both in registers. It is empty when they are equal, so one slot or unit stays free.
//! A driver describes its device with a [`RegisterMap`], and a [`Descriptor`] or a [`Header`].
//!
//! The device is not trusted. A FIFO keeps its own books and checks each cursor and length against
//! them. After an [`Error::Violation`] it does nothing until it has been stopped and started again.
//!
//! # Example
//!
//! `docs/driver.md` builds a whole driver. Here a cell stands in for the registers.
//!
//! ```
//! use core::cell::Cell;
//! use lapwing::arbiter::Bounded;
//! use lapwing::fifo::{Descriptor, Injection, RegisterMap};
//! use lapwing::port::{Area, OutOfRange, Region};
//!
//! struct Beep(u32);
//! impl Descriptor for Beep {
//!     const SIZE: usize = 4;
//!     fn encode(&self) -> impl AsRef<[u8]> {
//!         self.0.to_le_bytes()
//!     }
//! }
//!
//! /// A device whose head follows its tail at once.
//! struct Instant(Cell<u32>);
//! impl RegisterMap for Instant {
//!     fn start(&mut self, _: u64, _: u64) -> Result<(), OutOfRange> { self.ring(0) }
//!     fn stop(&mut self) -> bool { true }
//!     fn cursor(&self) -> Result<u32, OutOfRange> { Ok(self.0.get()) }
//!     fn ring(&self, tail: u32) -> Result<(), OutOfRange> { Ok(self.0.set(tail)) }
//! }
//!
//! static RAM: Region<32> = Region::new();
//! let area = Area::from_window(RAM.window(), 0x8000);
//! let mut fifo = Injection::new(area, Instant(Cell::new(0)), Bounded::<_, 8>::default())?;
//! fifo.start()?;
//! assert!(fifo.post(&Beep(440), "low").is_ok() && fifo.post(&Beep(880), "high").is_ok());
//! fifo.ring()?; // One register write for the two.
//! assert_eq!((fifo.reclaim()?, fifo.reclaim()?), ("low", "high"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod injection;
mod reception;

pub use injection::{Descriptor, Injection};
pub use reception::{Header, Packet, Reception};

use crate::port::{Area, OutOfRange, Window};
use crate::{ConfigError, Error, Violation};

/// The registers of one FIFO.
///
/// Cursors are bytes from the start. A map for a device that counts in slots, or in addresses,
/// converts them, with arithmetic that saturates.
pub trait RegisterMap {
    /// Points the stopped device at the addresses from `start` up to `end`, with both cursors at 0,
    /// and lets it run.
    ///
    /// # Errors
    /// A register is missing.
    fn start(&mut self, start: u64, end: u64) -> Result<(), OutOfRange>;

    /// Tells the device to stop, and returns whether it has, so that it touches no more memory for
    /// this FIFO. It is called again until then, and must not wait without a limit.
    fn stop(&mut self) -> bool;

    /// Reads the device's cursor: the head of an injection FIFO, or the tail of a reception FIFO.
    ///
    /// # Errors
    /// The register is missing.
    fn cursor(&self) -> Result<u32, OutOfRange>;

    /// Writes the driver's cursor, which is the other one.
    ///
    /// # Errors
    /// The register is missing.
    fn ring(&self, cursor: u32) -> Result<(), OutOfRange>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// The device may be running: an earlier driver may have left it so.
    Stopping,
    Stopped,
    Running,
    Faulted(Violation),
}

/// What the two kinds of FIFO share.
#[derive(Debug)]
struct Base<M, W> {
    area: Area<W>,
    map: M,
    /// In bytes, a multiple of the unit.
    size: u32,
    state: State,
}

impl<M: RegisterMap, W: Window> Base<M, W> {
    /// Uses the whole units of `area`, which must hold `least` bytes and one unit more.
    fn new(area: Area<W>, map: M, unit: usize, least: usize) -> Result<Self, ConfigError> {
        // A line that the area shared with its neighbour could have two writers.
        area.line_size()?;
        let size = area.size().min(1 << 30) / unit * unit;
        let needed = least.saturating_add(unit);
        if size < needed {
            return Err(ConfigError::TooSmall { needed });
        }
        Ok(Self { area, map, size: size as u32, state: State::Stopping })
    }

    #[inline]
    fn check(&self) -> Result<(), Error> {
        match self.state {
            State::Running => Ok(()),
            State::Faulted(violation) => Err(violation.into()),
            State::Stopping | State::Stopped => Err(Error::NotConnected),
        }
    }

    fn start(&mut self) -> Result<(), Error> {
        self.stop()?;
        // If this fails halfway, the device may be running all the same.
        self.state = State::Stopping;
        let start = self.area.address();
        self.map.start(start, start.checked_add(self.size.into()).ok_or(Error::OutOfRange)?)?;
        self.state = State::Running;
        Ok(())
    }

    fn stop(&mut self) -> Result<(), Error> {
        let has_stopped = self.state == State::Stopped || self.map.stop();
        self.state = if has_stopped { State::Stopped } else { State::Stopping };
        if has_stopped { Ok(()) } else { Err(Error::WouldBlock) }
    }

    fn fault(&mut self, violation: Violation) -> Error {
        self.state = State::Faulted(violation);
        violation.into()
    }

    /// The cursor `bytes` after `cursor`. Neither exceeds the size.
    #[inline]
    fn after(&self, cursor: u32, bytes: u32) -> u32 {
        (cursor + bytes).checked_sub(self.size).unwrap_or(cursor + bytes)
    }

    /// Reads the device's cursor, and returns how far it is past `last`: whole units, up to `most`.
    fn advance(&mut self, last: u32, unit: usize, most: u32) -> Result<u32, Error> {
        let cursor = self.map.cursor()?;
        let is_valid = cursor < self.size && (cursor as usize).is_multiple_of(unit);
        let advance = is_valid.then(|| self.after(cursor, self.size - last));
        advance.filter(|&advance| advance <= most).ok_or_else(|| self.fault(Violation::Cursor))
    }
}
