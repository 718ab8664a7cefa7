//! Sets `cfg(small)` in a build that is optimised for size. That leaves out the inlined copies of
//! the usual cases, so every message takes the general path.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(small)");
    println!("cargo::rerun-if-changed=build.rs");
    if matches!(std::env::var("OPT_LEVEL").as_deref(), Ok("s" | "z")) {
        println!("cargo::rustc-cfg=small");
    }
}
