//! Descriptors go in, and their owners come back only when the device is done with them.

use std::iter::from_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use lapwing::arbiter::{Bounded, Queue};
use lapwing::fifo::{Descriptor, Injection};
use lapwing::port::{Area, Words};
use lapwing::{ConfigError, Error, Returned};

use super::{ADDRESS, BLOCK, Device, Map, area};
use crate::support::Ram;

/// A descriptor of `N` equal bytes.
#[derive(Debug)]
struct Fill<const N: usize>(u8);

impl<const N: usize> Descriptor for Fill<N> {
    const SIZE: usize = N;

    fn encode(&self) -> impl AsRef<[u8]> {
        [self.0; N]
    }
}

type Tested<'a, T, const N: usize = 8> = Injection<Fill<N>, Map<'a>, Bounded<T, 16>, Words<'a>>;

/// A running FIFO, whose device has counted no accesses yet.
fn started<'a, T, const N: usize>(ram: &'a Ram, map: Map<'a>) -> Tested<'a, T, N> {
    let mut fifo = Injection::new(area(ram), map, Bounded::new()).unwrap();
    fifo.start().unwrap();
    fifo.map().device.accesses();
    fifo
}

#[test]
fn a_fifo_needs_two_slots_an_empty_queue_and_a_start() {
    let small = Ram::new(12);
    let ram = Ram::new(28);
    let device = Device::default();
    let new = |area, held| Tested::<u8>::new(area, device.map(1), held);
    assert_eq!(new(area(&small), Bounded::new()).err(), Some(ConfigError::TooSmall { needed: 16 }));
    let mut used = Bounded::new();
    used.push_back(0).unwrap();
    assert_eq!(new(area(&ram), used).err(), Some(ConfigError::Taken));

    let mut fifo = new(area(&ram), Bounded::new()).unwrap();
    assert_eq!(fifo.post(&Fill(1), 1), Err(Returned { error: Error::NotConnected, value: 1 }));
    assert_eq!((fifo.ring(), fifo.reclaim()), (Err(Error::NotConnected), Err(Error::NotConnected)));
    assert_eq!(device.accesses(), (0, 0));

    device.set(BLOCK.busy, 1);
    assert_eq!((fifo.start(), device.get(BLOCK.start)), (Err(Error::WouldBlock), 0));
    device.set(BLOCK.busy, 0);
    assert_eq!((fifo.start(), fifo.capacity()), (Ok(()), 2));
    assert_eq!(
        [BLOCK.start, BLOCK.end].map(|at| u64::from(device.get(at))),
        [ADDRESS, ADDRESS + 24]
    );

    let mut last = new(Area::from_window(ram.window(), u64::MAX - 7), Bounded::new()).unwrap();
    assert_eq!(last.start(), Err(Error::OutOfRange));
}

#[test]
fn a_frozen_device_blocks_no_post_and_finds_all_intact() {
    let ram = Ram::new(4 * 8);
    let device = Device::default();
    let mut fifo: Tested<'_, u8> = started(&ram, device.map(8));
    for id in 1..=10 {
        let result = fifo.post(&Fill(id), id);
        fifo.ring().unwrap();
        let expected = if id <= 3 {
            (Ok(()), (0, 1))
        } else {
            (Err(Returned { error: Error::WouldBlock, value: id }), (1, 0))
        };
        assert_eq!((result, device.accesses()), expected);
    }
    assert_eq!(ram.bytes(), [[1; 8], [2; 8], [3; 8], [0; 8]].as_flattened());
    assert_eq!((fifo.reclaim(), device.get(BLOCK.doorbell)), (Err(Error::WouldBlock), 3));

    device.set(BLOCK.cursor, 3);
    fifo.post(&Fill(4), 4).unwrap();
    assert_eq!(Vec::from_iter(from_fn(|| fifo.reclaim().ok())), [1, 2, 3]);
}

