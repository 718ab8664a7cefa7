//! The sending calls, written once for a bare ring, a channel and a channel's sending half.
//!
//! This module holds no state. A send that finds room goes ahead. Any other checks the connection
//! and reads the consumer's progress first.

use super::format::Cursor;
use super::producer::Producer;
use super::reservation::Reservation;
use crate::port::{Doorbell, Window};
use crate::{Error, Violation};

/// How often the fast path looks at the peer. A look at each send would cost a tenth of its rate.
const SENDS_PER_LOOK: u32 = 4;

/// The owner of a [`Producer`], which decides whether its ring may be used.
///
/// A bare producer is its own owner. A channel adds the state of its connection.
pub(crate) trait ProducerOwner<W: Window, D: Doorbell> {
    fn producer(&self) -> &Producer<W, D>;

    fn producer_mut(&mut self) -> &mut Producer<W, D>;

    /// Returns whether a send that finds room may go ahead without a
    /// [`check_connection`](Self::check_connection).
    #[inline(always)]
    fn is_current(&self) -> bool {
        true
    }

    /// Returns whether the peer seems to have restarted, reset or closed since the last
    /// [`check_connection`](Self::check_connection). Every fourth send asks, and if so makes the
    /// next one check.
    #[inline(always)]
    fn has_peer_changed(&self) -> bool {
        false
    }

    /// Brings the connection up to date. `Ok` means that the ring is in use.
    fn check_connection(&mut self) -> Result<(), Error>;

    /// Handles the consumer's violation of the protocol, and returns the error to report.
    fn on_send_violation(&mut self, violation: Violation) -> Error;

    /// Calls `arm` if the ring is in use. Returns whether the caller may sleep until a doorbell.
    fn may_sleep(&self, arm: impl FnOnce() -> bool) -> bool;

    /// Sends `front` and `rest` as one message in the usual case, where it is known to fit and does
    /// not wrap. Otherwise returns false, having done nothing. Never advances the handshake.
    #[inline(always)]
    fn try_send_fast(&mut self, tag: u32, front: &[u8], rest: &[u8]) -> Result<bool, Error> {
        // A build for size leaves out this inlined fast path.
        if cfg!(small)
            || !self.is_current()
            || !self.producer_mut().try_send_without_wrap(tag, front, rest)?
        {
            return Ok(false);
        }
        if self.producer().wrapping_sent().is_multiple_of(SENDS_PER_LOOK) {
            self.watch_peer();
        }
        Ok(true)
    }

    /// Makes the next send check the connection if the peer has changed. It is called after
    /// publishing, so that it adds nothing to a message's latency.
    #[inline(always)]
    fn watch_peer(&mut self) {
        if self.has_peer_changed() {
            core::hint::cold_path();
            self.producer_mut().forget_room();
        }
    }

    /// Checks the length of a payload, and returns where its frame goes.
    #[inline]
    fn find_room(&mut self, len: usize) -> Result<Cursor, Error> {
        let producer = self.producer();
        let len = producer.check_len(len)?;
        match producer.next_position(len) {
            Some(at) if self.is_current() => Ok(at),
            _ => self.find_room_slow(len),
        }
    }

    /// Checks the connection, reads the consumer's progress, and looks for room again.
    #[cold]
    fn find_room_slow(&mut self, len: u32) -> Result<Cursor, Error> {
        self.check_connection()?;
        let producer = self.producer_mut();
        match producer.read_progress() {
            Ok(()) => producer.next_position(len).ok_or(Error::WouldBlock),
            Err(violation) => Err(self.on_send_violation(violation)),
        }
    }
}

/// The calls that send messages on a bare ring, a channel or a channel's sending half.
///
/// Any `u32` is a tag. No method blocks. A send succeeds once its message is in the ring, and
/// [`flush`](Self::flush) reports whether it has been taken. When the peer of a channel restarts or
/// closes, the fifth send after that fails at the latest.
///
/// # Errors
///
/// | Error | Meaning |
/// |---|---|
/// | [`TooBig`](Error::TooBig) | The payload exceeds [`max_payload`](Self::max_payload) |
/// | [`WouldBlock`](Error::WouldBlock) | The consumer must take messages first |
/// | [`Violation`](Error::Violation) | The consumer of a bare ring broke the protocol |
/// | Others | The state of the [channel](crate::channel#errors) |
#[expect(private_bounds, reason = "the supertrait seals this one")]
pub trait Produce: ProducerOwner<Self::Window, Self::Doorbell> {
    /// The window that the ring lies in.
    type Window: Window;
    /// The doorbell that wakes the consumer.
    type Doorbell: Doorbell;

    /// Returns the longest payload, which always fits a drained ring.
    fn max_payload(&self) -> usize {
        self.producer().ring.geometry.max_payload as usize
    }

    /// Sends one message.
    ///
    /// # Errors
    /// See [the trait](Produce#errors).
    #[inline(always)]
    fn send(&mut self, tag: u32, payload: &[u8]) -> Result<(), Error> {
        if self.try_send_fast(tag, &[], payload)? {
            return Ok(());
        }
        send_slow(self, tag, payload)
    }

