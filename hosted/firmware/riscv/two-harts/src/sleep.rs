//! Sleeping until an interrupt handler says that there is something to see.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32};

use lapwing::Error;
use lapwing::ring::Consume;

use crate::board::Hart;

/// A flag that a handler raises for the main loop of its own hart.
pub struct Signal {
    is_raised: AtomicBool,
    sleeps: AtomicU32,
}

impl Signal {
    pub const fn new() -> Self {
        Self { is_raised: AtomicBool::new(false), sleeps: AtomicU32::new(0) }
    }

    pub fn raise(&self) {
        self.is_raised.store(true, Release);
    }

    /// Sleeps until the flag is raised, and lowers it. Other interrupts do not end the wait.
    pub fn wait(&self) {
        let mut has_slept = false;
        while !self.is_raised.swap(false, Acquire) {
            // A handler that ran between the look and the `wfi` would be slept through. An
            // interrupt that is held pending ends the `wfi` instead, and is handled after it.
            riscv::interrupt::free(|| {
                if !self.is_raised.load(Relaxed) {
                    riscv::asm::wfi();
                    has_slept = true;
                }
            });
        }
        self.sleeps.fetch_add(has_slept.into(), Relaxed);
    }

    /// How many waits have gone to sleep, and been ended by the flag.
    pub fn sleeps(&self) -> u32 {
        self.sleeps.load(Relaxed)
    }
}

/// The signal that the doorbell of `hart` raises.
pub fn doorbell(hart: Hart) -> &'static Signal {
    static RUNG: [Signal; 2] = [const { Signal::new() }; 2];
    &RUNG[hart as usize]
}

/// Repeats `attempt` on a receiving end until it need not wait, and sleeps on the doorbell between.
pub fn until<C: Consume, T>(
    end: &mut C,
    mut attempt: impl FnMut(&mut C) -> Result<T, Error>,
) -> Result<T, Error> {
    loop {
        match attempt(end) {
            Err(Error::WouldBlock | Error::NotConnected) => {
                if end.arm_recv() {
                    doorbell(Hart::current()).wait();
                }
            }
            result => return result,
        }
    }
}
