//! A driver and its device never use a slot, a buffer or a packet at the same time.
//!
//! Neither side waits: each tries a fixed number of times, and must be right so far.

use lapwing::arbiter::Bounded;
use lapwing::fifo::{Descriptor, Header, Injection, Reception, RegisterMap};
use lapwing::port::{Area, OutOfRange, Window};
use lapwing::{Error, Returned};
use loom::thread;

use crate::model;
use crate::window::{Flaw, Model};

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
    const MAX_PACKET: usize = 12;

    fn decode(bytes: &[u8]) -> Self {
        Self(u32::from_le_bytes(bytes.try_into().unwrap()))
    }

    fn packet_len(&self) -> usize {
        Self::MAX_PACKET
    }
}

/// Each descriptor names a word that the driver fills before it posts, and again when it reclaims.
fn inject(flaw: Flaw) {
    let at = |slot: u32| slot % 3 * 4;
    model(3, move || {
        let [memory, buffers, registers] = [12, 16, 8].map(|size| Model::new(size, 0));
        let area = Area::from_window(memory.clone(), 0);
        let map = Map(registers.with(flaw));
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
        let mut posted = 0;
        let mut reclaimed = 0;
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
                Err(Returned { error, .. }) => assert_eq!(error, Error::WouldBlock),
            }
            fifo.ring().unwrap();
        }
        (0..2).for_each(|_| reclaim(&mut fifo));
        let done = device.join().unwrap();
        (0..4).for_each(|_| reclaim(&mut fifo));
        assert_eq!(reclaimed, done);
    });
}

/// A packet fills the FIFO. Its payload has two words, as the unit that stays free shields one.
fn receive(flaw: Flaw) {
    let at = |word: u32| word % 4 * 4;
    model(3, move || {
        let [memory, registers] = [16, 8].map(|size| Model::new(size, 0));
        let area = Area::from_window(memory.clone(), 0);
        let map = Map(registers.with(flaw));
        let mut fifo = Reception::<Id, _, _>::new(area, map).unwrap();
        fifo.start().unwrap();

        let device = thread::spawn(move || {
            let mut sent = 0;
            for _ in 0..3 {
                if registers.load_acquire(DOORBELL) == Ok(at(sent)) {
                    for word in sent..sent + 3 {
                        memory.write_word(at(word) as usize, !word).unwrap();
                    }
                    sent += 3;
                    registers.store_release(CURSOR, at(sent)).unwrap();
                }
            }
            sent
        });
        let mut received = 0;
        let mut look = || {
            match fifo.recv_packet() {
                Ok(packet) => {
                    let mut payload = [[0; 4]; 2];
                    packet.read(0, payload.as_flattened_mut()).unwrap();
                    let [first, second] = payload.map(u32::from_le_bytes);
                    let expected = [0, 1, 2].map(|word| !(received + word));
                    assert_eq!([packet.header().0, first, second], expected, "a wrong packet");
                    received += 3;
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
