//! libfabric unloads its providers at exit, when a progress thread may still be running.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
