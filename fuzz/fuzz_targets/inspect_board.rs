//! `lapwing inspect` survives any board, prints only plain text, and finds no fault in a sound one.
#![no_main]

#[path = "../../hosted/src/bin/lapwing/inspect/board/mod.rs"]
mod board;

use std::fs::File;
use std::os::unix::fs::FileExt;

use arbitrary::Arbitrary;
use lapwing::bat::Access;
use lapwing::domain::{self, Domain, Storage};
use lapwing::link::nic::{self, AddressVector, Lane, Platform};
use lapwing_fuzz::payload;
use lapwing_hosted::fake::{Board, Device, DmaBuffer, FakeNic, NicPort};

/// Random bytes are seldom a board, so a real one is used, damaged and cut short.
#[derive(Arbitrary, Debug)]
struct Input {
    traffic: Vec<Step>,
    /// Which word that is not zero to start from, how many words on to go, and the bits to flip.
    damage: Vec<(u16, u8, u32)>,
    cut: Option<u32>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Step {
    Send(u8),
    Put(u8),
    Deliver,
    Receive,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let [live, dump] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    let board = Board::create(&live, 2, 160 << 10).unwrap();
    let mut device = Device::new(&board, FakeNic::new()).unwrap();
    let storage = [(); 2].map(|()| Storage::<DmaBuffer>::new());
    let ports = [0, 1].map(|node| NicPort::new(&board, node).unwrap());
    let [mut a, mut b] = [0, 1].map(|node: usize| {
        let geometry = ports[node].budget().geometry();
        let mut addresses = AddressVector::new(geometry, vec![Lane::new()]);
        addresses.insert(geometry.address(1 - node as u32, 0).unwrap()).unwrap();
        // A fixed incarnation and seed, so that an input always does the same.
        let config = nic::Config::new(1).with_seed(lapwing::bat::Seed::new([1; 16]));
        let link = ports[node].link_with(addresses, config).unwrap();
        storage[node].take(link, domain::Config::DEFAULT).unwrap()
    });
    let (to_b, _) = (a.create(0).unwrap(), b.create(0).unwrap());
    let key = b.register(lapwing_fuzz::dma_buffer(&ports[1], 256), Access::WRITE).unwrap();
    for &step in [Step::Deliver, Step::Receive].iter().cycle().take(8).chain(&input.traffic) {
        match step {
            Step::Send(len) => _ = a.send(to_b, 0, &payload(0, 2 * usize::from(len))[..]),
            Step::Put(len) => _ = a.put(to_b, key.at(0), &payload(0, len.into())[..], 0),
            Step::Deliver => _ = device.step(),
            Step::Receive => _ = b.poll(Default::default(), |_, _| {}),
        }
        a.poll(Default::default(), Domain::hold);
        a.completion();
    }

    write_damaged(std::fs::read(&live).unwrap(), &input, dump.as_file());
    let Ok(board) = Board::inspect(&dump, 0) else { return };
    let (report, mut text) = (board::Report::new(&board, 8), Vec::new());
    report.print(&mut text).unwrap();
    assert!(text.iter().all(|&byte| byte == b'\n' || (b' '..=b'~').contains(&byte)));
    let is_intact = input.damage.is_empty() && input.cut.is_none();
    assert!(!report.json().to_string().contains("\"trouble\":\"") || !is_intact);
});

/// A board is mostly zeros, so the damage is aimed at the words in use and those just after them.
fn write_damaged(mut bytes: Vec<u8>, input: &Input, dump: &File) {
    let words: &mut [[u8; 4]] = bytes.as_chunks_mut().0;
    let used: Vec<usize> = (0..words.len()).filter(|&at| words[at] != [0; 4]).collect();
    for &(pick, further, bits) in &input.damage {
        let at = used[usize::from(pick) % used.len()] + usize::from(further % 32);
        if let Some(word) = words.get_mut(at) {
            *word = (u32::from_le_bytes(*word) ^ bits).to_le_bytes();
        }
    }
    bytes.truncate(input.cut.map_or(usize::MAX, |cut| cut as usize % bytes.len()));
    dump.write_all_at(&bytes, 0).unwrap();
}
