//! A barrier that orders device memory too.
#![allow(unsafe_code)]

/// Orders every earlier access before every later one, for all observers in the system.
///
/// `atomic::fence` is weaker on Arm, where it covers only the inner shareable domain, and on
/// RISC-V, where it leaves out device input and output.
#[inline]
pub(super) fn system() {
    // SAFETY: each instruction only orders accesses. Without `nomem`, it orders the compiler's too.
    #[allow(unused_unsafe, reason = "the last arm needs none")]
    unsafe {
        cfg_select! {
            // A locked instruction would not drain write-combining buffers.
            target_arch = "x86_64" => core::arch::asm!("mfence", options(nostack, preserves_flags)),
            any(target_arch = "aarch64", all(target_arch = "arm", target_os = "none")) => {
                core::arch::asm!("dsb sy", options(nostack, preserves_flags))
            }
            any(target_arch = "riscv32", target_arch = "riscv64") => {
                core::arch::asm!("fence iorw, iorw", options(nostack, preserves_flags))
            }
            _ => core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst),
        }
    }
}
