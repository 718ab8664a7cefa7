//! Test support: memory, a window that counts and drops accesses, and the format's offsets.

use std::cell::{Cell, RefCell};
use std::sync::atomic::AtomicU32;

use lapwing::channel::{Channel, Config, Layout, Side};
use lapwing::port::{Cache, Doorbell, NoDoorbell, OutOfRange, Window, Words};
use lapwing::ring::Consume;
use lapwing::{Cause, Error};
use proptest::test_runner::{self, RngSeed};

pub(crate) const LINE: u32 = 8;
pub(crate) const SMALL: Layout = Layout::new(128).with_line(LINE);

/// Offsets from `docs/formats.md`, for lines of 8 bytes.
pub(crate) mod at {
    pub(crate) const BLOCK: [usize; 2] = [0, 128];
    pub(crate) const VERSION: usize = 4;
    pub(crate) const ID: usize = 8;
    pub(crate) const ACK: usize = 12;
    pub(crate) const REQUIRED: usize = 24;
    pub(crate) const BOOT: usize = 56;
    /// The rings of `SMALL`.
    pub(crate) const RING: [usize; 2] = [256, 408];
    pub(crate) const CURSOR: usize = 16;
    pub(crate) const COUNT: usize = 20;
    pub(crate) const FRAMES: usize = 24;
}

pub(crate) fn seeded() -> test_runner::Config {
    test_runner::Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

pub(crate) struct Ram(Vec<AtomicU32>);

impl Ram {
    pub(crate) fn new(size: usize) -> Self {
        Self::filled(size, || 0)
    }

    pub(crate) fn filled(size: usize, word: impl FnMut() -> u32) -> Self {
        Self(std::iter::repeat_with(word).take(size / 4).map(AtomicU32::new).collect())
    }

    pub(crate) fn window(&self) -> Words<'_> {
        Words::new(&self.0)
    }

    pub(crate) fn poke(&self, offset: usize, value: u32) {
        self.window().store_release(offset, value).unwrap();
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.window().size()];
        self.window().read(0, &mut bytes).unwrap();
        bytes
    }

    pub(crate) fn boot(&self, side: Side) -> Channel<Words<'_>> {
        Channel::new(self.window(), NoDoorbell, Config::new(side, SMALL)).unwrap()
    }

    pub(crate) fn pair(&self) -> (Channel<Words<'_>>, Channel<Words<'_>>) {
        let mut a = self.boot(Side::A);
        let mut b = self.boot(Side::B);
        connect(&mut a, &mut b);
        (a, b)
    }
}

/// A fixed sequence of words for each seed.
pub(crate) fn noise(seed: u64) -> impl FnMut() -> u32 {
    let mut state = seed;
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 32) as u32
    }
}

/// Polls both sides until they share an epoch. Returns how many resets each reported.
pub(crate) fn connect<A: Window, B: Window, D: Doorbell, E: Doorbell>(
    a: &mut Channel<A, D>,
    b: &mut Channel<B, E>,
) -> [u32; 2] {
    let mut resets = [0; 2];
    for _ in 0..10 {
        let polls = [a.poll(), b.poll()];
        if let [Ok(a), Ok(b)] = polls
            && (a.local, a.peer) == (b.peer, b.local)
        {
            return resets;
        }
        for (count, poll) in resets.iter_mut().zip(polls) {
            *count += u32::from(matches!(poll, Err(Error::Reset(_))));
        }
    }
    panic!("no connection: {:?}, {:?}", a.poll(), b.poll());
}

pub(crate) fn recv(end: &mut impl Consume) -> Result<(u32, Vec<u8>), Error> {
    let mut buffer = [0; 4096];
    end.recv(&mut buffer).map(|(tag, len)| (tag, buffer[..len].to_vec()))
}

/// The cause and the confirmed count of a reset.
#[track_caller]
pub(crate) fn reset<T: std::fmt::Debug>(result: Result<T, Error>) -> (Cause, u64) {
    match result {
        Err(Error::Reset(reset)) => (reset.cause, reset.confirmed),
        other => panic!("expected a reset, got {other:?}"),
    }
}

/// The hooks of a cache with lines of this size, which needs no maintenance.
#[derive(Clone)]
pub(crate) struct Coherent(pub(crate) usize);

impl Cache for Coherent {
    fn line_size(&self) -> usize {
        self.0
    }

    fn address(&self) -> usize {
        0
    }

    fn clean(&self, _: usize, _: usize) {}

    fn invalidate(&self, _: usize, _: usize) {}
}

type LoadHook<'a> = Box<dyn FnMut(usize) + 'a>;

/// A window that counts accesses, can lose power, and lets a test act after each load.
pub(crate) struct Probe<'a> {
    memory: Words<'a>,
    pub(crate) releases: Cell<u32>,
    pub(crate) fences: Cell<u32>,
    /// How many more words reach the memory.
    pub(crate) power: Cell<usize>,
    pub(crate) after_load: RefCell<LoadHook<'a>>,
}

impl<'a> Probe<'a> {
    pub(crate) fn new(ram: &'a Ram) -> Self {
        Self {
            memory: ram.window(),
            releases: Cell::new(0),
            fences: Cell::new(0),
            power: Cell::new(usize::MAX),
            after_load: RefCell::new(Box::new(|_| {})),
        }
    }

    fn take_store(&self) -> bool {
        self.power.replace(self.power.get().saturating_sub(1)) > 0
    }
}

impl Window for &Probe<'_> {
    fn size(&self) -> usize {
        self.memory.size()
    }

    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.memory.load_acquire(offset).inspect(|_| self.after_load.borrow_mut()(offset))
    }

    fn store_release(&self, offset: usize, value: u32) -> Result<(), OutOfRange> {
        self.releases.update(|count| count + 1);
        if self.take_store() { self.memory.store_release(offset, value) } else { Ok(()) }
    }

    fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), OutOfRange> {
        self.memory.read(offset, buffer)
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), OutOfRange> {
        let mut words =
            (offset..).step_by(4).zip(bytes.chunks(4)).take_while(|_| self.take_store());
        words.try_for_each(|(offset, word)| self.memory.write(offset, word))
    }

    fn fence(&self) {
        self.fences.update(|count| count + 1);
    }
}
