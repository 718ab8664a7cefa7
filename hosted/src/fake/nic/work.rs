//! What the fake NIC does for one descriptor.
//!
//! Whatever is wrong on the node that posted it is a [`Fault`] of that FIFO. Whatever is wrong at
//! the target is a [`Refusal`], which goes in the byte counter.

use lapwing::Refusal;
use lapwing::bat::{Access, Atomic, ENTRY_SIZE, Remote, Table};
use lapwing::fifo::Header as _;
use lapwing::link::nic::registers::{Context, Events, Fault, Fifo};
use lapwing::link::nic::{ByteCounter, Descriptor, Header, MAX_PAYLOAD, ONE, Work, ZERO};
use lapwing::port::Window;

use super::queue::Queue;
use super::{FakeNic, INJECTION, Node, Place, RECEPTION, geometry};
use crate::fake::{Bus, View};

const COUNTER: ByteCounter = ByteCounter(0);

/// The constant that a descriptor's local bytes are, if they are one.
fn constant(descriptor: &Descriptor) -> Option<[u8; 8]> {
    let value: u64 = [(ZERO, 0), (ONE, 1)].into_iter().find(|cell| cell.0 == descriptor.local)?.1;
    (descriptor.len <= 8).then_some(value.to_le_bytes())
}

/// Copies a descriptor's local bytes, which fit, to `buffer`.
fn read_local<'b>(
    node: Node<'_>,
    descriptor: &Descriptor,
    buffer: &'b mut [u8],
) -> Result<&'b [u8], Fault> {
    let bytes = &mut buffer[..descriptor.len as usize];
    if let Some(constant) = constant(descriptor) {
        bytes.copy_from_slice(&constant[..bytes.len()]);
    } else {
        local(node, descriptor.local, bytes.len())?.read(0, bytes).or(Err(Fault::UNMAPPED))?;
    }
    Ok(bytes)
}

