//! What the guests of QEMU's `virt` board share: a [`clock`], a way to [`wait`] on a domain, and
//! the [`transfer`] protocol of `lapwing send` and `lapwing recv`.
#![no_std]

pub mod clock;
pub mod transfer;

use core::task::Waker;
use core::time::Duration;

use lapwing::Error;
use lapwing::domain::Domain;
use lapwing::link::Link;
use riscv::register::{mcause, mepc, mtval};

/// The longest sleep, as nothing but the timer interrupts these guests. At 115,200 baud, a UART's
/// FIFO of 16 bytes takes 1.4 ms to fill.
const NAP: Duration = Duration::from_millis(1);

/// Polls `domain` until `attempt` says neither "would block" nor "not connected".
///
/// This is the main loop of any firmware: poll, make the calls, arm, sleep.
pub fn wait<'a, L: Link, R>(
    domain: &mut Domain<'a, L>,
    mut attempt: impl FnMut(&mut Domain<'a, L>) -> Result<R, Error>,
) -> Result<R, Error> {
    loop {
        let now = clock::now();
        let deadline = domain.poll(now, Domain::hold).unwrap_or(Duration::MAX);
        match attempt(domain) {
            Err(Error::WouldBlock | Error::NotConnected) => {}
            result => return result,
        }
        if domain.arm(Waker::noop()) {
            clock::sleep_until(deadline.min(now + NAP));
        }
    }
}

/// Reports an exception, on which `riscv-rt` would spin in silence.
// SAFETY: `riscv-rt` leaves this symbol to the program. It passes a trap frame, which the calling
// convention lets a function ignore.
#[unsafe(export_name = "ExceptionHandler")]
extern "C" fn exception() -> ! {
    panic!("exception {} at {:#x}, on {:#x}", mcause::read().code(), mepc::read(), mtval::read());
}
