//! The detection of accesses that cannot go on because unread messages fill the link.
//!
//! A request or a reply passes unread messages only as far as the link holds frames. Beyond that,
//! an access waits for a reader, which may be the very task that waits for the access. A reader
//! that is merely slow looks the same at first, so the verdict takes about a second.

/// For how many health checks in a row nothing must move.
const STILL_CHECKS: u8 = 10;
/// So many keepalives show that the peer polls, and that frames travel in both directions.
const KEEPALIVES: u8 = 3;

/// What a health check has found in the way of a lane's accesses.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::domain) struct Obstacles {
    /// The peer has not read every message. This is the count of frames that it has confirmed.
    pub peer_stopped_at: Option<u64>,
    /// Frames that have reached the peer leave no room for another.
    pub is_outbound_full: bool,
}

/// How long the accesses of one lane have stood still.
#[derive(Debug, Default)]
pub(in crate::domain) struct Stall {
    checks: u8,
    keepalives: u8,
    obstacles: Obstacles,
}

impl Stall {
    /// Notes that an access has moved, or that none is waiting.
    pub(in crate::domain) fn clear(&mut self) {
        *self = Self::default();
    }

    pub(in crate::domain) fn count_keepalive(&mut self) {
        self.keepalives = self.keepalives.saturating_add(1);
    }

    /// Notes a health check before which no access has moved.
    pub(in crate::domain) fn check(&mut self, obstacles: Obstacles) {
        let is_peer_reading = obstacles.peer_stopped_at != self.obstacles.peer_stopped_at;
        if is_peer_reading {
            self.clear();
        }
        self.checks = self.checks.saturating_add(1);
        self.obstacles = obstacles;
    }

    /// Returns whether the accesses wait for a reader. `is_inbound_full` says that messages which
    /// this side has not read leave no room for a reply.
    pub(in crate::domain) fn is_blocked(&self, is_inbound_full: bool) -> bool {
        // A peer that polls and does not answer cannot look past its unread messages.
        let is_blocked_at_peer = self.obstacles.peer_stopped_at.is_some()
            && (self.obstacles.is_outbound_full || self.keepalives >= KEEPALIVES);
        self.checks >= STILL_CHECKS && (is_inbound_full || is_blocked_at_peer)
    }
}
