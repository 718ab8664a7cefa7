//! The state of a ring's producer: where frames may go, and how they are published.
//!
//! [`Producer`] owns the head, the known free space and the message counts. It writes only between
//! `head` and `limit`, and one release store at `head` publishes what it has written.

use super::format::{Control, Cursor, TAG};
use super::layout::Layout;
use super::shared::SharedRing;
use crate::port::{Doorbell, NoDoorbell, Placed, Window};
use crate::{ConfigError, Error, Violation};

/// The sending end of a bare ring. [`Produce`](super::Produce) has its operations.
#[derive(Debug)]
pub struct Producer<W, D = NoDoorbell> {
    pub(crate) ring: SharedRing<W, D>,
    /// Where the next header goes.
    head: Cursor,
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
    /// Creates the producer of an empty ring at the start of `window`, for a consumer that polls.
    ///
    /// # Errors
    /// The layout is invalid or does not fit.
    pub fn new(window: W, layout: Layout) -> Result<Self, ConfigError> {
        Self::build(window, NoDoorbell, layout, false)
    }
}

impl<W: Window, D: Doorbell> Producer<W, D> {
    /// Creates the producer of an empty ring, for a consumer that sleeps until `doorbell` rings.
    ///
    /// # Errors
    /// The layout is invalid or does not fit.
    pub fn with_doorbell(window: W, doorbell: D, layout: Layout) -> Result<Self, ConfigError> {
        Self::build(window, doorbell, layout, true)
    }

    fn build(
        window: W,
        doorbell: D,
        layout: Layout,
        peer_sleeps: bool,
    ) -> Result<Self, ConfigError> {
        let geometry = layout.place_in(&window)?;
        let mut producer = Self::stopped(SharedRing::new(window, doorbell, geometry, 0));
        producer.start(peer_sleeps);
        Ok(producer)
    }

    /// Creates a producer that has not touched the ring, and finds no room in it.
    #[inline(always)]
    pub(crate) fn stopped(ring: SharedRing<W, D>) -> Self {
        // Any position will do, and more zeros would link in `memset`.
        let head = Cursor::START.lapped();
        Self { ring, head, limit: head, sent: 0, count: 0, confirmed: 0 }
    }

    /// Empties the ring. No consumer may be reading it.
    pub(crate) fn start(&mut self, peer_sleeps: bool) {
        let head = Cursor::START;
        self.release_header(head, head.vacant_word());
        self.count = self.ring.load(Control::Count);
        self.sent = self.count;
        self.confirmed = 0;
        self.head = head;
        self.limit = head.lapped();
        self.ring.peer_sleeps = peer_sleeps;
    }

    /// Forgets the free space, so that the next send checks the connection first.
    pub(crate) fn forget_room(&mut self) {
        self.limit = self.head;
    }

    /// Stops sending, and returns how many messages were confirmed.
    pub(crate) fn stop(&mut self) -> u64 {
        // An invalid count confirms nothing more.
        let _ = self.read_count();
        self.forget_room();
        self.sent = self.count;
        core::mem::take(&mut self.confirmed)
    }

    /// Checks a payload's length against the limit.
    #[inline]
    pub(super) fn check_len(&self, len: usize) -> Result<u32, Error> {
        let max = self.ring.geometry.max_payload as usize;
        if len <= max { Ok(len as u32) } else { Err(Error::TooBig { len, max }) }
    }

    /// Returns where the next frame goes, if it is known to fit.
    #[inline(always)]
    pub(super) fn next_position(&self, len: u32) -> Option<Cursor> {
        self.place(self.head, len)
    }

    /// Returns where a frame that follows `head` goes, if it is known to fit.
    #[inline]
    fn place(&self, head: Cursor, len: u32) -> Option<Cursor> {
        self.ring.geometry.place(head, len, self.limit)
    }

    /// Reads and checks the consumer's cursor and count.
    pub(super) fn read_progress(&mut self) -> Result<(), Violation> {
        // Keeping up with the count here stops it from wrapping unseen. It counts only together
        // with a cursor that is as new, which arming for room relies on.
        let count = self.ring.load(Control::Count);
        let known = self.limit.lapped();
        let cursor = Cursor(self.ring.load(Control::Cursor));
        // As wrapping numbers, cursors lie in the order of the ring.
        if !self.ring.geometry.is_valid(cursor) || known.until(cursor) > known.until(self.head) {
            return Err(Violation::Cursor);
        }
        self.confirm(count)?;
        self.limit = cursor.lapped();
        Ok(())
    }