fn local(node: Node<'_>, address: u64, len: usize) -> Result<View<'_>, Fault> {
    node.bus.memory(node.number, address, len).or(Err(Fault::UNMAPPED))
}

/// The node and the FIFO of a receive context that is open.
fn open(bus: Bus<'_>, (number, fifo): Place) -> Result<(Node<'_>, Fifo), Refusal> {
    let (node, registers) = (Node::new(bus, number), Fifo::reception(INJECTION, fifo));
    let is_open = fifo < RECEPTION.count && node.is_running(registers);
    is_open.then_some((node, registers)).ok_or(Refusal::Key)
}

/// Checks `len` bytes against the BAT of a context, and returns the device's address for them.
fn resolve(
    bus: Bus<'_>,
    to: Place,
    remote: Remote,
    len: usize,
    rights: Access,
) -> Result<u64, Refusal> {
    let ((node, fifo), index) = (open(bus, to)?, remote.key.index());
    let context = Context::of(fifo);
    let table = node.address([context.table_low, context.table_high]);
    let slot = table.checked_add((index * ENTRY_SIZE) as u64);
    let slot = slot.filter(|_| index < node.get(context.entries) as usize);
    let found =
        slot.and_then(|at| Table::new(bus.memory(to.0, at, ENTRY_SIZE).ok()?).read(0).ok()?);
    let (_, entry) = found.filter(|&(key, _)| key == remote.key).ok_or(Refusal::Key)?;
    Ok(entry.device.ok_or(Refusal::Key)? + entry.check(remote.address, len as u64, rights)?)
}

impl FakeNic {
    /// Works on a descriptor of the context `from`, within a `budget` of bytes. Returns whether it
    /// is finished.
    pub(super) fn execute(
        &mut self,
        node: Node<'_>,
        from: Place,
        descriptor: &Descriptor,
        budget: &mut usize,
    ) -> Result<bool, Fault> {
        let (bus, geometry, len) = (node.bus, geometry(node.bus), descriptor.len as usize);
        let to = geometry.locate(descriptor.to).or(Err(Fault::DESCRIPTOR))?;
        let to = (to.0 as u16, to.1);
        let counter =
            (descriptor.counter != 0).then(|| local(node, descriptor.counter, ByteCounter::SIZE));
        let counter = counter.transpose()?;
        let remaining = counter.map_or(Ok(descriptor.len), |counter| COUNTER.remaining(&counter));
        let remaining = remaining.ok().filter(|&remaining| remaining <= descriptor.len);
        let remaining = remaining.ok_or(Fault::DESCRIPTOR)? as usize;

        let end = match descriptor.work {
            Work::Send(envelope) => {
                let first = geometry.address(from.0.into(), 0);
                let from = first.and_then(|first| geometry.rx_addr(first, from.1));
                let header =
                    Header { from: from.or(Err(Fault::LAYOUT))?, len: len as u32, envelope };
                let mut payload = [0; MAX_PAYLOAD];
                self.deliver(bus, to, &header, read_local(node, descriptor, &mut payload)?)
                    .map(|()| 0)
            }
            Work::Atomic(remote, update) => {
                let mut operand = [0; 8];
                read_local(node, descriptor, &mut operand)?;
                let atomic = Atomic::new(update, u64::from_le_bytes(operand), len);
                let atomic = atomic.ok_or(Fault::DESCRIPTOR)?;
                let word = resolve(bus, to, remote, len, Access::ATOMIC);
                word.and_then(|at| bus.memory(to.0, at, len).or(Err(Refusal::Key))?.apply(atomic))
            }
            Work::Put(_) | Work::Get(_) => {
                // Without a counter there is nowhere to note how far it has come.
                let step = if counter.is_some() { remaining.min(*budget) } else { remaining };
                *budget = budget.saturating_sub(step);
                match (transfer(node, to, descriptor, len - remaining, step)?, counter) {
                    (Ok(()), Some(counter)) if step < remaining => {
                        COUNTER
                            .start(&counter, (remaining - step) as u32)
                            .or(Err(Fault::UNMAPPED))?;
                        return Ok(false);
                    }
                    (outcome, _) => outcome.map(|()| 0),
                }
            }
            _ => return Err(Fault::DESCRIPTOR),
        };
        if let (Work::Put(remote) | Work::Atomic(remote, _), Ok(_)) = (descriptor.work, end) {
            self.count_write(bus, to, remote.key.index());
        }
        counter.map_or(Ok(()), |counter| COUNTER.finish(&counter, end)).or(Err(Fault::UNMAPPED))?;
        Ok(true)
    }

    /// Adds a packet to a reception FIFO. What is wrong with that FIFO is its own fault.
    pub(super) fn deliver(
        &mut self,
        bus: Bus<'_>,
        to: Place,
        header: &Header,
        payload: &[u8],
    ) -> Result<(), Refusal> {
        let (node, fifo) = open(bus, to)?;
        let span = (Header::SIZE + payload.len()).next_multiple_of(Header::UNIT);
        let delivered = Queue::read(node, fifo, Header::UNIT).and_then(|mut queue| {
            if span >= queue.room() {
                return Err(Fault::OVERFLOW);
            }
            queue.write(0, &header.encode())?;
            queue.write(Header::SIZE, payload).map(|()| queue.advance(span))
        });
        self.raise(to, Events::PACKET);
        delivered.map_err(|fault| {
            self.fault(node, fifo, fault);
            Refusal::Key
        })
    }

    fn count_write(&mut self, bus: Bus<'_>, to: Place, index: usize) {
        let Ok((node, fifo)) = open(bus, to) else { return };
        let context = Context::of(fifo);
        let counts = node.address([context.writes_low, context.writes_high]);
        // The count for all comes last, as a driver looks at the others when that has changed.
        for offset in [4 + 4 * index as u64, 0] {
            if let Ok(count) = bus.memory(to.0, counts.saturating_add(offset), 4) {
                _ = count
                    .load_acquire(0)
                    .and_then(|old| count.store_release(0, old.wrapping_add(1)));
            }
        }
        self.raise(to, Events::WRITTEN);
    }
}

/// Moves `step` bytes of a put or get, of which `done` have been moved.
fn transfer(
    node: Node<'_>,
    to: Place,
    descriptor: &Descriptor,
    done: usize,
    step: usize,
) -> Result<Result<(), Refusal>, Fault> {
    let (remote, rights) = match descriptor.work {
        Work::Put(remote) => (remote, Access::WRITE),
        Work::Get(remote) => (remote, Access::READ),
        _ => return Err(Fault::DESCRIPTOR),
    };
    // The first step checks all the pages, so that what is refused has written nothing.
    let (len, bus) = (descriptor.len as usize, node.bus);
    let checked = if done == 0 { len } else { step };
    let theirs = resolve(bus, to, remote, len, rights)
        .and_then(|at| bus.memory(to.0, at + done as u64, checked).or(Err(Refusal::Key)));
    if let (Some(constant), Access::WRITE) = (constant(descriptor), rights) {
        let bytes = &constant[done..done + step];
        return Ok(theirs.and_then(|theirs| theirs.write(0, bytes).or(Err(Refusal::Range))));
    }
    let ours = local(node, descriptor.local.saturating_add(done as u64), checked)?;
    Ok(theirs.and_then(|theirs| {
        let (to, from) = if rights == Access::WRITE { (theirs, ours) } else { (ours, theirs) };
        to.copy_from(&from, step).or(Err(Refusal::Range))
    }))
}
