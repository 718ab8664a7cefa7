//! The board's timer, and its real-time clock.

use core::time::Duration;

use riscv_peripheral::aclint::mtimer::Mtimer as _;

riscv_peripheral::clint_codegen!(Clint, base 0x0200_0000, mtime_freq 10_000_000);

const NANOS_PER_TICK: u64 = 1_000_000_000 / Clint::MTIME_FREQ as u64;
/// The low word of the real-time clock's count of nanoseconds.
const RTC_LOW: *const u32 = 0x0010_1000 as _;

/// The time since the board started.
pub fn now() -> Duration {
    Duration::from_nanos(ticks() * NANOS_PER_TICK)
}

/// Reads `mtime`. Many cores lack the `time` CSR that mirrors it, and trap on that.
fn ticks() -> u64 {
    let words = Clint::MTIME_BASE as *const u32;
    // SAFETY: the board has the two words of this register here, and reading has no effect.
    let read = |word| unsafe { words.add(word).read_volatile() };
    loop {
        // A carry between the two words would tear the value.
        let high = read(1);
        let low = read(0);
        if read(1) == high {
            return u64::from(high) << 32 | u64::from(low);
        }
    }
}

/// Halts the hart until `deadline` at the latest.
pub fn sleep_until(deadline: Duration) {
    let timer = Clint::new().mtimer();
    riscv::interrupt::free(|| {
        timer.mtimecmp0().write((deadline.as_nanos() as u64).div_ceil(NANOS_PER_TICK));
        // SAFETY: interrupts are off in `mstatus` until this one is masked again, so it ends the
        // `wfi` and runs no handler.
        unsafe { timer.enable() };
        riscv::asm::wfi();
        timer.disable();
    });
}

/// A number that differs from boot to boot, so that a peer can tell that this side has restarted.
pub fn incarnation() -> u32 {
    // SAFETY: the board has this register, and reading it only latches the high word.
    unsafe { RTC_LOW.read_volatile() }
}
