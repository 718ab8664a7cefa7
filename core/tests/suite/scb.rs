//! Tests of the pool of send control blocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use lapwing::scb::{Anchor, Config, Placement, Pool, Queue, Scb, Slot, Storage};
use lapwing::{ConfigError, Error};

const CONFIG: Config = Config::new(8).with_immediate(100).with_buffers(4, 1000);
type Standard = Storage<{ CONFIG.scbs() }, { CONFIG.arena_size() }>;

#[derive(Default)]
struct Wakes(AtomicU32);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Wakes {
    fn poll(self: &Arc<Self>, pool: &mut Pool<'_>, len: usize) -> Poll<Result<(), Error>> {
        pool.poll_available(&mut Context::from_waker(&Waker::from(self.clone())), len)
    }

    fn take(&self) -> u32 {
        self.0.swap(0, Ordering::Relaxed)
    }
}

fn take_all<'a>(pool: &mut Pool<'a>, len: usize) -> Vec<Scb<'a>> {
    std::iter::from_fn(|| pool.alloc(len).ok()).collect()
}

#[test]
fn a_payload_goes_where_its_rounded_size_says() {
    let storage = Standard::new();
    let mut pool = storage.take(CONFIG).unwrap();
    for (len, placement) in [
        (0, Placement::Immediate),
        (128, Placement::Immediate),
        (129, Placement::Bounce),
        (1024, Placement::Bounce),
    ] {
        let scb = pool.alloc(len).unwrap();
        assert_eq!((scb.placement(), scb.len()), (placement, len));
    }
    assert_eq!(pool.alloc(1025).err(), Some(Error::TooBig { len: 1025, max: 1024 }));
    assert_eq!((pool.available(), pool.available_buffers()), (8, 4));
}

#[test]
fn payloads_are_aligned_and_apart_in_an_arena_at_any_address() {
    for skew in [0, 1, 30, 4095] {
        let mut anchor = Anchor::new();
        let mut slots = [const { Slot::new() }; 8];
        let mut memory = vec![0; skew + CONFIG.arena_size()];
        let mut pool = Pool::new(&mut anchor, &mut slots, &mut memory[skew..], CONFIG).unwrap();
        let mut scbs = take_all(&mut pool, 1024);
        scbs.extend(take_all(&mut pool, 128));
        assert!(scbs.iter().map(Scb::index).eq(0..8));
        assert_eq!(scbs[0].as_ptr().addr() % 4096, 0);
        for scb in &mut scbs {
            let index = scb.index() as u8;
            scb.fill(index);
        }
        for scb in &scbs {
            assert_eq!(scb.as_ptr().addr() % 64, 0);
            assert!(scb.iter().all(|&byte| usize::from(byte) == scb.index()));
        }
    }
}

#[test]
fn a_pool_gives_all_that_it_has_and_no_more_again_and_again() {
    const POOL: Config = Config::new(18).with_buffers(18, 128).with_page(128);
    let storage = Storage::<18, { POOL.arena_size() }>::new();
    let mut pool = storage.take(POOL).unwrap();
    for _ in 0..3 {
        let mut scbs = take_all(&mut pool, 30);
        assert_eq!(scbs.len(), 18);
        assert!(scbs.iter().all(|scb| scb.as_ptr().addr() % 128 == 0));
        pool.detach(&mut scbs[0]);
        assert_eq!((scbs[0].len(), pool.available(), pool.available_buffers()), (0, 0, 1));
    }
}

#[test]
fn the_last_freed_is_the_first_used() {
    let storage = Standard::new();
    let mut pool = storage.take(CONFIG).unwrap();
    let [first, second] = [(); 2].map(|()| pool.alloc(500).unwrap());
    let expected = (first.index(), first.as_ptr());
    pool.release(second);
    pool.release(first);
    assert_eq!(pool.alloc(500).map(|scb| (scb.index(), scb.as_ptr())), Ok(expected));
}

#[test]
fn an_ack_is_requested_below_half_of_either_resource() {
    let storage = Standard::new();
    let mut pool = storage.take(CONFIG).unwrap();
    let mut requests =
        |len| take_all(&mut pool, len).iter().map(Scb::ack_requested).collect::<Vec<_>>();
    assert_eq!(requests(0), [false, false, false, false, true, true, true, true]);
    assert_eq!(requests(500), [false, false, true, true]);

    // Buffers that have been dropped count as free.
    assert!((0..9).all(|_| !pool.alloc(500).unwrap().ack_requested()));
    let large = Storage::<64, { 64 * 8 + 63 }>::new();
    let mut pool = large.take(Config::new(64).with_buffers(8, 64).with_page(64)).unwrap();
    assert!((0..9).all(|_| !pool.alloc(64).unwrap().ack_requested()));
    drop(pool.alloc_chain(4, 64));
    assert!(!pool.alloc(64).unwrap().ack_requested());

    let single = Storage::<1, 0>::new();
    assert!(!single.take(Config::new(1)).unwrap().alloc(0).unwrap().ack_requested());
}

