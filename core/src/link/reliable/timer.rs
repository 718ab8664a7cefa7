//! The time until a packet is sent again.

use super::Config;

/// The deadline of what has none.
pub(super) const NEVER: u64 = u64::MAX;

/// A timeout that doubles while nothing moves.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timer {
    deadline: Option<u64>,
    backoff: u8,
    /// The timeouts since the peer was last heard.
    pub(super) unanswered: u16,
    /// One has passed, and its packet has not been sent yet.
    pub(super) is_due: bool,
    /// The wire's count of packets at the last one.
    packets: u32,
}

impl Timer {
    pub(super) const IDLE: Self =
        Self { deadline: None, backoff: 0, unanswered: 0, is_due: false, packets: 0 };
    pub(super) const DUE: Self = Self { is_due: true, ..Self::IDLE };

    /// Returns whether the deadline has just passed. The wire has taken `packets` in all.
    #[inline]
    pub(super) fn expire(&mut self, now: u64, packets: u32) -> bool {
        let has_passed = self.deadline.take_if(|deadline| now >= *deadline).is_some();
        if has_passed {
            // A packet that is still waiting for its turn on a moving wire was not ignored.
            let is_queued = self.is_due && packets != self.packets;
            self.unanswered = self.unanswered.saturating_add((!is_queued).into());
            (self.backoff, self.is_due, self.packets) = ((self.backoff + 1).min(31), true, packets);
        }
        has_passed
    }

    /// Starts it unless it is running, and returns its deadline.
    #[inline]
    pub(super) fn run(&mut self, now: u64, timeout: u32, config: &Config) -> u64 {
        *self.deadline.get_or_insert_with(|| {
            let longest = config.longest_backoff.max(timeout);
            now.saturating_add((u64::from(timeout) << self.backoff).min(longest.into()))
        })
    }

    pub(super) fn is_running(&self) -> bool {
        self.deadline.is_some()
    }
}
