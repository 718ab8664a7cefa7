//! Boots each image of `c/` on core 1 of an MPS2 AN521, beside the Rust image for core 0.

use boot::{ARM, Process, figure, image, qemu};

fn echoes_across_a_restart(name: &str) {
    // QEMU takes a comma for the end of an option, unless it is doubled.
    let core1 = image(ARM, name).display().to_string().replace(',', ",,");
    let mut qemu = qemu("arm");
    qemu.args(["-machine", "mps2-an521", "-kernel"]).arg(image(ARM, "core0"));
    qemu.args(["-device", &format!("loader,file={core1}")]);
    let output = Process::start(&mut qemu).succeed();

    assert_eq!(output.matches("core 1: started in C").count(), 2, "{output}");
    assert_eq!(figure(&output, "core 0: echoes"), 100_000, "{output}");
    assert_eq!(figure(&output, "core 0: resets"), 3, "{output}");
    for name in ["core 0: echoes over a frame", "core 0: doorbells"] {
        assert!(figure(&output, name) > 0, "{output}");
    }
}

#[test]
fn a_domain_in_c_echoes_to_rust() {
    echoes_across_a_restart("c-domain");
}

#[test]
fn a_channel_in_c_echoes_to_rust() {
    echoes_across_a_restart("c-channel");
}
