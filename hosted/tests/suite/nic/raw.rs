//! A node that posts descriptors itself.

use lapwing::Error;
use lapwing::arbiter::Bounded;
use lapwing::bat::{Access, ENTRY_SIZE, Entry, Key, Mirror, Table};
use lapwing::fifo::{Injection, Reception};
use lapwing::link::nic::registers::{Context, Fault, Fifo, FifoMap};
use lapwing::link::nic::{Address, ByteCounter, Descriptor, Header, Platform, Work};
use lapwing::port::{Area, Dma, Window};
use lapwing_hosted::fake::{Device, FakeNic, NicPort};

use super::nic;
use crate::dma::dma_buffer;

/// The bytes of the reception FIFO, which has room for three of the longest packets.
pub(super) const RECEPTION: usize = 2048;
const SLOTS: usize = 8;
const KEYS: u16 = 4;

pub(super) struct Raw {
    pub(super) port: NicPort,
    pub(super) address: Address,
    /// The two of its transmit context, with their registers and their memory.
    pub(super) injection: [Injection<Descriptor, FifoMap<NicPort>, Bounded<(), SLOTS>>; 2],
    pub(super) registers: [Fifo; 2],
    pub(super) slots: [Area; 2],
    pub(super) reception: Reception<Header, FifoMap<NicPort>>,
    pub(super) reception_registers: Fifo,
    pub(super) table: Table<Area>,
    /// What is left of its DMA memory.
    memory: Area,
}

/// A NIC that is stepped by hand, and its nodes.
pub(super) fn fabric<const N: usize>() -> (Device<FakeNic>, [Raw; N]) {
    let device = nic(N as u16);
    let nodes =
        std::array::from_fn(|node| Raw::new(NicPort::new(device.board(), node as u16).unwrap()));
    (device, nodes)
}

pub(super) fn settle(device: &mut Device<FakeNic>) {
    assert!((0..10_000).any(|_| !device.step()), "the device is never idle");
}

pub(super) fn contents(area: &Area) -> Vec<u8> {
    let mut bytes = vec![0; area.size()];
    area.read(0, &mut bytes).unwrap();
    bytes
}

pub(super) fn result(counter: &Area) -> Result<u64, Error> {
    ByteCounter(0).result(counter)
}

impl Raw {
    pub(super) fn new(port: NicPort) -> Self {
        let mut memory = Area::new(dma_buffer(&port, 2 << 20).leak(), &port).unwrap();
        let mut take = |size| memory.take_front(size).unwrap();
        let budget = port.budget();
        let transmit = budget.open_transmit().unwrap();
        let receive = budget.open_receive(0).unwrap();
        let map = |fifo| FifoMap::new(port.clone(), fifo, receive.reception());

        let reception_registers =
            Fifo::reception(budget.geometry().injection(), receive.reception());
        let context = Context::of(reception_registers);
        let table = take(usize::from(KEYS) * ENTRY_SIZE);
        context.table_low.write(&port, table.address() as u32).unwrap();
        context.table_high.write(&port, (table.address() >> 32) as u32).unwrap();
        context.entries.write(&port, KEYS.into()).unwrap();
        let mut reception = Reception::new(take(RECEPTION), map(reception_registers)).unwrap();
        reception.start().unwrap();

        let registers = transmit.injection().map(Fifo::injection);
        let slots = [(); 2].map(|()| take(SLOTS * 64));
        let injection = [0, 1].map(|at| {
            let mut fifo =
                Injection::new(slots[at].clone(), map(registers[at]), Bounded::new()).unwrap();
            fifo.start().unwrap();
            fifo
        });
        let address = receive.address();
        let table = Table::new(table);
        Self {
            port,
            address,
            injection,
            registers,
            slots,
            reception,
            reception_registers,
            table,
            memory,
        }
    }

    /// DMA memory that starts with `bytes`, in whole words of 8.
    pub(super) fn area(&mut self, bytes: &[u8]) -> Area {
        let area = self.memory.take_front(bytes.len().next_multiple_of(8)).unwrap();
        area.write(0, bytes).unwrap();
        area
    }

    /// The address that a buffer had.
    pub(super) fn freed(&self) -> u64 {
        self.port.address_of(&dma_buffer(&self.port, 4096)).unwrap()
    }

    /// Starts the first injection FIFO and the reception FIFO again, empty.
    pub(super) fn restart(&mut self) {
        self.injection[0].stop().unwrap();
        while self.injection[0].recover().is_some() {}
        self.injection[0].start().and(self.reception.start()).unwrap();
    }

    pub(super) fn register(&mut self, index: u16, area: &Area, access: Access) -> Key {
        let key = Key::fixed(index);
        let entry = Entry::new(0, Some(area.address()), area.size() as u64, access);
        self.table.write(key.index(), Some((key, entry))).unwrap();
        key
    }

    pub(super) fn counter(&mut self, len: u32) -> Area {
        let counter = self.area(&[0; ByteCounter::SIZE]);
        ByteCounter(0).start(&counter, len).unwrap();
        counter
    }

    pub(super) fn post_on(&mut self, fifo: usize, descriptor: Descriptor) {
        let fifo = &mut self.injection[fifo];
        while fifo.reclaim().is_ok() {}
        fifo.post(&descriptor, ()).unwrap();
        fifo.ring().unwrap();
    }

    /// Posts work on the first FIFO, and returns its byte counter.
    pub(super) fn post(&mut self, to: Address, work: Work, local: u64, len: usize) -> Area {
        let len = len as u32;
        let counter = self.counter(len);
        self.post_on(0, Descriptor { to, work, local, len, counter: counter.address() });
        counter
    }

    /// Posts a packet on the first FIFO, with the low byte of its length all over the envelope.
    pub(super) fn send(&mut self, to: Address, payload: &[u8]) -> Area {
        let local = self.area(payload).address();
        self.post(to, Work::Send([payload.len() as u8; 24]), local, payload.len())
    }

    /// Takes all the packets that have come.
    pub(super) fn packets(&mut self) -> Vec<(Address, Vec<u8>)> {
        let mut packets = Vec::new();
        loop {
            let packet = match self.reception.recv_packet() {
                Err(Error::WouldBlock) => break,
                packet => packet.unwrap(),
            };
            let mut payload = vec![0; packet.len()];
            packet.read(0, &mut payload).unwrap();
            assert_eq!(packet.header().envelope, [payload.len() as u8; 24]);
            packets.push((packet.header().from, payload));
        }
        self.reception.ring().unwrap();
        packets
    }

    /// Those of the two injection FIFOs, and that of the reception FIFO.
    pub(super) fn faults(&self) -> [Fault; 3] {
        let [first, second] = &self.injection;
        [first.map(), second.map(), self.reception.map()].map(|map| map.fault().unwrap())
    }
}
