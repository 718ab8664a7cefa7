//! Four ways to test the driver on the fake engine.

extern crate std;

use std::boxed::Box;
use std::println;
use std::time::{Duration, Instant};
use std::vec::Vec;

use lapwing::bat::Key;
use lapwing::port::Dma;
use lapwing::{Error, Refusal, Violation};
use lapwing_hosted::fake::{Board, Device, DmaBuffer, Faults, Port};

use crate::device::Engine;
use crate::driver::{self, Driver, POOL};
use crate::spec::{CONTROL, Fault, MAX_BLOCK, encipher};

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const SECRET: u64 = 0x0123_4567_89AB_CDEF;
const FULL_POOL: (usize, usize) = (POOL.scbs(), POOL.buffers());
const LIMIT: Duration = Duration::from_secs(60);

/// An engine, and a started driver. A kernel's port would be an `Mmio` and its own `Dma`.
fn boot() -> Outcome<(Device<Engine>, Port, Driver<Port>)> {
    let board = Board::memfd(1, 1 << 20)?;
    let device = Device::new(&board, Engine)?;
    let port = Port::new(&board, 0)?;
    let memory = dma_memory(&port, driver::MEMORY)?.leak();
    let mut driver = Driver::new(port.clone(), memory, Box::leak(Box::default()), 1)?;
    driver.start()?;
    Ok((device, port, driver))
}

#[expect(unsafe_code)]
fn dma_memory(port: &Port, len: usize) -> Outcome<DmaBuffer> {
    // SAFETY: the driver keeps the rule of `Dma`, and the engine writes only where it is told to.
    Ok(unsafe { port.alloc(len) }?)
}

fn output(port: &Port, driver: &mut Driver<Port>, len: usize) -> Outcome<Key> {
    Ok(driver.register(dma_memory(port, len)?.leak())?)
}

/// Nothing happens between steps, so a test can look at every state.
pub(crate) fn by_hand() -> Outcome {
    let (mut device, port, mut driver) = boot()?;
    let key = output(&port, &mut driver, 8)?;
    driver.submit(b"HELLO", 0x20_2020_2020, key.at(0))?;
    driver.submit(b"too far", SECRET, key.at(2))?;
    assert_eq!(driver.poll(), Err(Error::WouldBlock));
    assert_eq!(driver.available().0, POOL.scbs() - 2);

    while device.step() {}
    assert_eq!(driver.poll()?, Ok(532));
    assert_eq!(driver.poll()?, Err(Refusal::Range));
    assert_eq!(driver.deregister(key)?, b"hello\0\0\0");
    assert_eq!(driver.available(), FULL_POOL);
    println!("by hand: one request done, and one refused");
    Ok(())
}

/// The engine runs by itself, and the driver sleeps until its interrupt.
pub(crate) fn on_a_thread() -> Outcome {
    let (device, port, mut driver) = boot()?;
    let _running = device.spawn()?;
    let failures = stream(&port, &mut driver, |seen| {
        port.wait_for_interrupt(CONTROL.interrupt.offset(), seen, LIMIT);
    })?;
    assert_eq!(failures, []);
    println!("on a thread: {BLOCKS} requests done");
    Ok(())
}

/// A stray write points the engine at memory that has been freed.
pub(crate) fn through_an_iommu_fault() -> Outcome {
    let (mut device, port, mut driver) = boot()?;
    let key = output(&port, &mut driver, MAX_BLOCK)?;
    let freed = port.address_of(&dma_memory(&port, 4096)?)?;
    CONTROL.table_low.write(&port, freed as u32)?;
    for _ in 0..3 {
        driver.submit(&[7; MAX_BLOCK], SECRET, key.at(0))?;
    }
    assert_eq!(driver.poll(), Err(Error::WouldBlock));
    while device.step() {}
    assert_eq!((driver.poll(), driver.fault()?), (Err(Error::NotConnected), Fault::UNMAPPED));

    // The SCBs stay with the FIFO until the engine says that it has stopped.
    assert_eq!(driver.start(), Err(Error::WouldBlock));
    assert_eq!(driver.available(), (POOL.scbs() - 3, POOL.buffers() - 3));
    device.step();
    driver.start()?;
    assert_eq!(driver.available(), FULL_POOL);

    assert_eq!(driver.deregister(key)?, [0; MAX_BLOCK]);
    assert_eq!(stream(&port, &mut driver, |_| _ = device.step())?, []);
    println!("through an IOMMU fault: 3 SCBs recovered, and then {BLOCKS} requests done");
    Ok(())
}

/// The engine freezes, resets and lies, in the same way for the same seed.
pub(crate) fn through_seeded_faults() -> Outcome {
    let run = |seed| {
        let (mut device, port, mut driver) = boot()?;
        let faults = Faults::seeded(seed).with_freezes(0.1, 20).with_resets(0.05).with_lies(0.05);
        device.set_faults(faults);
        stream(&port, &mut driver, |_| _ = device.step())
    };
    let failures = run(1)?;
    for error in [Error::NotConnected, Violation::Cursor.into(), Violation::Count.into()] {
        assert!(failures.contains(&error), "never met: {error}");
    }
    assert_eq!(failures, run(1)?);
    assert_ne!(failures, run(2)?);
    println!("through seeded faults: {BLOCKS} requests done, with {} restarts", failures.len());
    Ok(())
}

const BLOCKS: usize = 200;

/// Has the engine encipher blocks of many lengths, checks them, and returns the failures that it
/// has recovered from. `wait` gets the count of interrupts from before the driver last looked.
fn stream(
    port: &Port,
    driver: &mut Driver<Port>,
    mut wait: impl FnMut(u32),
) -> Outcome<Vec<Error>> {
    let block = |number: usize| std::vec![number as u8; 1 + number.pow(3) % MAX_BLOCK];
    let key = output(port, driver, BLOCKS * MAX_BLOCK)?;
    let mut checksums = Vec::new();
    let mut failures = Vec::new();
    let mut has_failed = false;
    let start = Instant::now();
    while checksums.len() < BLOCKS {
        assert!(start.elapsed() < LIMIT, "the engine has stalled");
        let seen = CONTROL.interrupt.read(port)?;
        has_failed = has_failed && driver.start().is_err();
        if has_failed {
            wait(seen);
            continue;
        }
        // A restart forgets the outstanding requests, so this submits those again.
        for next in checksums.len() + driver.outstanding()..BLOCKS {
            match driver.submit(&block(next), SECRET, key.at((next * MAX_BLOCK) as u64)) {
                Err(Error::WouldBlock) => break,
                submitted => submitted?,
            }
        }
        match driver.poll() {
            Ok(checksum) => checksums.push(checksum?),
            Err(Error::WouldBlock) => wait(seen),
            Err(error) => {
                failures.push(error);
                has_failed = true;
            }
        }
    }
    let written = driver.deregister(key)?.chunks(MAX_BLOCK);
    for (number, (written, checksum)) in written.zip(checksums).enumerate() {
        let mut expected = block(number);
        assert_eq!(checksum, encipher(&mut expected, SECRET));
        assert_eq!(written[..expected.len()], expected);
    }
    assert_eq!(driver.available(), FULL_POOL);
    Ok(failures)
}
