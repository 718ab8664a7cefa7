//! The two harts, their shared memory, and the CLINT that gives each a doorbell and a timer.

use lapwing::channel::Side;
use lapwing::port::{Doorbell, Memory};
use riscv::asm::fence;
use riscv::register::mhartid;
use riscv_peripheral::aclint::mtimer::Mtimer;
use riscv_peripheral::aclint::{CLINT, Clint};

/// The period of the timer: 100 µs.
const PERIOD: u64 = <Virt as Clint>::MTIME_FREQ as u64 / 10_000;

#[derive(Clone, Copy)]
struct Virt;

// SAFETY: the board has its CLINT at this address.
unsafe impl Clint for Virt {
    const BASE: usize = 0x0200_0000;
    const MTIME_FREQ: usize = 10_000_000;
}

const CLINT: CLINT<Virt> = CLINT::new();

// riscv-rt calls this on each hart, and lets the one that returns true set up the statics. The
// other must run no Rust until then, so it waits for its doorbell: bit 3 of `mie` and `mip`.
core::arch::global_asm!(
    r#".section .init.mp_hook, "ax"
    .global _mp_hook
_mp_hook:
    beqz a0, 2f
    csrsi mie, 8
1:  wfi
    csrr t0, mip
    andi t0, t0, 8
    beqz t0, 1b
    fence
2:  seqz a0, a0
    ret"#
);

/// One of the two harts. As a [`Doorbell`], it raises that hart's software interrupt.
#[riscv::pac_enum(unsafe HartIdNumber)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hart {
    Zero = 0,
    One = 1,
}

impl Hart {
    pub fn current() -> Self {
        if mhartid::read() == 0 { Self::Zero } else { Self::One }
    }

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
        CLINT.mswi().msip(self).unpend();
        fence();
    }
}

impl Doorbell for Hart {
    fn ring(&self) {
        // The channel's own fence orders memory with memory, and not with a device's register.
        fence();
        CLINT.mswi().msip(*self).pend();
    }
}

/// Turns on this hart's interrupts, with its timer stopped. Hart 0 also lets hart 1 start.
///
/// # Safety
/// The caller is in no critical section.
pub unsafe fn start(hart: Hart) {
    stop_timer();
    // SAFETY: the caller vouches that nothing relies on these two being masked.
    unsafe {
        CLINT.enable();
        riscv::interrupt::enable();
    }
    if hart == Hart::Zero {
        Hart::One.ring();
    }
}

/// Has this hart's timer interrupt it one period from now.
pub fn start_timer() {
    CLINT.mtimer().mtimecmp_mhartid().write(ticks() + PERIOD);
}

/// Reads `mtime`. Many cores lack the `time` CSR that mirrors it, and trap on that.
fn ticks() -> u64 {
    let words = Virt::MTIME_BASE as *const u32;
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

/// Stops this hart's timer, and lowers its interrupt.
pub fn stop_timer() {
    CLINT.mtimer().mtimecmp_mhartid().write(u64::MAX);
}

/// The memory of the channel.
pub fn shared_memory() -> Memory {
    // The linker script defines these. Only their addresses mean anything.
    unsafe extern "C" {
        static mut __shared_start: u32;
        static mut __shared_end: u32;
    }

    let start = &raw mut __shared_start;
    let end = &raw mut __shared_end;
    // SAFETY: the linker script sets this aligned RAM aside, and puts no Rust value in it.
    unsafe { Memory::new(start, end.addr() - start.addr()) }
}
