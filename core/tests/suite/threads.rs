//! Threads on the raw-pointer window and on the pool, chiefly for ThreadSanitizer.
//!
//! It knows memory by its address, so both sides use one window. It sees neither fences nor the
//! assembly that stores 8 to 64 bytes, so the payloads are also shorter and longer than that.
#![allow(unsafe_code)]

use std::thread;
use std::time::{Duration, Instant};

use lapwing::Error;
use lapwing::channel::{Channel, Config, Layout, Side};
use lapwing::port::{Direct, Memory, NoDoorbell, OutOfRange, Region, Window};
use lapwing::ring::Produce;

use crate::support::recv;

const LAYOUT: Layout = Layout::new(512).with_line(64);
const SIZE: usize = LAYOUT.region_size();
const COUNT: u32 = 3000;
const LIMIT: Duration = Duration::from_secs(60);

fn patiently<T>(mut attempt: impl FnMut() -> Result<T, Error>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(Error::WouldBlock | Error::NotConnected) if start.elapsed() < LIMIT => {
                thread::yield_now()
            }
            result => return result.unwrap(),
        }
    }
}

/// A window on fresh memory that lasts for good.
fn memory() -> Memory {
    let region: &Region<SIZE> = Box::leak(Box::default());
    // SAFETY: the region is aligned, is never freed, and is given only to a channel.
    unsafe { Memory::new(region.window().bytes().unwrap().as_ptr().cast(), SIZE) }
}

/// Gives each of the four halves of a channel a thread.
fn move_messages_both_ways(window: impl Window + Copy + Send) {
    let payload = |n: u32| vec![n as u8; n as usize % 199];
    thread::scope(|scope| {
        for side in [Side::A, Side::B] {
            let channel = Channel::new(window, NoDoorbell, Config::new(side, LAYOUT)).unwrap();
            let (mut tx, mut rx) = channel.split();
            scope.spawn(move || {
                for n in 0..COUNT {
                    patiently(|| match n % 3 {
                        0 => tx.send(n, &payload(n)),
                        1 => tx.send_vectored(n, &[&payload(n)]),
                        _ => tx.send_batch([(n, payload(n))]).map(drop),
                    });
                }
            });
            scope.spawn(move || {
                (0..COUNT).for_each(|n| assert_eq!(patiently(|| recv(&mut rx)), (n, payload(n))))
            });
        }
    });
}

#[test]
fn four_halves_move_messages_on_atomic_words() {
    move_messages_both_ways(Region::<SIZE>::new().window());
}

#[test]
fn four_halves_move_messages_on_raw_memory() {
    move_messages_both_ways(memory());
}

/// Raw memory whose stores do not release.
#[derive(Clone, Copy)]
struct Unordered(Memory);

impl Window for Unordered {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.0.load_acquire(offset)
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.0.write_word(offset, value)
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
}

#[test]
#[ignore = "it races on purpose, and .ci/portability requires ThreadSanitizer to say so"]
fn stores_that_do_not_release_race() {
    move_messages_both_ways(Unordered(memory()));
}

/// The channel to the other threads orders nothing on the way back, so only the return list keeps
/// their reads of a payload or a waker apart from the owner's next write.
#[cfg(feature = "cas")]
#[test]
fn releases_wake_an_owner_whose_waker_keeps_changing() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::sync::{Arc, mpsc};
    use std::task::{Context, Wake, Waker};

    use lapwing::scb::{Config, Scb, Storage};

    #[derive(Default)]
    struct Flag(AtomicBool);

    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    const POOL: Config = Config::new(4).with_immediate(16).with_buffers(2, 64);
    let storage = Storage::<{ POOL.scbs() }, { POOL.arena_size() }>::new();
    let mut pool = storage.take(POOL).unwrap();
    let mut alloc = |len| {
        let flag = Arc::new(Flag::default());
        let waker = Waker::from(flag.clone());
        if pool.poll_available(&mut Context::from_waker(&waker), len).is_pending() {
            patiently(|| flag.0.load(Relaxed).then_some(()).ok_or(Error::WouldBlock));
        }
        pool.alloc(len)
    };
    thread::scope(|scope| {
        let lanes = [(); 2].map(|()| {
            let (lane, scbs) = mpsc::channel::<(u8, Scb<'_>)>();
            let is_whole = |(mark, scb): (u8, Scb<'_>)| scb.iter().all(|&b| b == mark);
            scope.spawn(move || assert!(scbs.into_iter().all(is_whole)));
            lane
        });
        for turn in 0..COUNT as usize {
            let mut scb = patiently(|| alloc(turn % 64));
            scb.fill(turn as u8);
            lanes[turn % 2].send((turn as u8, scb)).unwrap();
        }
    });
    assert_eq!((pool.available(), pool.available_buffers()), (4, 2));
}