#[test]
fn returned_scbs_count_before_an_ack_is_requested() {
    let storage = Storage::<64, 0>::new();
    let mut pool = storage.take(Config::new(64)).unwrap();
    let mut in_flight = pool.alloc_chain(4, 0).unwrap();
    for _ in 0..1000 {
        let scb = pool.alloc(0).unwrap();
        assert!(!scb.ack_requested());
        in_flight.push_back(scb);
        drop(in_flight.pop_front());
    }
}

#[test]
fn a_buffer_can_be_attached_later() {
    let storage = Standard::new();
    let mut pool = storage.take(CONFIG).unwrap();
    let mut scb = pool.alloc_tiny(b"header").unwrap();
    assert_eq!(scb.placement(), Placement::Tiny);
    pool.attach(&mut scb, 50).unwrap();
    pool.attach(&mut scb, 100).unwrap();
    assert_eq!((scb.placement(), &scb[..6]), (Placement::Immediate, &b"header"[..]));

    let mut others = take_all(&mut pool, 500);
    assert_eq!(pool.attach(&mut scb, 500), Err(Error::WouldBlock));
    assert_eq!(pool.attach(&mut scb, 2000), Err(Error::TooBig { len: 2000, max: 1024 }));
    assert_eq!(scb.len(), 100);
    others.pop();
    pool.attach(&mut scb, 500).unwrap();
    assert_eq!((scb.placement(), &scb[..6]), (Placement::Bounce, &b"header"[..]));
    assert!(scb.ack_requested());

    pool.attach(&mut scb, 1000).unwrap();
    scb.truncate(4);
    assert_eq!(&scb[..], b"head");
    drop((scb, others));
    assert_eq!((pool.available(), pool.available_buffers()), (8, 4));
}

#[test]
fn a_pool_without_buffers_is_available_and_takes_tiny_payloads() {
    let storage = Storage::<2, 0>::new();
    let mut pool = storage.take(Config::new(2)).unwrap();
    assert!(pool.can_alloc(0) && !pool.can_alloc(1));
    assert_eq!(pool.alloc_tiny(&[0; 9]).err(), Some(Error::TooBig { len: 9, max: 8 }));
    let scbs = [pool.alloc_tiny(b"12345678").unwrap(), pool.alloc_tiny(b"").unwrap()];
    assert_eq!(scbs.each_ref().map(|scb| &scb[..]), [&b"12345678"[..], b""]);
    assert!(!pool.can_alloc(0));
}

#[test]
fn a_chain_stops_at_the_first_shortage_and_returns_what_it_took() {
    let storage = Standard::new();
    let mut pool = storage.take(CONFIG).unwrap();
    let bounced = pool.alloc_chain(6, 500).unwrap();
    assert_eq!((bounced.len(), pool.available()), (4, 4));
    assert_eq!(pool.alloc_chain(1, 500).err(), Some(Error::WouldBlock));
    assert_eq!(pool.alloc_chain(3, 10).map(|chain| chain.len()), Ok(3));
    drop(bounced);
    assert_eq!((pool.available(), pool.available_buffers()), (8, 4));
}

#[test]
fn a_queue_keeps_its_order() {
    let storage = Standard::new();
    let mut pool = storage.take(CONFIG).unwrap();
    let mut queue = Queue::new();
    for _ in 0..2 {
        queue.push_front(pool.alloc_tiny(b"b").unwrap());
        queue.push_back(pool.alloc_tiny(b"c").unwrap());
        queue.push_front(pool.alloc_tiny(b"a").unwrap());
        assert_eq!(queue.front().map(|scb| &scb[..]), Some(&b"a"[..]));
        assert_eq!(
            std::iter::from_fn(|| queue.pop_front()).map(|scb| scb[0]).collect::<Vec<_>>(),
            b"abc"
        );
        assert!(queue.is_empty());
    }
}

#[test]
fn a_waiter_is_woken_for_whichever_resource_ran_out_however_it_comes_back() {
    for len in [0, 500] {
        for by_owner in [false, true] {
            let storage = Standard::new();
            let mut pool = storage.take(CONFIG).unwrap();
            let stale = Arc::<Wakes>::default();
            let wakes = Arc::<Wakes>::default();
            let mut scbs = take_all(&mut pool, len);
            assert_eq!(stale.poll(&mut pool, len), Poll::Pending);
            assert_eq!(wakes.poll(&mut pool, len), Poll::Pending);
            assert!(!pool.can_alloc(len), "looking does not forget the waiter");
            for scb in scbs.drain(..2) {
                if by_owner { pool.release(scb) } else { drop(scb) }
            }
            assert_eq!((stale.take(), wakes.take()), (0, 1));
            assert_eq!(wakes.poll(&mut pool, len), Poll::Ready(Ok(())));
        }
    }
}

