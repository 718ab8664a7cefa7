//! Core 0 shares a domain among embassy's tasks: one drives it, and the main one runs the exchange.
#![no_std]
#![no_main]

mod clock;
mod exchange;

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use embassy_executor::Spawner;
use embassy_sync::once_lock::OnceLock;
use lapwing::domain::{Domain, Shared};
use semihosting::{println, process};
use two_cores::Link;
use two_cores::board::{self, Core, DoorbellInterrupt};

use crate::clock::Clock;
use crate::exchange::Exchange;

static DOMAIN: OnceLock<Shared<'static, Link>> = OnceLock::new();
static DOORBELLS: AtomicU32 = AtomicU32::new(0);

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let clock = Clock::start(cortex_m::Peripherals::take().unwrap().SYST);
    let (domain, peer) = two_cores::open(Core::Zero);
    let domain = DOMAIN.get_or_init(|| Shared::new(domain));
    spawner.spawn(drive(domain, clock).unwrap());
    // SAFETY: no critical section relies on this interrupt being masked.
    unsafe { NVIC::unmask(DoorbellInterrupt) };
    board::start_core1();

    let mut exchange = Exchange::new(domain, peer);
    exchange.round().await;
    let lost = exchange.restart_peer().await;
    exchange.round().await;
    // The first finds core 1 idle, and the second amid echoes. Core 0's ring and queue hold these.
    for unread in [0, 24] {
        exchange.reset(unread).await;
        exchange.round().await;
    }

    let statistics = domain.try_with(|domain| domain.statistics()).unwrap();
    assert_eq!(statistics.resets, 3);
    println!("core 0: echoes: {}", statistics.received);
    println!("core 0: echoes over a frame: {}", exchange.fragmented());
    println!("core 0: resets: {}", statistics.resets);
    println!("core 0: unconfirmed at the reset: {lost}");
    println!("core 0: doorbells: {}", DOORBELLS.load(Relaxed));
    process::exit(0)
}

#[embassy_executor::task]
async fn drive(domain: &'static Shared<'static, Link>, clock: Clock) {
    match domain.drive(clock, Domain::hold).await {}
}

/// The doorbell's handler. With a crate for the chip's peripherals, it would be an `#[interrupt]`.
#[cortex_m_rt::exception]
unsafe fn DefaultHandler(interrupt: i16) {
    assert_eq!(interrupt, DoorbellInterrupt.number().cast_signed());
    Core::Zero.clear_doorbell();
    DOORBELLS.fetch_add(1, Relaxed);
    if let Some(domain) = DOMAIN.try_get() {
        domain.signal();
    }
}
