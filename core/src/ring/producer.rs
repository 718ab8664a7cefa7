//! The producer's books: where frames may go, and how they are published.

use super::format::{Cursor, Shape, TAG};
use super::{Layout, Outlet, Produce};
use crate::port::{Doorbell, NoDoorbell, Window};
use crate::{ConfigError, Error, Violation};

/// The sending end of a bare ring. [`Produce`] has its operations.
#[derive(Debug)]
pub struct Producer<W, D = NoDoorbell> {
    pub(crate) window: W,
    pub(crate) doorbell: D,
    pub(super) shape: Shape,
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
    /// Whether the consumer may sleep, and so needs a fence after each publication.
    wakes: bool,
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
        layout.check_cache(&window)?;
        let shape = layout.place(0, window.size())?;
        let mut producer = Self::stopped(window, doorbell, shape);
        producer.start(wakes).or(Err(ConfigError::TooSmall { needed: layout.region_size() }))?;
        Ok(producer)
    }

    /// A producer that has not touched the ring, and finds no room in it.
    pub(crate) fn stopped(window: W, doorbell: D, shape: Shape) -> Self {
        let (head, limit) = (Cursor::START, Cursor::START);
        Self { window, doorbell, shape, head, limit, sent: 0, count: 0, confirmed: 0, wakes: false }
    }

    /// Empties the ring. No consumer may be reading it.
    pub(crate) fn start(&mut self, wakes: bool) -> Result<(), Error> {
        let head = Cursor::START;
        self.window.store_release(self.shape.header(head), head.vacant_word())?;
        self.count = self.window.load_acquire(self.shape.count())?;
        self.sent = self.count;
        self.confirmed = 0;
        self.head = head;
        self.limit = head.lapped();
        self.wakes = wakes;
        Ok(())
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
        let max = self.shape.max_payload as usize;
        if len <= max { Ok(len as u32) } else { Err(Error::TooBig { len, max }) }
    }

    /// Where a frame that follows `head` goes, if it is known to fit.
    #[inline(always)]
    pub(super) fn place(&self, head: Cursor, len: u32) -> Option<Cursor> {
        self.shape.place(head, len, self.limit)
    }

    /// Like [`place`](Self::place), after asking how far the consumer has come.
    pub(super) fn place_afresh(&mut self, head: Cursor, len: u32) -> Result<Cursor, Error> {
        // Keeping up with the count here stops it from wrapping unseen.
        self.update_count()?;
        self.limit = self.load_limit()?;
        self.place(head, len).ok_or(Error::WouldBlock)
    }

    fn load_limit(&self) -> Result<Cursor, Error> {
        let (shape, known) = (&self.shape, self.limit.lapped());
        let cursor = Cursor(self.window.load_acquire(shape.cursor())?);
        if !shape.is_valid(cursor)
            || shape.distance(known, cursor) > shape.distance(known, self.head)
        {
            return Err(Violation::Cursor.into());
        }
        Ok(cursor.lapped())
    }

    /// Asks how many messages the consumer has taken.
    pub(super) fn update_count(&mut self) -> Result<(), Error> {
        let count = self.window.load_acquire(self.shape.count())?;
        let progress = count.wrapping_sub(self.count);
        if progress > self.unconfirmed() {
            return Err(Violation::Count.into());
        }
        self.count = count;
        self.confirmed += u64::from(progress);
        Ok(())
    }

    #[inline]
    pub(super) fn unconfirmed(&self) -> u32 {
        self.sent.wrapping_sub(self.count)
    }

    pub(super) fn confirmed_count(&self) -> u64 {
        self.confirmed
    }

    /// Writes all of the header of a frame at `at`, except the word at `head` that reveals it.
    /// Returns that word.
    #[inline(always)]
    pub(super) fn seal(&self, head: Cursor, at: Cursor, tag: u32, len: u32) -> Result<u32, Error> {
        self.window.write_word(self.shape.header(at) + TAG, tag)?;
        if at == head {
            return Ok(at.frame_word(len));
        }
        core::hint::cold_path();
        self.window.write_word(self.shape.header(at), at.frame_word(len))?;
        Ok(head.skip_word())
    }

    /// Sends a message in the usual case, where it neither wraps nor fills the ring. Returns false,
    /// having done nothing, in any other.
    #[inline(always)]
    pub(super) fn send_plain(&mut self, tag: u32, payload: &[u8]) -> Result<bool, Error> {
        // Copies, as the compiler would read each field again after each shared access.
        let (shape, head, len) = (self.shape, self.head, self.check_len(payload.len())?);
        let next = shape.plainly_after(head, len);
        let Some(next) = next.filter(|&next| head.until(next) < head.until(self.limit)) else {
            return Ok(false);
        };
        // Writing from the far end leaves the line that the consumer polls for last, so that it
        // changes hands once.
        let header = shape.header(head);
        self.window.write_word(header + head.until(next) as usize, head.vacant_word())?;
        self.window.write(shape.payload(head), payload)?;
        self.window.write_word(header + TAG, tag)?;
        self.window.store_release(header, head.frame_word(len))?;
        self.advance(next, 1).map(|()| true)
    }

    /// Reveals the `frames` sealed frames that end at `next`, by storing `word` at the head.
    #[inline(always)]
    pub(super) fn publish(&mut self, word: u32, next: Cursor, frames: u32) -> Result<(), Error> {
        // Old payload at `next` could pass for a header. In a full ring, though, that place holds
        // a real header from the last lap, which the consumer may not have read yet.
        if next != self.limit {
            self.window.write_word(self.shape.header(next), next.vacant_word())?;
        }
        self.window.store_release(self.shape.header(self.head), word)?;
        self.advance(next, frames)
    }

    /// Moves past `frames` frames that have been published, and wakes a consumer that waits for
    /// them.
    #[inline(always)]
    fn advance(&mut self, next: Cursor, frames: u32) -> Result<(), Error> {
        let before = self.sent;
        self.sent = before.wrapping_add(frames);
        self.head = next;
        if self.wakes {
            self.window.fence();
            if self.window.load_acquire(self.shape.consumer_wake())? == before {
                self.doorbell.ring();
            }
        }
        Ok(())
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
        self.window.write(self.shape.payload(at), payload)?;
        let first = self.seal(self.head, at, tag, payload.len() as u32)?;
        let (mut head, mut frames) = (self.shape.after(at, payload.len() as u32), 1);
        for (tag, payload) in rest {
            // Whatever stops the batch here is reported by the next call, which starts with it.
            let payload = payload.as_ref();
            let Ok(len) = self.check_len(payload.len()) else { break };
            let at = self.place(head, len).or_else(|| self.place_afresh(head, len).ok());
            let Some(at) = at else { break };
            self.window.write(self.shape.payload(at), payload)?;
            self.window.write_word(self.shape.header(head), self.seal(head, at, tag, len)?)?;
            (head, frames) = (self.shape.after(at, len), frames + 1);
        }
        self.publish(first, head, frames)?;
        Ok(frames as usize)
    }

    /// Returns whether `len` bytes will not fit until the doorbell rings.
    pub(super) fn arm_for_room(&self, len: u32) -> Result<bool, Error> {
        Ok(self.arm()? && self.shape.place(self.head, len, self.load_limit()?).is_none())
    }

    /// Returns whether a flush will not succeed until the doorbell rings.
    pub(super) fn arm_for_flush(&self) -> Result<bool, Error> {
        Ok(self.unconfirmed() != 0 && self.arm()?)
    }

    /// Asks for a doorbell when the consumer's count next moves. Returns false if it already has.
    fn arm(&self) -> Result<bool, Error> {
        self.window.store_release(self.shape.producer_wake(), self.count)?;
        self.window.fence();
        Ok(self.window.load_acquire(self.shape.count())? == self.count)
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
