//! The counts of one lane's sent and confirmed frames and messages, within one epoch.
//!
//! A link confirms frames, and the program thinks in messages. The two differ by the *overhead*:
//! the frames that end no message, such as earlier fragments, requests, replies and keepalives.
//!
//! The count of confirmed messages is never too high. It is exact once the last frame of the newest
//! message is confirmed, and at all times on a lane that carries only whole and queued messages.

/// The sending counts of one epoch.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    messages: u64,
    overhead: u64,
    /// The overhead that may lie before the oldest unconfirmed message. It leaves out the fragments
    /// of queued messages, whose operations track their frames until they are confirmed.
    untracked_overhead: u64,
    confirmed_frames: u64,
    confirmed_messages: u64,
    /// The counts just before the latest run of overhead frames.
    checkpoint: Checkpoint,
}

/// Once so many frames are confirmed, so many messages are.
#[derive(Debug, Default)]
struct Checkpoint {
    frames: u64,
    messages: u64,
}

impl Ledger {
    /// Counts a frame that is a whole message, or the last fragment of one.
    #[inline]
    pub(super) fn count_message(&mut self) {
        self.messages += 1;
    }

    /// Counts a frame that ends no message, and that no operation tracks.
    pub(super) fn count_overhead(&mut self) {
        self.count_tracked_fragment();
        self.untracked_overhead += 1;
    }

    /// Counts an earlier fragment of a queued message.
    pub(super) fn count_tracked_fragment(&mut self) {
        if self.checkpoint.messages != self.messages {
            self.checkpoint = Checkpoint { frames: self.sent_frames(), messages: self.messages };
        }
        self.overhead += 1;
    }

    /// Notes that a queued message with so many earlier fragments has been confirmed.
    pub(super) fn stop_tracking_fragments(&mut self, fragments: u64) {
        self.untracked_overhead += fragments;
    }

    /// Notes the link's count of confirmed frames. Returns whether it has grown.
    pub(super) fn confirm_frames(&mut self, frames: u64) -> bool {
        let frames = frames.min(self.sent_frames());
        let has_grown = frames > self.confirmed_frames;
        self.confirmed_frames = self.confirmed_frames.max(frames);
        has_grown
    }

    /// Updates the count of confirmed messages. `tracked_from` is the first frame of the oldest
    /// message that an operation still tracks.
    pub(super) fn confirm_messages(&mut self, tracked_from: Option<u64>) {
        let frames = self.confirmed_frames.min(tracked_from.unwrap_or(u64::MAX));
        let mut messages = frames.saturating_sub(self.untracked_overhead);
        if self.confirmed_frames >= self.checkpoint.frames {
            messages = messages.max(self.checkpoint.messages);
        }
        self.confirmed_messages = self.confirmed_messages.max(messages);
    }

    #[inline]
    pub(super) fn sent_frames(&self) -> u64 {
        self.messages + self.overhead
    }

    #[inline]
    pub(super) fn confirmed_frames(&self) -> u64 {
        self.confirmed_frames
    }

    pub(super) fn confirmed_messages(&self) -> u64 {
        self.confirmed_messages
    }

    pub(super) fn has_unconfirmed_messages(&self) -> bool {
        self.confirmed_messages < self.messages
    }
}
