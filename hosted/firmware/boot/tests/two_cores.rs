//! Boots the two images of `arm/two-cores`, one on each core of an MPS2 AN521.

use boot::{ARM, Process, figure, image, qemu};

#[test]
fn two_cores_exchange_messages_across_a_restart() {
    // QEMU takes a comma for the end of an option, unless it is doubled.
    let core1 = image(ARM, "core1").display().to_string().replace(',', ",,");
    let mut qemu = qemu("arm");
    qemu.args(["-machine", "mps2-an521", "-kernel"]).arg(image(ARM, "core0"));
    qemu.args(["-device", &format!("loader,file={core1}")]);
    let output = Process::start(&mut qemu).succeed();

    assert_eq!(output.matches("core 1: started").count(), 2, "{output}");
    assert_eq!(figure(&output, "core 0: echoes"), 100_000, "{output}");
    assert_eq!(figure(&output, "core 0: resets"), 3, "{output}");
    for name in ["core 0: echoes over a frame", "core 0: doorbells"] {
        assert!(figure(&output, name) > 0, "{output}");
    }
}
