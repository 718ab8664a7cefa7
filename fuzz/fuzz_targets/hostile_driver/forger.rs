//! A driver that posts what it likes on a FIFO of its own, well formed enough to be carried out.

use arbitrary::Arbitrary;
use lapwing::bat::Update;
use lapwing::bat::{Access, Entry, Mirror, Table};
use lapwing::fifo::{Descriptor as _, RegisterMap};
use lapwing::link::nic::registers::{Fifo, FifoMap};
use lapwing::link::nic::{Address, ByteCounter, Descriptor, Envelope, ONE, Work, ZERO};
use lapwing::port::{Dma, Registers, Window};
use lapwing_fuzz::domain::AccessSpec;
use lapwing_fuzz::nic::{Map, NODES, Rig, Trio};
use lapwing_hosted::fake::{Board, DmaBuffer};

const FIFO: Fifo = Fifo::injection(7);
const SLOTS: u32 = 256;
/// More than the device moves in one turn.
const SCRATCH: usize = 300 << 10;

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Forgery {
    Send(Post, Envelope, u8),
    Put(Post),
    Get(Post),
    Atomic(Post, u8),
    /// Points the key of one of its own regions elsewhere.
    Entry {
        region: u8,
        device: Place,
        len: Len,
        access: u8,
    },
    Register {
        word: u16,
        value: u32,
        shift: u8,
    },
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Post {
    node: u8,
    aim: AccessSpec,
    local: Place,
    len: Len,
    counter: Place,
    /// A few of its values spoil the address or the count.
    flaw: u8,
}

/// An address for the device.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Place(u8, u16);

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Len(u8, u16);

impl Len {
    fn get(self) -> u32 {
        match (self.0 % 16, u32::from(self.1)) {
            (0..4, len) => len % 9,
            (4..12, len) => len % 600,
            (12 | 13, len) => 1000 + len % 200,
            (14, len) => (256 << 10) + len % 4096,
            (_, len) => !len,
        }
    }
}

pub struct Forger<'a> {
    rig: &'a Rig,
    map: Map,
    /// The FIFO, and then room for anything.
    memory: DmaBuffer,
}

impl<'a> Forger<'a> {
    pub fn new(rig: &'a Rig, map: Map) -> Self {
        Self { rig, map, memory: lapwing_fuzz::dma_buffer(&rig.ports[0], SCRATCH) }
    }

    fn start(&self) -> u64 {
        self.rig.ports[0].address_of(&self.memory).unwrap()
    }

    fn address(&self, Place(kind, offset): Place) -> u64 {
        let start = self.start();
        let offset = u64::from(offset);
        match kind % 32 {
            0 => 0,
            1 => ZERO,
            2 => ONE,
            3 => !offset,
            4 => Board::MEMORY_ADDRESS + offset,
            // Just past its own memory lie the registers and the memory of the next node.
            5 => Board::MEMORY_ADDRESS + self.rig.board.memory() as u64 + offset - 64,
            6 => start + SCRATCH as u64 - offset % 1024,
            7 => start + offset,
            _ => start + u64::from(SLOTS) * 64 + offset / 64 * 16,
        }
    }

    pub fn forge(&mut self, forgery: Forgery, trio: &Trio) {
        let remote =
            |post: Post| post.aim.remote(&trio.victims[usize::from(post.node) % NODES].keys());
        match forgery {
            Forgery::Send(post, envelope, times) => {
                let times = times.saturating_sub(200).max(1);
                (0..times)
                    .for_each(|_| self.post(post, Work::Send(envelope), post.len.get() % 520));
            }
            Forgery::Put(post) => self.post(post, Work::Put(remote(post)), post.len.get()),
            Forgery::Get(post) => self.post(post, Work::Get(remote(post)), post.len.get()),
            Forgery::Atomic(post, kind) => {
                let updates = [Update::Add, Update::FetchAdd, Update::Swap, Update::CompareSwap(0)];
                let work = Work::Atomic(remote(post), updates[usize::from(kind % 4)]);
                self.post(post, work, 4 << (kind / 4 % 2));
            }
            Forgery::Entry { region, device, len, access } => {
                let Some(key) = trio.victims[0].keys().into_iter().cycle().nth(region.into())
                else {
                    return;
                };
                let access = Access::from_bits_truncate(access.into());
                let entry = Entry::new(0, Some(self.address(device)), len.get().into(), access);
                let start = Board::MEMORY_ADDRESS + self.map.table as u64;
                let table = self.rig.board.bus().memory(0, start, self.map.writes - self.map.table);
                Table::new(table.unwrap()).write(key.index(), Some((key, entry))).unwrap();
            }
            Forgery::Register { word, value, shift } => {
                let offset = 4 * usize::from(word) % Board::REGISTERS;
                self.rig.ports[0].store_release(offset, value >> (shift % 32)).unwrap();
            }
        }
    }

    fn post(&mut self, post: Post, work: Work, len: u32) {
        let rig = self.rig;
        let start = self.start();
        if rig.get(0, FIFO.run) != 1 || !rig.get(0, FIFO.fault).is_empty() {
            let mut map = FifoMap::new(&rig.ports[0], FIFO, u16::from(post.flaw / 250));
            map.start(start, start + u64::from(SLOTS) * 64).unwrap();
        }
        let to = rig.address(usize::from(post.node) % NODES);
        let counter = self.address(post.counter);
        let (flip, remaining) = match post.flaw {
            bit @ 1..8 => (1 << (bit * bit % 32), len),
            8..12 => (0, len / 2),
            12 => (0, len.wrapping_add(1)),
            _ => (0, len),
        };
        if let Ok(view) = rig.board.bus().memory(0, counter, ByteCounter::SIZE) {
            _ = ByteCounter(0).start(&view, remaining);
        }
        let to = Address::from_bits(to.to_bits() ^ flip);
        let local = self.address(post.local);
        let slot = rig.get(0, FIFO.doorbell) / 64 % SLOTS;
        let view = rig.board.bus().memory(0, start + u64::from(slot) * 64, 64).unwrap();
        view.write(0, Descriptor { to, work, local, len, counter }.encode().as_ref()).unwrap();
        FIFO.doorbell.write(&rig.ports[0], (slot + 1) % SLOTS * 64).unwrap();
    }
}
