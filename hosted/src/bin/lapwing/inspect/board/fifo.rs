//! A FIFO of a node, and what waits in it.

use lapwing::bat::Remote;
use lapwing::fifo::{Descriptor as _, Header as _};
use lapwing::link::nic::registers::{self, Fault};
use lapwing::link::nic::{Address, Descriptor, Geometry, Header, MAX_PAYLOAD, Work};
use lapwing::port::{OutOfRange, Window};

use super::{CUT_OFF, DAMAGED, Reader, Trouble, spend};

/// How much of each payload is shown.
const PREVIEW: usize = 16;

pub(super) struct Fifo {
    pub(super) number: u16,
    pub(super) is_running: bool,
    fault: Fault,
    pub(super) start: u64,
    pub(super) end: u64,
    /// The offsets of the first byte that waits, and of the one after the last.
    pub(super) head: u32,
    pub(super) tail: u32,
    pub(super) items: Vec<Item>,
    /// The bytes that wait behind those.
    pub(super) unlisted: u64,
    pub(super) trouble: Option<Trouble>,
}

/// A descriptor or a packet.
pub(super) struct Item {
    pub(super) offset: u64,
    pub(super) kind: &'static str,
    pub(super) len: u32,
    /// Where a descriptor goes or a packet came from, with the node and context if there are such.
    pub(super) peer: (Address, Option<(u32, u16)>),
    pub(super) local: Option<u64>,
    pub(super) remote: Option<Remote>,
    /// The envelope and the start of the payload of a send or packet, in hexadecimal.
    pub(super) envelope: Option<String>,
    pub(super) start: Option<String>,
}

impl Fifo {
    /// The names of its fault flags, and any other bits as a number.
    pub(super) fn faults(&self) -> Vec<String> {
        let unknown = self.fault.difference(Fault::all()).bits();
        let names = self.fault.iter_names().map(|(name, _)| name.to_lowercase());
        names.chain((unknown != 0).then(|| format!("{unknown:#x}"))).collect()
    }
}

impl Reader<'_> {
    pub(super) fn injection(
        &mut self,
        number: u16,
        geometry: &Geometry,
    ) -> Result<Option<Fifo>, OutOfRange> {
        let registers = registers::Fifo::injection(number);
        let Some(mut fifo) = self.fifo(number, registers)? else { return Ok(None) };
        let walk = self.walk(&mut fifo, Descriptor::SIZE, |reader, fifo, offset| {
            let descriptor = Descriptor::decode(&reader.bytes(fifo.start, offset)?);
            let Descriptor { to, work, local, len, .. } = descriptor.ok_or(DAMAGED)?;
            let (kind, remote, envelope) = match work {
                Work::Send(envelope) => ("send", None, Some(hex(&envelope))),
                Work::Put(remote) => ("put", Some(remote), None),
                Work::Get(remote) => ("get", Some(remote), None),
                Work::Atomic(remote, _) => ("atomic", Some(remote), None),
                _ => ("unknown", None, None),
            };
            let start = envelope.as_ref().and_then(|_| reader.preview(local, 0, len).ok());
            let (peer, local) = ((to, geometry.locate(to).ok()), Some(local));
            Ok((Item { offset, kind, len, peer, local, remote, envelope, start }, Descriptor::SIZE))
        });
        Ok(Some(Fifo { trouble: walk.err(), ..fifo }))
    }

    pub(super) fn reception(
        &mut self,
        number: u16,
        geometry: &Geometry,
    ) -> Result<Option<Fifo>, OutOfRange> {
        let registers = registers::Fifo::reception(geometry.injection(), number);
        let Some(mut fifo) = self.fifo(number, registers)? else { return Ok(None) };
        // Here it is the device that adds, and the driver that takes.
        (fifo.head, fifo.tail) = (fifo.tail, fifo.head);
        let walk = self.walk(&mut fifo, Header::UNIT, |reader, fifo, offset| {
            let header = Header::decode(&reader.bytes::<{ Header::SIZE }>(fifo.start, offset)?);
            let Header { from, len, envelope } = header;
            if len as usize > MAX_PAYLOAD {
                return Err(DAMAGED);
            }
            let payload = (offset + Header::SIZE as u64) % (fifo.end - fifo.start);
            let item = Item {
                offset,
                kind: "packet",
                len,
                peer: (from, geometry.locate(from).ok()),
                local: None,
                remote: None,
                envelope: Some(hex(&envelope)),
                start: reader.preview(fifo.start, payload, len).ok(),
            };
            Ok((item, header.packet_len().next_multiple_of(Header::UNIT)))
        });
        Ok(Some(Fifo { trouble: walk.err(), ..fifo }))
    }

    /// The registers of a FIFO that runs or has faulted.
    fn fifo(&self, number: u16, at: registers::Fifo) -> Result<Option<Fifo>, OutOfRange> {
        let fifo = Fifo {
            number,
            is_running: at.run.read(self)? == 1,
            fault: at.fault.read(self)?,
            start: self.address([at.start_low, at.start_high])?,
            end: self.address([at.end_low, at.end_high])?,
            head: at.cursor.read(self)?,
            tail: at.doorbell.read(self)?,
            items: Vec::new(),
            unlisted: 0,
            trouble: None,
        };
        Ok((fifo.is_running || !fifo.fault.is_empty()).then_some(fifo))
    }

    /// Lists what waits. `decode` returns the item at an offset, and the bytes that it takes.
    fn walk(
        &mut self,
        fifo: &mut Fifo,
        unit: usize,
        decode: impl Fn(&Self, &Fifo, u64) -> Result<(Item, usize), Trouble>,
    ) -> Result<(), Trouble> {
        let size = fifo.end.saturating_sub(fifo.start);
        let [mut at, tail] = [fifo.head, fifo.tail].map(u64::from);
        let is_aligned = [size, at, tail].iter().all(|offset| offset.is_multiple_of(unit as u64));
        if !is_aligned || at.max(tail) >= size || size > u32::MAX.into() {
            return Err(DAMAGED);
        }
        fifo.unlisted = (tail + size - at) % size;
        while fifo.unlisted > 0 && fifo.items.len() < self.frames {
            spend(&mut self.items)?;
            let (item, span) = decode(self, fifo, at)?;
            fifo.unlisted = fifo.unlisted.checked_sub(span as u64).ok_or(DAMAGED)?;
            fifo.items.push(item);
            at = (at + span as u64) % size;
        }
        Ok(())
    }

    fn bytes<const N: usize>(&self, base: u64, offset: u64) -> Result<[u8; N], Trouble> {
        let mut bytes = [0; N];
        self.memory(base, offset, N)?.read(0, &mut bytes).map(|()| bytes).or(Err(CUT_OFF))
    }

    fn preview(&self, base: u64, offset: u64, len: u32) -> Result<String, Trouble> {
        let mut bytes = vec![0; PREVIEW.min(len as usize)];
        self.memory(base, offset, bytes.len())?.read(0, &mut bytes).or(Err(CUT_OFF))?;
        Ok(hex(&bytes))
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
