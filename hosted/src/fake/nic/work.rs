//! What the fake NIC does for one descriptor.
//!
//! Whatever is wrong on the node that posted it is a [`Fault`] of that FIFO. Whatever is wrong at
//! the target is a [`Rejection`], which goes in the byte counter. Nothing here keeps any state.

use lapwing::Refusal;
use lapwing::bat::{Access, Atomic, ENTRY_SIZE, Remote, Table};
use lapwing::fifo::Header as _;
use lapwing::link::nic::registers::{Context, Events, Fault};
use lapwing::link::nic::{ByteCounter, Descriptor, Header, MAX_PAYLOAD, ONE, Work, ZERO};
use lapwing::port::Window;

use super::interrupts::Interrupts;
use super::node::{ContextId, Node, geometry};
use super::queue::Queue;
use crate::fake::bus::{Bus, View};

const COUNTER: ByteCounter = ByteCounter(0);

/// Why the target of a descriptor did not take it.
#[derive(Clone, Copy)]
pub(super) enum Rejection {
    Refused(Refusal),
    /// The target context is stopped, or has faulted.
    Stopped,
}

impl From<Refusal> for Rejection {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// Works on a descriptor of the context `from`, within a `budget` of bytes. Returns whether the
/// descriptor is finished.
pub(super) fn execute(
    node: Node<'_>,
    from: ContextId,
    descriptor: &Descriptor,
    budget: &mut usize,
    interrupts: &mut Interrupts,
) -> Result<bool, Fault> {
    let bus = node.bus();
    let geometry = geometry(bus);
    let len = descriptor.len as usize;
    let (target, fifo) = geometry.locate(descriptor.to).or(Err(Fault::DESCRIPTOR))?;
    let to = ContextId { node: target as u16, fifo };
    let counter =
        (descriptor.counter != 0).then(|| local(node, descriptor.counter, ByteCounter::SIZE));
    let counter = counter.transpose()?;
    let remaining = counter.map_or(Ok(descriptor.len), |counter| COUNTER.remaining(&counter));
    let remaining = remaining.ok().filter(|&remaining| remaining <= descriptor.len);
    let remaining = remaining.ok_or(Fault::DESCRIPTOR)? as usize;

    let result = match descriptor.work {
        Work::Send(envelope) => {
            let first = geometry.address(from.node.into(), 0);
            let from = first.and_then(|first| geometry.rx_addr(first, from.fifo));
            let header = Header { from: from.or(Err(Fault::LAYOUT))?, len: len as u32, envelope };
            let mut payload = [0; MAX_PAYLOAD];
            let payload = read_local(node, descriptor, &mut payload)?;
            deliver(bus, to, &header, payload, interrupts).map(|()| 0).map_err(Rejection::from)
        }
        Work::Atomic(remote, update) => {
            let mut operand = [0; 8];
            read_local(node, descriptor, &mut operand)?;
            let atomic = Atomic::new(update, u64::from_le_bytes(operand), len);
            let atomic = atomic.ok_or(Fault::DESCRIPTOR)?;
            resolve(bus, to, remote, len, Access::ATOMIC).and_then(|address| {
                Ok(bus.memory(to.node, address, len).or(Err(Refusal::Key))?.apply(atomic)?)
            })
        }
        Work::Put(_) | Work::Get(_) => {
            // Without a counter there is nowhere to note how far it has come.
            let step = if counter.is_some() { remaining.min(*budget) } else { remaining };
            *budget = budget.saturating_sub(step);
            match (transfer(node, to, descriptor, len - remaining, step)?, counter) {
                (Ok(()), Some(counter)) if step < remaining => {
                    COUNTER.start(&counter, (remaining - step) as u32).or(Err(Fault::UNMAPPED))?;
                    return Ok(false);
                }
                (result, _) => result.map(|()| 0),
            }
        }
        _ => return Err(Fault::DESCRIPTOR),
    };
    if let (Work::Put(remote) | Work::Atomic(remote, _), Ok(_)) = (descriptor.work, result) {
        count_write(bus, to, remote.key.index(), interrupts);
    }
    let Some(counter) = counter else { return Ok(true) };
    let reported = match result {
        Ok(value) => COUNTER.finish(&counter, Ok(value)),
        Err(Rejection::Refused(refusal)) => COUNTER.finish(&counter, Err(refusal)),
        Err(Rejection::Stopped) => COUNTER.finish_stopped(&counter),
    };
    reported.map(|()| true).or(Err(Fault::UNMAPPED))
}

/// Adds a packet to a reception FIFO. If that FIFO is at fault, it is the one that halts.
pub(super) fn deliver(
    bus: Bus<'_>,
    to: ContextId,
    header: &Header,
    payload: &[u8],
    interrupts: &mut Interrupts,
) -> Result<(), Refusal> {
    let (node, fifo) = to.open(bus).ok_or(Refusal::Key)?;
    let span = (Header::SIZE + payload.len()).next_multiple_of(Header::UNIT);
    let delivered = Queue::read(node, fifo, Header::UNIT).and_then(|mut queue| {
        if span >= queue.room() {
            return Err(Fault::OVERFLOW);
        }
        queue.write(0, &header.encode())?;
        queue.write(Header::SIZE, payload).map(|()| queue.advance(span))
    });
    interrupts.raise(to, Events::PACKET);
    delivered.map_err(|fault| {
        interrupts.fault(node, fifo, fault);
        Refusal::Key
    })
}

/// Returns the value of the constant cell that a descriptor names as its local bytes, if it does.
fn constant(descriptor: &Descriptor) -> Option<[u8; 8]> {
    let value: u64 = match descriptor.local {
        ZERO => 0,
        ONE => 1,
        _ => return None,
    };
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
    node.memory(address, len).or(Err(Fault::UNMAPPED))
}

/// Checks `len` bytes against the BAT of a context, and returns the device's address for them.
fn resolve(
    bus: Bus<'_>,
    to: ContextId,
    remote: Remote,
    len: usize,
    rights: Access,
) -> Result<u64, Rejection> {
    let (node, fifo) = to.open(bus).ok_or(Rejection::Stopped)?;
    let index = remote.key.index();
    let context = Context::of(fifo);
    let table = node.address([context.table_low, context.table_high]);
    let slot = table.checked_add((index * ENTRY_SIZE) as u64);
    let slot = slot.filter(|_| index < node.get(context.entries) as usize);
    let found = slot.and_then(|at| Table::new(node.memory(at, ENTRY_SIZE).ok()?).read(0).ok()?);
    let (_, entry) = found.filter(|&(key, _)| key == remote.key).ok_or(Refusal::Key)?;
    Ok(entry.device.ok_or(Refusal::Key)? + entry.check(remote.address, len as u64, rights)?)
}

fn count_write(bus: Bus<'_>, to: ContextId, index: usize, interrupts: &mut Interrupts) {
    let Some((node, fifo)) = to.open(bus) else { return };
    let context = Context::of(fifo);
    let counts = node.address([context.writes_low, context.writes_high]);
    // The total comes last, as a driver looks at the other counts when that has changed.
    for offset in [4 + 4 * index as u64, 0] {
        if let Ok(count) = node.memory(counts.saturating_add(offset), 4) {
            _ = count.load_acquire(0).and_then(|old| count.store_release(0, old.wrapping_add(1)));
        }
    }
    interrupts.raise(to, Events::WRITTEN);
}

/// Moves `step` bytes of a put or get, of which `done` have been moved.
fn transfer(
    node: Node<'_>,
    to: ContextId,
    descriptor: &Descriptor,
    done: usize,
    step: usize,
) -> Result<Result<(), Rejection>, Fault> {
    let (remote, rights) = match descriptor.work {
        Work::Put(remote) => (remote, Access::WRITE),
        Work::Get(remote) => (remote, Access::READ),
        _ => return Err(Fault::DESCRIPTOR),
    };
    let len = descriptor.len as usize;
    let bus = node.bus();
    // The first step checks all the pages, so that what is refused has written nothing.
    let checked = if done == 0 { len } else { step };
    let theirs = resolve(bus, to, remote, len, rights)
        .and_then(|at| Ok(bus.memory(to.node, at + done as u64, checked).or(Err(Refusal::Key))?));
    if let (Some(constant), Access::WRITE) = (constant(descriptor), rights) {
        let bytes = &constant[done..done + step];
        return Ok(theirs.and_then(|theirs| Ok(theirs.write(0, bytes).or(Err(Refusal::Range))?)));
    }
    let ours = local(node, descriptor.local.saturating_add(done as u64), checked)?;
    Ok(theirs.and_then(|theirs| {
        let (to, from) = if rights == Access::WRITE { (theirs, ours) } else { (ours, theirs) };
        Ok(to.copy_from(&from, step).or(Err(Refusal::Range))?)
    }))
}
