//! Reading frames behind the oldest one, without consuming any.
//!
//! A domain uses this to serve puts and gets while a message waits to be read. The caller keeps the
//! cursor. Each frame is checked exactly as it is when it becomes the oldest.

use super::consumer::Consumer;
use super::format::{Control, Cursor, Entry};
use crate::Error;
use crate::port::{Doorbell, Window};

impl<W: Window, D: Doorbell> Consumer<W, D> {
    /// Returns the frame at `cursor`, which is the end of a frame that has not been consumed.
    pub(crate) fn peek_at(&self, cursor: Cursor) -> Result<Entry, Error> {
        let geometry = &self.ring.geometry;
        if geometry.has_header(&self.ring.window, cursor) {
            return Ok(geometry.entry(&self.ring.window, cursor)?);
        }
        match geometry.place(cursor, geometry.max_payload, self.tail().lapped()) {
            Some(_) => Err(Error::WouldBlock),
            None => Err(Error::Unread),
        }
    }

    /// Asks for a doorbell with the frame at `cursor`, which follows `unconsumed` others. Returns
    /// whether that frame has yet to come.
    pub(crate) fn arm_at(&self, cursor: Cursor, unconsumed: u32) -> bool {
        self.ring.arm(Control::ConsumerWake, self.count().wrapping_add(unconsumed));
        !self.ring.geometry.has_header(&self.ring.window, cursor)
    }
}
