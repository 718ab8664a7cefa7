//! Hart 0's main loop, which owns the pool and the receiving half of the channel.

use core::task::Context;

use lapwing::channel::{Channel, Receiver};
use lapwing::port::Memory;
use lapwing::ring::Consume;
use lapwing::scb::{Config, Pool, Scb, Storage};
use semihosting::{println, process};

use crate::board::Hart;
use crate::sleep::{self, Signal};
use crate::{message, outbox};

const MESSAGES: u32 = 100_000;
/// The pool holds more than the ring does, so the outbox has to wait for room at times.
const POOL: Config = Config::new(32).with_immediate(message::MAX_LEN);

static STORAGE: Storage<{ POOL.scbs() }, { POOL.arena_size() }> = Storage::new();
/// An SCB has come back to a pool that was empty.
static REFILLED: Signal = Signal::new();

pub fn run(channel: Channel<Memory, Hart>) -> ! {
    let (sender, mut receiver) = channel.split();
    // The receiver runs the handshake for both halves.
    sleep::until(&mut receiver, Receiver::poll).unwrap();
    outbox::open(sender);

    let mut pool = STORAGE.take(POOL).unwrap();
    for number in 0..MESSAGES {
        let mut scb = alloc(&mut pool, message::len(number));
        let places = scb.iter_mut();
        places.zip(message::bytes(number)).for_each(|(place, byte)| *place = byte);
        outbox::post(scb);
    }
    outbox::close();

    let mut sleeps = [0; 4];
    let (intact, _) = sleep::until(&mut receiver, |end| end.recv(&mut sleeps)).unwrap();
    assert_eq!(intact, MESSAGES);
    assert_eq!(pool.available(), POOL.scbs(), "SCBs have been lost");

    let counts = outbox::counts();
    println!("hart 0: sleeps on a dry pool: {}", REFILLED.sleeps());
    println!("hart 0: SCBs released by the handler: {}", counts.released);
    println!("hart 0: stalls on a full ring: {}", counts.stalls);
    println!("hart 1: sleeps on the doorbell: {}", u32::from_le_bytes(sleeps));
    println!("hart 1: intact messages: {intact}");
    process::exit(0)
}

/// Takes an SCB, sleeping while the pool is empty.
fn alloc(pool: &mut Pool<'static>, len: usize) -> Scb<'static> {
    let waker = lapwing::port::waker(|| REFILLED.raise());
    while pool.poll_available(&mut Context::from_waker(&waker), len).is_pending() {
        REFILLED.wait();
    }
    pool.alloc(len).unwrap()
}
