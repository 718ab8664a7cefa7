//! Two harts of QEMU's `virt` board, with a channel between them and `wfi` for every wait.
//!
//! ```sh
//! qemu-system-riscv32 -M virt -smp 2 -bios none -nographic -semihosting -kernel two-harts
//! ```
//!
//! Hart 0's main loop, the [`producer`], writes messages to SCBs. Its timer interrupt, the
//! [`outbox`], sends them through the sending half of a split channel, and drops the SCBs. Hart 1,
//! the [`consumer`], checks the messages, and answers with its counts. Hart 0 prints a report and
//! exits; a hart that finds a fault exits with a failure.
//!
//! Each wait has one thing that can end it, so a lost wake-up stops the image for good:
//!
//! | Who | Waits for | Until |
//! |---|---|---|
//! | The producer | An SCB | The pool calls its waker. A tick alone does not make it look |
//! | The outbox | Room in the ring | The doorbell rings. The timer is off meanwhile |
//! | The consumer | A message | The doorbell rings. Its hart has no timer |
#![no_std]
#![no_main]

mod board;
mod consumer;
mod message;
mod outbox;
mod producer;
mod sleep;

use lapwing::channel::{Channel, Config, Layout};
use lapwing::port::Window;
use riscv::interrupt::Interrupt;

use crate::board::Hart;

#[riscv_rt::entry]
fn main() -> ! {
    let hart = Hart::current();
    // SAFETY: nothing has begun a critical section.
    unsafe { board::start(hart) };

    let memory = board::shared_memory();
    let config = Config::new(hart.side(), Layout::fit(memory.size()));
    let channel = Channel::new(memory, hart.other(), config).unwrap();
    match hart {
        Hart::Zero => producer::run(channel),
        Hart::One => consumer::run(channel),
    }
}

#[riscv_rt::core_interrupt(Interrupt::MachineSoft)]
fn doorbell() {
    let hart = Hart::current();
    hart.clear_doorbell();
    sleep::doorbell(hart).raise();
    // One doorbell serves both halves of the channel.
    if hart == Hart::Zero {
        outbox::resume();
    }
}

#[riscv_rt::core_interrupt(Interrupt::MachineTimer)]
fn timer() {
    outbox::tick();
}
