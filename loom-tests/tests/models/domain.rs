//! Whoever sees a count, or the message behind a put, also sees what came before it.
//!
//! The channel's memory is not modelled here, so it orders nothing.

use std::rc::Rc;
use std::time::Duration;

use lapwing::bat::{Access, Key};
use lapwing::channel::{self, Channel, Layout, Side};
use lapwing::domain::{Config, Counter, Domain, Endpoint, Mapped, Storage};
use lapwing::link::Shm;
use lapwing::port::{Region, Window, Words};
use lapwing::ring::Consume;
use lapwing::scb;
use loom::cell::Cell;
use loom::thread::{self, JoinHandle};

use crate::window::{Bell, Model};

const POOL: scb::Config = scb::Config::new(3).with_immediate(8);

pub(crate) type Link = Shm<Words<'static>, Bell>;
pub(crate) type Peer = Channel<Words<'static>, Bell>;

/// A domain needs more stack than loom gives by default.
pub(crate) fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().stack_size(1 << 15).spawn(body).unwrap()
}

pub(crate) fn model(body: impl Fn() + Copy + Send + Sync + 'static) {
    crate::model(3, move || spawn(body).join().unwrap());
}

/// Loom's threads are `'static`, so what they borrow is leaked.
pub(crate) fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

/// A domain, and a connected peer that rings `bell`, with `ring` bytes each way.
pub(crate) fn connect(ring: u32, bell: Bell) -> (Domain<'static, Link>, Endpoint, Peer) {
    let (region, layout) = (leak(Region::<640>::new()).window(), Layout::new(ring).with_line(8));
    let boot = |side, bell| Channel::new(region, bell, channel::Config::new(side, layout)).unwrap();
    let storage: &Storage<_, 1, 3, { POOL.arena_size() }> = Box::leak(Box::default());
    let mut domain =
        storage.take(Shm::new([boot(Side::A, Bell::default())]), Config::new(POOL)).unwrap();
    let (endpoint, mut peer) = (domain.create(0).unwrap(), boot(Side::B, bell));
    for _ in 0..3 {
        let _ = (domain.poll(Duration::ZERO, Domain::hold), peer.poll());
    }
    (domain, endpoint, peer)
}

fn complete(domain: &mut Domain<'static, Link>) {
    domain.poll(Duration::ZERO, Domain::hold);
    assert_eq!(domain.completion().map(|done| done.result), Some(Ok(())));
}

/// Writes a cell and then calls `count`, while another thread calls `read`.
fn race(counter: &'static Counter, count: impl FnOnce(&Counter), read: fn(&Counter) -> usize) {
    let written = Rc::new(Cell::new(false));
    let seen = written.clone();
    let reader = thread::spawn(move || assert!(read(counter) == 0 || seen.get()));
    written.set(true);
    count(counter);
    reader.join().unwrap();
}

#[test]
fn a_count_follows_what_came_before_it() {
    for count in [Counter::add, Counter::set] {
        for read in [Counter::succeeded, Counter::failed] {
            crate::model(3, move || {
                race(leak(Counter::new()), |counter| count(counter, 1, 1), read)
            });
        }
    }
}

#[test]
fn a_count_follows_the_poll_that_made_it() {
    model(|| {
        let (mut domain, endpoint, mut peer) = connect(128, Bell::default());
        let counter = leak(Counter::new());
        domain.bind(endpoint, counter).unwrap();
        domain.send_tracked(endpoint, 0, &[], 0).unwrap();
        peer.recv_frame().unwrap();
        peer.acknowledge();
        race(counter, |_| complete(&mut domain), Counter::succeeded);
    });
}

#[test]
fn a_put_on_mapped_memory_lands_before_the_next_message() {
    model(|| {
        let (mut domain, endpoint, mut peer) = connect(128, Bell::default());
        let (key, memory) = (Key::fixed(0), leak(Model::new(4, 0)));
        domain.map(endpoint, leak([Mapped::new(key, memory, Access::WRITE)])).unwrap();
        let reader = spawn(move || {
            while peer.recv_frame().is_err() {
                thread::yield_now();
            }
            memory.fence();
            assert_eq!(memory.read_word(0), Ok(7));
        });
        domain.put(endpoint, key.at(0), &7_u32.to_le_bytes(), 0).unwrap();
        complete(&mut domain);
        domain.try_send(endpoint, 0, &[]).unwrap();
        reader.join().unwrap();
    });
}
