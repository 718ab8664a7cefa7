//! Tests of snapshots, which inspect a region without joining it.

use lapwing::channel::{Phase, Side, Snapshot};
use lapwing::ring::Produce;
use lapwing::{ConfigError, Violation};

use crate::support::{Ram, SMALL, at, recv};

#[test]
fn a_snapshot_follows_the_handshake() {
    let ram = Ram::new(SMALL.region_size());
    let phases = || {
        let snapshot = Snapshot::read(&ram.window()).unwrap();
        (
            [Side::A, Side::B].map(|side| snapshot.side(side).map(|side| side.phase)),
            snapshot.is_connected(),
        )
    };
    let mut a = ram.boot(Side::A);
    assert_eq!(phases(), ([Some(Phase::Started), None], false));
    let mut b = ram.boot(Side::B);
    let _ = (a.poll(), b.poll());
    assert_eq!(phases(), ([Some(Phase::Seen), Some(Phase::Ready)], false));
    a.poll().unwrap();
    assert_eq!(phases(), ([Some(Phase::Ready); 2], true));
}

#[test]
fn a_snapshot_lists_waiting_frames_across_a_skip_and_writes_nothing() {
    let ram = Ram::new(SMALL.region_size());
    let (mut a, mut b) = ram.pair();
    for len in [56, 16] {
        a.send(0, &vec![0; len]).unwrap();
        recv(&mut b).unwrap();
    }
    a.send(1, &[1; 10]).unwrap();
    a.send(2, &[2; 30]).unwrap();

    let window = ram.window();
    let before = ram.bytes();
    let ring = Snapshot::read(&window).unwrap().ring(&window, Side::A).unwrap().unwrap();
    assert_eq!(
        (ring.consumer.offset, ring.consumer.lap, ring.producer.offset, ring.producer.lap),
        (88, false, 40, true)
    );
    assert_eq!((ring.fill, ring.waiting, ring.violation), (80, 2, None));
    let frames: Vec<_> = ring
        .frames(&window)
        .map(|frame| (frame.position.offset, frame.tag, frame.len, before[frame.payload]))
        .collect();
    assert_eq!(frames, [(88, 1, 10, 1), (0, 2, 30, 2)]);
    assert_eq!(ram.bytes(), before);
}

#[test]
fn a_ring_can_be_read_until_the_next_epoch_begins() {
    let ram = Ram::new(SMALL.region_size());
    let (mut a, mut b) = ram.pair();
    let window = ram.window();
    let waiting = || {
        Snapshot::read(&window).unwrap().ring(&window, Side::A).unwrap().map(|ring| ring.waiting)
    };
    a.send(1, &[]).unwrap();
    b.reset();
    assert!(a.poll().is_err());
    assert_eq!(waiting(), Some(1));
    assert!(b.poll().is_err());
    assert_eq!(waiting(), None);
}

#[test]
fn damage_is_reported() {
    let ram = Ram::new(SMALL.region_size());
    let _ends = ram.pair();
    let ring = || Snapshot::read(&ram.window()).unwrap().ring(&ram.window(), Side::A);
    ram.poke(at::RING[0] + at::FRAMES, 999);
    assert_eq!(ring().unwrap().unwrap().violation, Some(Violation::Length));
    ram.poke(at::RING[0] + at::CURSOR, 3);
    assert_eq!(ring().unwrap().unwrap().violation, Some(Violation::Cursor));
    ram.poke(32, 7);
    assert_eq!(ring().err(), Some(ConfigError::Line));
    ram.poke(at::VERSION, 2);
    assert!(ring().unwrap().is_none(), "it cannot know a later format");
}

#[test]
fn a_full_ring_is_no_damage_but_frames_beyond_one_lap_are() {
    let ram = Ram::new(SMALL.region_size());
    let (mut a, _b) = ram.pair();
    let walk = || {
        let ring = Snapshot::read(&ram.window()).unwrap().ring(&ram.window(), Side::A);
        ring.unwrap().map(|ring| (ring.fill, ring.violation)).unwrap()
    };
    assert_eq!(a.send_batch([(0, [0; 56]); 2]), Ok(2));
    assert_eq!(walk(), (128, None));
    ram.poke(at::RING[0] + at::CURSOR, 64);
    ram.poke(at::RING[0] + at::FRAMES, 1 << 31 | 40);
    ram.poke(at::RING[0] + at::FRAMES + 48, 1 << 31 | 40);
    assert_eq!(walk(), (112, Some(Violation::Length)));
}
