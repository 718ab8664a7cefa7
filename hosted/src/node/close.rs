//! How a node ends: it delivers what it has accepted, and then closes its links.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::time::Duration;

use lapwing::Error::{Unread, WouldBlock};
use lapwing::domain::Domain;
use lapwing::port::Buffer;

use super::state::Node;
use crate::delivery::{DELIVERY_TIMEOUT, Standstill};
use crate::wait::{SPINS_PER_POLL, Wait};
use crate::{Error, HostedLink};

/// How long a node that is dropped repeats its last acknowledgement on a wire.
const LINGER: Duration = Duration::from_millis(200);

impl<'a, L: HostedLink, B: Buffer> Node<'a, L, B> {
    /// Delivers all that has been accepted, and ends every endpoint.
    ///
    /// It waits until each message is [in its peer's hands](Domain::delivered), read or not, for as
    /// long as the peers make progress. On a wire it then [lingers](Domain::is_lingering), so that
    /// each peer learns what has been received. Dropping a node does the same, but has no error to
    /// give.
    ///
    /// # Errors
    /// Something may not have arrived. It is [`Error::TimedOut`] after the
    /// [time limit](Self::set_timeout) without progress, or five seconds if there is none; or the
    /// error that ended an epoch. The node is gone all the same.
    pub fn close(mut self) -> Result<(), Error> {
        let timeout = self.timeout.unwrap_or(DELIVERY_TIMEOUT);
        self.on_drop = None;
        self.origin.adopt();
        self.shut_down(timeout, timeout)
    }

    /// Returns the domain.
    ///
    /// The domain cannot keep parts of a long message. So if a call has timed out within one that
    /// it was sending, this first sends the rest, as dropping would, or else resets its endpoint. If
    /// it was receiving, finish or [discard](Self::discard) that message first.
    pub fn into_inner(mut self) -> Domain<'a, L, B> {
        if !self.unsent.is_empty() {
            let has_sent =
                |node: &mut Self| if node.unsent.is_empty() { Ok(()) } else { Err(WouldBlock) };
            let _ = self.while_progressing(self.drop_timeout, has_sent);
            self.unsent.endpoints().for_each(|endpoint| self.domain.abandon_parts(endpoint));
        }
        self.on_drop = None;
        self.owns_domain = false;
        // SAFETY: the node is dropped next, and now neither uses nor drops the domain.
        unsafe { ManuallyDrop::take(&mut self.domain) }
    }

    /// Sets how long dropping the node waits for a peer that makes no progress. The default is five
    /// seconds. With zero, it abandons what has not been delivered.
    pub fn set_drop_timeout(&mut self, timeout: Duration) {
        self.drop_timeout = timeout;
    }

    /// Closes a node that is being dropped.
    pub(super) fn shut_down_on_drop(&mut self) {
        // A forked child that has not used the node must leave the parent's connections alone.
        if !self.origin.is_forked_copy() && !self.drop_timeout.is_zero() {
            let _ = self.shut_down(self.drop_timeout, self.drop_timeout.min(LINGER));
        }
    }

    fn shut_down(&mut self, timeout: Duration, linger: Duration) -> Result<(), Error> {
        // A poll could let a new peer connect, only to be closed on. So it polls only if it must.
        let outcome = match self.domain.delivered() {
            Err(WouldBlock) => {
                self.while_progressing(timeout, |node| match node.domain.delivered() {
                    Err(WouldBlock) if node.domain.stalled().next().is_some() => Err(Unread),
                    result => result,
                })
            }
            result => result.map_err(|error| self.domain.link().explain(error)),
        };
        self.domain.hang_up();
        if self.domain.is_lingering() {
            self.timeout = Some(linger);
            // A peer that does not answer has still had all that was delivered.
            let _ = self.until(Domain::hold, |domain| {
                if domain.is_lingering() { Err(WouldBlock) } else { Ok(()) }
            });
        }
        outcome
    }

    /// Repeats `attempt` until it needs no more waiting, or nothing has moved for `timeout`.
    fn while_progressing(
        &mut self,
        timeout: Duration,
        mut attempt: impl FnMut(&mut Self) -> Result<(), lapwing::Error>,
    ) -> Result<(), Error> {
        let mut wait = Wait::new(None, L::PAUSE, SPINS_PER_POLL);
        let mut standstill = Standstill::default();
        self.wait_for(&mut wait, Domain::hold, |node, wait| match attempt(node) {
            Err(WouldBlock) if node.has_stood_still(timeout, wait, &mut standstill) => {
                Ok(Err(Error::TimedOut))
            }
            result => result.map(Ok),
        })?
    }
}

impl<L: HostedLink, B> Drop for Node<'_, L, B> {
    fn drop(&mut self) {
        if let Some(shut_down) = self.on_drop.take() {
            shut_down(self);
        }
        if self.owns_domain {
            // SAFETY: the domain has not been taken out, and is not used after this.
            unsafe { ManuallyDrop::drop(&mut self.domain) };
        }
    }
}
