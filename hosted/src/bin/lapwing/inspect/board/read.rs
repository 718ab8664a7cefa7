//! Reading a board into a report.
//!
//! Any register may hold anything, and may change between two reads. Nothing is written, and the
//! work is bounded whatever the board holds.

use lapwing::bat::{ENTRY_SIZE, Table};
use lapwing::fifo::{Descriptor as _, Header as _};
use lapwing::link::nic::registers::{self, Context, IDENTITY};
use lapwing::link::nic::{Address, Descriptor, Geometry, Header, MAX_PAYLOAD, Work};
use lapwing::port::{OutOfRange, ReadWrite, Registers, Window};
use lapwing_hosted::fake::{Board, Bus, View};

use super::model::{Bat, Fifo, Identity, Item, Location, Node, ReadError, ReceiveContext, Report};

/// The most BAT slots that a report reads.
const MAX_SLOTS: usize = 1 << 22;
/// The most descriptors, packets and BAT entries that a report lists.
const MAX_ITEMS: usize = 1 << 16;
/// How many bytes of each payload are shown.
const PREVIEW: usize = 16;

const UNMAPPED: ReadError = "not mapped";
const CUT_OFF: ReadError = "cut off";
const DAMAGED: ReadError = "damaged, or changing";
const TOO_LONG: ReadError = "the report is too long";

impl Report {
    /// Reads `board`, and lists up to `frames` descriptors or packets of each FIFO.
    pub(crate) fn new(board: &Board, frames: usize) -> Self {
        let mut reader = Reader {
            bus: board.bus(),
            node: 0,
            frames,
            slots_left: MAX_SLOTS,
            items_left: MAX_ITEMS,
        };
        let mut report = Self { memory: board.memory(), identity: None, nodes: Vec::new() };
        for node in 0..board.nodes() {
            reader.node = node;
            report.identity = report.identity.or_else(|| reader.identity().ok());
            report.nodes.push(reader.node());
        }
        report
    }
}

/// Reads one node after another, within limits that they share.
struct Reader<'a> {
    bus: Bus<'a>,
    node: u16,
    frames: usize,
    slots_left: usize,
    items_left: usize,
}

impl<'a> Reader<'a> {
    fn identity(&self) -> Result<Identity, ReadError> {
        let bits = IDENTITY.shape.read(self).or(Err(CUT_OFF))?;
        let (geometry, _) = Geometry::read(self).or(Err("no NIC"))?;
        Ok(Identity { shape: [0, 5, 10, 15, 20].map(|shift| bits >> shift & 31), geometry })
    }

    fn node(&mut self) -> Result<Node, ReadError> {
        let geometry = self.identity()?.geometry;
        let injection = geometry.injection();
        let reception = geometry.reception();
        let end = registers::Fifo::reception(injection, reception.count).start_low.offset();
        if end > Board::REGISTERS {
            return Err(DAMAGED);
        }
        let mut node = Node { injection: Vec::new(), contexts: Vec::new() };
        for number in 0..injection.count {
            node.injection.extend(self.injection(number, &geometry).or(Err(CUT_OFF))?);
        }
        for number in 0..reception.count {
            node.contexts.extend(self.context(number, &geometry).or(Err(CUT_OFF))?);
        }
        Ok(node)
    }

    fn injection(&mut self, number: u16, geometry: &Geometry) -> Result<Option<Fifo>, OutOfRange> {
        let at = registers::Fifo::injection(number);
        let Some(mut fifo) = self.fifo_registers(number, at)? else { return Ok(None) };
        let listed = self.list(&mut fifo, Descriptor::SIZE, |reader, fifo, offset| {
            Ok((reader.descriptor(fifo, offset, geometry)?, Descriptor::SIZE))
        });
        fifo.error = listed.err();
        Ok(Some(fifo))
    }

    fn context(
        &mut self,
        number: u16,
        geometry: &Geometry,
    ) -> Result<Option<ReceiveContext>, OutOfRange> {
        let at = registers::Fifo::reception(geometry.injection(), number);
        let Some(mut fifo) = self.fifo_registers(number, at)? else { return Ok(None) };
        // Here it is the device that adds, and the driver that takes.
        std::mem::swap(&mut fifo.head, &mut fifo.tail);
        let listed = self.list(&mut fifo, Header::UNIT, |reader, fifo, offset| {
            reader.packet(fifo, offset, geometry)
        });
        fifo.error = listed.err();
        Ok(Some(ReceiveContext { reception: fifo, bat: self.bat(Context::of(at))? }))
    }

    /// Reads the registers of a FIFO. Returns `None` unless it runs or has faulted.
    fn fifo_registers(&self, number: u16, at: registers::Fifo) -> Result<Option<Fifo>, OutOfRange> {
        let fifo = Fifo {
            number,
            is_running: at.run.read(self)? == 1,
            fault: at.fault.read(self)?,
            start: self.address(at.start_low, at.start_high)?,
            end: self.address(at.end_low, at.end_high)?,
            head: at.cursor.read(self)?,
            tail: at.doorbell.read(self)?,
            items: Vec::new(),
            unlisted: 0,
            error: None,
        };
        Ok((fifo.is_running || !fifo.fault.is_empty()).then_some(fifo))
    }

