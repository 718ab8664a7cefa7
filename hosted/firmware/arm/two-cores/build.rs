//! Links each image into the memory of its own core.

fn main() {
    let scripts = concat!(env!("CARGO_MANIFEST_DIR"), "/link");
    println!("cargo::rerun-if-changed={scripts}");
    println!("cargo::rustc-link-search={scripts}");
    for image in ["core0", "core1"] {
        println!("cargo::rustc-link-arg-bin={image}=-L{scripts}/{image}");
    }
    // This script is cortex-m-rt's. It includes the image's `memory.x`.
    println!("cargo::rustc-link-arg-bins=-Tlink.x");
}
