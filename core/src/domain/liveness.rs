//! The timers by which a lane gives up: on a silent peer, and on messages that nobody reads.
//!
//! All times are microseconds of the domain's clock.

/// For how long a program may retry sends without reading, while a new peer waits behind the unread
/// messages of the last one.
const RETRY_TIMEOUT: u64 = 500_000;

/// What one lane knows about the activity of its peer and of its reader.
#[derive(Debug, Default)]
pub(super) struct Liveness {
    /// The peer has sent or confirmed a frame since the last health check.
    is_heard: bool,
    /// The link can tell whether the peer is there, so it is worth asking regularly.
    can_probe: bool,
    /// When the peer was last heard, or when the lane began to wait for one.
    heard_at: Option<u64>,
    /// When a send was first refused, since a frame was last read.
    refused_at: Option<u64>,
    /// The latest refused send came long after the first.
    has_retried_long: bool,
}

impl Liveness {
    /// Notes that the peer has sent or confirmed a frame.
    #[inline]
    pub(super) fn note_heard(&mut self) {
        self.is_heard = true;
    }

    /// Starts to wait for a peer, unless that has begun already.
    pub(super) fn start_waiting(&mut self, now: u64) {
        self.heard_at.get_or_insert(now);
    }

    /// Forgets the last peer.
    pub(super) fn restart(&mut self) {
        self.heard_at = None;
        self.refused_at = None;
    }

    pub(super) fn set_can_probe(&mut self, can_probe: bool) {
        self.can_probe = can_probe;
    }

    pub(super) fn can_probe(&self) -> bool {
        self.can_probe
    }

    /// Returns for how long the peer has been silent. A health check calls this once.
    pub(super) fn measure_silence(&mut self, now: u64) -> u64 {
        if core::mem::take(&mut self.is_heard) {
            self.heard_at = Some(now);
        }
        self.heard_at.map_or(0, |heard_at| now.wrapping_sub(heard_at))
    }

    /// Notes that the program has read a frame.
    #[inline]
    pub(super) fn note_read(&mut self) {
        self.refused_at = None;
    }

    /// Notes that a send has been refused because the peer has left.
    pub(super) fn note_refused_send(&mut self, now: u64) {
        let since = *self.refused_at.get_or_insert(now);
        self.has_retried_long = now.wrapping_sub(since) >= RETRY_TIMEOUT;
    }

    /// Returns whether the program has retried sends for a while, and has read nothing meanwhile.
    pub(super) fn has_only_retried_sends(&self) -> bool {
        self.has_retried_long && self.refused_at.is_some()
    }
}
