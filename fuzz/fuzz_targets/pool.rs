//! Fuzzes a pool: its counts are right, no two payloads overlap, and a waiter is woken.
#![no_main]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};

use arbitrary::Arbitrary;
use lapwing::Error;
use lapwing::scb::{Anchor, Config, Placement, Pool, Scb, Slot};
use lapwing_fuzz::payload;

#[derive(Arbitrary, Debug)]
enum Step {
    Alloc(u8),
    Tiny(u8),
    Chain { count: u8, len: u8 },
    Attach { index: u8, len: u8 },
    Release(u8),
    Drop(u8),
    Wait(u8),
    Count,
}

#[derive(Default)]
struct Waiting(AtomicBool);

impl Wake for Waiting {
    fn wake(self: Arc<Self>) {
        self.0.store(false, Relaxed);
    }
}

/// The allocated SCBs, each with what it should hold.
struct Held<'a> {
    config: Config,
    scbs: Vec<(Scb<'a>, Vec<u8>)>,
    made: u32,
}

impl<'a> Held<'a> {
    fn free(&self) -> (usize, usize) {
        let bounced =
            self.scbs.iter().filter(|(scb, _)| scb.placement() == Placement::Bounce).count();
        (self.config.scbs() - self.scbs.len(), self.config.buffers() - bounced)
    }

    /// How many SCBs of `len` bytes could be taken.
    fn room(&self, len: usize) -> Result<usize, Error> {
        let (scbs, buffers) = self.free();
        let max = self.config.max_payload();
        match if len > self.config.immediate() { scbs.min(buffers) } else { scbs } {
            _ if len > max => Err(Error::TooBig { len, max }),
            0 => Err(Error::WouldBlock),
            room => Ok(room),
        }
    }

    /// Takes an SCB that has just been allocated.
    fn add(&mut self, scb: Scb<'a>, len: usize) {
        assert_eq!(scb.len(), len);
        let asked = scb.ack_requested();
        let bounced = scb.placement() == Placement::Bounce;
        self.fill(scb);
        let (scbs, buffers) = self.free();
        assert_eq!(
            asked,
            scbs < self.config.scbs() / 2 || (bounced && buffers < self.config.buffers() / 2)
        );
    }

    /// Fills an SCB with bytes of its own, and keeps it.
    fn fill(&mut self, mut scb: Scb<'a>) {
        self.made += 1;
        let bytes = payload(self.made, scb.len() + 4).split_off(4);
        scb.copy_from_slice(&bytes);
        self.scbs.push((scb, bytes));
    }

    fn take(&mut self, index: u8) -> Option<(Scb<'a>, Vec<u8>)> {
        usize::from(index).checked_rem(self.scbs.len()).map(|index| self.scbs.swap_remove(index))
    }
}

libfuzzer_sys::fuzz_target!(|input: ([u8; 5], Vec<Step>)| {
    let (sizes, steps) = input;
    let [scbs, buffers, immediate, buffer_size, skew] = sizes.map(usize::from);
    let scbs = 1 + scbs % 12;
    let config = Config::new(scbs)
        .with_immediate(immediate / 2)
        .with_buffers(buffers % (scbs + 1), buffer_size)
        .with_page(128);
    let mut anchor = Anchor::new();
    let mut slots = [const { Slot::new() }; 12];
    let mut arena = vec![0; skew + config.arena_size()];
    let mut pool = Pool::new(&mut anchor, &mut slots, &mut arena[skew..], config).unwrap();
    let mut held = Held { config, scbs: Vec::new(), made: 0 };
    let waiting = Arc::<Waiting>::default();
    let waker = Waker::from(waiting.clone());

    for step in steps {
        match step {
            Step::Alloc(len) => {
                let room = held.room(len.into());
                let result = pool.alloc(len.into());
                assert_eq!(result.as_ref().err(), room.err().as_ref());
                result.into_iter().for_each(|scb| held.add(scb, len.into()));
            }
            Step::Tiny(len) => {
                let bytes = vec![len; usize::from(len) % (Scb::TINY + 1)];
                let result = pool.alloc_tiny(&bytes);
                assert_eq!(result.as_deref().ok(), held.room(0).ok().map(|_| &bytes[..]));
                result.into_iter().for_each(|scb| held.add(scb, bytes.len()));
            }
            Step::Chain { count, len } => {
                let count = 1 + usize::from(count % 12);
                let mut chain = pool.alloc_chain(count, len.into());
                assert_eq!(
                    chain.as_ref().map(|chain| chain.len()).map_err(|error| *error),
                    held.room(len.into()).map(|room| room.min(count))
                );
                while let Ok(Some(scb)) = chain.as_mut().map(|chain| chain.pop_front()) {
                    held.add(scb, len.into());
                }
            }
            Step::Attach { index, len } => {
                let Some((mut scb, bytes)) = held.take(index) else { continue };
                let expected = held.room(len.into()).map(drop);
                assert_eq!(pool.attach(&mut scb, len.into()), expected);
                assert_eq!(scb.len(), expected.map_or(bytes.len(), |()| len.into()));
                assert!(scb.iter().zip(&bytes).all(|(now, before)| now == before));
                held.fill(scb);
            }
            Step::Release(index) | Step::Drop(index) => {
                let Some((scb, _)) = held.take(index) else { continue };
                if matches!(step, Step::Release(_)) {
                    pool.release(scb)
                } else {
                    drop(scb)
                }
                assert!(!waiting.0.load(Relaxed), "a lost wake-up");
            }
            Step::Wait(len) => {
                let pending =
                    pool.poll_available(&mut Context::from_waker(&waker), len.into()).is_pending();
                assert_eq!(pending, held.room(len.into()) == Err(Error::WouldBlock));
                waiting.0.fetch_or(pending, Relaxed);
            }
            Step::Count => assert_eq!((pool.available(), pool.available_buffers()), held.free()),
        }
        assert!(held.scbs.iter().all(|(scb, bytes)| scb[..] == *bytes), "payloads overlap");
    }
});
