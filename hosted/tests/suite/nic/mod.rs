//! The fake NIC: its scaffolding, the device under raw descriptors, and domains on it.

mod barrier;
mod board;
mod budget;
mod cluster;
mod descriptors;
mod faults;
mod firmware;
mod lanes;
mod processes;
mod raw;
mod transfers;

use std::time::{Duration, Instant};

use lapwing_hosted::fake::{Board, Device, FakeNic};
use rustix::thread::Pid;

const LIMIT: Duration = Duration::from_secs(60);

fn nic(nodes: u16) -> Device<FakeNic> {
    Device::new(&Board::memfd(nodes, 16 << 20).unwrap(), FakeNic::new()).unwrap()
}

/// Bytes that differ for each seed, with a period that no packet or page shares.
fn bytes(seed: usize, len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed as u64);
    let mut bytes = [(); 251].map(|()| rng.u8(..)).repeat(len.div_ceil(251));
    bytes.truncate(len);
    bytes
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < LIMIT, "timed out");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Whether a thread of this process is blocked, which one that spins or yields is not.
fn is_asleep(thread: Pid) -> bool {
    let path = format!("/proc/self/task/{}/status", thread.as_raw_nonzero());
    std::fs::read_to_string(path).unwrap().contains("State:\tS")
}
