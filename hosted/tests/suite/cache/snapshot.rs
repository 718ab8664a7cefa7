//! A snapshot, taken in an interrupt or beside another thread, loses no write of its own side.

use std::cell::Cell;

use lapwing::channel::{Channel, Config, Layout, Side, Snapshot};
use lapwing::port::{Area, Cache, Cached, NoDoorbell, OutOfRange, Window};
use lapwing::ring::{Consume, Produce};
use lapwing_hosted::sim::{SimMemory, SimSide};

use super::rig::noise;

const LAYOUT: Layout = Layout::new(512).with_line(64);

/// Reads all that a snapshot leads to.
fn inspect(window: &impl Window) {
    let snapshot = Snapshot::read(window).unwrap();
    for ring in [Side::A, Side::B].map(|side| snapshot.ring(window, side)) {
        for frame in ring.ok().flatten().iter().flat_map(|ring| ring.frames(window)) {
            window.load_any(frame.payload).unwrap();
        }
    }
}

/// A cache with only the two required hooks, which calls `interrupt` before each.
#[derive(Clone, Copy)]
struct Interrupted<'a> {
    side: &'a SimSide,
    interrupt: &'a dyn Fn(),
}

impl Cache for Interrupted<'_> {
    fn line_size(&self) -> usize {
        Cache::line_size(self.side)
    }

    fn address(&self) -> usize {
        0
    }

    fn clean(&self, offset: usize, len: usize) {
        (self.interrupt)();
        self.side.clean(offset, len);
    }

    fn invalidate(&self, offset: usize, len: usize) {
        (self.interrupt)();
        self.side.invalidate(offset, len);
    }
}

#[test]
fn a_snapshot_that_interrupts_a_write_of_its_own_side_loses_nothing() {
    for (seed, side) in (0..8).zip([Side::A, Side::B].into_iter().cycle()) {
        let memory = SimMemory::new(seed, LAYOUT.region_size());
        let core = memory.cached_side(32);
        let handler = Cached::new(core.clone(), Interrupted { side: &core, interrupt: &|| {} });
        let handler = Area::from_window(handler.unwrap(), 0);
        let interrupt = || inspect(&handler);
        let task = Cached::new(core.clone(), Interrupted { side: &core, interrupt: &interrupt });
        let mut ours = Channel::new(task.unwrap(), NoDoorbell, Config::new(side, LAYOUT)).unwrap();
        let config = Config::new(side.peer(), LAYOUT);
        let mut peer = Channel::new(memory.uncached_side(), NoDoorbell, config).unwrap();
        assert!((0..10).any(|_| ours.poll().and(peer.poll()).is_ok()), "no connection");

        let mut buffer = [0; 20];
        for round in 0..20 {
            // The second frame shares a line with the first, which the snapshot reads.
            let tags = [2 * round, 2 * round + 1];
            tags.iter().for_each(|&tag| ours.send(tag, &noise(tag, 20)).unwrap());
            for tag in tags {
                assert_eq!(peer.recv(&mut buffer), Ok((tag, 20)));
                assert_eq!(buffer[..], noise(tag, 20));
            }
            peer.send(round, b"reply").unwrap();
            assert_eq!(ours.recv(&mut buffer), Ok((round, 5)));
            ours.acknowledge();
            assert_eq!(peer.flush(), Ok(()));
        }
        assert_eq!(memory.take_hazards(), []);
    }
}

#[test]
fn a_write_that_interrupts_a_snapshot_of_its_own_side_is_kept() {
    let memory = SimMemory::new(0, LAYOUT.region_size());
    let core = memory.cached_side(32);
    let peer = memory.uncached_side();
    let handler = core.maintained().unwrap();
    let writes = Cell::new(0);
    let interrupt = || {
        assert_eq!(peer.load_acquire(4), Ok(writes.get()));
        writes.update(|count| count + 1);
        handler.store_release(4, writes.get()).unwrap();
    };
    inspect(
        &Cached::new(core.clone(), Interrupted { side: &core, interrupt: &interrupt }).unwrap(),
    );
    assert!(writes.get() > 2);
    assert_eq!((peer.load_acquire(4), memory.take_hazards()), (Ok(writes.get()), vec![]));
}

#[test]
fn a_snapshot_refuses_a_cached_window_that_can_only_discard_lines() {
    struct Wrapper(Cached<SimSide, SimSide>);

    impl Window for Wrapper {
        fn size(&self) -> usize {
            self.0.size()
        }
        fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
            self.0.load_acquire(offset)
        }
        fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
            self.0.store_release(offset, value)
        }
        fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), OutOfRange> {
            self.0.read(offset, buffer)
        }
        fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
            self.0.write(offset, bytes)
        }
        fn fence(&self) {
            self.0.fence();
        }
        fn line_size(&self) -> Result<usize, lapwing::ConfigError> {
            self.0.line_size()
        }
    }

    let window = SimMemory::new(0, LAYOUT.region_size()).cached_side(32).maintained().unwrap();
    assert!(Snapshot::read(&window).is_ok());
    assert_eq!(Snapshot::read(&Wrapper(window)).err(), Some(OutOfRange));
}
