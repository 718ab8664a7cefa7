//! Which lanes a poll visits, on a link that has many.
//!
//! A full poll visits every lane. A short one visits those that were busy lately, and one other in
//! turn. Only a full poll can be followed by sleep, so a short one never costs a wake-up.

use super::engine::Engine;
use super::peer::Peer;
use crate::link::Link;

/// With no more lanes than this every poll is full, and so it is with more than this many busy.
const FEW: usize = 8;
/// For how many polls a lane counts as busy after its last frame.
const HEAT: u8 = u8::MAX;
/// A poll this many microseconds after the last is full: its caller is not spinning, and may not
/// be back soon.
pub(super) const PAUSE: u32 = 100;

#[derive(Default)]
pub(super) struct Focus {
    /// The lanes that have heat.
    busy: heapless::Vec<u16, FEW>,
    /// The lane whose turn it is, and whether it needs that, as it is not busy.
    turn: usize,
    has_turn: bool,
    /// How many of the next polls must be full.
    full_polls: u8,
    /// The last one to begin is short.
    is_short: bool,
}

impl Focus {
    /// The focus for a link that needs one.
    #[inline(always)]
    pub(super) fn new(link: &impl Link) -> Option<Self> {
        (link.lanes() > FEW).then(Self::default)
    }

    /// Begins a poll. Returns how many lanes it visits, if it is short.
    #[inline]
    pub(super) fn narrow(&mut self, peers: &mut [Peer<'_>], is_full: bool) -> Option<usize> {
        self.busy.retain(|&lane| {
            peers.get_mut(usize::from(lane)).is_some_and(|peer| {
                peer.heat -= 1;
                peer.heat > 0
            })
        });
        // With no lane busy, there is none to delay.
        self.is_short = !is_full && self.full_polls == 0 && !self.busy.is_empty();
        self.full_polls = self.full_polls.saturating_sub(1);
        self.turn = if self.turn + 1 < peers.len() { self.turn + 1 } else { 0 };
        self.has_turn = peers.get(self.turn).is_some_and(|peer| peer.heat == 0);
        self.is_short.then_some(usize::from(self.has_turn) + self.busy.len())
    }

    /// The lane of one visit of a short poll.
    #[inline]
    pub(super) fn lane(&self, visit: usize) -> usize {
        self.busy
            .get(visit.wrapping_sub(self.has_turn.into()))
            .map_or(self.turn, |&lane| lane.into())
    }

    /// Makes the next poll a full one. Returns whether the last one was.
    pub(super) fn widen(&mut self) -> bool {
        self.full_polls = self.full_polls.max(1);
        !self.is_short
    }

    /// Notes that a lane has sent or received, and so may soon have more to do.
    #[inline]
    pub(super) fn heat(&mut self, peer: &mut Peer<'_>) {
        if peer.heat > 0 || self.busy.push(peer.lane).is_ok() {
            peer.heat = HEAT;
        } else {
            self.full_polls = HEAT;
        }
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// For an array of few channels this is `None` at compile time, and no code is left.
    #[inline(always)]
    pub(super) fn focus(&mut self) -> Option<&mut Focus> {
        if self.link.lanes() > FEW { self.focus.as_mut() } else { None }
    }

    #[inline(always)]
    pub(super) fn heat(&mut self, peer: &mut Peer<'a>) {
        if let Some(focus) = self.focus() {
            focus.heat(peer);
        }
    }
}
