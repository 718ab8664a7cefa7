//! Models of a pool: no SCB has two owners, none is lost, and a release wakes a waiter.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Wake};

use lapwing::scb::{Anchor, Config, Pool, Scb, Slot};
use loom::sync::atomic::AtomicBool;
use loom::thread::{self, JoinHandle};

use crate::model;
use crate::window::Flag;

impl Flag {
    /// Returns whether the task has to wait.
    fn wait(self: &Arc<Self>, pool: &mut Pool<'_>, len: usize) -> bool {
        self.take();
        pool.poll_available(&mut Context::from_waker(&self.clone().into()), len).is_pending()
    }
}

/// Loom's threads are `'static`, so the memory is leaked: a few hundred bytes for each schedule.
fn pool(config: Config) -> Pool<'static> {
    let config = config.with_page(64);
    let slots = (0..config.scbs()).map(|_| Slot::new()).collect::<Vec<_>>().leak();
    Pool::new(
        Box::leak(Box::new(Anchor::new())),
        slots,
        vec![0; config.arena_size()].leak(),
        config,
    )
    .unwrap()
}

/// Uses `scb` on another thread, and drops it there.
fn release(mut scb: Scb<'static>) -> JoinHandle<()> {
    thread::spawn(move || scb.truncate(0))
}

fn join<const N: usize>(threads: [JoinHandle<()>; N]) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn two_release_while_the_owner_allocates() {
    model(4, || {
        let mut pool = pool(Config::new(2).with_buffers(2, 64));
        let threads = [(); 2].map(|()| pool.alloc(64).unwrap()).map(release);
        let mut taken: Vec<_> = (0..2).filter_map(|_| pool.alloc(64).ok()).collect();
        join(threads);
        taken.extend(std::iter::from_fn(|| pool.alloc(64).ok()).take(3));
        let [first, second] = &taken[..] else { panic!("{} SCBs out of 2", taken.len()) };
        assert_ne!(first.index(), second.index());
        assert_ne!(first.as_ptr(), second.as_ptr());
    });
}

#[test]
fn a_waiter_for_an_scb_is_woken() {
    model(4, || {
        let mut pool = pool(Config::new(2));
        let threads = [(); 2].map(|()| pool.alloc(0).unwrap()).map(release);
        let flag = Arc::<Flag>::default();
        let waits = flag.wait(&mut pool, 0);
        join(threads);
        assert!(!waits || flag.is_set(), "a lost wake-up");
        assert_eq!(pool.available(), 2);
    });
}

#[test]
fn a_waiter_for_a_buffer_is_woken_again_after_a_release_that_brought_none() {
    model(4, || {
        let mut pool = pool(Config::new(3).with_buffers(1, 64));
        let threads = [0, 64].map(|len| pool.alloc(len).unwrap()).map(release);
        let flag = Arc::<Flag>::default();
        let waits = flag.wait(&mut pool, 64) && (!flag.is_set() || flag.wait(&mut pool, 64));
        join(threads);
        assert!(!waits || flag.is_set(), "a lost wake-up");
        assert_eq!((pool.available(), pool.available_buffers()), (3, 1));
    });
}

#[test]
fn the_waker_is_replaced_while_a_release_uses_it() {
    model(4, || {
        let mut pool = pool(Config::new(2).with_buffers(1, 64));
        let [bare, buffered] = [0, 64].map(|len| pool.alloc(len).unwrap());
        let old = Arc::<Flag>::default();
        let new = Arc::<Flag>::default();
        assert!(old.wait(&mut pool, 64));
        let thread = release(bare);
        assert!(new.wait(&mut pool, 64));
        pool.release(buffered);
        join([thread]);
        assert!(new.is_set(), "a lost wake-up");
    });
}

#[test]
fn an_idle_pool_has_no_release_left_in_its_waker() {
    struct Trace(AtomicBool);

    impl Wake for Trace {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Relaxed);
        }
    }

    model(4, || {
        let mut pool = pool(Config::new(1));
        let scb = pool.alloc(0).unwrap();
        let trace = Arc::new(Trace(AtomicBool::new(false)));
        let waker = trace.clone().into();
        assert!(pool.poll_available(&mut Context::from_waker(&waker), 0).is_pending());
        let owner = thread::spawn(move || {
            assert!(!pool.is_idle() || trace.0.load(Relaxed), "idle too early");
        });
        drop(scb);
        join([owner]);
    });
}
