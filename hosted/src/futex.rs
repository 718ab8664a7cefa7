//! A doorbell between processes.

use std::io;
use std::sync::Arc;

use lapwing::channel::Side;
use lapwing::port::Doorbell;

use crate::bell::Bell;
use crate::lock::Claim;
use crate::{Error, Mapping};

/// The doorbell of a [`Channel`](crate::Channel): a futex in the ringing side's control block.
///
/// It also holds the side against other processes, and can tell when the peer has died. Device
/// memory has no futexes; there a ring does nothing, and the peer looks at intervals.
#[derive(Clone, Debug)]
pub struct Futex(Arc<Bells>);

#[derive(Debug)]
struct Bells {
    own: Bell,
    peer: Bell,
    claim: Claim,
    side: Side,
}

/// What is known of the other side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Peer {
    /// A process, which rings.
    Running,
    /// A process that has ended.
    Gone,
    /// Firmware, or nobody yet.
    Unknown,
}

impl Futex {
    /// Claims `side`.
    pub(crate) fn new(mapping: &Mapping, side: Side) -> Result<Self, Error> {
        let claim =
            Claim::take(mapping, side as u64..side as u64 + 1)?.ok_or(Error::SideTaken(side))?;
        let [own, peer] = [side, side.peer()].map(|ringer| Bell::of(mapping.clone(), ringer));
        Ok(Self(Arc::new(Bells { own, peer, claim, side })))
    }

    /// The bell that wakes this side.
    pub(crate) fn peer_bell(&self) -> &Bell {
        &self.0.peer
    }

    pub(crate) fn peer(&self) -> io::Result<Peer> {
        Ok(if self.0.claim.is_taken(self.0.side.peer() as u64)? {
            Peer::Running
        } else if self.0.peer.owner().is_some_and(|owner| owner != 0) {
            Peer::Gone
        } else {
            Peer::Unknown
        })
    }
}

impl Doorbell for Futex {
    #[inline(never)]
    fn ring(&self) {
        self.0.own.ring();
    }

    fn peer_is_gone(&self) -> Option<bool> {
        self.peer().ok().map(|peer| peer == Peer::Gone)
    }
}
