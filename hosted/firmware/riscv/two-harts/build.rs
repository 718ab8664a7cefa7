//! Links the image for QEMU's `virt` board.

fn main() {
    let scripts = concat!(env!("CARGO_MANIFEST_DIR"), "/link");
    println!("cargo::rerun-if-changed={scripts}");
    println!("cargo::rustc-link-search={scripts}");
    // This script is riscv-rt's. It includes `memory.x`.
    println!("cargo::rustc-link-arg-bins=-Tlink.x");
}
