//! Core 1 checks and echoes messages, in a loop of poll, calls, arm and sleep.
//!
//! It has no interrupt handler and no clock, so only the doorbell ever wakes it.
#![no_std]
#![no_main]

use core::convert::Infallible;
use core::task::Waker;
use core::time::Duration;

use cortex_m::peripheral::NVIC;
use lapwing::Error;
use lapwing::domain::{Domain, Endpoint};
use semihosting::println;
use two_cores::board::{self, Core, DoorbellInterrupt};
use two_cores::{Link, RESTART, message};

#[cortex_m_rt::entry]
fn main() -> ! {
    println!("core 1: started");
    // A pending interrupt ends `wfi` even so, and one that comes just before it is not missed.
    cortex_m::interrupt::disable();
    // SAFETY: interrupts are disabled, so no handler can break into a critical section.
    unsafe { NVIC::unmask(DoorbellInterrupt) };

    let (mut domain, peer) = two_cores::open(Core::One);
    let mut echo = Echo { peer, number: 0, buffer: [0; _], unsent: None };
    loop {
        // Time only matters to a domain if one side has a liveness timeout.
        domain.poll(Duration::ZERO, Domain::hold);
        match echo.run(&mut domain) {
            Err(Error::WouldBlock) => {}
            Err(error @ (Error::Reset(_) | Error::Closed)) => {
                // The endpoint connects again by itself after a reset, but after a close it would
                // first deliver what the old peer had sent.
                if error == Error::Closed {
                    domain.reset(peer).unwrap();
                }
                echo.number = 0;
                echo.unsent = None;
                continue;
            }
            Err(error) => panic!("{error}"),
        }
        // The waker is for SCBs that are dropped elsewhere, and none are.
        if domain.arm(Waker::noop()) {
            cortex_m::asm::dsb();
            cortex_m::asm::wfi();
            Core::One.clear_doorbell();
            NVIC::unpend(DoorbellInterrupt);
        }
    }
}

struct Echo {
    peer: Endpoint,
    /// The number of the next message to send back.
    number: u16,
    buffer: [u8; message::MAX_LEN],
    /// The length of the next message, once it is in the buffer.
    unsent: Option<usize>,
}

impl Echo {
    /// Echoes until a call is refused. The next run goes on from there.
    fn run(&mut self, domain: &mut Domain<'_, Link>) -> Result<Infallible, Error> {
        loop {
            if let Some(len) = self.unsent {
                domain.send(self.peer, self.number, &self.buffer[..len])?;
                self.number += 1;
                self.unsent = None;
            }
            let (tag, len) = domain.recv(self.peer, &mut self.buffer)?;
            if tag == RESTART {
                restart();
            }
            message::check(self.number, tag, &self.buffer[..len]);
            self.unsent = Some(len);
        }
    }
}

/// Begins again at the reset handler, as after a crash: nothing is dropped, and `.bss` is cleared.
///
/// A reset request would not do, as it resets both cores.
fn restart() -> ! {
    // SAFETY: the table is this image's own. The core is in thread mode with interrupts disabled,
    // so nothing is left that could use the stack or the statics of this run.
    unsafe { cortex_m::asm::bootload(board::core1_vectors()) }
}