#[test]
fn a_batch_costs_one_write_and_no_read_while_known_room_lasts() {
    let ram = Ram::new(8 * 8);
    let device = Device::default();
    let mut fifo: Tested<'_, u8> = started(&ram, device.map(8));
    assert_eq!((fifo.reclaim(), device.accesses()), (Err(Error::WouldBlock), (0, 0)));
    for (batch, reads) in [(4, 0), (3, 0), (5, 1), (2, 0)] {
        (0..batch).for_each(|id| fifo.post(&Fill(id), id).unwrap());
        assert_eq!(device.accesses(), (reads, 0));
        assert_eq!((fifo.ring(), fifo.ring(), device.accesses()), (Ok(()), Ok(()), (0, 1)));
        device.set(BLOCK.cursor, device.get(BLOCK.doorbell));
    }
    assert_eq!((from_fn(|| fifo.reclaim().ok()).count(), device.accesses()), (14, (1, 0)));
}

#[test]
fn descriptors_of_any_size_go_round_whatever_the_registers_count() {
    fn laps<const N: usize>(step: usize) {
        let ram = Ram::new(5 * N);
        let device = Device::default();
        let mut fifo: Tested<'_, u8, N> = started(&ram, device.map(step));
        for first in (1..60).step_by(3) {
            for id in first..first + 3 {
                let slot = usize::from(id - 1) % 5;
                assert_eq!((fifo.next_slot(), fifo.post(&Fill(id), id)), (Ok(slot), Ok(())));
                assert_eq!(ram.bytes()[slot * N..][..N], [id; N]);
            }
            fifo.ring().unwrap();
            assert_eq!(device.get(BLOCK.doorbell) as usize * step, usize::from(first + 2) % 5 * N);
            device.set(BLOCK.cursor, device.get(BLOCK.doorbell));
            assert!(from_fn(|| fifo.reclaim().ok()).eq(first..first + 3));
        }
    }
    [1, 12].into_iter().for_each(laps::<12>);
    [1, 64].into_iter().for_each(laps::<64>);
}

#[test]
fn a_refused_post_returns_its_owner_and_takes_no_slot() {
    struct Bytes(usize);

    impl Descriptor for Bytes {
        const SIZE: usize = 8;

        fn encode(&self) -> impl AsRef<[u8]> {
            vec![1; self.0]
        }
    }
    let ram = Ram::new(4 * 8);
    let device = Device::default();
    let mut fifo = Injection::new(area(&ram), device.map(8), Bounded::<_, 1>::new()).unwrap();
    fifo.start().unwrap();
    for len in [4, 12] {
        assert_eq!(
            fifo.post(&Bytes(len), 'a'),
            Err(Returned { error: Error::OutOfRange, value: 'a' })
        );
    }
    assert_eq!((ram.bytes(), fifo.post(&Bytes(8), 'b')), (vec![0; 32], Ok(())));
    assert_eq!(
        fifo.post(&Bytes(8), 'c'),
        Err(Returned { error: Error::WouldBlock, value: 'c' }),
        "the queue is full"
    );
    assert_eq!((fifo.ring(), device.get(BLOCK.doorbell), fifo.outstanding()), (Ok(()), 1, 1));
}

#[test]
#[cfg(feature = "cas")]
fn a_false_completion_is_an_error_and_costs_the_pool_nothing() {
    use lapwing::Violation;
    use lapwing::scb::{Config, Queue, Storage};

    const CONFIG: Config = Config::new(8).with_immediate(64);
    const BROKEN: Error = Error::Violation(Violation::Cursor);
    static STORAGE: Storage<8, { CONFIG.arena_size() }> = Storage::new();
    let mut pool = STORAGE.take(CONFIG).unwrap();
    let ram = Ram::new(8 * 16);
    let device = Device::default();
    let mut fifo = Injection::new(area(&ram), device.map(1), Queue::new()).unwrap();

    // Slots 0 and 1 are done, 2 to 4 are the device's, and it has not been told of 5.
    for lie in [8 * 16, 65_535 * 16, u32::MAX, 7 * 16, 6 * 16, 16, 0, 3 * 16 + 4] {
        fifo.start().unwrap();
        for id in 0..6 {
            fifo.ring().unwrap();
            fifo.post(&Fill::<16>(id), pool.alloc(64).unwrap()).unwrap();
        }
        device.set(BLOCK.cursor, 2 * 16);
        assert_eq!(from_fn(|| fifo.reclaim().ok()).count(), 2);
        assert_eq!(fifo.reclaim().err(), Some(Error::WouldBlock), "the same head frees no more");

        device.set(BLOCK.cursor, lie);
        device.accesses();
        assert_eq!(fifo.reclaim().err(), Some(BROKEN), "a head of {lie}");
        device.set(BLOCK.cursor, 5 * 16);
        let later = [fifo.reclaim().err(), fifo.next_slot().err(), fifo.ring().err()];
        assert_eq!((later, device.accesses(), pool.available()), ([Some(BROKEN); 3], (1, 0), 4));

        fifo.stop().unwrap();
        assert_eq!((from_fn(|| fifo.recover()).count(), pool.available()), (4, 8));
    }
}

