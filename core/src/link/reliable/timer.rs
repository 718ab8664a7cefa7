//! A retransmission timer with exponential backoff.
//!
//! All times are microseconds, counted down from poll to poll, so the timer needs no clock.

/// The delay that stands for no deadline.
pub(super) const NEVER: u32 = u32::MAX;

/// A timeout that doubles each time it expires.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Timer {
    /// The time until it expires; 0 if it is not running.
    left: u32,
    /// How often the timeout has doubled.
    backoff: u8,
    /// The timeouts since a packet last came from the peer.
    pub(super) unanswered: u16,
    /// The timer has expired, and its packet has not been sent yet.
    pub(super) is_due: bool,
    /// The wire's count of packets when the timer last expired.
    packets: u32,
}

impl Timer {
    pub(super) const IDLE: Self =
        Self { left: 0, backoff: 0, unanswered: 0, is_due: false, packets: 0 };
    pub(super) const DUE: Self = Self { is_due: true, ..Self::IDLE };

    /// Advances the timer, and returns whether it has just expired. The wire has taken `packets`
    /// in all.
    #[inline]
    pub(super) fn expire(&mut self, elapsed: u32, packets: u32) -> bool {
        let has_passed = self.is_running() && elapsed >= self.left;
        self.left = self.left.saturating_sub(elapsed);
        if has_passed {
            // A packet that is still waiting for its turn on a moving wire was not ignored.
            let is_queued = self.is_due && packets != self.packets;
            self.unanswered = self.unanswered.saturating_add((!is_queued).into());
            self.backoff = (self.backoff + 1).min(31);
            self.is_due = true;
            self.packets = packets;
        }
        has_passed
    }

    /// Starts the timer unless it is running, and returns the time left. `timeout` is not 0.
    pub(super) fn run(&mut self, timeout: u32, longest_backoff: u32) -> u32 {
        if !self.is_running() {
            let longest = longest_backoff.max(timeout).min(NEVER - 1);
            self.left = timeout.saturating_mul(1 << self.backoff).min(longest);
        }
        self.left
    }

    pub(super) fn is_running(&self) -> bool {
        self.left != 0
    }
}
