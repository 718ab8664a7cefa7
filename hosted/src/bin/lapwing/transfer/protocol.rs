//! The messages that `send` and `recv` exchange; see `docs/formats.md`.

/// The tags of the messages.
pub(super) mod tag {
    /// The length that the sender expects, for the progress bar.
    pub(crate) const SIZE: u16 = 1;
    /// The next bytes, of which there may be none.
    pub(crate) const DATA: u16 = 2;
    /// The end of the data, and its total length.
    pub(crate) const END: u16 = 3;
    /// The receiver has stored all the data.
    pub(crate) const STORED: u16 = 4;
    /// This side has failed, for the reason given.
    pub(crate) const ABORT: u16 = 5;
}

/// The number of a second lane on a wire. Only a receiver opens it, so it connects only to another.
pub(super) const RECEIVERS_LANE: u8 = 255;
/// The reason for failing when [`RECEIVERS_LANE`] connects.
pub(super) const BOTH_RECEIVE: &str = "both sides are receiving";
/// The most bytes of a reason for failing that are sent or shown.
pub(super) const MAX_REASON: usize = 1024;

/// Cuts `reason` to `max` bytes in the middle, as the cause comes last, after a file's name.
pub(super) fn shorten(mut reason: String, max: usize) -> String {
    if reason.len() > max {
        let half = max.saturating_sub(3) / 2;
        let cut = reason.floor_char_boundary(half)..reason.ceil_char_boundary(reason.len() - half);
        reason.replace_range(cut, "...");
    }
    reason
}
