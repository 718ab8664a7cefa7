//! What an input can ask of a domain.

use std::num::NonZeroU16;
use std::time::Duration;

use arbitrary::Arbitrary;
use lapwing::bat::Access;
use lapwing::bat::{Atomic, Update};
use lapwing::domain::Config;
use lapwing::scb;

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Limits {
    scbs: u8,
    buffers: u8,
    quota: u8,
    liveness: bool,
}

impl Limits {
    pub(super) const POOL: scb::Config = Self::pool(20, 5, 1024);

    const fn pool(scbs: u8, buffers: u8, size: usize) -> scb::Config {
        let pool = scb::Config::new(scbs as usize).with_immediate(16).with_page(64);
        pool.with_buffers(buffers as usize, size)
    }

    /// A configuration whose bounce buffers hold `size` bytes.
    pub fn config(self, size: usize) -> Config {
        let config = Config::new(Self::pool(20 - self.scbs % 16, 1 + self.buffers % 5, size))
            .with_quota(NonZeroU16::MIN.saturating_add((self.quota % 4).pow(3).into()));
        if self.liveness { config.with_liveness(Duration::from_millis(300)) } else { config }
    }
}

/// Perhaps a call, and then something else. `F` is a fault of the link.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Step<F> {
    end: u8,
    pub(super) call: Option<Call>,
    times: u8,
    pub(super) then: Then<F>,
}

impl<F> Step<F> {
    /// Its endpoint. Half of all steps are on one link, as most states need calls at both its ends.
    pub(super) fn end(&self, peers: &[usize]) -> usize {
        match usize::from(self.end) {
            end @ ..128 => end % 2 * peers[0],
            end => end % peers.len(),
        }
    }

    /// The call on part of a message that stands in for this step's call, if one does. Values of
    /// `times` that all mean once choose it, which keeps the seeds of other targets valid.
    pub(super) fn part_call(&self) -> Option<PartCall> {
        match (self.call?, self.times) {
            (Call::TrySend(size), 108..216) => Some(PartCall::Send(size)),
            (Call::TryRecv(size), 108..162) => Some(PartCall::Recv(size)),
            (Call::TryRecv(_), 162..216) => Some(PartCall::Discard),
            _ => None,
        }
    }

    /// How often to make the call: mostly once, and at times enough to fill a window.
    pub(super) fn times(&self) -> u8 {
        // Each reset sends a hello, and a NIC has room for only 64 to a side that does not poll.
        let ends_epoch = matches!(self.call, Some(Call::Reset | Call::Destroy));
        if ends_epoch { 1 } else { self.times.saturating_sub(215).max(1) }
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub(super) enum Then<F> {
    Nothing,
    Poll(u8),
    Turn(u8),
    /// A step of the device, and a turn for each side that is awake.
    Round,
    Device,
    Incident(Incident<F>),
}

/// An event that the fuzz target carries out itself, as that depends on the link.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Incident<F> {
    Settle,
    Probe,
    Wait {
        millis: u8,
    },
    Fault(F),
    /// With `noticed`, the survivors poll while the platform says that their peer is gone.
    Restart {
        crash: bool,
        noticed: bool,
    },
}

/// [`Buffers::len`](super::Buffers::len) turns each size into a length.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Call {
    TrySend(u8),
    Send(u8),
    SendTracked(u8),
    SendBuffer {
        size: u8,
        is_mapped: bool,
    },
    QueueWork,
    Flush,
    FlushTracked,
    TryRecv(u8),
    Lend {
        size: u8,
        is_mapped: bool,
    },
    Register(RegionSpec),
    Deregister(u8),
    /// Of a copy if true, and otherwise of a buffer.
    Put(AccessSpec, bool),
    Get(AccessSpec),
    Atomic(AccessSpec, Operation),
    Pause,
    Resume,
    Status,
    Reset,
    Destroy,
}

/// A call that sends, receives or drops part of a message.
#[derive(Clone, Copy, Debug)]
pub(super) enum PartCall {
    /// Sends half of a new message of this size, or the rest of the one that is open.
    Send(u8),
    Recv(u8),
    Discard,
}

/// A region to register.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct RegionSpec {
    pub size: u8,
    pub is_mapped: bool,
    pub is_counted: bool,
    denied: [u8; 2],
}

impl RegionSpec {
    /// One that allows everything.
    pub fn open(is_mapped: bool) -> Self {
        Self { size: 200, is_mapped, is_counted: false, denied: [0; 2] }
    }

    pub fn access(self) -> Access {
        !Access::from_bits_truncate((self.denied[0] & self.denied[1]).into()) ^ Access::VIRTUAL
    }
}

/// The region, range and local buffer of an access.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct AccessSpec {
    pub region: u8,
    pub offset: u8,
    pub size: u8,
    /// Whether a device reaches the local buffer.
    pub is_mapped: bool,
    /// A few of its values spoil the key or the range.
    pub flaw: u8,
}

/// An atomic operation.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Operation {
    kind: u8,
    operand: i8,
    is_wide: bool,
}

impl Operation {
    /// `likely` is what a comparison expects.
    pub(super) fn update(self, likely: u64) -> Update {
        [Update::FetchAdd, Update::Add, Update::Swap, Update::CompareSwap(likely)]
            [usize::from(self.kind % 4)]
    }

    /// Often 0 or 1, which a NIC has constants for.
    pub(super) fn operand(self) -> u64 {
        i64::from(self.operand >> (self.kind / 32)) as u64
    }

    pub(super) fn size(self) -> usize {
        if self.is_wide { 8 } else { 4 }
    }

    pub fn atomic(self, likely: u64) -> Atomic {
        Atomic::new(self.update(likely), self.operand(), self.size()).unwrap()
    }
}
