//! Packets come out whole, wherever they lie, and no false length or tail is believed.

use lapwing::fifo::{Header, Reception};
use lapwing::port::{Window, Words};
use lapwing::{ConfigError, Error, Violation};

use super::{BLOCK, Device, Map, area};
use crate::support::Ram;

const HEADER: usize = 10;
const MAX: usize = 40;
const SIZE: usize = 64;

/// A header that is no whole number of units. Its first byte is the length.
#[derive(Debug)]
struct Raw<const UNIT: usize>([u8; HEADER]);

impl<const UNIT: usize> Header for Raw<UNIT> {
    const SIZE: usize = HEADER;
    const UNIT: usize = UNIT;
    const MAX_PACKET: usize = MAX;

    fn decode(bytes: &[u8]) -> Self {
        Self(bytes.try_into().unwrap())
    }

    fn packet_len(&self) -> usize {
        self.0[0].into()
    }
}

type Tested<'a, const UNIT: usize = 4> = Reception<Raw<UNIT>, Map<'a>, Words<'a>>;

fn started<'a, const UNIT: usize>(ram: &'a Ram, device: &'a Device) -> Tested<'a, UNIT> {
    let mut fifo = Reception::new(area(ram), device.map(1)).unwrap();
    fifo.start().unwrap();
    device.accesses();
    fifo
}

/// Has the device add a packet of `len` bytes, which it returns.
fn deliver(ram: &Ram, device: &Device, len: usize, unit: usize) -> Vec<u8> {
    let tail = device.words[BLOCK.cursor.offset() / 4].get() as usize;
    let size = ram.bytes().len();
    let bytes = Vec::from_iter((0..len).map(|at| (len + at * (2 * tail + 1)) as u8));
    for (at, &byte) in (tail..).zip(&bytes) {
        ram.window().write(at % size, &[byte]).unwrap();
    }
    device.set(BLOCK.cursor, ((tail + len.next_multiple_of(unit)) % size) as u32);
    bytes
}

fn recv<const UNIT: usize>(fifo: &mut Tested<'_, UNIT>) -> Result<Vec<u8>, Error> {
    let packet = fifo.recv_packet()?;
    let mut payload = vec![0; packet.len()];
    packet.read(0, &mut payload)?;
    Ok([&packet.header().0[..], &payload].concat())
}

#[test]
fn a_fifo_needs_room_for_the_longest_packet_and_a_start() {
    let small = Ram::new(60);
    let ram = Ram::new(64);
    let device = Device::default();
    let new = |ram| Tested::<16>::new(area(ram), device.map(1));
    assert_eq!(new(&small).err(), Some(ConfigError::TooSmall { needed: 64 }));
    let mut fifo = new(&ram).unwrap();
    assert_eq!(recv(&mut fifo), Err(Error::NotConnected));
    assert_eq!((fifo.ring(), device.accesses()), (Err(Error::NotConnected), (0, 0)));

    fifo.start().unwrap();
    assert_eq!((recv(&mut fifo), device.get(BLOCK.run)), (Err(Error::WouldBlock), 1));
    drop(fifo);
    assert_eq!(device.get(BLOCK.run), 0);
}

#[test]
fn packets_and_headers_wrap_at_every_offset() {
    fn laps<const UNIT: usize>() {
        // With a prime number of units, packets of any one length start at each in turn.
        let ram = Ram::new(13 * UNIT);
        let device = Device::default();
        let mut fifo = started::<UNIT>(&ram, &device);
        for len in (HEADER..=MAX).flat_map(|len| [len; 13]) {
            let sent = deliver(&ram, &device, len, UNIT);
            let packet = fifo.recv_packet().unwrap();
            assert_eq!(packet.is_empty(), len == HEADER);
            for offset in 0..=packet.len() {
                let mut rest = vec![0; packet.len() - offset];
                packet.read(offset, &mut rest).unwrap();
                assert_eq!(rest, sent[HEADER + offset..]);
            }
            packet.leave();
            assert_eq!((recv(&mut fifo), fifo.ring()), (Ok(sent), Ok(())));
        }
    }
    laps::<4>();
    laps::<12>();
}

#[test]
fn a_packet_gives_nothing_but_its_payload() {
    let ram = Ram::new(SIZE);
    let device = Device::default();
    let mut fifo: Tested<'_> = started(&ram, &device);
    deliver(&ram, &device, HEADER + 3, 4);
    let packet = fifo.recv_packet().unwrap();
    ram.poke(0, MAX as u32);
    assert_eq!((packet.len(), packet.header().packet_len()), (3, HEADER + 3));
    for (offset, len) in [(0, 4), (3, 1), (4, 0), (usize::MAX, 1)] {
        assert_eq!(packet.read(offset, &mut vec![0; len]), Err(Error::OutOfRange));
    }
}

#[test]
fn a_batch_costs_one_read_and_one_write() {
    let ram = Ram::new(SIZE);
    let device = Device::default();
    let mut fifo: Tested<'_> = started(&ram, &device);
    for sent in [10, 21, 24].map(|len| deliver(&ram, &device, len, 4)) {
        assert_eq!(recv(&mut fifo), Ok(sent));
    }
    assert_eq!(device.accesses(), (1, 0));
    assert_eq!((fifo.ring(), fifo.ring(), device.accesses()), (Ok(()), Ok(()), (0, 1)));
    assert_eq!(device.get(BLOCK.doorbell), 60);
}

#[test]
fn a_false_length_or_tail_is_an_error_until_a_restart() {
    let ram = Ram::new(SIZE);
    let device = Device::default();
    let mut fifo: Tested<'_> = started(&ram, &device);
    // The head is at 12, and the device has not been given back the room before it.
    let lengths = [(0, 24), (HEADER - 1, 24), (MAX + 1, 60), (255, 60), (13, 24), (HEADER, 16)];
    let tails = [SIZE as u32, 65_535, u32::MAX, 26, 8, 0];
    let lengths = lengths.map(|(len, tail)| (len, tail, Violation::Length));
    let tails = tails.map(|tail| (HEADER, tail, Violation::Cursor));
    for (len, tail, violation) in lengths.into_iter().chain(tails) {
        let sent = deliver(&ram, &device, 12, 4);
        assert_eq!(recv(&mut fifo), Ok(sent));
        ram.poke(12, len as u32);
        device.set(BLOCK.cursor, tail);
        device.accesses();
        assert_eq!(recv(&mut fifo), Err(violation.into()), "{len} bytes, and a tail of {tail}");

        ram.poke(12, 12);
        device.set(BLOCK.cursor, 24);
        assert_eq!([recv(&mut fifo).err(), fifo.ring().err()], [Some(violation.into()); 2]);
        assert_eq!(device.accesses(), (1, 0));
        fifo.start().unwrap();
    }
}
