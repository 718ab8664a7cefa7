//! A driver sees all that its NIC reports, misses no packet, and takes no busy device for stopped.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::task::Waker;
use std::time::Duration;

use lapwing::domain::{Config, Domain, Storage};
use lapwing::fifo::{Header as _, RegisterMap};
use lapwing::link::nic::registers::{ACTIVITY, Events, Fifo, FifoMap};
use lapwing::link::nic::{self, AddressVector, Budget, ByteCounter, Fifos, Geometry, Header};
use lapwing::link::nic::{Lane, Nic, Platform};
use lapwing::port::{Dma, OutOfRange, Registers, Window};
use lapwing::{Error, scb};
use loom::thread;

use crate::domain::leak;
use crate::model;
use crate::window::Model;

const INJECTION: Fifos = Fifos { count: 3, reserved: 0 };
const RECEPTION: Fifos = Fifos { count: 1, reserved: 0 };
const POOL: scb::Config = scb::Config::new(3).with_immediate(8);

/// The registers of a NIC, whose part each model plays. Its memory is not modelled.
struct Board(Model, Budget);

impl Board {
    fn new() -> &'static Self {
        let geometry = Geometry::new([1; 5], 1, INJECTION, RECEPTION).unwrap();
        leak(Self(Model::new(0x300, 0), Budget::new(geometry, 0, 0).unwrap()))
    }
}

impl Registers for Board {
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.0.load_acquire(offset)
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.0.store_release(offset, value)
    }

    fn fence(&self) {
        self.0.fence();
    }
}

// SAFETY: the device follows no address.
unsafe impl Dma for Board {
    fn translate(&self, _: NonNull<[u8]>) -> Option<u64> {
        Some(0)
    }
}

// SAFETY: the device touches no memory.
unsafe impl Platform for Board {
    fn budget(&self) -> &Budget {
        &self.1
    }
}

/// The device moves `len` bytes and finishes, while the driver looks at the counter once.
fn finish(len: u32, look: fn(&Model, &Model)) {
    model(3, move || {
        let counter = Model::new(ByteCounter::SIZE, 0);
        let landed = Model::new(4, 0);
        ByteCounter(0).start(&counter, len).unwrap();
        let seen = counter.clone();
        let bytes = landed.clone();
        let driver = thread::spawn(move || look(&seen, &bytes));
        landed.write_word(0, 1).unwrap();
        ByteCounter(0).finish(&counter, Ok(7)).unwrap();
        driver.join().unwrap();
    });
}

#[test]
fn a_counter_at_zero_follows_the_bytes() {
    finish(4, |counter, landed| {
        assert!(ByteCounter(0).remaining(counter) == Ok(4) || landed.read_word(0) == Ok(1));
    });
}

#[test]
fn a_status_follows_the_value_though_the_counter_was_at_zero() {
    finish(0, |counter, _| {
        assert!(matches!(ByteCounter(0).result(counter), Ok(7) | Err(Error::WouldBlock)));
    });
}

#[test]
fn a_step_races_a_stop() {
    model(3, || {
        let board = Board::new();
        let fifo = Fifo::injection(0);
        let mut map = FifoMap::new(board, fifo, 0);
        map.start(0, 64).unwrap();
        let device = thread::spawn(move || {
            board.store_release(ACTIVITY.offset(), 1).unwrap();
            board.fence();
            fifo.run.read(board) == Ok(1)
        });
        let has_stopped = map.stop();
        let is_running = device.join().unwrap();
        assert!(!(has_stopped && is_running), "a step that the driver missed");
    });
}

#[test]
fn a_driver_that_sleeps_hears_of_a_packet() {
    let body = || {
        let board = Board::new();
        let config = nic::Config::new(1);
        let memory = vec![0; config.memory_size(1)].leak();
        let addresses = AddressVector::new(board.1.geometry(), [Lane::new()]);
        let link = Nic::new(board, memory, addresses, config).unwrap();
        let context = link.context();
        let storage: &Storage<&mut [u8], 1, 3, { POOL.arena_size() }> = Box::leak(Box::default());
        // A drop writes registers, which loom does not allow while a failed model unwinds.
        let mut domain = ManuallyDrop::new(storage.take(link, Config::new(POOL)).unwrap());
        domain.poll(Duration::ZERO, Domain::hold);

        let device = thread::spawn(move || {
            Fifo::reception(INJECTION, 0).cursor.write(board, Header::UNIT as u32).unwrap();
            board.fence();
            context.arm.read(board).unwrap().contains(Events::PACKET)
        });
        let sleeps = domain.arm(Waker::noop());
        let interrupts = device.join().unwrap();
        assert!(!sleeps || interrupts, "a lost wake-up");
    };
    model(3, move || {
        thread::Builder::new().stack_size(1 << 17).spawn(body).unwrap().join().unwrap()
    });
}
