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
        let shape = &self.end.shape;
        if shape.has_header(&self.end.window, cursor) {
            return Ok(shape.entry(&self.end.window, cursor)?);
        }
        match shape.place(cursor, shape.max_payload, self.tail().lapped()) {
            Some(_) => Err(Error::WouldBlock),
            None => Err(Error::Unread),
        }
    }

    /// Asks for a doorbell with the frame at `cursor`, which follows `unconsumed` others. Returns
    /// whether that frame has yet to come.
    pub(crate) fn arm_at(&self, cursor: Cursor, unconsumed: u32) -> bool {
        self.end.arm(Control::ConsumerWake, self.count().wrapping_add(unconsumed));
        !self.end.shape.has_header(&self.end.window, cursor)
    }
}
