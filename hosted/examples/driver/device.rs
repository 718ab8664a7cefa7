//! The fake engine. All its state is in its registers.

use lapwing::Refusal;
use lapwing::bat::{Access, ENTRY_SIZE, Table};
use lapwing::fifo::{Descriptor, Header};
use lapwing::port::Window;
use lapwing_hosted::fake::{Behaviour, Bus, View};

use crate::spec::{CONTROL, Fault, Fifo, MAX_BLOCK, REPORTS, REQUESTS, Report, Request, encipher};

pub(crate) struct Engine;

impl Behaviour for Engine {
    fn step(&mut self, bus: Bus<'_>, node: u16) -> bool {
        let node = Node { bus, number: node };
        let has_worked = node.obey()
            || node.serve().unwrap_or_else(|fault| {
                node.registers().set(CONTROL.fault, fault);
                true
            });
        if has_worked {
            node.interrupt();
        }
        has_worked
    }

    fn reset(&mut self, bus: Bus<'_>) {
        for node in
            (0..bus.nodes()).map(|node| Node { bus, number: node }).filter(|node| node.is_running())
        {
            node.registers().set(CONTROL.fault, Fault::RESET);
            node.interrupt();
        }
    }

    /// Claims a tail that is no slot's, or a report that it has not written.
    fn lie(&mut self, bus: Bus<'_>, node: u16, random: u64) {
        let node = Node { bus, number: node };
        if node.is_running() {
            let next = node.registers().get(REPORTS.cursor).wrapping_add(1)
                % node.registers().get(REPORTS.slots).max(1);
            node.registers()
                .set(REPORTS.cursor, if random.is_multiple_of(2) { u32::MAX } else { next });
            node.interrupt();
        }
    }
}

/// The engine's side of one node.
#[derive(Clone, Copy)]
struct Node<'a> {
    bus: Bus<'a>,
    number: u16,
}

impl<'a> Node<'a> {
    /// Starts and stops the FIFOs as asked. Returns whether anything was.
    fn obey(self) -> bool {
        let mut has_obeyed = false;
        for (fifo, clears_fault) in [(REQUESTS, true), (REPORTS, false)] {
            let command = self.registers().get(fifo.command);
            if command == self.registers().get(fifo.phase) {
                continue;
            }
            if command.is_multiple_of(2) {
                self.registers().set(fifo.cursor, 0);
                if clears_fault {
                    self.registers().set(CONTROL.fault, Fault::empty());
                }
            }
            self.registers().set(fifo.phase, command);
            has_obeyed = true;
        }
        has_obeyed
    }

    /// Does one request, if there is one and its report has room.
    fn serve(self) -> Result<bool, Fault> {
        if !self.is_running() {
            return Ok(false);
        }
        let (head, request_slot, next_head) = self.slot(REQUESTS, Request::SIZE)?;
        let (_, report_slot, next_tail) = self.slot(REPORTS, Report::SIZE)?;
        if head == self.registers().get(REQUESTS.doorbell)
            || next_tail == self.registers().get(REPORTS.doorbell)
        {
            return Ok(false);
        }
        let mut bytes = [0; Request::SIZE];
        request_slot.read(0, &mut bytes).or(Err(Fault::UNMAPPED))?;
        let report = self.execute(Request::decode(&bytes))?;
        report_slot.write(0, &report.encode()).or(Err(Fault::UNMAPPED))?;
        self.registers().set(REQUESTS.cursor, next_head);
        self.registers().set(REPORTS.cursor, next_tail);
        Ok(true)
    }

    fn execute(self, request: Request) -> Result<Report, Fault> {
        let mut block = [0; MAX_BLOCK];
        let block = request.len.try_into().ok().and_then(|len| block.get_mut(..len));
        let block = block.ok_or(Fault::INVALID)?;
        self.memory(request.source, block.len())?.read(0, block).or(Err(Fault::UNMAPPED))?;
        let checksum = encipher(block, request.secret);

        let table = self.registers().address([CONTROL.table_low, CONTROL.table_high]);
        let size = (self.registers().get(CONTROL.entries) as usize).saturating_mul(ENTRY_SIZE);
        let target = Table::new(self.memory(table, size)?).get(request.to.key).and_then(|entry| {
            let offset = entry.check(request.to.address, request.len, Access::WRITE)?;
            Ok(entry.device.ok_or(Refusal::Key)? + offset)
        });
        if let Ok(address) = target {
            self.memory(address, block.len())?.write(0, block).or(Err(Fault::UNMAPPED))?;
        }
        Ok(Report {
            number: request.number,
            status: Refusal::encode(target.map(drop)).into(),
            checksum,
        })
    }

    /// The engine's cursor in `fifo`, the slot there, and the cursor after it.
    fn slot(self, fifo: Fifo, size: usize) -> Result<(u32, View<'a>, u32), Fault> {
        let cursor = self.registers().get(fifo.cursor);
        let slots = self.registers().get(fifo.slots);
        if cursor >= slots {
            return Err(Fault::INVALID);
        }
        let start = self.registers().address([fifo.start_low, fifo.start_high]);
        let slot = self.memory(start.saturating_add(u64::from(cursor) * size as u64), size)?;
        Ok((cursor, slot, (cursor + 1) % slots))
    }

    fn is_running(self) -> bool {
        [REQUESTS, REPORTS].iter().all(|fifo| self.registers().get(fifo.phase) % 2 == 1)
            && self.registers().get(CONTROL.fault).is_empty()
    }

    fn memory(self, address: u64, len: usize) -> Result<View<'a>, Fault> {
        self.bus.memory(self.number, address, len).or(Err(Fault::UNMAPPED))
    }

    fn interrupt(self) {
        self.bus.interrupt(self.number, CONTROL.interrupt.offset());
    }

    fn registers(self) -> View<'a> {
        self.bus.registers(self.number)
    }
}
