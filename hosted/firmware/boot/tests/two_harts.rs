//! Boots the image of `riscv/two-harts` on two harts.

use boot::{Process, RISCV, figure, image, qemu};

#[test]
fn an_interrupt_handler_sends_to_a_hart_that_sleeps() {
    let mut qemu = qemu("riscv32");
    qemu.args(["-machine", "virt", "-smp", "2", "-bios", "none", "-kernel"]);
    let output = Process::start(qemu.arg(image(RISCV, "two-harts"))).succeed();

    for name in ["hart 0: SCBs released by the handler", "hart 1: intact messages"] {
        assert_eq!(figure(&output, name), 100_000, "{output}");
    }
    // There are thousands of chances for each, but how many are taken is up to the scheduler.
    for name in [
        "hart 0: sleeps on a dry pool",
        "hart 0: stalls on a full ring",
        "hart 1: sleeps on the doorbell",
    ] {
        assert!(figure(&output, name) > 0, "{output}");
    }
}
