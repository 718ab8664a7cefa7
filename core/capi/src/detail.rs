//! The details of an error, beyond its code.

use lapwing::{Cause, Error, Field, Refusal};

use self::lapwing_cause::*;
use crate::argument::versioned;
use crate::status::{LAPWING_OK, lapwing_status};

/// Why a connection was reset, a layout does not match, or an access was refused.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum lapwing_cause {
    /// The error has no cause, or none that has a name here.
    LAPWING_CAUSE_NONE = 0,
    /// Reset: the peer restarted, or asked for it.
    LAPWING_CAUSE_PEER = 1,
    /// Reset: this side asked for it.
    LAPWING_CAUSE_LOCAL = 2,
    /// Reset: a device failed.
    LAPWING_CAUSE_DEVICE = 3,
    /// Reset: the peer broke the protocol, or something else wrote to the shared memory.
    LAPWING_CAUSE_VIOLATION = 4,
    /// Mismatch: the number that marks the format.
    LAPWING_CAUSE_MAGIC = 32,
    /// Mismatch: the version of the format.
    LAPWING_CAUSE_VERSION = 33,
    /// Mismatch: the features that a side cannot work without.
    LAPWING_CAUSE_FEATURES = 34,
    /// The two sides disagree on `line`.
    LAPWING_CAUSE_LINE = 35,
    /// The two sides disagree on `align`.
    LAPWING_CAUSE_ALIGN = 36,
    /// The two sides disagree on `ring_a_to_b`.
    LAPWING_CAUSE_RING_A_TO_B = 37,
    /// The two sides disagree on `ring_b_to_a`.
    LAPWING_CAUSE_RING_B_TO_A = 38,
    /// Refusal: no region has that key.
    LAPWING_CAUSE_KEY = 64,
    /// Refusal: the range is not all within the region.
    LAPWING_CAUSE_RANGE = 65,
    /// Refusal: the region is not registered for that.
    LAPWING_CAUSE_RIGHTS = 66,
}

/// The last error with a detail that a handle has reported, by a call, an event or a completion.
/// Fields that do not apply are 0.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct lapwing_detail {
    /// Set this to `sizeof(lapwing_detail)`.
    pub size: usize,
    /// For `LAPWING_ERR_TOO_BIG`, the most that fits; for `LAPWING_ERR_BUFFER_TOO_SMALL`, the
    /// length of the message.
    pub len: usize,
    /// For a reset, how many messages the peer is known to have taken since the connection began.
    /// Later ones may or may not have arrived.
    pub confirmed: u64,
    /// The error, or `LAPWING_OK` if there has been none.
    pub status: lapwing_status,
    /// The error's cause.
    pub cause: lapwing_cause,
    /// For a mismatch, this side's value.
    pub ours: u32,
    /// For a mismatch, the peer's value.
    pub theirs: u32,
}

versioned!(lapwing_detail, theirs);

impl lapwing_detail {
    /// Whether `error` replaces the one that a handle remembers.
    pub(crate) fn exists_for(error: &Error) -> bool {
        use Error::{BufferTooSmall, Mismatch, Refused, Reset, TooBig};
        matches!(error, TooBig { .. } | BufferTooSmall { .. } | Mismatch(_) | Reset(_) | Refused(_))
    }

    pub(crate) fn new(error: Option<Error>) -> Self {
        let plain = Self {
            size: size_of::<Self>(),
            len: 0,
            confirmed: 0,
            status: error.map_or(LAPWING_OK, Into::into),
            cause: error.map_or(LAPWING_CAUSE_NONE, cause),
            ours: 0,
            theirs: 0,
        };
        match error {
            Some(Error::TooBig { max, .. }) => Self { len: max, ..plain },
            Some(Error::BufferTooSmall { needed }) => Self { len: needed, ..plain },
            Some(Error::Reset(reset)) => Self { confirmed: reset.confirmed, ..plain },
            Some(Error::Mismatch(both)) => Self { ours: both.ours, theirs: both.theirs, ..plain },
            _ => plain,
        }
    }
}

fn cause(error: Error) -> lapwing_cause {
    match error {
        Error::Reset(reset) => match reset.cause {
            Cause::Peer => LAPWING_CAUSE_PEER,
            Cause::Local => LAPWING_CAUSE_LOCAL,
            Cause::Device => LAPWING_CAUSE_DEVICE,
            Cause::Violation(_) => LAPWING_CAUSE_VIOLATION,
            _ => LAPWING_CAUSE_NONE,
        },
        Error::Mismatch(mismatch) => match mismatch.field {
            Field::Magic => LAPWING_CAUSE_MAGIC,
            Field::Version => LAPWING_CAUSE_VERSION,
            Field::Features => LAPWING_CAUSE_FEATURES,
            Field::Line => LAPWING_CAUSE_LINE,
            Field::Align => LAPWING_CAUSE_ALIGN,
            Field::RingAToB => LAPWING_CAUSE_RING_A_TO_B,
            Field::RingBToA => LAPWING_CAUSE_RING_B_TO_A,
            _ => LAPWING_CAUSE_NONE,
        },
        Error::Refused(Refusal::Key) => LAPWING_CAUSE_KEY,
        Error::Refused(Refusal::Range) => LAPWING_CAUSE_RANGE,
        Error::Refused(Refusal::Rights) => LAPWING_CAUSE_RIGHTS,
        _ => LAPWING_CAUSE_NONE,
    }
}