#[test]
fn an_scb_goes_back_to_its_own_pool() {
    let storages = [Standard::new(), Standard::new()];
    let [mut first, mut second] = storages.each_ref().map(|storage| storage.take(CONFIG).unwrap());
    let mut scb = first.alloc(0).unwrap();
    assert_eq!(second.attach(&mut scb, 500), Err(Error::OutOfRange));
    second.release(scb);
    assert_eq!((first.available(), second.available()), (8, 8));
}

#[test]
fn a_bad_configuration_is_refused_and_leaves_the_storage_unused() {
    let storage = Storage::<4, 1000>::new();
    for (config, error) in [
        (Config::new(0), ConfigError::Count),
        (Config::new(65_536), ConfigError::Count),
        (Config::new(2).with_buffers(3, 64), ConfigError::Count),
        (Config::new(2).with_page(48), ConfigError::BufferSize),
        (Config::new(2).with_immediate(usize::MAX), ConfigError::BufferSize),
        (Config::new(5), ConfigError::TooFewScbs { needed: 5 }),
    ] {
        assert_eq!(storage.take(config).err(), Some(error));
    }
    let huge = Config::new(4).with_buffers(4, 1 << 30);
    assert!(
        matches!(storage.take(huge), Err(ConfigError::TooSmall { needed }) if needed > u32::MAX as usize - 1)
    );
    assert!(storage.take(Config::new(4)).is_ok());
    assert_eq!(storage.take(Config::new(4)).err(), Some(ConfigError::Taken));
}

#[test]
fn threads_release_while_the_owner_allocates() {
    static STORAGE: Standard = Storage::new();
    let mut pool = STORAGE.take(CONFIG).unwrap();
    std::thread::scope(|scope| {
        let lanes = [(); 2].map(|()| {
            let (lane, scbs) = std::sync::mpsc::channel::<(u8, Scb<'_>)>();
            scope.spawn(move || {
                scbs.iter().for_each(|(mark, scb)| assert!(scb.iter().all(|&byte| byte == mark)))
            });
            lane
        });
        for turn in 0..20_000_usize {
            let Ok(mut scb) = pool.alloc(turn % 300) else {
                std::thread::yield_now();
                continue;
            };
            scb.fill(turn as u8);
            lanes[turn % 2].send((turn as u8, scb)).unwrap();
        }
    });
    assert_eq!((pool.available(), pool.available_buffers()), (8, 4));
}

#[test]
fn a_storage_can_take_its_arena_from_elsewhere() {
    let config = Config::new(2).with_immediate(64);
    let mut arena = [0; 256];
    let storage = Storage::<2, 0>::new();
    let range = arena.as_ptr_range();
    let scb = storage.take_with(&mut arena, config).unwrap().alloc(64).unwrap();
    assert!(range.contains(&scb.as_ptr()));
    assert_eq!(storage.take_with(&mut [], config).err(), Some(ConfigError::Taken));
}

#[test]
fn the_arena_is_the_payloads_and_the_most_that_aligning_them_takes() {
    assert_eq!(CONFIG.arena_size(), 8 * 128 + 4 * 1024 + 4095);
    assert_eq!([0, 1].map(|size| Config::new(8).with_immediate(size).arena_size()), [0, 575]);
}

#[test]
fn detaching_wakes_a_waiter_only_if_it_frees_a_buffer() {
    let storage = Standard::new();
    let wakes = Arc::<Wakes>::default();
    let mut pool = storage.take(CONFIG).unwrap();
    let mut small = pool.alloc(1).unwrap();
    let mut large = take_all(&mut pool, 500);
    assert_eq!(wakes.poll(&mut pool, 500), Poll::Pending);
    let counts = [&mut small, &mut large[0]].map(|scb| {
        pool.detach(scb);
        wakes.take()
    });
    assert_eq!(counts, [0, 1]);
}

#[test]
fn a_queue_serves_an_arbiter_alike() {
    use lapwing::arbiter;
    let storage = Standard::new();
    let mut pool = storage.take(CONFIG).unwrap();
    let mut queue = Queue::new();
    arbiter::Queue::push_back(&mut queue, pool.alloc_tiny(b"b").unwrap()).unwrap();
    arbiter::Queue::push_front(&mut queue, pool.alloc_tiny(b"a").unwrap()).unwrap();
    assert_eq!(arbiter::Queue::len(&queue), 2);
    assert_eq!(arbiter::Queue::pop_front(&mut queue).as_deref(), Some(&b"a"[..]));
}
