//! The board under the measured images. Each but the empty one echoes what it receives, sleeps when
//! it can, and keeps its state in statics, so that this counts as RAM.
#![no_std]

use core::ptr::NonNull;
use core::task::Waker;
use core::time::Duration;

use lapwing::channel::{Channel, Config, Layout, Side};
use lapwing::domain::{Domain, Event};
use lapwing::link::Link;
use lapwing::port::{Doorbell, Memory};

/// The longest message that is echoed.
pub const MESSAGE: usize = 64;

const SHARED_SIZE: usize = 4096;

/// Wakes the other core.
#[derive(Clone, Copy)]
pub struct SendEvent;

impl Doorbell for SendEvent {
    fn ring(&self) {
        cortex_m::asm::dsb();
        cortex_m::asm::sev();
    }
}

/// Side B of the channel in the shared RAM.
#[inline(always)]
pub fn channel() -> Channel<Memory, SendEvent> {
    unsafe extern "C" {
        static mut _shared: u32;
    }
    // SAFETY: `memory.x` keeps this range for the channel.
    let window = unsafe { Memory::new(NonNull::new_unchecked(&raw mut _shared), SHARED_SIZE) };
    let config = Config::new(Side::B, Layout::fit(SHARED_SIZE));
    let Ok(channel) = Channel::new(window, SendEvent, config) else { halt() };
    channel
}

/// The time, from the board's counter of hundredths of a second.
fn now() -> Duration {
    const CLK100HZ: *const u32 = 0x4002_8014 as _;
    // SAFETY: the register is there, and reading it has no effect.
    let ticks = unsafe { CLK100HZ.read_volatile() };
    Duration::new((ticks / 100).into(), ticks % 100 * 10_000_000)
}

/// Echoes on lane 0 for ever. A reply that finds no room waits in the endpoint's queue.
#[inline(always)]
pub fn echo(domain: &mut Domain<'_, impl Link>, buffer: &mut [u8; MESSAGE]) -> ! {
    let Ok(_) = domain.create(0) else { halt() };
    loop {
        let deadline = domain.poll(now(), |domain, event| {
            if let Event::Message(message) = event
                && let Some(bytes) = buffer.get_mut(..message.len)
                && domain.read(0, bytes).is_ok()
                && domain.try_send(message.endpoint, message.tag, &*bytes).is_err()
            {
                domain.defer();
            }
        });
        if domain.arm(Waker::noop()) && deadline.is_none() {
            cortex_m::asm::wfe();
        }
    }
}

/// Stops for good.
pub fn halt() -> ! {
    loop {
        cortex_m::asm::wfe();
    }
}

/// `size` fails if an image has this.
#[panic_handler]
#[inline(never)]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    halt()
}
