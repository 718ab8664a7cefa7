//! A board on which one node is driven by version 1, and the other and the device are live.
//!
//! The recorded side's turns are its writes to its own registers and memory. The live side's are
//! what the device then changes there. So where the live driver puts things is no part of a sample.

use std::ops::Range;

use lapwing::Refusal;
use lapwing::bat::{Atomic, Key};
use lapwing::channel::Side;
use lapwing::link::nic::{AddressVector, Config, Lane, Platform};
use lapwing_hosted::fake::{Board, Device, FakeNic, NicLink, NicPort, Port};
use tempfile::NamedTempFile;

use crate::memory::{Memory, dump, locked};
use crate::talk::{Medium, Step, replay};
use crate::tape::{Record, Turn, load};
use crate::{SIDES, incarnation};

const MEMORY: usize = 0x40000;
/// The registers, the IOMMU and the memory.
const NODE: usize = 0x2000 + 0x1000 + MEMORY;
const SIZE: usize = 0x1000 + 2 * NODE;
/// A driver may rely only on this register's being even between steps.
const ACTIVITY: usize = 0x40;

const KEY: Key = Key::from_bits(0xB2B3_B400_0001_0003);
/// The key that A generated for the buffer of its long message.
const RENDEZVOUS_KEY: [u8; 8] = 0xA2A3_A400_0001_0041_u64.to_le_bytes();
/// What comes before the random bits of that key: the message's length, and the key's slot.
const RENDEZVOUS_START: [u8; 6] = [0x58, 0x02, 0, 0, 0x41, 0];

fn replace(bytes: &mut [u8], old: [u8; 8], new: [u8; 8]) {
    if let Some(at) = bytes.windows(8).position(|window| window == old) {
        bytes[at..at + 8].copy_from_slice(&new);
    }
}

fn node(side: Side) -> Range<usize> {
    let start = 0x1000 + side as usize * NODE;
    start..start + NODE
}

struct Recorded {
    device: Device<FakeNic>,
    memory: Memory,
    side: Side,
    /// A live A's random key, which stands for `RENDEZVOUS_KEY`. Version 1 only hands it back.
    live_key: Option<[u8; 8]>,
    /// Its lock shows that the recorded side is alive.
    _port: Port,
}

impl Medium for Recorded {
    fn feed(&mut self, record: &Record) {
        let mut record = record.clone();
        if let Some(live_key) = self.live_key {
            replace(&mut record.bytes, RENDEZVOUS_KEY, live_key);
        }
        self.memory.feed(&record);
    }

    fn settle(&mut self) {
        assert!((0..100).any(|_| !self.device.step()), "the device is never idle");
    }

    fn drain(&mut self) -> Vec<Record> {
        let mut records = self.memory.drain();
        records.retain(|record| record.at != node(self.side).start + ACTIVITY);
        for Record { bytes, .. } in &mut records {
            if let Some(found) = bytes.windows(12).find(|it| it.starts_with(&RENDEZVOUS_START)) {
                let live_key = found[4..].try_into().unwrap();
                assert_ne!(live_key, RENDEZVOUS_KEY, "the key follows from the link's id");
                assert!(Key::from_bits(u64::from_le_bytes(live_key)).is_mapped());
                replace(bytes, live_key, RENDEZVOUS_KEY);
                self.live_key = Some(live_key);
            }
        }
        records
    }
}

/// The board as version 1 made it, and then as `turns` left it.
pub(crate) fn board(turns: &[Turn]) -> NamedTempFile {
    dump(SIZE, load!("board").iter().chain(turns))
}

fn link(port: &NicPort, side: Side) -> NicLink {
    let geometry = port.budget().geometry();
    let mut addresses = AddressVector::new(geometry, vec![Lane::new()]);
    addresses.insert(geometry.address(side.peer() as u32, 0).unwrap()).unwrap();
    port.link_with(addresses, Config::new(incarnation(side))).unwrap()
}

/// The values that stay in memory read the same in either byte order, as that is the owner's.
fn script() -> Vec<Step> {
    vec![
        Step::Send(5),
        Step::Send(600),
        Step::Put(20),
        Step::Get(20),
        Step::Apply(8, Atomic::add(0x0102_0304_0403_0201_u64), 0),
        Step::Apply(8, Atomic::fetch_add(0_u64), 0x0102_0304_0403_0201),
        Step::Apply(16, Atomic::swap(0x1122_2211_u32), 0),
        Step::Apply(16, Atomic::compare_swap(0x1122_2211_u32, 0x3344_4433), 0x1122_2211),
        Step::Refused(Refusal::Rights),
        Step::Close,
    ]
}

fn talk(tape: &[Turn], script: &[Step], live: Side) {
    let (board, side) = (Board::open(board(&[]).path()).unwrap(), live.peer());
    let device = Device::new(&board, FakeNic::new()).unwrap();
    let _port = Port::new(&board, side as u16).unwrap();
    let memory = Memory::new(&board, node(side));
    let recorded = Recorded { device, memory, side, live_key: None, _port };
    let port = NicPort::new(&board, live as u16).unwrap();
    #[expect(unsafe_code)]
    // SAFETY: the recorded driver writes only to its own node.
    let alloc = |len| unsafe { port.alloc(len) }.unwrap();
    replay(tape, script, KEY, live, (recorded, link(&port, live)), alloc);
}

#[test]
fn a_driver_of_version_1_sends_to_and_accesses_a_live_node() {
    talk(&load!("nic-asker"), &script(), Side::B);
}

#[test]
fn a_live_node_sends_to_and_accesses_a_driver_of_version_1() {
    // A live link could not close, as the device stands still during its turn.
    talk(&load!("nic-owner"), script().split_last().unwrap().1, Side::A);
}

#[test]
fn a_new_board_has_the_bytes_and_locks_that_version_1_looks_for() {
    let file = NamedTempFile::new().unwrap();
    let new = Board::create(file.path(), 2, MEMORY).unwrap();
    let _device = Device::new(&new, FakeNic::new()).unwrap();
    let [new_bytes, old_bytes] = [&file, &board(&[])].map(|file| std::fs::read(file).unwrap());
    assert_eq!(new_bytes.len(), SIZE);
    let is_pinned = |at| SIDES.iter().all(|&side| at != node(side).start + ACTIVITY);
    assert_eq!((0..SIZE).find(|&at| is_pinned(at) && new_bytes[at] != old_bytes[at]), None);
    let _port = NicPort::new(&new, 1).unwrap();
    assert_eq!(locked(&file), [0].into_iter().chain(9..17).collect::<Vec<_>>());
}
