//! What a channel's handle holds: both directions, or after a split, one.

use lapwing::channel::{Receiver, Sender};

use super::config::Channel;
use crate::port::{Shared, Signal};

pub(crate) enum Ends {
    Both(Channel),
    Sender(Sender<Shared, Signal>),
    Receiver(Receiver<Shared, Signal>),
    /// Only while a split is under way.
    Neither,
}

/// Evaluates `$body` with `$end` as the whole channel or its `$half`, and refuses the other half.
/// The core's traits cannot be objects.
macro_rules! on {
    ($ends:expr, $half:ident($end:ident) => $body:expr) => {
        match $ends {
            Ends::Both($end) => $body,
            Ends::$half($end) => $body,
            _ => return Err($crate::status::LAPWING_ERR_HANDLE.into()),
        }
    };
}
pub(super) use on;

impl Ends {
    /// Takes the sending half out of a whole channel.
    pub(super) fn split(&mut self) -> Option<Self> {
        let (kept, taken) = match core::mem::replace(self, Self::Neither) {
            Self::Both(channel) => {
                let (sender, receiver) = channel.split();
                (Self::Receiver(receiver), Some(Self::Sender(sender)))
            }
            half => (half, None),
        };
        *self = kept;
        taken
    }
}
