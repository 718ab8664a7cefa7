//! The data path allocates nothing. This is a test program of its own, as it replaces the
//! allocator.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout as AllocLayout, System};
use std::cell::Cell;
use std::time::Duration;

use lapwing::channel::{Config, Layout, Side};
use lapwing::ring::Produce;
use lapwing::scb::{self, Storage};
use lapwing_hosted::{Channel, Error, Mapping, Node};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: AllocLayout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: AllocLayout) {
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn the_counter_counts() {
    assert_eq!(allocations(|| drop(std::hint::black_box(Box::new(1)))), 1);
}

#[test]
fn a_domain_allocates_nothing_either() {
    static STORAGE: [lapwing::domain::Storage; 2] = [const { lapwing::domain::Storage::new() }; 2];
    let mapping = Mapping::memfd(2048).unwrap();
    let [(mut a, to_b), (mut b, to_a)] = [Side::A, Side::B]
        .map(|side| Node::shm(&STORAGE[side as usize], mapping.clone(), side).unwrap());
    [&mut a, &mut b].into_iter().for_each(|node| node.set_timeout(Some(Duration::from_secs(60))));
    let receiver = std::thread::spawn(move || {
        allocations(|| (0..1000).for_each(|_| _ = b.recv(to_a, &mut [0; 1000]).unwrap()))
    });
    let sending = allocations(|| {
        (0..1000).for_each(|len| a.send(to_b, 0, &[0; 1000][..len]).unwrap());
        a.flush(to_b).unwrap();
    });
    assert_eq!((sending, receiver.join().unwrap()), (0, 0));
}

#[test]
fn connecting_sending_receiving_and_sleeping_allocate_nothing() {
    const POOL: scb::Config = scb::Config::new(4).with_immediate(64).with_buffers(2, 400);
    let layout = Layout::new(1024);
    let mapping = Mapping::memfd(layout.region_size()).unwrap();
    let [mut a, mut b] = [Side::A, Side::B].map(|side| {
        let mut channel = Channel::new(mapping.clone(), Config::new(side, layout)).unwrap();
        channel.set_timeout(Some(Duration::from_secs(60)));
        channel
    });

    let receiver = std::thread::spawn(move || {
        allocations(|| {
            let mut buffer = [0; 400];
            while b.recv_into(&mut buffer).unwrap().0 != 1 {}
            b.set_timeout(Some(Duration::from_millis(5)));
            assert!(matches!(
                b.recv().map(drop),
                Err(Error::TimedOut | Error::Channel(lapwing::Error::Closed))
            ));
        })
    });
    let sending = allocations(|| {
        let storage = Storage::<{ POOL.scbs() }, { POOL.arena_size() }>::new();
        let mut pool = storage.take(POOL).unwrap();
        for len in (0..400).cycle().take(2000) {
            let scb = pool.alloc(len).unwrap();
            a.send(0, scb.payload()).unwrap();
            a.send_vectored(0, &[b"head", &scb.payload()[..len / 2]]).unwrap();
            a.reserve(len).unwrap().commit(0, len / 3).unwrap();
            a.flush().unwrap();
            assert_eq!(a.get_mut().send_batch([(0, [0; 8]); 4]), Ok(4));
        }
        a.send(1, &[]).unwrap();
        a.flush().unwrap();
    });
    assert_eq!((sending, receiver.join().unwrap()), (0, 0));
}