    /// Reads and checks only the consumer's count, which stays valid after its epoch has ended.
    pub(crate) fn read_count(&mut self) -> Result<(), Violation> {
        self.confirm(self.ring.load(Control::Count))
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

    /// Sends the frame whose payload has been written for position `at`.
    #[inline(always)]
    pub(super) fn commit(&mut self, at: Cursor, tag: u32, len: u32) {
        let next = self.ring.geometry.after(at, len);
        let word = self.write_header(self.head, at, tag, len);
        self.publish(word, next, 1);
    }

    /// Writes the header of a frame at `at`, except the word at `head` that publishes it. Returns
    /// that word.
    #[inline(always)]
    fn write_header(&self, head: Cursor, at: Cursor, tag: u32, len: u32) -> u32 {
        self.ring.write(at, TAG, tag);
        if at == head {
            return at.frame_word(len);
        }
        core::hint::cold_path();
        self.ring.write(at, 0, at.frame_word(len));
        head.skip_word()
    }

    /// Sends a message in the usual case, where it neither wraps nor fills the ring. Returns false,
    /// having done nothing, in any other.
    #[inline(always)]
    pub(super) fn try_send_without_wrap(
        &mut self,
        tag: u32,
        front: &[u8],
        rest: &[u8],
    ) -> Result<bool, Error> {
        // Copies, as the compiler would read each field again after each shared access.
        let geometry = self.ring.geometry;
        let head = self.head;
        let len = self.check_len(front.len() + rest.len())?;
        let next = geometry.after_without_wrap(head, len);
        let Some(next) = next.filter(|&next| head.until(next) < head.until(self.limit)) else {
            return Ok(false);
        };
        // Writing from the far end leaves the line that the consumer polls for last, so that it
        // moves between the caches once.
        let header = geometry.header(head);
        self.ring.window.write_word(geometry.header(next), head.vacant_word())?;
        self.ring.window.write(geometry.payload(head) + front.len(), rest)?;
        if !front.is_empty() {
            self.ring.window.write(geometry.payload(head), front)?;
        }
        self.ring.window.write_word(header + TAG, tag)?;
        self.ring.window.store_release(header, head.frame_word(len))?;
        self.advance(next, 1);
        Ok(true)
    }

    /// Publishes the `frames` frames that end at `next`, by storing `word` at the head.
    #[inline(always)]
    fn publish(&mut self, word: u32, next: Cursor, frames: u32) {
        // Old payload at `next` could pass for a header. In a full ring, though, that place holds
        // a real header from the last lap, which the consumer may not have read yet.
        if next != self.limit {
            self.ring.write(next, 0, next.vacant_word());
        }
        self.release_header(self.head, word);
        self.advance(next, frames);
    }

    /// Moves past `frames` frames that have been published, and wakes a consumer that waits for
    /// them.
    #[inline(always)]
    fn advance(&mut self, next: Cursor, frames: u32) {
        let before = self.sent;
        self.sent = before.wrapping_add(frames);
        self.head = next;
        self.ring.wake(Control::ConsumerWake, before);
    }

    #[inline]
    fn release_header(&self, at: Cursor, word: u32) {
        self.ring.window.release(self.ring.geometry.header(at), word);
    }

    /// Sends a message that has its position at `at`, and as many of `rest` as fit.
    #[inline]
    pub(super) fn send_batch_at<P: AsRef<[u8]>>(
        &mut self,
        at: Cursor,
        tag: u32,
        payload: &[u8],
        rest: impl Iterator<Item = (u32, P)>,
    ) -> Result<usize, Error> {
        self.ring.window.write(self.ring.geometry.payload(at), payload)?;
        let first = self.write_header(self.head, at, tag, payload.len() as u32);
        let mut head = self.ring.geometry.after(at, payload.len() as u32);
        let mut frames = 1;
        for (tag, payload) in rest {
            // Whatever stops the batch here is reported by the next call, which starts with it.
            let payload = payload.as_ref();
            let Ok(len) = self.check_len(payload.len()) else { break };
            let mut at = self.place(head, len);
            if at.is_none() && self.read_progress().is_ok() {
                at = self.place(head, len);
            }
            let Some(at) = at else { break };
            self.ring.window.write(self.ring.geometry.payload(at), payload)?;
            let word = self.write_header(head, at, tag, len);
            self.ring.write(head, 0, word);
            head = self.ring.geometry.after(at, len);
            frames += 1;
        }
        self.publish(first, head, frames);
        Ok(frames as usize)
    }

    /// Returns whether `len` bytes will not fit until the doorbell rings.
    pub(super) fn arm_for_room(&self, len: u32) -> bool {
        // The cursor is stored before the count and loaded after it, so it moves no sooner.
        self.arm() && self.next_position(len).is_none()
    }

    /// Returns whether a flush will not succeed until the doorbell rings.
    pub(super) fn arm_for_flush(&self) -> bool {
        self.unconfirmed() != 0 && self.arm()
    }

    /// Asks for a doorbell when the consumer's count next moves. Returns false if it already has.
    fn arm(&self) -> bool {
        self.ring.arm(Control::ProducerWake, self.count);
        self.ring.load(Control::Count) == self.count
    }
}
