//! The simulator itself.

use lapwing::port::{Cache, OutOfRange, Window};
use lapwing_hosted::sim::{Hazard, SimMemory, SimSide};

/// A memory whose caches do only as they are told, a core with lines of 32 bytes, and a device.
fn calm() -> (SimMemory, SimSide, SimSide) {
    let memory = SimMemory::new(0, 256);
    memory.set_activity(0.0);
    let core = memory.cached_side(32);
    let device = memory.uncached_side();
    (memory, core, device)
}

#[test]
fn a_store_stays_in_the_cache_until_its_line_is_cleaned() {
    let (_, core, device) = calm();
    core.write(28, &[1; 8]).unwrap();
    assert_eq!((device.load_acquire(28), core.load_acquire(28)), (Ok(0), Ok(0x0101_0101)));
    core.clean(0, 1);
    assert_eq!((device.load_acquire(28), device.load_acquire(32)), (Ok(0x0101_0101), Ok(0)));
}

#[test]
fn a_load_is_stale_until_its_line_is_invalidated() {
    let (_, core, device) = calm();
    core.read(0, &mut [0; 64]).unwrap();
    device.write(28, &[1; 8]).unwrap();
    core.invalidate(0, 1);
    assert_eq!((core.load_acquire(28), core.load_acquire(32)), (Ok(0x0101_0101), Ok(0)));
}

#[test]
fn two_writers_of_a_line_are_reported_and_one_undoes_the_other() {
    let (memory, core, device) = calm();
    core.store_release(32, 1).unwrap();
    device.store_release(60, 2).unwrap();
    core.evict_all();
    assert_eq!((device.load_acquire(32), device.load_acquire(60)), (Ok(1), Ok(0)));
    let hazards = memory.take_hazards();
    assert_eq!(hazards, [Hazard::TwoWriters { line: 32..64, sides: [0, 1] }]);
    assert_eq!(hazards[0].to_string(), "sides 0 and 1 both wrote to the line at 0x20");
}

#[test]
fn the_larger_of_two_lines_is_the_one_that_is_shared() {
    let (memory, core, _) = calm();
    let wide = memory.cached_side(128);
    core.store_release(0, 1).and(wide.store_release(96, 1)).unwrap();
    let sides = [wide.number(), core.number()];
    assert_eq!(memory.take_hazards(), [Hazard::TwoWriters { line: 0..128, sides }]);
}

#[test]
fn a_line_may_change_hands() {
    let (memory, core, device) = calm();
    core.store_release(0, 1).unwrap();
    core.clean(0, 32);
    device.store_release(4, 2).unwrap();
    core.invalidate(0, 32);
    core.store_release(8, 3).unwrap();
    assert_eq!(memory.take_hazards(), []);
}

#[test]
fn a_dirty_line_that_is_invalidated_is_reported_even_if_eviction_saved_it() {
    for is_evicted in [false, true] {
        let (memory, core, _) = calm();
        core.store_release(64, 1).unwrap();
        if is_evicted {
            core.evict_all();
        }
        core.invalidate(64, 32);
        assert_eq!(core.load_acquire(64), Ok(is_evicted.into()));
        assert_eq!(memory.take_hazards(), [Hazard::DirtyInvalidated { line: 64..96, side: 0 }]);
    }
}

#[test]
fn the_seed_decides_when_lines_are_evicted_and_prefetched() {
    let run = |seed| {
        let memory = SimMemory::new(seed, 64);
        memory.set_activity(0.5);
        let core = memory.cached_side(32);
        let device = memory.uncached_side();
        core.store_release(0, 1).and(device.store_release(32, 1)).unwrap();
        let is_evicted = device.load_acquire(0);
        let is_prefetched = core.load_acquire(32);
        (is_evicted == Ok(1), is_prefetched == Ok(0))
    };
    let runs = || (0..100).map(run).collect::<Vec<_>>();
    assert_eq!(runs(), runs());
    for outcome in [(false, false), (false, true), (true, false), (true, true)] {
        assert!(runs().contains(&outcome), "{outcome:?}");
    }
}

#[test]
fn an_access_out_of_range_is_refused() {
    let (_, core, _) = calm();
    assert_eq!((core.load_acquire(2), core.load_acquire(256)), (Err(OutOfRange), Err(OutOfRange)));
    assert_eq!(core.store_release(2, 0), Err(OutOfRange));
    assert_eq!(core.write(usize::MAX, &[0; 2]), Err(OutOfRange));
    assert_eq!(core.read(256, &mut []), Ok(()));
}
