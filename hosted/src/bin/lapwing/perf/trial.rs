//! The description of one timed loop, which the leader sends to its peer.

use anyhow::{Context, Result};

/// What a trial times. Its number is the tag of the message that starts the trial.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Latency = 1,
    Stream,
    /// A cache line's trip between two cores.
    Line,
    Put,
    Get,
    /// Latency on bare UDP sockets.
    Bare,
}

/// One run of a loop: `count` operations of `size` bytes.
#[derive(Clone, Copy)]
pub(super) struct Trial {
    pub(super) kind: Kind,
    pub(super) size: usize,
    pub(super) count: u64,
}

impl Trial {
    /// The tag and the payload of the message that starts the trial.
    pub(super) fn encode(self) -> (u16, [u8; 16]) {
        (self.kind as u16, (self.size as u128 | u128::from(self.count) << 64).to_le_bytes())
    }

    pub(super) fn decode(tag: u16, payload: [u8; 16]) -> Result<Self> {
        let kinds = [Kind::Latency, Kind::Stream, Kind::Line, Kind::Put, Kind::Get, Kind::Bare];
        let kind = kinds.into_iter().find(|&kind| kind as u16 == tag).context("unknown trial")?;
        let words = u128::from_le_bytes(payload);
        Ok(Self { kind, size: (words as u64).try_into()?, count: (words >> 64) as u64 })
    }
}
