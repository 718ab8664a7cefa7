//! The region of a channel, with the frames of a domain in its rings.

use lapwing::Refusal;
use lapwing::bat::{Atomic, Key};
use lapwing::channel::{Channel, Config, Layout, Side, Snapshot};
use lapwing::link::{Link, Shm};
use lapwing::port::{NoDoorbell, Window};
use lapwing_hosted::{Mapping, Range};
use tempfile::NamedTempFile;

use crate::memory::{Memory, dump, locked};
use crate::talk::{Step, replay};
use crate::tape::load;
use crate::{SIDES, heap};

/// The rings are small, so that they wrap and skip.
const LAYOUT: Layout = Layout::asymmetric(160, 128).with_line(32);

const KEY: Key = Key::from_bits(0x0000_0180_0001_0003);

fn open(side: Side) -> (Memory, impl Link) {
    let mapping = Mapping::memfd(LAYOUT.region_size()).unwrap();
    let memory = Memory::new(&mapping, 0..LAYOUT.region_size());
    let config = Config::new(side, LAYOUT).with_owner(0x1234 + side as u32);
    (memory, Shm::new([Channel::new(mapping, NoDoorbell, config).unwrap()]))
}

const MESSAGES: &[Step] = &[
    Step::Send(5),
    Step::Send(0),
    Step::Send(200),
    Step::Idle,
    Step::Reset,
    Step::Send(9),
    Step::Close,
];

/// Only atomics of one size touch each word, so its owner's byte order does not show.
fn accesses() -> Vec<Step> {
    let refusals = [Refusal::Key, Refusal::Range, Refusal::Rights, Refusal::Align];
    let steps = [
        Step::Put(100),
        Step::Get(100),
        Step::Apply(8, Atomic::add(0x0102_0304_0506_0708_u64), 0),
        Step::Apply(8, Atomic::fetch_add(0xF8_u64), 0x0102_0304_0506_0708),
        Step::Apply(8, Atomic::compare_swap(0x0102_0304_0506_0800_u64, 7), 0x0102_0304_0506_0800),
        Step::Apply(8, Atomic::swap(0_u64), 7),
        Step::Apply(16, Atomic::swap(0x1122_3344_u32), 0),
        Step::Apply(16, Atomic::fetch_add(1_u32), 0x1122_3344),
    ];
    steps.into_iter().chain(refusals.map(Step::Refused)).collect()
}

/// The region when the long message has begun.
pub(crate) fn midway() -> NamedTempFile {
    dump(LAYOUT.region_size(), &load!("shm-messages")[..9])
}

#[test]
fn either_side_exchanges_messages_with_version_1() {
    for side in SIDES {
        replay(&load!("shm-messages"), MESSAGES, KEY, side, open(side), heap);
    }
}

#[test]
fn either_side_exchanges_accesses_with_version_1() {
    for side in SIDES {
        replay(&load!("shm-accesses"), &accesses(), KEY, side, open(side), heap);
    }
}

#[test]
fn a_snapshot_reads_a_dump() {
    let mapping = Mapping::inspect(midway().path(), 0).unwrap();
    let snapshot = Snapshot::read(&mapping).unwrap();
    let b = snapshot.side(Side::B).unwrap();
    assert!(snapshot.is_connected());
    assert_eq!((b.version, b.id, b.layout, b.sleeps, b.owner), (1, 1, LAYOUT, true, 0x1235));
    let ring = snapshot.ring(&mapping, Side::A).unwrap().unwrap();
    let frames: Vec<_> = ring.frames(&mapping).collect();
    let mut start = [0; 8];
    mapping.read(frames[0].payload, &mut start).unwrap();
    assert_eq!((frames[0].tag, frames[0].len, &start), (1 << 16 | 200, 72, b"\xC8\0\0\x000123"));
}

#[test]
fn a_process_that_joins_a_dump_locks_and_rings_where_version_1_looks() {
    for (side, byte, doorbell) in [(Side::A, 0, 52), (Side::B, 1, 128 + 52)] {
        let file = midway();
        let mapping = Mapping::open(file.path(), Range::whole(4096)).unwrap();
        let _channel = lapwing_hosted::Channel::new(mapping, Config::new(side, LAYOUT)).unwrap();
        assert_eq!(locked(&file), [byte]);
        assert_ne!(std::fs::read(&file).unwrap()[doorbell..][..4], [0; 4]);
    }
}