    /// Sends one message whose payload is `parts`, one after another.
    ///
    /// # Errors
    /// See [the trait](Produce#errors).
    #[inline]
    fn send_vectored(&mut self, tag: u32, parts: &[&[u8]]) -> Result<(), Error> {
        let len = parts.iter().fold(0, |len: usize, part| len.saturating_add(part.len()));
        let mut reservation = self.reserve(len)?;
        let mut offset = 0;
        for part in parts {
            reservation.write(offset, part)?;
            offset += part.len();
        }
        reservation.commit(tag, len)
    }

    /// Sends messages until one does not fit, and returns how many went.
    ///
    /// One store publishes them all, with at most one fence and one doorbell.
    ///
    /// ```
    /// # use lapwing::{port::Region, ring::*};
    /// # let region = Region::<1024>::new();
    /// # let mut producer = Producer::new(region.window(), Layout::new(128))?;
    /// let samples = (0..100_u64).map(|n| (1, n.to_le_bytes()));
    /// assert_eq!(producer.send_batch(samples)?, 8); // 16 bytes each, in a ring of 128
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The first message was refused; see [the trait](Produce#errors).
    #[inline]
    fn send_batch<P: AsRef<[u8]>>(
        &mut self,
        messages: impl IntoIterator<Item = (u32, P)>,
    ) -> Result<usize, Error> {
        let mut messages = messages.into_iter();
        let Some((tag, payload)) = messages.next() else { return Ok(0) };
        let payload = payload.as_ref();
        let at = self.find_room(payload.len())?;
        let sent = self.producer_mut().send_batch_at(at, tag, payload, messages)?;
        self.watch_peer();
        Ok(sent)
    }

    /// Reserves room for a payload of up to `len` bytes, to write in place.
    ///
    /// # Errors
    /// See [the trait](Produce#errors).
    #[inline(always)]
    fn reserve(
        &mut self,
        len: usize,
    ) -> Result<Reservation<'_, Self::Window, Self::Doorbell>, Error> {
        let at = self.find_room(len)?;
        let has_peer_changed = self.has_peer_changed();
        Ok(Reservation::new(self.producer_mut(), at, len as u32, has_peer_changed))
    }

    /// Checks whether the consumer has taken every message sent.
    ///
    /// This also updates [`confirmed`](Self::confirmed).
    ///
    /// # Errors
    /// [`WouldBlock`](Error::WouldBlock) until then; see also [the trait](Produce#errors).
    fn flush(&mut self) -> Result<(), Error> {
        // A peer that takes everything and then closes has still taken it.
        let is_closed = match self.check_connection() {
            Ok(()) => false,
            Err(Error::Closed) => true,
            Err(error) => return Err(error),
        };
        let producer = self.producer_mut();
        let progress = if is_closed { producer.read_count() } else { producer.read_progress() };
        match progress {
            Ok(()) if producer.unconfirmed() == 0 => Ok(()),
            Ok(()) if is_closed => Err(Error::Closed),
            Ok(()) => Err(Error::WouldBlock),
            Err(violation) => Err(self.on_send_violation(violation)),
        }
    }

    /// Returns how many messages have been sent in this epoch.
    fn sent(&self) -> u64 {
        self.confirmed() + u64::from(self.producer().unconfirmed())
    }

    /// Returns how many messages of this epoch the consumer is known to have taken.
    fn confirmed(&self) -> u64 {
        self.producer().confirmed_count()
    }

    /// Asks for a doorbell when there may be room for `len` bytes, and checks once more.
    ///
    /// Returns true if the caller may sleep until then; false if it should try to send. See
    /// [sleeping](crate::channel#sleeping).
    #[must_use]
    fn arm_send(&self, len: usize) -> bool {
        let len = self.producer().check_len(len);
        self.may_sleep(|| len.is_ok_and(|len| self.producer().arm_for_room(len)))
    }

    /// Asks for a doorbell when the consumer takes more messages, and checks once more.
    ///
    /// Returns true if the caller may sleep until then; false if it should try to flush.
    #[must_use]
    fn arm_flush(&self) -> bool {
        self.may_sleep(|| self.producer().arm_for_flush())
    }
}

/// Sends on the general path, which handles wrapping, a full ring and the handshake.
#[cold]
fn send_slow(sender: &mut (impl Produce + ?Sized), tag: u32, payload: &[u8]) -> Result<(), Error> {
    let mut reservation = sender.reserve(payload.len())?;
    reservation.write(0, payload)?;
    reservation.commit(tag, payload.len())
}

impl<W: Window, D: Doorbell> Produce for Producer<W, D> {
    type Window = W;
    type Doorbell = D;
}

impl<W: Window, D: Doorbell> ProducerOwner<W, D> for Producer<W, D> {
    #[inline]
    fn producer(&self) -> &Self {
        self
    }

    #[inline]
    fn producer_mut(&mut self) -> &mut Self {
        self
    }

    fn check_connection(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn on_send_violation(&mut self, violation: Violation) -> Error {
        violation.into()
    }

    fn may_sleep(&self, arm: impl FnOnce() -> bool) -> bool {
        arm()
    }
}
