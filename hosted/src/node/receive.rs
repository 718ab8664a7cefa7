//! How a node receives: a message that the domain can join at once, or a long one in parts.
//!
//! A long message goes straight to the caller's buffer. If the time limit passes within it, what has
//! come is copied to the heap, because the next call may have another buffer.

use lapwing::Error::{BufferTooSmall, InUse, TooBig, WouldBlock};
use lapwing::domain::{Domain, Endpoint};
use lapwing::port::Buffer;

use super::state::Node;
use crate::clock::coarse_now;
use crate::wait::{SPINS_PER_POLL, Wait, let_sender_lead, spin_until};
use crate::{Error, HostedLink, Pause};

/// After this many sends without a pause, a reply is expected to carry the acknowledgement.
const CONVERSATION: u32 = 64;

impl<L: HostedLink, B: Buffer> Node<'_, L, B> {
    /// Waits for a message of any length, copies it to `buffer`, and returns its tag and length.
    ///
    /// # Errors
    /// [`BufferTooSmall`] leaves the message for a longer buffer, or for
    /// [`discard`](Self::discard). See also [`Node`](Node#errors).
    #[inline(always)]
    pub fn recv(&mut self, endpoint: Endpoint, buffer: &mut [u8]) -> Result<(u16, usize), Error> {
        if !self.is_behind {
            self.spin_for_frame(endpoint);
        }
        match self.domain.recv(endpoint, buffer) {
            Ok(message) => {
                self.after_receiving(endpoint);
                Ok(message)
            }
            Err(WouldBlock) => self.recv_slowly(endpoint, buffer),
            Err(error) => self.recv_after(error, endpoint, buffer),
        }
    }

    /// Waits for a message, drops it, and returns its tag and length. For its sender it has been
    /// taken. Later calls drop the parts of it that have yet to come.
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    pub fn discard(&mut self, endpoint: Endpoint) -> Result<(u16, usize), Error> {
        let message = self.until(Domain::hold, |domain| {
            let message = domain.peek(endpoint)?;
            domain.discard(endpoint).map(|()| message)
        })?;
        self.unfinished.take(endpoint);
        self.domain.acknowledge(endpoint);
        Ok((message.tag, message.total))
    }

    /// Spins briefly, because a reply is often only a moment away and a poll would delay seeing it.
    #[inline(always)]
    fn spin_for_frame(&mut self, endpoint: Endpoint) {
        self.is_behind = L::PAUSE != Pause::Spin || self.domain.has_frame(endpoint);
        if !self.is_behind {
            self.domain.acknowledge(endpoint);
            let received = self.domain.statistics().received;
            let before = std::mem::replace(&mut self.caught_up, received);
            let_sender_lead(received.wrapping_sub(before));
            spin_until(4 * SPINS_PER_POLL, || self.domain.has_frame(endpoint));
        }
    }

    #[inline(always)]
    fn after_receiving(&mut self, endpoint: Endpoint) {
        if L::NEEDS_POLLS && !self.receiving.skip() {
            self.acknowledge_burst(endpoint);
        }
    }

    /// Acknowledges what may be the last message of a burst. The program may not poll again for a
    /// long time, and the peer cannot close until it knows.
    #[inline(never)]
    fn acknowledge_burst(&mut self, endpoint: Endpoint) {
        let now = coarse_now();
        if self.receiving.look(now)
            && !self.sending.exceeds(CONVERSATION, now)
            && !self.domain.has_frame(endpoint)
        {
            self.domain.acknowledge(endpoint);
        }
    }

    /// Waits for a message that has not come yet.
    #[inline(never)]
    fn recv_slowly(
        &mut self,
        endpoint: Endpoint,
        buffer: &mut [u8],
    ) -> Result<(u16, usize), Error> {
        if self.is_behind {
            self.spin_for_frame(endpoint);
        }
        let mut wait = self.begin_wait();
        let joined = self.wait_for(&mut wait, Domain::hold, |node, _| {
            match node.domain.recv(endpoint, buffer) {
                Err(TooBig { .. } | InUse) => Ok(None),
                result => result.map(Some),
            }
        })?;
        let Some(message) = joined else { return self.recv_in_parts(endpoint, buffer, &mut wait) };
        self.after_receiving(endpoint);
        self.send_kept_end(endpoint, &mut wait);
        Ok(message)
    }

    /// Goes on after the domain has refused to receive with `error`.
    #[cold]
    #[inline(never)]
    fn recv_after(
        &mut self,
        error: lapwing::Error,
        endpoint: Endpoint,
        buffer: &mut [u8],
    ) -> Result<(u16, usize), Error> {
        match error {
            TooBig { .. } | InUse => self.recv_in_parts(endpoint, buffer, &mut self.begin_wait()),
            error => Err(self.fail(error)),
        }
    }

    /// Receives a message that is too long for the pool, and whose next fragment has come.
    #[cold]
    fn recv_in_parts(
        &mut self,
        endpoint: Endpoint,
        buffer: &mut [u8],
        wait: &mut Wait,
    ) -> Result<(u16, usize), Error> {
        let next = self.domain.peek(endpoint).map_err(|error| self.fail(error))?;
        let too_small = BufferTooSmall { needed: next.total };
        let buffer = buffer.get_mut(..next.total).ok_or(too_small)?;
        let mut start = self.unfinished.take(endpoint);
        if next.offset == 0 {
            start = Vec::new();
        } else if next.offset != start.len() {
            // A handler has had the start of this message, and must get the rest.
            return Err(InUse.into());
        }
        let mut filled = start.len();
        let outcome = self.wait_for(wait, Domain::hold, |node, wait| {
            while filled < buffer.len() {
                filled += node.domain.recv_part(endpoint, &mut buffer[filled..])?.len;
                wait.resume_spinning();
            }
            Ok(())
        });
        self.domain.acknowledge(endpoint);
        if let Err(Error::TimedOut) = outcome {
            start.extend_from_slice(&buffer[start.len()..filled]);
            self.unfinished.keep(endpoint, start);
            return Err(Error::TimedOut);
        }
        outcome?;
        buffer[..start.len()].copy_from_slice(&start);
        self.send_kept_end(endpoint, wait);
        Ok((next.tag, next.total))
    }
}
