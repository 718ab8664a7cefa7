//! The producer's books: where frames may go, and how they are published.

use super::format::{Control, Cursor, TAG};
use super::{End, Layout, Outlet, Produce};
use crate::port::{Doorbell, NoDoorbell, Placed, Window};
use crate::{ConfigError, Error, Violation};

/// The sending end of a bare ring. [`Produce`] has its operations.
#[derive(Debug)]
pub struct Producer<W, D = NoDoorbell> {
    pub(crate) end: End<W, D>,
    /// Where the next header goes.
    pub(super) head: Cursor,
    /// One lap past the consumer's last known cursor. `head` never passes it.
    limit: Cursor,
    /// The consumer's count once it has taken everything sent.
    sent: u32,
    /// The consumer's last known count.
    count: u32,
    /// How far `count` has moved since the start.
    confirmed: u64,
}

impl<W: Window> Producer<W> {
    /// The producer of an empty ring at the start of `window`, for a consumer that polls.
    ///
    /// # Errors
    /// The layout is invalid or does not fit.
    pub fn new(window: W, layout: Layout) -> Result<Self, ConfigError> {
        Self::build(window, NoDoorbell, layout, false)
    }
}

impl<W: Window, D: Doorbell> Producer<W, D> {
    /// Like [`new`](Producer::new), for a consumer that sleeps until `doorbell` rings.
    ///
    /// # Errors
    /// The layout is invalid or does not fit.
    pub fn with_doorbell(window: W, doorbell: D, layout: Layout) -> Result<Self, ConfigError> {
        Self::build(window, doorbell, layout, true)
    }

    fn build(window: W, doorbell: D, layout: Layout, wakes: bool) -> Result<Self, ConfigError> {
        let shape = layout.place_in(&window)?;
        let mut producer = Self::stopped(End::new(window, doorbell, shape, 0));
        producer.start(wakes);
        Ok(producer)
    }

    /// A producer that has not touched the ring, and finds no room in it.
    #[inline(always)]
    pub(crate) fn stopped(end: End<W, D>) -> Self {
        // Any place will do, and more zeros would link in `memset`.
        let head = Cursor::START.lapped();
        Self { end, head, limit: head, sent: 0, count: 0, confirmed: 0 }
    }

    /// Empties the ring. No consumer may be reading it.
    pub(crate) fn start(&mut self, wakes: bool) {
        let head = Cursor::START;
        self.reveal(head, head.vacant_word());
        self.count = self.end.load(Control::Count);
        self.sent = self.count;
        self.confirmed = 0;
        self.head = head;
        self.limit = head.lapped();
        self.end.wakes = wakes;
    }

    /// Forgets the free space, so that the next send asks the ring's owner first.
    pub(crate) fn forget_room(&mut self) {
        self.limit = self.head;
    }

    /// Closes the books, and returns how many messages were confirmed.
    pub(crate) fn finish(&mut self) -> u64 {
        // A count that is a lie confirms nothing more.
        let _ = self.update_count();
        self.forget_room();
        self.sent = self.count;
        core::mem::take(&mut self.confirmed)
    }

    /// Checks a payload's length against the limit.
    #[inline]
    pub(super) fn check_len(&self, len: usize) -> Result<u32, Error> {
        let max = self.end.shape.max_payload as usize;
        if len <= max { Ok(len as u32) } else { Err(Error::TooBig { len, max }) }
    }

    /// Where a frame that follows `head` goes, if it is known to fit.
    #[inline]
    pub(super) fn place(&self, head: Cursor, len: u32) -> Option<Cursor> {
        self.end.shape.place(head, len, self.limit)
    }

    /// Asks how far the consumer has come.
    pub(super) fn update(&mut self) -> Result<(), Violation> {
        // Keeping up with the count here stops it from wrapping unseen. It counts only together
        // with a cursor that is as new, which arming for room relies on.
        let count = self.end.load(Control::Count);
        let (known, cursor) = (self.limit.lapped(), Cursor(self.end.load(Control::Cursor)));
        // As wrapping numbers, cursors lie in the order of the ring.
        if !self.end.shape.is_valid(cursor) || known.until(cursor) > known.until(self.head) {
            return Err(Violation::Cursor);
        }
        self.confirm(count).map(|()| self.limit = cursor.lapped())
    }

    /// Asks only how many messages the consumer has taken, once there is no room to be had.
    pub(crate) fn update_count(&mut self) -> Result<(), Violation> {
        self.confirm(self.end.load(Control::Count))
    }

    fn confirm(&mut self, count: u32) -> Result<(), Violation> {
        let progress = count.wrapping_sub(self.count);
        if progress > self.unconfirmed() {
            return Err(Violation::Count);
        }
        self.count = count;
        self.confirmed += u64::from(progress);
        Ok(())
    }

    #[inline]
    pub(super) fn unconfirmed(&self) -> u32 {
        self.sent.wrapping_sub(self.count)
    }

    /// Returns a count that wraps, and goes up by one with each message sent.
    #[inline]
    pub(super) fn wrapping_sent(&self) -> u32 {
        self.sent
    }

    pub(super) fn confirmed_count(&self) -> u64 {
        self.confirmed
    }

