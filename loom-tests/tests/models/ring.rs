//! Models of a ring: the reader sees nothing or a whole frame, whatever old bytes are there.

use lapwing::Error;
use lapwing::ring::{Consume, Consumer, Layout, Produce, Producer};
use loom::thread;

use crate::model;
use crate::window::{Flaw, Model};

const SMALLEST: Layout = Layout::new(32).with_line(8);
/// The header of an empty frame in the second lap. The memory starts as one in the first.
const FALSE_HEADER: u32 = 1 << 31;

/// Sends frames of `lens` bytes, the first `batch` of them at once, while a reader takes them.
fn race(lens: &'static [usize], batch: usize, [writer_flaw, reader_flaw]: [Flaw; 2]) {
    let payload = |tag: u32| {
        [FALSE_HEADER, tag].map(u32::to_le_bytes).as_flattened()[..lens[tag as usize - 1]].to_vec()
    };
    model(3, move || {
        let memory = Model::new(SMALLEST.region_size(), 0);
        let mut tx = Producer::new(memory.with(writer_flaw), SMALLEST).unwrap();
        let mut rx = Consumer::new(memory.with(reader_flaw), SMALLEST).unwrap();

        // Neither side waits: each tries a fixed number of times, and must be right so far.
        let writer = thread::spawn(move || {
            let mut sent =
                tx.send_batch((1..=batch as u32).map(|tag| (tag, payload(tag)))).unwrap() as u32;
            for _ in batch..lens.len() {
                match tx.send(sent + 1, &payload(sent + 1)) {
                    Ok(()) => sent += 1,
                    Err(error) => assert_eq!(error, Error::WouldBlock),
                }
            }
            sent
        });
        let mut received = 0;
        let mut receive = || {
            let mut buffer = [0; 8];
            match rx.recv(&mut buffer) {
                Ok((tag, len)) => {
                    received += 1;
                    assert_eq!(tag, received, "a wrong frame");
                    assert_eq!(buffer[..len], payload(tag), "a wrong frame");
                }
                Err(error) => assert_eq!(error, Error::WouldBlock),
            }
        };
        (0..3).for_each(|_| receive());
        let sent = writer.join().unwrap();
        (0..=lens.len()).for_each(|_| receive());
        assert_eq!(received, sent);
    });
}

const NO_FLAWS: [Flaw; 2] = [Flaw::None; 2];

#[test]
fn frames_that_end_at_the_wrap() {
    race(&[8, 8, 0, 8], 0, NO_FLAWS);
}

#[test]
fn a_frame_behind_a_skip() {
    race(&[8, 0, 8], 0, NO_FLAWS);
}

#[test]
fn a_batch_that_fills_the_ring() {
    race(&[8, 0, 0, 0], 3, NO_FLAWS);
}

#[test]
#[should_panic = "Causality violation"]
fn publishing_needs_release() {
    race(&[8], 0, [Flaw::NoRelease, Flaw::None]);
}

#[test]
#[should_panic = "Causality violation"]
fn reusing_space_needs_acquire() {
    race(&[8, 8, 8], 0, [Flaw::NoAcquire, Flaw::None]);
}

#[test]
#[should_panic = "a wrong frame"]
fn the_next_header_must_be_vacated() {
    race(&[8], 0, [Flaw::NoVacating, Flaw::None]);
}
