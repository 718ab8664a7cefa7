//! The driver of a reception FIFO.

use std::iter::once;

use arbitrary::Arbitrary;
use lapwing::fifo::{Header, Reception};
use lapwing::{Error, Violation};

use crate::device::{Act, Device, State, Step};

const HEADER: usize = 6;
const MAX: usize = 34;

#[derive(Arbitrary, Debug)]
pub enum Call {
    Start,
    Stop,
    Ring,
    Recv { offset: u8, len: u8, take: bool },
}

/// Its first word is the length.
struct Raw<const UNIT: usize>([u8; HEADER]);

impl<const UNIT: usize> Header for Raw<UNIT> {
    const SIZE: usize = HEADER;
    const UNIT: usize = UNIT;
    const MAX_PACKET: usize = MAX;

    fn decode(bytes: &[u8]) -> Self {
        Self(bytes.try_into().unwrap())
    }

    fn packet_len(&self) -> usize {
        u32::from_le_bytes(*self.0.first_chunk().unwrap()) as usize
    }
}

pub fn run<const UNIT: usize>(words: u8, honest: u8, steps: Vec<Step<Call>>) {
    let device =
        Device::new(MAX.next_multiple_of(UNIT) + UNIT + 4 * usize::from(words), UNIT, true);
    let mut fifo = Reception::<Raw<UNIT>, _, _>::new(device.area(), &device).unwrap();

    // A fault lasts until a restart, so random steps alone seldom get as far as the wrap.
    let exchange = |_| {
        let recv = Call::Recv { offset: 0, len: 0, take: true };
        [Step::Device(Act::Deliver(HEADER as u8)), Step::Driver(recv), Step::Driver(Call::Ring)]
    };
    let prelude = once(Step::Driver(Call::Start)).chain((0..honest).flat_map(exchange));

    for step in prelude.chain(steps) {
        match step {
            Step::Device(act) => device.act(act),
            Step::Driver(Call::Start) => device.check_stop(State::Running, || fifo.start()),
            Step::Driver(Call::Stop) => device.check_stop(State::Stopped, || fifo.stop()),
            Step::Driver(Call::Ring) => device.check_ring(fifo.ring()),
            Step::Driver(Call::Recv { offset, len, take }) => {
                let result = fifo.recv_packet();
                let expected = next_packet::<UNIT>(&device);
                assert_eq!(result.as_ref().err(), expected.as_ref().err());
                let (Ok(packet), Ok(bytes)) = (result, expected) else { continue };
                let (header, payload) = bytes.split_at(HEADER);
                assert_eq!((&packet.header().0[..], packet.len()), (header, payload.len()));

                for (offset, len) in [(0, payload.len()), (usize::from(offset), usize::from(len))] {
                    let mut part = vec![0; len];
                    let read = packet.read(offset, &mut part).ok();
                    assert_eq!(read.map(|()| &part[..]), payload.get(offset..offset + len));
                }
                if take {
                    device.driver.update(|head| head + bytes.len().next_multiple_of(UNIT));
                } else {
                    packet.leave();
                }
            }
        }
    }
}

/// What the driver should have found, given the tail that it has just believed.
fn next_packet<const UNIT: usize>(device: &Device) -> Result<Vec<u8>, Error> {
    device.check()?;
    let head = device.driver.get();
    let tail = device.believed.get();
    if head == tail {
        assert!(device.is_idle(), "a missed packet");
        return Err(Error::WouldBlock);
    }
    let memory = Vec::from_iter(device.ram.save().into_iter().flat_map(u32::to_ne_bytes));
    let waiting = Vec::from_iter((head..tail).map(|at| memory[at % device.size]));
    let len = waiting.first_chunk().map(|&header| Raw::<UNIT>(header).packet_len());
    let packet = len.filter(|len| (HEADER..=MAX).contains(len)).and_then(|len| waiting.get(..len));
    if packet.is_none() {
        device.state.set(State::Faulted(Violation::Length));
    }
    packet.map(Vec::from).ok_or(Violation::Length.into())
}