    /// Writes all of the header of a frame at `at`, except the word at `head` that reveals it.
    /// Returns that word.
    #[inline(always)]
    pub(super) fn seal(&self, head: Cursor, at: Cursor, tag: u32, len: u32) -> u32 {
        self.end.write(at, TAG, tag);
        if at == head {
            return at.frame_word(len);
        }
        core::hint::cold_path();
        self.end.write(at, 0, at.frame_word(len));
        head.skip_word()
    }

    /// Sends a message in the usual case, where it neither wraps nor fills the ring. Returns false,
    /// having done nothing, in any other.
    #[inline(always)]
    pub(super) fn send_in_lap(
        &mut self,
        tag: u32,
        front: &[u8],
        rest: &[u8],
    ) -> Result<bool, Error> {
        // Copies, as the compiler would read each field again after each shared access.
        let (shape, head) = (self.end.shape, self.head);
        let len = self.check_len(front.len() + rest.len())?;
        let next = shape.plainly_after(head, len);
        let Some(next) = next.filter(|&next| head.until(next) < head.until(self.limit)) else {
            return Ok(false);
        };
        // Writing from the far end leaves the line that the consumer polls for last, so that it
        // changes hands once.
        let header = shape.header(head);
        self.end.window.write_word(header + head.until(next) as usize, head.vacant_word())?;
        self.end.window.write(shape.payload(head) + front.len(), rest)?;
        if !front.is_empty() {
            self.end.window.write(shape.payload(head), front)?;
        }
        self.end.window.write_word(header + TAG, tag)?;
        self.end.window.store_release(header, head.frame_word(len))?;
        self.advance(next, 1);
        Ok(true)
    }

    /// Reveals the `frames` sealed frames that end at `next`, by storing `word` at the head.
    #[inline(always)]
    pub(super) fn publish(&mut self, word: u32, next: Cursor, frames: u32) {
        // Old payload at `next` could pass for a header. In a full ring, though, that place holds
        // a real header from the last lap, which the consumer may not have read yet.
        if next != self.limit {
            self.end.write(next, 0, next.vacant_word());
        }
        self.reveal(self.head, word);
        self.advance(next, frames);
    }

    /// Moves past `frames` frames that have been published, and wakes a consumer that waits for
    /// them.
    #[inline(always)]
    fn advance(&mut self, next: Cursor, frames: u32) {
        let before = self.sent;
        self.sent = before.wrapping_add(frames);
        self.head = next;
        self.end.wake(Control::ConsumerWake, before);
    }

    #[inline]
    fn reveal(&self, at: Cursor, word: u32) {
        self.end.window.release(self.end.shape.header(at), word);
    }

    /// Sends a message that has its place at `at`, and as many of `rest` as fit.
    #[inline]
    pub(super) fn send_batch_at<P: AsRef<[u8]>>(
        &mut self,
        at: Cursor,
        tag: u32,
        payload: &[u8],
        rest: impl Iterator<Item = (u32, P)>,
    ) -> Result<usize, Error> {
        self.end.window.write(self.end.shape.payload(at), payload)?;
        let first = self.seal(self.head, at, tag, payload.len() as u32);
        let (mut head, mut frames) = (self.end.shape.after(at, payload.len() as u32), 1);
        for (tag, payload) in rest {
            // Whatever stops the batch here is reported by the next call, which starts with it.
            let payload = payload.as_ref();
            let Ok(len) = self.check_len(payload.len()) else { break };
            let at =
                self.place(head, len).or_else(|| self.update().ok().and(self.place(head, len)));
            let Some(at) = at else { break };
            self.end.window.write(self.end.shape.payload(at), payload)?;
            self.end.write(head, 0, self.seal(head, at, tag, len));
            (head, frames) = (self.end.shape.after(at, len), frames + 1);
        }
        self.publish(first, head, frames);
        Ok(frames as usize)
    }

    /// Returns whether `len` bytes will not fit until the doorbell rings.
    pub(super) fn arm_for_room(&self, len: u32) -> bool {
        // The cursor is stored before the count and loaded after it, so it moves no sooner.
        self.arm() && self.place(self.head, len).is_none()
    }

    /// Returns whether a flush will not succeed until the doorbell rings.
    pub(super) fn arm_for_flush(&self) -> bool {
        self.unconfirmed() != 0 && self.arm()
    }

    /// Asks for a doorbell when the consumer's count next moves. Returns false if it already has.
    fn arm(&self) -> bool {
        self.end.arm(Control::ProducerWake, self.count);
        self.end.load(Control::Count) == self.count
    }
}

impl<W: Window, D: Doorbell> Produce for Producer<W, D> {
    type Window = W;
    type Doorbell = D;
}

impl<W: Window, D: Doorbell> Outlet<W, D> for Producer<W, D> {
    #[inline]
    fn producer(&self) -> &Self {
        self
    }

    #[inline]
    fn producer_mut(&mut self) -> &mut Self {
        self
    }

    fn check(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn fail(&mut self, violation: Violation) -> Error {
        violation.into()
    }

    fn may_sleep(&self, arm: impl FnOnce() -> bool) -> bool {
        arm()
    }
}
