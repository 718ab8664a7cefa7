//! A node whose driver has only loads and stores.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use lapwing::link::nic::Platform;
use lapwing::port::Window;
use lapwing_hosted::Error;
use lapwing_hosted::fake::{Behaviour, Board, Bus, Device, FakeNic, NicPort};

const MEMORY: usize = 32 << 10;

#[test]
fn the_node_is_held_and_mapped_while_the_device_lasts() {
    let board = Board::memfd(3, MEMORY).unwrap();
    let mut device = Device::new(&board, FakeNic::new()).unwrap();
    let port = NicPort::new(&board, 1).unwrap();
    let is_gone = |node| port.peer_is_gone(port.budget().geometry().address(node, 0).unwrap());
    let is_mapped = |node| board.bus().memory(node, Board::MEMORY_ADDRESS, MEMORY).is_ok();

    device.add_firmware(0).unwrap();
    assert_eq!((is_gone(0), is_gone(2)), (Some(false), Some(true)));
    assert_eq!((is_mapped(0), is_mapped(2)), (true, false));
    assert!(matches!(NicPort::new(&board, 0), Err(Error::NodeTaken(0))));
    assert!(matches!(device.add_firmware(1), Err(Error::NodeTaken(1))));
    assert!(device.add_firmware(3).is_err());

    drop(device);
    assert_eq!(is_gone(0), Some(true));
}

/// Takes each value that is written to its first register, and passes it on.
struct Mailbox(Sender<u32>);

impl Behaviour for Mailbox {
    fn reset(&mut self, _: Bus<'_>) {}

    fn step(&mut self, bus: Bus<'_>, node: u16) -> bool {
        let value = bus.registers(node).load_acquire(0).unwrap();
        if value != 0 {
            bus.registers(node).store_release(0, 0).unwrap();
            self.0.send(value).unwrap();
        }
        value != 0
    }
}

#[test]
fn an_idle_device_finds_work_that_nobody_rings_for() {
    let board = Board::memfd(1, MEMORY).unwrap();
    let (sender, values) = mpsc::channel();
    let mut device = Device::new(&board, Mailbox(sender)).unwrap();
    device.add_firmware(0).unwrap();
    let _device = device.spawn().unwrap();
    for value in 1..=5 {
        // Time to fall asleep.
        std::thread::sleep(Duration::from_millis(200));
        board.bus().registers(0).store_release(0, value).unwrap();
        assert_eq!(values.recv_timeout(Duration::from_secs(60)), Ok(value));
    }
}
