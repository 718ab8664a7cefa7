//! How a node sends: one frame at once, a short message through the queue, or a long one in parts.
//!
//! A message is accepted once its first frame is in the link or its copy is in the queue. From then
//! on `send` succeeds, unless the epoch ends before it returns.

use std::io;
use std::time::Duration;

use lapwing::Error::{Stale, TooBig, Unread, WouldBlock};
use lapwing::domain::{Domain, Endpoint};
use lapwing::port::Buffer;

use super::state::{IdlePeer, Node};
use crate::clock::coarse_now;
use crate::delivery::Standstill;
use crate::wait::Wait;
use crate::{Error, HostedLink};

/// How long a send waits without progress for an accepted message to leave: for a peer to connect
/// or to read, and for a wire's window to open.
const QUEUE_TIMEOUT: Duration = Duration::from_millis(250);
const WINDOW_TIMEOUT: Duration = Duration::from_secs(1);
/// Replaces `QUEUE_TIMEOUT` once such a wait has timed out.
const IDLE_TIMEOUT: Duration = Duration::from_millis(10);
/// How long a send waits without progress while the peer's own message is unread here. The peer may
/// be waiting in a send too, which is likely if that message is a long one.
const DEADLOCK_TIMEOUT: Duration = Duration::from_millis(50);
const UNREAD_TIMEOUT: Duration = Duration::from_secs(1);

