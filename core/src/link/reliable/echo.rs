//! Tells a wire that echoes from a peer that happens to use this side's id.
//!
//! The two look alike: an opening arrives from the lane's own id. The lane therefore changes to an
//! id that a peer is unlikely to choose too. If openings arrive from that id as well, they are its
//! own. This module counts such collisions and decides; the lane changes the id.

/// The collisions in a row after which an echo is reported: about 1.6 seconds of openings, in which
/// a peer would have answered.
const MAX_COLLISIONS: u8 = 9;

/// What a lane does about a packet that came from its own id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Ignore,
    ChangeId,
    /// Report the echo. Change the id too, in case an identical peer made the same choice.
    ReportEcho,
}

/// The id collisions of one lane.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EchoDetector {
    /// The collisions since a packet last came from another id.
    collisions: u8,
    has_collided: bool,
    has_changed_id: bool,
    has_echo: bool,
}

impl EchoDetector {
    /// Whether the wire has been seen to echo.
    pub(super) fn has_echo(&self) -> bool {
        self.has_echo
    }

    /// Whether a packet has ever come from the lane's own id.
    pub(super) fn has_collided(&self) -> bool {
        self.has_collided
    }

    /// Restarts the count, as a peer has shown itself or the lane was reset.
    pub(super) fn restart(&mut self) {
        self.collisions = 0;
    }

    /// Counts a collision on a lane to `peer`. If the lane `has_answered` an opening, a peer may be
    /// about to use its id, so it is kept for as long as possible.
    pub(super) fn on_collision(&mut self, peer: u16, has_answered: bool) -> Action {
        self.has_echo |= self.has_changed_id;
        self.has_collided = true;
        self.collisions += 1;
        // One side's change is enough. Where nodes have numbers, the peer of node 0 goes first.
        let is_turn = peer == 0 || self.collisions > 1;
        if self.collisions == MAX_COLLISIONS {
            self.collisions = 0;
        } else if self.has_changed_id || has_answered || !is_turn {
            return Action::Ignore;
        }
        self.has_changed_id = true;
        if self.has_echo { Action::ReportEcho } else { Action::ChangeId }
    }
}

/// Folds `value` into a hash.
pub(super) fn mix(hash: u32, value: u32) -> u32 {
    (hash.rotate_left(13) ^ value).wrapping_mul(0x9E37_79B9).wrapping_add(1)
}
