//! How messages become frames. See `docs/formats.md`.

use crate::link::Label;

/// A message in one frame.
pub(super) const WHOLE: u16 = 0;
/// The start of a longer one: its length in four bytes, then its first bytes.
pub(super) const FIRST: u16 = 1;
/// Its next bytes.
pub(super) const MORE: u16 = 2;
/// No message. Sending it shows that this side is alive, and taking it that the other is.
pub(super) const ALIVE: u16 = 3;
static_assertions::const_assert!(ALIVE < Label::KINDS);

pub(super) const TOTAL_SIZE: usize = 4;
pub(super) const MAX_MESSAGE: usize = u32::MAX as usize;
/// Longer fragments would keep the receiver from copying one while the next is written.
pub(super) const MAX_FRAGMENT: usize = 16 << 10;