    /// Lists what waits in `fifo`. `decode` returns the item at an offset, and its size in the FIFO.
    fn list(
        &mut self,
        fifo: &mut Fifo,
        unit: usize,
        decode: impl Fn(&Self, &Fifo, u64) -> Result<(Item, usize), ReadError>,
    ) -> Result<(), ReadError> {
        let size = fifo.end.saturating_sub(fifo.start);
        let mut at = u64::from(fifo.head);
        let tail = u64::from(fifo.tail);
        let is_aligned = [size, at, tail].iter().all(|offset| offset.is_multiple_of(unit as u64));
        if !is_aligned || at.max(tail) >= size || size > u32::MAX.into() {
            return Err(DAMAGED);
        }
        fifo.unlisted = (tail + size - at) % size;
        while fifo.unlisted > 0 && fifo.items.len() < self.frames {
            count_down(&mut self.items_left)?;
            let (item, span) = decode(self, fifo, at)?;
            fifo.unlisted = fifo.unlisted.checked_sub(span as u64).ok_or(DAMAGED)?;
            fifo.items.push(item);
            at = (at + span as u64) % size;
        }
        Ok(())
    }

    fn descriptor(&self, fifo: &Fifo, offset: u64, geometry: &Geometry) -> Result<Item, ReadError> {
        let Descriptor { to, work, local, len, .. } =
            Descriptor::decode(&self.bytes(fifo.start, offset)?).ok_or(DAMAGED)?;
        let (kind, remote, envelope) = match work {
            Work::Send(envelope) => ("send", None, Some(hex(&envelope))),
            Work::Put(remote) => ("put", Some(remote), None),
            Work::Get(remote) => ("get", Some(remote), None),
            Work::Atomic(remote, _) => ("atomic", Some(remote), None),
            _ => ("unknown", None, None),
        };
        Ok(Item {
            offset,
            kind,
            len,
            peer: to,
            location: locate(geometry, to),
            local: Some(local),
            remote,
            preview: envelope.as_ref().and_then(|_| self.preview(local, 0, len).ok()),
            envelope,
        })
    }

    /// Returns the packet at `offset`, and its size in the FIFO.
    fn packet(
        &self,
        fifo: &Fifo,
        offset: u64,
        geometry: &Geometry,
    ) -> Result<(Item, usize), ReadError> {
        let header = Header::decode(&self.bytes::<{ Header::SIZE }>(fifo.start, offset)?);
        let Header { from, len, envelope } = header;
        if len as usize > MAX_PAYLOAD {
            return Err(DAMAGED);
        }
        let payload = (offset + Header::SIZE as u64) % (fifo.end - fifo.start);
        let item = Item {
            offset,
            kind: "packet",
            len,
            peer: from,
            location: locate(geometry, from),
            local: None,
            remote: None,
            envelope: Some(hex(&envelope)),
            preview: self.preview(fifo.start, payload, len).ok(),
        };
        Ok((item, header.packet_len().next_multiple_of(Header::UNIT)))
    }

    fn bat(&mut self, context: Context) -> Result<Bat, OutOfRange> {
        let mut bat = Bat {
            address: self.address(context.table_low, context.table_high)?,
            slots: context.entries.read(self)?,
            entries: Vec::new(),
            error: None,
        };
        bat.error = self.list_entries(&mut bat).err();
        Ok(bat)
    }

    fn list_entries(&mut self, bat: &mut Bat) -> Result<(), ReadError> {
        for index in 0..u64::from(bat.slots) {
            count_down(&mut self.slots_left)?;
            let slot = self.memory(bat.address, index * ENTRY_SIZE as u64, ENTRY_SIZE)?;
            match Table::new(slot).read(0) {
                Ok(Some(entry)) => {
                    count_down(&mut self.items_left)?;
                    bat.entries.push(entry);
                }
                Ok(None) => {}
                Err(lapwing::Error::WouldBlock) => return Err(DAMAGED),
                Err(_) if !bat.address.is_multiple_of(4) => return Err(DAMAGED),
                Err(_) => return Err(CUT_OFF),
            }
        }
        Ok(())
    }

    fn address(&self, low: ReadWrite, high: ReadWrite) -> Result<u64, OutOfRange> {
        Ok(u64::from(low.read(self)?) | u64::from(high.read(self)?) << 32)
    }

    fn memory(&self, base: u64, offset: u64, len: usize) -> Result<View<'a>, ReadError> {
        self.bus.memory(self.node, base.saturating_add(offset), len).or(Err(UNMAPPED))
    }

    fn bytes<const N: usize>(&self, base: u64, offset: u64) -> Result<[u8; N], ReadError> {
        let mut bytes = [0; N];
        self.memory(base, offset, N)?.read(0, &mut bytes).or(Err(CUT_OFF))?;
        Ok(bytes)
    }

    fn preview(&self, base: u64, offset: u64, len: u32) -> Result<String, ReadError> {
        let mut bytes = vec![0; PREVIEW.min(len as usize)];
        self.memory(base, offset, bytes.len())?.read(0, &mut bytes).or(Err(CUT_OFF))?;
        Ok(hex(&bytes))
    }
}

impl Registers for Reader<'_> {
    fn load_acquire(&self, offset: usize) -> Result<u32, OutOfRange> {
        self.bus.registers(self.node).load_acquire(offset)
    }

    fn store_release(&self, _: usize, _: u32) -> Result<(), OutOfRange> {
        Err(OutOfRange)
    }

    fn fence(&self) {}
}

/// Takes one from a limit of the report, or fails if that is used up.
fn count_down(left: &mut usize) -> Result<(), ReadError> {
    *left = left.checked_sub(1).ok_or(TOO_LONG)?;
    Ok(())
}

fn locate(geometry: &Geometry, address: Address) -> Option<Location> {
    let (node, context) = geometry.locate(address).ok()?;
    Some(Location { node, context })
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
