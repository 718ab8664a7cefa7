//! Telling a short burst of messages from a long stream, in one direction of a node.
//!
//! A node has no thread, so any call may be the last for a long time. In a burst, each call therefore
//! finishes its work before it returns. That would cost a packet for each message of a stream, so
//! there the calls leave that work to later ones, and rarely even read the clock.

use std::time::Duration;

/// The most messages in a burst. Each 10 ms that its calls have waited counts as one more.
const LONGEST_BURST: u32 = 1024;
const WAIT_PER_MESSAGE: Duration = Duration::from_millis(10);
/// A pause that ends a burst or a stream: two ticks of the slowest coarse clock.
const PAUSE: Duration = Duration::from_millis(20);
/// In a stream, one message in this many is looked at.
const STRIDE: u32 = 16;

/// The messages since the last pause.
#[derive(Debug, Default)]
pub(super) struct Burst {
    /// How many more messages pass before the next is looked at.
    to_skip: u32,
    len: u32,
    /// When a message was last looked at, or a call last stopped waiting.
    last_seen: Duration,
}

impl Burst {
    /// Counts a message of a stream. Returns false if the caller must [look](Self::look) instead.
    #[inline(always)]
    pub(super) fn skip(&mut self) -> bool {
        let (to_skip, is_due) = self.to_skip.overflowing_sub(1);
        self.to_skip = to_skip;
        !is_due
    }

    /// Counts a message at `now`. Returns whether it belongs to a burst, and not to a stream.
    pub(super) fn look(&mut self, now: Duration) -> bool {
        if now.saturating_sub(self.last_seen) >= PAUSE {
            self.len = 0;
        }
        self.last_seen = now;
        self.len = self.len.saturating_add(1);
        let is_burst = self.len <= LONGEST_BURST;
        self.to_skip = if is_burst { 0 } else { STRIDE - 1 };
        is_burst
    }

    /// Notes that a call has waited from `start` to `end`, which is no pause of the program's.
    pub(super) fn note_wait(&mut self, start: Duration, end: Duration) {
        // These times are on the precise clock, which may be a tick ahead.
        if start.saturating_sub(self.last_seen) >= 2 * PAUSE {
            self.len = 0;
        }
        let messages = end.saturating_sub(start).div_duration_f32(WAIT_PER_MESSAGE);
        self.len = self.len.saturating_add(messages as u32);
        self.last_seen = end;
    }

    /// Whether more than `messages` have come since the last pause, which is not before `now`.
    pub(super) fn exceeds(&self, messages: u32, now: Duration) -> bool {
        self.len > messages && now.saturating_sub(self.last_seen) < PAUSE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::from_secs(1);

    /// Counts `count` messages at `now`, and returns how many of them belong to a burst.
    fn send(burst: &mut Burst, count: usize, now: Duration) -> usize {
        (0..count).filter(|_| !burst.skip() && burst.look(now)).count()
    }

    #[test]
    fn a_stream_begins_after_the_longest_burst_and_ends_soon_after_a_pause() {
        let mut burst = Burst::default();
        assert_eq!(send(&mut burst, 5000, START), 1024);
        assert_eq!(send(&mut burst, 100, START + PAUSE / 2), 0);
        assert!(send(&mut burst, 100, START + 2 * PAUSE) >= 85);
    }

    #[test]
    fn waiting_is_no_pause_and_uses_a_burst_up() {
        let mut burst = Burst::default();
        assert_eq!(send(&mut burst, 1, START), 1);
        burst.note_wait(START, 11 * START);
        assert!((22..25).contains(&send(&mut burst, 100, 11 * START)));
    }
}
