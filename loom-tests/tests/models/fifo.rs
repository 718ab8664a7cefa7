//! A driver and its device never use a slot, a buffer or a packet at the same time.
//!
//! Neither side waits: each tries a fixed number of times, and must be right so far.

use lapwing::Error;
use lapwing::arbiter::Bounded;
use lapwing::fifo::{Descriptor, Header, Injection, Reception, RegisterMap};
use lapwing::port::{Area, OutOfRange, Window};
use loom::thread;

use crate::model;
use crate::window::{Flaw, Model};

/// Three words: two descriptors or one packet fill it, and the second packet wraps.
const SIZE: u32 = 12;
const CURSOR: usize = 0;
const DOORBELL: usize = 4;

struct Map(Model);

impl RegisterMap for Map {
    fn start(&mut self, _: u64, _: u64) -> Result<(), OutOfRange> {
        Ok(())
    }

    /// It is asked only before the device's thread begins, and after that has ended.
    fn stop(&mut self) -> bool {
        true
    }

    fn cursor(&self) -> Result<u32, OutOfRange> {
        self.0.load_acquire(CURSOR)
    }

    fn ring(&self, cursor: u32) -> Result<(), OutOfRange> {
        self.0.store_release(DOORBELL, cursor)
    }
}

/// A descriptor or a header.
struct Id(u32);

impl Descriptor for Id {
    const SIZE: usize = 4;

    fn encode(&self) -> impl AsRef<[u8]> {
        self.0.to_le_bytes()
    }
}

impl Header for Id {
    const SIZE: usize = 4;
    const UNIT: usize = 4;
    const MAX_PACKET: usize = 8;

    fn decode(bytes: &[u8]) -> Self {
        Self(u32::from_le_bytes(bytes.try_into().unwrap()))
    }

    fn packet_len(&self) -> usize {
        8
    }
}

/// The offset of word `count` of the stream.
fn at(count: u32) -> u32 {
    count * 4 % SIZE
}

/// Each descriptor names a word that the driver fills before it posts, and again when it reclaims.
fn inject(flaw: Flaw) {
    model(3, move || {
        let [memory, buffers, registers] = [SIZE as usize, 16, 8].map(|size| Model::new(size, 0));
        let (area, map) = (Area::from_window(memory.clone(), 0), Map(registers.with(flaw)));
        let mut fifo = Injection::new(area, map, Bounded::<u32, 4>::new()).unwrap();
        fifo.start().unwrap();

        let lent = buffers.clone();
        let device = thread::spawn(move || {
            let mut done = 0;
            for _ in 0..4 {
                if registers.load_acquire(DOORBELL) != Ok(at(done)) {
                    assert_eq!(
                        memory.read_word(at(done) as usize),
                        Ok(!done),
                        "a wrong descriptor"
                    );
                    assert_eq!(lent.read_word(done as usize * 4), Ok(1), "a wrong buffer");
                    done += 1;
                    registers.store_release(CURSOR, at(done)).unwrap();
                }
            }
            done
        });
        let (mut posted, mut reclaimed) = (0, 0);
        let mut reclaim = |fifo: &mut Injection<_, _, _, _>| match fifo.reclaim() {
            Ok(owner) => {
                assert_eq!(owner, reclaimed);
                buffers.write(reclaimed as usize * 4, &[0; 4]).unwrap();
                reclaimed += 1;
            }
            Err(error) => assert_eq!(error, Error::WouldBlock),
        };
        for _ in 0..4 {
            buffers.write_word(posted as usize * 4, 1).unwrap();
            match fifo.post(&Id(!posted), posted) {
                Ok(()) => posted += 1,
                Err((error, _)) => assert_eq!(error, Error::WouldBlock),
            }
            fifo.ring().unwrap();
        }
        (0..2).for_each(|_| reclaim(&mut fifo));
        let done = device.join().unwrap();
        (0..4).for_each(|_| reclaim(&mut fifo));
        assert_eq!(reclaimed, done);
    });
}

fn receive(flaw: Flaw) {
    model(3, move || {
        let [memory, registers] = [SIZE as usize, 8].map(|size| Model::new(size, 0));
        let (area, map) = (Area::from_window(memory.clone(), 0), Map(registers.with(flaw)));
        let mut fifo = Reception::<Id, _, _>::new(area, map).unwrap();
        fifo.start().unwrap();

        let device = thread::spawn(move || {
            let mut sent = 0;
            for _ in 0..3 {
                if registers.load_acquire(DOORBELL) == Ok(at(2 * sent)) {
                    memory.write_word(at(2 * sent) as usize, sent + 1).unwrap();
                    memory.write_word(at(2 * sent + 1) as usize, !sent).unwrap();
                    sent += 1;
                    registers.store_release(CURSOR, at(2 * sent)).unwrap();
                }
            }
            sent
        });
        let mut received = 0;
        let mut look = || {
            let mut payload = [0; 4];
            match fifo
                .recv()
                .and_then(|packet| packet.read(0, &mut payload).map(|()| packet.header().0))
            {
                Ok(id) => {
                    assert_eq!((id, u32::from_le_bytes(payload)), (received + 1, !received));
                    received += 1;
                }
                Err(error) => assert_eq!(error, Error::WouldBlock),
            }
            fifo.ring().unwrap();
        };
        (0..3).for_each(|_| look());
        let sent = device.join().unwrap();
        (0..2).for_each(|_| look());
        assert_eq!(received, sent);
    });
}

#[test]
fn descriptors_that_reuse_a_slot() {
    inject(Flaw::None);
}

#[test]
fn packets_that_wrap() {
    receive(Flaw::None);
}

#[test]
#[should_panic = "Causality violation"]
fn posting_needs_release() {
    inject(Flaw::NoRelease);
}

#[test]
#[should_panic = "Causality violation"]
fn reclaiming_needs_acquire() {
    inject(Flaw::NoAcquire);
}

#[test]
#[should_panic = "Causality violation"]
fn receiving_needs_acquire() {
    receive(Flaw::NoAcquire);
}

#[test]
#[should_panic = "Causality violation"]
fn giving_back_room_needs_release() {
    receive(Flaw::NoRelease);
}
