//! Tests of the calls that only the domain, the reliable link and the C API make.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use core::task::Waker;

use super::{Config, Queue, Storage};

const CONFIG: Config = Config::new(4).with_buffers(2, 64).with_page(64);
type Small = Storage<4, { CONFIG.arena_size() }>;

#[test]
fn an_allocation_can_leave_a_reserve_of_scbs_and_of_buffers() {
    let storage = Small::new();
    let mut pool = storage.take(CONFIG).unwrap();
    let fits = [(0, 3, 9), (0, 4, 0), (1, 3, 1), (1, 0, 2)]
        .map(|(len, scbs, buffers)| pool.alloc_leaving(len, scbs, buffers).is_ok());
    assert_eq!(fits, [true, false, true, false]);
}

#[test]
fn a_release_either_wakes_the_owner_or_keeps_it_from_sleeping() {
    static WAKES: AtomicU32 = AtomicU32::new(0);
    let storage = Small::new();
    let waker = crate::port::waker(|| _ = WAKES.fetch_add(1, Relaxed));
    let mut pool = storage.take(CONFIG).unwrap();
    let [first, second] = [(); 2].map(|()| pool.alloc(0).unwrap());
    drop(first);
    assert_eq!([(); 2].map(|()| pool.wake_on_release(&waker)), [false, true]);
    drop(second);
    assert_eq!((WAKES.load(Relaxed), pool.wake_on_release(&waker)), (1, false));
}

#[test]
fn a_pool_is_idle_once_every_scb_is_back() {
    let storage = Small::new();
    let mut pool = storage.take(CONFIG).unwrap();
    let scb = pool.alloc(0).unwrap();
    assert!(!pool.is_idle() && pool.wake_on_release(Waker::noop()));
    drop(scb);
    assert!(pool.is_idle());
}

#[test]
fn a_queue_takes_and_finds_an_scb_at_any_place() {
    let storage = Small::new();
    let mut pool = storage.take(CONFIG).unwrap();
    let mut queue = Queue::new();
    for (index, byte) in [(0, 1), (1, 3), (0, 0), (2, 2)] {
        queue.insert(index, pool.alloc_tiny(&[byte]).unwrap());
    }
    assert!(queue.iter().eq([[0], [1], [2], [3]]) && queue.len() == 4);
    let found = [0, 1, 2, 3, 4, 5].map(|index| queue.get_mut(index).map(|bytes| bytes[0]));
    assert_eq!(found, [Some(0), Some(1), Some(2), Some(3), None, None]);
}
