//! The parts of the board's SSE-200 subsystem that join its two cores.

use core::ptr;

use cortex_m::interrupt::InterruptNumber;
use lapwing::channel::Side;
use lapwing::port::{Doorbell, Memory, Mmio, WriteOnly};

// The linker scripts define these. Only their addresses mean anything.
unsafe extern "C" {
    static mut __shared_start: u32;
    static mut __shared_end: u32;
    static __core1_vectors: u32;
}

lapwing::register_map! {
    /// One core's part of a message handling unit. Its interrupt is raised while any bit is set.
    struct Mailbox[0x10] {
        0x4 => set: WriteOnly,
        0x8 => clear: WriteOnly,
    }
}

lapwing::register_map! {
    struct SystemControl[0x1000] {
        0x114 => core1_vectors: WriteOnly,
        /// A bit for each core that is held back from starting.
        0x118 => cpu_wait: WriteOnly,
    }
}

// SAFETY: these are the registers of MHU 0, which reaches no memory.
const MHU: Mmio = unsafe { Mmio::new(address(0x5000_3000), 2 * Mailbox::SIZE) };

const fn address(address: usize) -> *mut u32 {
    ptr::with_exposed_provenance_mut(address)
}

/// The interrupt of MHU 0, which has the same number on both cores.
#[derive(Clone, Copy, Debug)]
pub struct DoorbellInterrupt;

// SAFETY: the type has one value, and its number is that of an interrupt of this board.
unsafe impl InterruptNumber for DoorbellInterrupt {
    fn number(self) -> u16 {
        6
    }
}

/// One of the two cores. As a [`Doorbell`], it interrupts that core.
#[derive(Clone, Copy, Debug)]
pub enum Core {
    /// The core that runs from power-on.
    Zero,
    /// The core that waits for [`start_core1`].
    One,
}

impl Core {
    /// Returns the other core.
    pub fn other(self) -> Self {
        match self {
            Self::Zero => Self::One,
            Self::One => Self::Zero,
        }
    }

    /// Returns the side of the channel that this processor uses.
    pub fn side(self) -> Side {
        match self {
            Self::Zero => Side::A,
            Self::One => Side::B,
        }
    }

    /// Clears the doorbell's interrupt. Poll the channel after this, or a ring may be lost.
    pub fn clear_doorbell(self) {
        self.mailbox().clear.write(&MHU, 1).unwrap();
        // The write must take effect before that look, and before a handler returns.
        cortex_m::asm::dsb();
    }

    fn mailbox(self) -> Mailbox {
        Mailbox::at(self as usize * Mailbox::SIZE)
    }
}

impl Doorbell for Core {
    fn ring(&self) {
        self.mailbox().set.write(&MHU, 1).unwrap();
    }
}

/// The memory that the cores share. Neither has a data cache.
pub fn shared_memory() -> Memory {
    let start = &raw mut __shared_start;
    let end = &raw mut __shared_end;
    // SAFETY: the linker script sets this aligned RAM aside, and puts no Rust value in it.
    unsafe { Memory::new(start, end.addr() - start.addr()) }
}

/// The vector table of core 1's image.
pub fn core1_vectors() -> *const u32 {
    &raw const __core1_vectors
}

/// Lets core 1 run its image.
pub fn start_core1() {
    // SAFETY: these are the system control registers. They point core 1 at an image that keeps to
    // its own memory and the shared region.
    let device = unsafe { Mmio::new(address(0x5002_1000), SystemControl::SIZE) };
    let control = SystemControl::at(0);
    control.core1_vectors.write(&device, core1_vectors().addr() as u32).unwrap();
    control.cpu_wait.write(&device, 0).unwrap();
}
