//! `lapwing inspect` on the board of a device.

use lapwing::bat::{Access, Key};
use lapwing::domain::{Config, Domain, Storage};
use lapwing::link::nic::Geometry;
use lapwing::link::nic::registers::{Context, Fifo};
use lapwing::port::Window;
use lapwing_hosted::Node;
use lapwing_hosted::fake::{Board, Device, DmaBuffer, FakeNic, NicPort};
use serde_json::json;

use super::support::{Scratch, noise};
use crate::dma::dma_buffer;

/// Runs `test` on a board where a packet waits for node 1, and a put and a send wait on node 0.
fn with_traffic(test: impl FnOnce(&Scratch, &mut Device<FakeNic>, Key)) {
    let scratch = Scratch::new();
    let storage = [(); 2].map(|()| Storage::<DmaBuffer>::new());
    let board = Board::create(scratch.path("link"), 3, 256 << 10).unwrap();
    let mut device = Device::new(&board, FakeNic::new()).unwrap();
    let ports = [0, 1].map(|node| NicPort::new(&board, node).unwrap());
    let [mut a, mut b] = [0, 1].map(|node| {
        let link = ports[node].link([1 - node as u16]).unwrap();
        Node::new(storage[node].take(link, Config::DEFAULT).unwrap())
    });
    let to_b = a.create(0).unwrap();
    b.create(0).unwrap();
    for _ in 0..8 {
        [&mut a, &mut b].into_iter().for_each(|node| node.poll(Domain::hold));
        device.step();
    }
    let key = b.get_mut().register(dma_buffer(&ports[1], 5000), Access::WRITE).unwrap();
    a.get_mut().try_send(to_b, 7, b"\x1b[2J").unwrap();
    device.step();
    a.get_mut().put_buffer(to_b, key.at(0x60), dma_buffer(&ports[0], 1000), 0).unwrap();
    a.get_mut().send(to_b, 8, &[0xAB; 100]).unwrap();
    a.poll(Domain::hold);
    test(&scratch, &mut device, key);
}

fn text(scratch: &Scratch, arguments: &str) -> String {
    String::from_utf8(scratch.start(&format!("inspect {arguments}")).succeeds()).unwrap()
}

#[test]
fn it_shows_a_live_board_and_changes_nothing() {
    with_traffic(|scratch, device, key| {
        let before = scratch.read("link");
        let report = text(scratch, "link");
        for line in [
            "device, 3 nodes with 262144 bytes each",
            "torus 2 x 2 x 2 x 4 x 2",
            "put to node 1 context 0, 1000 bytes",
            &format!("key {:#x} at 0x60", key.to_bits()),
            &format!("send to node 1 context 0, 100 bytes {}...", "ab".repeat(16)),
            "packet from node 0 context 0, 4 bytes 1b5b324a",
            "5000 bytes, rights [write]",
            "node 2: idle",
        ] {
            assert!(report.contains(line), "{report}");
        }
        for name in ["nic:link", "nic:link,node=0,peer=1"] {
            assert_eq!(text(scratch, name), report);
        }
        assert!(text(scratch, "link --frames 1").contains("and 64 more bytes"));
        assert!(scratch.read("link") == before);
        device.reset();
        assert!(text(scratch, "link").contains("reception FIFO 0: running, faulted (reset)"));
    });
}

#[test]
fn it_decodes_a_dump_at_an_offset_as_json() {
    with_traffic(|scratch, _, key| {
        scratch.write("dump", &[noise(1000), scratch.read("link")].concat());
        let report = scratch.inspect("dump --offset 1000");
        let key = format!("{:#x}", key.to_bits());
        assert_eq!(report["geometry"]["reception"], json!({ "count": 9, "reserved": 1 }));
        let put = &report["nodes"][0]["injection"][0]["waiting"][0];
        assert!(put["kind"] == "put" && put["node"] == 1 && put["key"] == key, "{put}");
        let context = &report["nodes"][1]["contexts"][0];
        assert_eq!(context["reception"]["waiting"][0]["start_hex"], "1b5b324a");
        let entry = &context["bat"]["entries"][0];
        assert!(entry["key"] == key && entry["len"] == 5000 && entry["rights"] == json!(["write"]));
    });
}

#[test]
fn it_survives_any_registers() {
    with_traffic(|scratch, device, _| {
        let port = NicPort::new(device.board(), 2).unwrap();
        let fifo = Fifo::reception(Geometry::read(&port).unwrap().0.injection(), 0);
        let registers = device.board().bus().registers(1);
        let context = Context::of(fifo);
        for (offset, value, expected) in [
            (fifo.cursor.offset(), 3, "damaged"),
            (fifo.end_high.offset(), u32::MAX, "damaged"),
            (fifo.fault.offset(), 0x102, "faulted (descriptor, 0x100)"),
            (context.table_high.offset(), u32::MAX, "not mapped"),
            (context.entries.offset(), u32::MAX, "4294967295 slots"),
            (0, 0, "node 1: no NIC"),
        ] {
            let old = registers.load_acquire(offset).unwrap();
            registers.store_release(offset, value).unwrap();
            assert!(text(scratch, "link").contains(expected), "{expected}");
            registers.store_release(offset, old).unwrap();
        }
    });
}

#[test]
fn it_survives_a_dump_that_is_cut_short_or_overwritten() {
    with_traffic(|scratch, _, _| {
        let board = scratch.read("link");
        for len in [256, 4099, 4200, 9000, 12_290, 16_385, 17_000, 100_001, 300_000] {
            scratch.write("dump", &board[..len]);
            assert!(text(scratch, "dump").contains("node 2: cut off"), "{len}");
            scratch.write("dump", &[&board[..len], &noise(board.len())].concat());
            assert_eq!(scratch.inspect("dump")["kind"], "device");
        }
        scratch.write("dump", &board[..100]);
        scratch.start("inspect dump").fails("no Lapwing region");
    });
}
