//! The board's timer, and its real-time clock.

use core::time::Duration;

use riscv::register::time;
use riscv_peripheral::aclint::Clint as _;

riscv_peripheral::clint_codegen!(Clint, base 0x0200_0000, mtime_freq 10_000_000);

const NANOS_PER_TICK: u64 = 1_000_000_000 / Clint::MTIME_FREQ as u64;
/// The low word of the real-time clock's count of nanoseconds.
const RTC_LOW: *const u32 = 0x0010_1000 as _;

/// The time since the board started.
pub fn now() -> Duration {
    // Unlike a load of `mtime`, this cannot be torn by a carry between its two words.
    Duration::from_nanos(time::read64() * NANOS_PER_TICK)
}

/// Halts the hart until `deadline`, or less long.
pub fn sleep_until(deadline: Duration) {
    let timer = Clint::new().mtimer();
    timer.mtimecmp0().write((deadline.as_nanos() as u64).div_ceil(NANOS_PER_TICK));
    // SAFETY: interrupts stay off in `mstatus`, so this one ends the `wfi` and runs no handler.
    unsafe { timer.enable() };
    riscv::asm::wfi();
    timer.disable();
}

/// A number that differs from boot to boot, so that a peer can tell that this side has restarted.
pub fn incarnation() -> u32 {
    // SAFETY: the board has this register, and reading it only latches the high word.
    unsafe { RTC_LOW.read_volatile() }
}
