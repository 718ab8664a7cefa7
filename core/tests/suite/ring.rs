//! Tests of the bare ring: wrapping, batches, sleeping, and peers that break the protocol.

use std::collections::VecDeque;

use lapwing::port::{Window, Words};
use lapwing::ring::{Consume, Consumer, Layout, Produce, Producer};
use lapwing::{ConfigError, Error, Violation};
use proptest::prelude::*;

use crate::support::{Coherent, LINE, Probe, Ram, at, noise, recv, seeded};

const KIB: Layout = Layout::new(1024).with_line(LINE);

fn ends<W: Window + Copy>(window: W, layout: Layout) -> (Producer<W>, Consumer<W>) {
    (Producer::new(window, layout).unwrap(), Consumer::new(window, layout).unwrap())
}

/// A drained ring whose cursors have moved on by `bytes`.
fn advanced(ram: &Ram, bytes: usize) -> (Producer<Words<'_>>, Consumer<Words<'_>>) {
    let (mut tx, mut rx) = ends(ram.window(), KIB);
    for _ in 0..bytes / 8 {
        tx.send(0, &[]).unwrap();
        recv(&mut rx).unwrap();
    }
    assert_eq!(recv(&mut rx), Err(Error::WouldBlock));
    (tx, rx)
}

#[test]
fn the_largest_message_fits_a_drained_ring_at_every_offset() {
    for offset in (0..2048).step_by(8) {
        let ram = Ram::new(KIB.region_size());
        let (mut tx, mut rx) = advanced(&ram, offset);
        assert_eq!(tx.max_payload(), 504);
        assert_eq!(tx.reserve(505).err(), Some(Error::TooBig { len: 505, max: 504 }));
        tx.send(1, &[7; 504]).unwrap();
        assert_eq!(recv(&mut rx), Ok((1, vec![7; 504])), "at {offset}");
    }
}

#[test]
fn exactly_one_lap_is_full_and_not_empty() {
    for offset in [0, 512] {
        let ram = Ram::new(KIB.region_size());
        let (mut tx, mut rx) = advanced(&ram, offset);
        assert_eq!(tx.send_batch((0..16).map(|n| (n, [n as u8; 56]))), Ok(16));
        assert_eq!(tx.send(0, &[]), Err(Error::WouldBlock));
        for n in 0..16 {
            assert_eq!(recv(&mut rx), Ok((n, vec![n as u8; 56])));
        }
        assert_eq!(recv(&mut rx), Err(Error::WouldBlock));
        tx.send(99, b"more").unwrap();
        assert_eq!(recv(&mut rx), Ok((99, b"more".to_vec())));
        assert_eq!(recv(&mut rx), Err(Error::WouldBlock));
    }
}

#[test]
fn the_message_count_runs_past_its_maximum() {
    let ram = Ram::new(KIB.region_size());
    ram.poke(at::COUNT, u32::MAX - 3);
    let (mut tx, mut rx) = ends(ram.window(), KIB);
    for n in 1..=8 {
        tx.send(n, &[]).unwrap();
        assert_eq!(tx.flush(), Err(Error::WouldBlock));
        assert_eq!((tx.sent(), tx.confirmed()), (n.into(), u64::from(n) - 1));
        assert_eq!(recv(&mut rx), Ok((n, vec![])));
        rx.acknowledge();
        assert_eq!(tx.flush(), Ok(()));
    }
}

#[test]
fn a_small_buffer_loses_nothing() {
    for retry in [true, false] {
        let ram = Ram::new(KIB.region_size());
        let (mut tx, mut rx) = ends(ram.window(), KIB);
        tx.send(1, &[1; 200]).unwrap();
        tx.send(2, &[2; 8]).unwrap();
        assert_eq!(rx.recv(&mut [0; 128]), Err(Error::BufferTooSmall { needed: 200 }));
        if retry {
            assert_eq!(recv(&mut rx), Ok((1, vec![1; 200])));
        } else {
            drop(rx.recv_frame().unwrap());
        }
        assert_eq!(recv(&mut rx), Ok((2, vec![2; 8])));
    }
}

#[test]
fn a_length_that_changes_is_used_as_it_was_checked_or_refused() {
    let ram = Ram::new(KIB.region_size());
    let probe = Probe::new(&ram);
    let (mut tx, mut rx) = ends(&probe, KIB);
    tx.send(1, &[5; 16]).unwrap();
    *probe.after_load.borrow_mut() = Box::new(|_| ram.poke(at::FRAMES, 0xFFFF));
    // A build for size first looks whether a header is there, and then reads it.
    let first = recv(&mut rx);
    if first == Err(Violation::Length.into()) {
        return;
    }
    assert_eq!(first, Ok((1, vec![5; 16])));
    tx.send(2, b"next").unwrap();
    assert_eq!(recv(&mut rx), Ok((2, b"next".to_vec())));
}