impl<L: HostedLink, B: Buffer> Node<'_, L, B> {
    /// Sends a message of up to 4 GiB − 1 bytes, waiting for the peer and for room.
    ///
    /// `Ok` means that the message has been accepted: it arrives, or a later call on the endpoint
    /// fails. Normally it has also left by then. In these cases [later calls](Node#between-calls)
    /// move it on:
    ///
    /// - It is over a frame but fits the pool, which by default takes 2 KiB, or a wire's window is
    ///   full; and the peer has made no progress for 250 ms, or on a wire for a second.
    /// - It is a long one, and has partly gone when the time limit passes, or when the peer stops
    ///   reading while a message of its own waits here. The rest is copied to the heap.
    /// - It follows 1,024 others on a wire without a pause of 20 ms. Such a stream is gathered in
    ///   full packets, so end it with a [`flush`](Self::flush).
    ///
    /// # Errors
    /// See [`Node`](Node#errors).
    #[inline(always)]
    pub fn send(&mut self, endpoint: Endpoint, tag: u16, payload: &[u8]) -> Result<(), Error> {
        match self.domain.try_send(endpoint, tag, payload) {
            Ok(()) => {
                self.after_sending(endpoint);
                Ok(())
            }
            Err(error) => self.send_slowly(error, endpoint, tag, payload),
        }
    }

    #[inline(always)]
    fn after_sending(&mut self, endpoint: Endpoint) {
        if L::NEEDS_POLLS && !self.sending.skip() {
            self.keep_sending_moving(endpoint);
        }
    }

    /// Polls once in each tick of the coarse clock, so that a side that only sends takes its
    /// acknowledgements, repeats what is lost, and notices a restart.
    #[inline(never)]
    fn keep_sending_moving(&mut self, endpoint: Endpoint) {
        let now = coarse_now();
        if self.sending.look(now)
            && !self.domain.is_transmitted(endpoint)
            && !self.is_peer_idle(endpoint)
        {
            let mut wait = self.begin_wait();
            let start = wait.now();
            self.transmit(endpoint, &mut wait, WINDOW_TIMEOUT);
            self.sending.note_wait(start, wait.now());
        } else if now != self.polled_at {
            self.polled_at = now;
            self.poll(Domain::hold);
        }
    }

    /// Sends a message that `try_send` has refused with `error`.
    #[inline(never)]
    fn send_slowly(
        &mut self,
        error: lapwing::Error,
        endpoint: Endpoint,
        tag: u16,
        payload: &[u8],
    ) -> Result<(), Error> {
        if !matches!(error, WouldBlock | TooBig { .. }) {
            return Err(self.fail(error));
        }
        let mut wait = self.begin_wait();
        let start = wait.now();
        let mut standstill = Standstill::default();
        let is_one_frame = error == WouldBlock;
        let queued = self.wait_for(&mut wait, Domain::hold, |node, wait| {
            // Behind a kept message, a short one is queued as soon as waiting may be a deadlock.
            let is_behind = node.unsent.has(endpoint);
            let is_stuck = is_behind && node.may_be_deadlocked(endpoint, wait, &mut standstill)?;
            let result = if is_one_frame && !is_stuck {
                node.domain.try_send(endpoint, tag, payload)
            } else {
                node.domain.send(endpoint, tag, payload).map(drop)
            };
            match result {
                Err(TooBig { .. }) => Ok(false),
                result => node.unless_stalled(endpoint, wait, result).map(|()| true),
            }
        })?;
        if !queued {
            return self.send_in_parts(endpoint, tag, payload, &mut wait);
        }
        if is_one_frame {
            self.sending.note_wait(start, wait.now());
            self.after_sending(endpoint);
        } else {
            let timeout = if self.is_peer_idle(endpoint) { IDLE_TIMEOUT } else { QUEUE_TIMEOUT };
            self.transmit(endpoint, &mut wait, timeout);
        }
        Ok(())
    }

    /// Sends a message that is too long for the queue, straight from `payload`.
    fn send_in_parts(
        &mut self,
        endpoint: Endpoint,
        tag: u16,
        payload: &[u8],
        wait: &mut Wait,
    ) -> Result<(), Error> {
        let mut sent = 0;
        let mut standstill = Standstill::default();
        let outcome = self.wait_for(wait, Domain::hold, |node, wait| {
            match node.domain.send_part(endpoint, tag, payload.len(), sent, &payload[sent..]) {
                Ok(len) => {
                    sent += len;
                    wait.resume_spinning();
                    if sent == payload.len() { Ok(()) } else { Err(WouldBlock) }
                }
                Err(WouldBlock) if sent > 0 => {
                    let must_return = node.may_be_deadlocked(endpoint, wait, &mut standstill)?;
                    if must_return { Ok(()) } else { Err(WouldBlock) }
                }
                // Only one message of an endpoint can be kept, so this one has to wait for that.
                Err(WouldBlock) if node.unsent.has(endpoint) => {
                    let is_stuck = node.has_long_message(endpoint)?
                        && node.has_stood_still(UNREAD_TIMEOUT, wait, &mut standstill);
                    Err(if is_stuck { Unread } else { WouldBlock })
                }
                Err(Stale) if sent > 0 => node.domain.status(endpoint).and(Err(Stale)),
                result => node.unless_stalled(endpoint, wait, result.map(drop)),
            }
        });
        match outcome {
            Ok(()) if sent == payload.len() => self.transmit(endpoint, wait, WINDOW_TIMEOUT),
            Ok(()) | Err(Error::TimedOut) if sent > 0 => {
                if self.unsent.keep(endpoint, tag, payload, sent).is_err() {
                    self.domain.abandon_parts(endpoint);
                    return Err(io::Error::from(io::ErrorKind::OutOfMemory).into());
                }
            }
            outcome => {
                if sent > 0 {
                    self.domain.abandon_parts(endpoint);
                }
                return outcome;
            }
        }
        Ok(())
    }

    /// Sends the rest of a kept message after a receive, which is what its peer may have waited for.
    #[inline]
    pub(super) fn send_kept_end(&mut self, endpoint: Endpoint, wait: &mut Wait) {
        if self.unsent.has(endpoint) {
            self.transmit(endpoint, wait, WINDOW_TIMEOUT);
        }
    }

    /// Waits until all that the endpoint has accepted has left, as long as the peer makes progress
    /// within `timeout`. An error stays for the next call.
    fn transmit(&mut self, endpoint: Endpoint, wait: &mut Wait, timeout: Duration) {
        if self.domain.is_transmitted(endpoint) {
            return;
        }
        let mut standstill = Standstill::default();
        let has_left = self.wait_for(wait, Domain::hold, |node, wait| {
            if node.domain.is_transmitted(endpoint) {
                return Ok(true);
            }
            let is_unread = node.domain.has_frame(endpoint);
            let timeout = if is_unread { timeout.min(DEADLOCK_TIMEOUT) } else { timeout };
            let gives_up = node.has_stood_still(timeout, wait, &mut standstill);
            if gives_up { Ok(false) } else { Err(WouldBlock) }
        });
        self.idle_peers.retain(|idle| idle.lane != endpoint.lane());
        if !matches!(has_left, Ok(true)) {
            let confirmed = self.domain.link().confirmed(endpoint.lane());
            self.idle_peers.push(IdlePeer { lane: endpoint.lane(), confirmed });
        }
    }

    /// Whether a send has timed out waiting for the peer, which has taken nothing since.
    fn is_peer_idle(&self, endpoint: Endpoint) -> bool {
        let confirmed = self.domain.link().confirmed(endpoint.lane());
        self.idle_peers.contains(&IdlePeer { lane: endpoint.lane(), confirmed })
    }

    /// Whether the peer has stopped reading for so long, with a message of its own unread here, that
    /// it may be waiting for this side.
    fn may_be_deadlocked(
        &mut self,
        endpoint: Endpoint,
        wait: &mut Wait,
        standstill: &mut Standstill,
    ) -> Result<bool, lapwing::Error> {
        if wait.is_spinning() {
            return Ok(false);
        }
        if self.has_long_message(endpoint)? {
            return Ok(self.has_stood_still(DEADLOCK_TIMEOUT, wait, standstill));
        }
        // Three nodes can wait for one another in a circle, so any endpoint counts.
        let has_message = |&endpoint: &Endpoint| self.domain.has_frame(endpoint);
        let is_unread = has_message(&endpoint) || self.endpoints.iter().any(has_message);
        Ok(is_unread && self.has_stood_still(UNREAD_TIMEOUT, wait, standstill))
    }

    /// Whether the endpoint's next message has several frames.
    fn has_long_message(&mut self, endpoint: Endpoint) -> Result<bool, lapwing::Error> {
        match self.domain.peek(endpoint) {
            Ok(next) => Ok(!next.is_last()),
            Err(WouldBlock) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