#[test]
fn owners_are_held_until_the_device_has_stopped() {
    let ram = Ram::new(4 * 8);
    let device = Device::default();
    let mut fifo: Tested<'_, u8> = started(&ram, device.map(8));
    (1..=3).for_each(|id| fifo.post(&Fill(id), id).unwrap());
    fifo.ring().unwrap();
    assert_eq!(fifo.recover(), None);

    device.set(BLOCK.busy, 1);
    assert_eq!((fifo.stop(), fifo.recover()), (Err(Error::WouldBlock), None));
    assert_eq!((fifo.reclaim(), fifo.start()), (Err(Error::NotConnected), Err(Error::InUse)));

    device.set(BLOCK.busy, 0);
    assert_eq!((fifo.stop(), fifo.start()), (Ok(()), Err(Error::InUse)));
    assert_eq!(Vec::from_iter(from_fn(|| fifo.recover())), [1, 2, 3]);
    assert_eq!((fifo.start(), fifo.next_slot()), (Ok(()), Ok(0)));
}

/// Fills a FIFO with three owners, and drops it when it knows the first to be finished.
fn abandon<T: 'static>(mut owner: impl FnMut(u8) -> T, is_stuck: bool) {
    let ram = Ram::new(4 * 8);
    let device = Device::default();
    let mut fifo: Tested<'_, T> = started(&ram, device.map(8));
    (0..3).for_each(|id| assert!(fifo.post(&Fill(id), owner(id)).is_ok()));
    fifo.ring().unwrap();
    device.set(BLOCK.cursor, 1);
    assert_eq!(fifo.next_slot(), Ok(3));
    device.set(BLOCK.busy, is_stuck.into());
}

#[test]
fn dropping_leaks_just_the_owners_that_a_device_may_still_use() {
    for (is_stuck, counts) in [(false, [1, 1, 1]), (true, [1, 2, 2])] {
        let owners = [(); 3].map(Rc::new);
        abandon(|id| owners[usize::from(id)].clone(), is_stuck);
        assert_eq!(owners.each_ref().map(Rc::strong_count), counts);
    }
}

#[test]
fn an_owner_that_panics_when_dropped_frees_none_that_is_in_use() {
    struct Owner(u8, #[expect(dead_code, reason = "it is only counted")] Rc<()>);

    impl Drop for Owner {
        fn drop(&mut self) {
            assert_ne!(self.0, 0);
        }
    }
    let count = Rc::new(());
    catch_unwind(AssertUnwindSafe(|| abandon(|id| Owner(id, count.clone()), true))).unwrap_err();
    assert_eq!(Rc::strong_count(&count), 3);
}

#[test]
fn a_head_at_the_very_end_is_a_lie_and_frees_nothing() {
    let ram = Ram::new(4 * 8);
    let device = Device::default();
    let mut fifo: Tested<'_, u8> = started(&ram, device.map(8));
    (1..4).for_each(|id| fifo.post(&Fill(id), id).unwrap());
    fifo.ring().unwrap();
    device.set(BLOCK.cursor, 3);
    assert_eq!(from_fn(|| fifo.reclaim().ok()).count(), 3);
    // The start, which is where the end leads, would be true.
    (4..6).for_each(|id| fifo.post(&Fill(id), id).unwrap());
    fifo.ring().unwrap();
    device.set(BLOCK.cursor, 4);
    assert_eq!((fifo.reclaim(), fifo.outstanding()), (Err(lapwing::Violation::Cursor.into()), 2));
}