#[test]
fn no_tag_or_length_is_special() {
    let layout = Layout::new(1 << 18);
    let ram = Ram::new(layout.region_size());
    let (mut tx, mut rx) = ends(ram.window(), layout);
    for (tag, len) in
        [(0, 0), (0xFF, 1), (0x7FFF_FFFF, 65_535), (u32::MAX, 65_536), (1 << 31, 65_537)]
    {
        tx.send(tag, &vec![3; len]).unwrap();
        assert_eq!(rx.recv_frame().map(|frame| (frame.tag(), frame.len())), Ok((tag, len)));
    }
    let max = tx.max_payload();
    assert_eq!(tx.reserve(usize::MAX).err(), Some(Error::TooBig { len: usize::MAX, max }));
}

#[test]
fn access_stays_inside_a_reservation_and_a_frame() {
    let ram = Ram::new(KIB.region_size());
    let (mut tx, mut rx) = ends(ram.window(), KIB);
    let mut reservation = tx.reserve(10).unwrap();
    assert_eq!(reservation.write(9, &[1, 2]), Err(Error::OutOfRange));
    assert_eq!(reservation.write(usize::MAX, &[1]), Err(Error::OutOfRange));
    assert_eq!(reservation.commit(0, 11), Err(Error::OutOfRange));
    assert_eq!(recv(&mut rx), Err(Error::WouldBlock));

    tx.send_vectored(4, &[b"ab", b"", b"cde"]).unwrap();
    let frame = rx.recv_frame().unwrap();
    let mut pair = [0; 2];
    assert_eq!(frame.read(4, &mut pair), Err(Error::OutOfRange));
    assert_eq!(frame.read(1, &mut pair).map(|()| pair), Ok(*b"bc"));
}

#[test]
fn a_batch_is_one_store_and_polling_needs_no_fence() {
    let ram = Ram::new(KIB.region_size());
    let probe = Probe::new(&ram);
    let (mut tx, mut rx) = ends(&probe, KIB);
    for _ in 0..20 {
        probe.releases.set(0);
        assert_eq!(tx.send_batch((0..7).map(|n| (n, [0; 40]))), Ok(7));
        assert_eq!(probe.releases.get(), 1);
        assert_eq!(std::iter::from_fn(|| recv(&mut rx).ok()).count(), 7);
    }
    assert_eq!(probe.fences.get(), 0);
}

#[test]
fn a_held_frame_is_not_acknowledged() {
    let ram = Ram::new(KIB.region_size());
    let (mut tx, mut rx) = ends(ram.window(), KIB);
    assert_eq!(tx.send_batch([(1, [1; 504]), (2, [2; 504])]), Ok(2));
    let frame = rx.recv_frame().unwrap();
    assert_eq!(tx.send(3, &[]), Err(Error::WouldBlock));
    drop(frame);
    assert_eq!(tx.send(3, &[]), Ok(()));
}

#[test]
fn payloads_have_the_alignment_of_the_layout() {
    let layout = Layout::new(1024).with_align(64);
    let ram = Ram::new(layout.region_size());
    let (mut tx, _rx) = ends(ram.window(), layout);
    for len in [1, 64, 65] {
        tx.send(0, &vec![0xE0 + len as u8 % 16 + len as u8 / 65; len]).unwrap();
    }
    let bytes = ram.bytes();
    let starts = [0xE1, 0xE0, 0xE2].map(|byte| bytes.iter().position(|&found| found == byte));
    assert_eq!(starts, [Some(384 + 64), Some(384 + 192), Some(384 + 320)]);
}

#[test]
fn each_violation_by_the_producer_is_named() {
    const SKIP: u32 = 0x7FFF_FFFF;
    for (header, first, violation) in [
        (505, 0, Violation::Length),
        (200, 0, Violation::Length),
        (SKIP, 0, Violation::Skip),
        (SKIP, 1 << 31 | SKIP, Violation::Skip),
        (SKIP, 1 << 31 | 505, Violation::Skip),
    ] {
        let ram = Ram::new(KIB.region_size());
        let (_tx, mut rx) = advanced(&ram, 896);
        ram.poke(at::FRAMES + 896, header);
        ram.poke(at::FRAMES, first);
        assert_eq!(recv(&mut rx), Err(Error::Violation(violation)), "{header:#x}");
    }
}

#[test]
fn each_violation_by_the_consumer_is_named() {
    for (word, value, violation) in [
        (at::CURSOR, 516, Violation::Cursor),
        (at::CURSOR, 1024, Violation::Cursor),
        (at::CURSOR, 504, Violation::Cursor),
        (at::CURSOR, 1 << 31 | 520, Violation::Cursor),
        (at::COUNT, 63, Violation::Count),
        (at::COUNT, 67, Violation::Count),
    ] {
        let ram = Ram::new(KIB.region_size());
        let (mut tx, _rx) = advanced(&ram, 512);
        assert_eq!(tx.send_batch([(0, [0; 504]); 2]), Ok(2));
        ram.poke(word, value);
        assert_eq!(tx.send(0, &[]), Err(Error::Violation(violation)), "{value:#x}");
    }
}

