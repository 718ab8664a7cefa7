//! Who writes which line of a channel, and the layouts that are refused for it.

use lapwing::channel::{Channel, Config, Layout, Side, Snapshot};
use lapwing::port::{Area, Cached, NoDoorbell, Window};
use lapwing::ring::{self, Consume, Consumer, Produce, Producer};
use lapwing::{ConfigError, Error};
use lapwing_hosted::sim::{Hazard, SimMemory, SimSide};

use super::rig::noise;

const LAYOUT: Layout = Layout::new(256).with_line(64);

type End = Channel<Cached<SimSide, SimSide>>;

fn open(core: &SimSide, side: Side, layout: Layout) -> Result<End, ConfigError> {
    Channel::new(core.maintained()?, NoDoorbell, Config::new(side, layout))
}

/// Side A with lines of 32 bytes and side B with 64, connected.
fn pair(memory: &SimMemory) -> ([SimSide; 2], End, End) {
    let cores = [32, 64].map(|line| memory.cached_side(line));
    let mut a = open(&cores[0], Side::A, LAYOUT).unwrap();
    let mut b = open(&cores[1], Side::B, LAYOUT).unwrap();
    assert!((0..10).any(|_| a.poll().and(b.poll()).is_ok()));
    (cores, a, b)
}

fn recv(end: &mut End) -> Result<(u32, Vec<u8>), Error> {
    let mut buffer = [0; 128];
    end.recv(&mut buffer).map(|(tag, len)| (tag, buffer[..len].to_vec()))
}

#[test]
fn a_late_write_back_by_the_receiver_leaves_reused_space_alone() {
    let memory = SimMemory::new(0, LAYOUT.region_size());
    memory.set_activity(0.0);
    let ([_, core_b], mut a, mut b) = pair(&memory);
    // Each message is half the ring, so it lies where the last but one did.
    let message = |tag| noise(tag, LAYOUT.ring(Side::A).max_payload());
    (0..2).for_each(|tag| a.send(tag, &message(tag)).unwrap());
    for tag in 0..6 {
        let frame = b.recv_frame().unwrap();
        let mut bytes = vec![0; message(tag).len()];
        frame.read(0, &mut bytes).unwrap();
        assert_eq!((frame.tag(), bytes), (tag, message(tag)));
        assert_eq!(a.send(tag + 2, &message(tag + 2)), Err(Error::WouldBlock));
        drop(frame);
        a.send(tag + 2, &message(tag + 2)).unwrap();
        core_b.evict_all();
    }
    assert_eq!(memory.take_hazards(), []);
}

#[test]
fn sides_with_unequal_lines_move_messages_through_eviction_and_prefetch() {
    let memory = SimMemory::new(1, LAYOUT.region_size());
    memory.set_activity(0.3);
    let (_, mut a, mut b) = pair(&memory);
    let message = |tag| noise(tag, 1 + tag as usize * 37 % 100);
    for tag in 0..10_000 {
        a.send(tag, &message(tag)).unwrap();
        assert_eq!(recv(&mut b), Ok((tag, message(tag))));
        b.acknowledge();
        if tag % 7 == 0 {
            std::mem::swap(&mut a, &mut b);
        }
    }
    assert_eq!(memory.take_hazards(), []);
}

#[test]
fn a_layout_with_lines_smaller_than_the_caches_is_refused_untouched() {
    let memory = SimMemory::new(0, 1024);
    let narrow = LAYOUT.with_line(32);
    let core = memory.cached_side(64);
    let refusal = Some(ConfigError::CacheLine { size: 64 });
    assert_eq!(open(&core, Side::B, narrow).err(), refusal);
    assert_eq!(Producer::new(core.maintained().unwrap(), narrow.ring(Side::A)).err(), refusal);
    assert_eq!(Consumer::new(core.maintained().unwrap(), narrow.ring(Side::A)).err(), refusal);

    let mut bytes = [1; 1024];
    memory.uncached_side().read(0, &mut bytes).unwrap();
    assert_eq!(bytes, [0; 1024]);
    assert!(open(&memory.cached_side(32), Side::A, narrow).is_ok());
}

#[test]
fn such_a_layout_would_give_a_line_two_writers() {
    let memory = SimMemory::new(0, 1024);
    let layout = ring::Layout::new(256).with_line(32);
    // Windows that maintain nothing have no reason to refuse.
    let mut producer = Producer::new(memory.cached_side(64), layout).unwrap();
    producer.send(0, &[]).unwrap();
    Consumer::new(memory.uncached_side(), layout).unwrap();
    assert_eq!(memory.take_hazards(), [Hazard::TwoWriters { line: 64..128, sides: [0, 1] }]);
}

#[test]
fn a_window_that_starts_within_a_line_is_refused() {
    let window = SimMemory::new(0, 2048).cached_side(64).maintained().unwrap();
    let mut rest = Area::from_window(window, 0);
    let area = rest.take_front(32).and_then(|_| rest.take_front(1536)).unwrap();
    let ring = LAYOUT.ring(Side::A);
    let refusal = Some(ConfigError::Misaligned);
    assert_eq!(Producer::new(area.clone(), ring).err(), refusal);
    assert_eq!(Consumer::new(area.clone(), ring).err(), refusal);
    assert_eq!(Channel::new(area, NoDoorbell, Config::new(Side::A, LAYOUT)).err(), refusal);
}

#[test]
fn a_snapshot_from_any_side_is_current_and_loses_nothing() {
    let memory = SimMemory::new(0, LAYOUT.region_size());
    let ([core_a, core_b], mut a, mut b) = pair(&memory);
    let windows = [core_a, core_b, memory.cached_side(64)].map(|core| core.maintained().unwrap());
    for tag in 0..20 {
        a.send(tag, &noise(tag, 50)).unwrap();
        for window in &windows {
            let ring = Snapshot::read(window).unwrap().ring(window, Side::A).unwrap().unwrap();
            assert_eq!(ring.frames(window).map(|frame| frame.tag).collect::<Vec<_>>(), [tag]);
        }
        assert_eq!(recv(&mut b), Ok((tag, noise(tag, 50))));
        b.acknowledge();
    }
    assert_eq!(memory.take_hazards(), []);
}
