//! Barriers that order device memory too.
//!
//! `atomic::fence` is weaker on Arm, where it covers only the inner shareable domain, and on
//! RISC-V, where it leaves out device input and output.
#![allow(unsafe_code)]

/// Defines a barrier by its instruction on each architecture.
macro_rules! barrier {
    ($(#[$doc:meta])* $name:ident: $x86:literal, $aarch64:literal, $arm:literal, $riscv:literal) => {
        $(#[$doc])*
        #[inline]
        pub(super) fn $name() {
            // SAFETY: each instruction only orders accesses. Without `nomem`, it orders the
            // compiler's too.
            #[allow(unused_unsafe, reason = "the last arm needs none")]
            unsafe {
                cfg_select! {
                    target_arch = "x86_64" => core::arch::asm!($x86, options(nostack, preserves_flags)),
                    target_arch = "aarch64" => core::arch::asm!($aarch64, options(nostack, preserves_flags)),
                    all(target_arch = "arm", target_os = "none") => {
                        core::arch::asm!($arm, options(nostack, preserves_flags))
                    }
                    any(target_arch = "riscv32", target_arch = "riscv64") => {
                        core::arch::asm!($riscv, options(nostack, preserves_flags))
                    }
                    _ => core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst),
                }
            }
        }
    };
}

barrier! {
    /// Orders every earlier access before every later one, for all observers in the system. On
    /// x86-64, a locked instruction would not drain write-combining buffers.
    system: "mfence", "dsb sy", "dsb sy", "fence iorw, iorw"
}

barrier! {
    /// Orders earlier accesses before a register write. Reads count too, as a doorbell may hand
    /// back the buffer that they were from.
    before_write: "", "dmb osh", "dmb sy", "fence iorw, o"
}

barrier! {
    /// Orders a register read before later accesses.
    after_read: "", "dmb oshld", "dmb sy", "fence i, iorw"
}