#[test]
fn a_bad_layout_is_refused_with_its_cause() {
    let ram = Ram::new(1024);
    for (layout, error) in [
        (Layout::new(256).with_line(0), ConfigError::Line),
        (Layout::new(256).with_line(48), ConfigError::Line),
        (Layout::new(256).with_line(256), ConfigError::Line),
        (Layout::new(256).with_align(4), ConfigError::Align),
        (Layout::new(256).with_line(16).with_align(32), ConfigError::Align),
        (Layout::new(200), ConfigError::RingSize),
        (Layout::new(128).with_align(64), ConfigError::RingSize),
        (Layout::new(1 << 31), ConfigError::RingSize),
        (Layout::new(768), ConfigError::TooSmall { needed: 1152 }),
    ] {
        assert_eq!(Producer::new(ram.window(), layout).err(), Some(error));
        assert_eq!(Consumer::new(ram.window(), layout).err(), Some(error));
    }
    assert_eq!(ram.bytes(), [0; 1024]);
}

#[test]
fn progress_is_published_after_each_eighth_of_the_ring() {
    let ram = Ram::new(KIB.region_size());
    let (mut tx, mut rx) = ends(ram.window(), KIB);
    assert_eq!(tx.send_batch([(0, &[0; 112][..]), (0, &[]), (0, &[0])]), Ok(3));
    let taken = [(); 3].map(|()| {
        let is_empty = rx.recv_frame().unwrap().is_empty();
        (is_empty, tx.flush().map_or_else(|_| tx.confirmed(), |()| 3))
    });
    assert_eq!(taken, [(false, 0), (true, 2), (false, 2)]);
}

#[test]
fn the_ends_of_a_bare_ring_sleep_only_with_nothing_to_do() {
    let ram = Ram::new(KIB.region_size());
    let rings = std::cell::Cell::new(0);
    let bell = || rings.update(|count| count + 1);
    let mut tx = Producer::with_doorbell(ram.window(), bell, KIB).unwrap();
    let mut rx = Consumer::with_doorbell(ram.window(), bell, KIB).unwrap();
    assert!(rx.arm_recv() && !tx.arm_flush());
    tx.send(0, &[]).unwrap();
    assert!(rings.take() == 1 && !rx.arm_recv() && tx.arm_flush());
    recv(&mut rx).unwrap();
    assert!(rx.arm_recv() && rings.take() == 1 && !tx.arm_flush());
}

#[test]
fn a_layout_can_have_a_gibibyte_but_no_line_under_that_of_the_cache() {
    let ram = Ram::new(2048);
    let window = lapwing::port::Cached::new(ram.window(), Coherent(16)).unwrap();
    let errors = [8, 16].map(|line| Producer::new(window.clone(), KIB.with_line(line)).err());
    assert_eq!(errors, [Some(ConfigError::CacheLine { size: 16 }), None]);
    assert_eq!(Layout::new(1 << 30).check(), Ok(()));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_ring_is_a_queue(
        units in 4..40_u32,
        align in prop::sample::select(vec![8, 16, 64]),
        steps in prop::collection::vec((0..5_u8, any::<u16>(), any::<u64>()), 0..300),
    ) {
        let layout = Layout::new(units * align).with_line(align).with_align(align);
        let ram = Ram::filled(layout.region_size(), noise(units.into()));
        let (mut tx, mut rx) = ends(ram.window(), layout);
        let mut model = VecDeque::new();
        for (tag, (step, len, seed)) in (0..).zip(steps) {
            let len = usize::from(len) % (tx.max_payload() + 1);
            let payload: Vec<_> = std::iter::repeat_with(noise(seed)).map(|word| word as u8).take(len).collect();
            match step {
                0 => model.extend(tx.send(tag, &payload).map(|()| (tag, payload))),
                1 => if let Ok(mut reservation) = tx.reserve(len) {
                    reservation.write(0, &payload)?;
                    if seed % 2 == 0 {
                        reservation.commit(tag, len / 2)?;
                        model.push_back((tag, payload[..len / 2].to_vec()));
                    }
                },
                2 => {
                    let batch = [3, 5, 1].map(|share| (tag, payload[..len / share].to_vec()));
                    let sent = tx.send_batch(batch.clone()).unwrap_or(0);
                    model.extend(batch.into_iter().take(sent));
                }
                _ => prop_assert_eq!(recv(&mut rx), model.pop_front().ok_or(Error::WouldBlock)),
            }
        }
    }
}
