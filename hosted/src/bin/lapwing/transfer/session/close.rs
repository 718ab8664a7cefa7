//! How a session ends: its last message to the peer, and the close of the link.

use std::time::Instant;

use anyhow::Result;
use lapwing::Error::WouldBlock;
use lapwing::domain::Domain;
use lapwing_hosted::Error;

use super::{Session, TICK};
use crate::transfer::link::TransferLink;
use crate::transfer::protocol::{MAX_REASON, shorten, tag};

impl<L: TransferLink> Session<L> {
    /// Sends a last message, and gives the peer a moment to read it before a successor can reset
    /// the link. The peer may be gone, so nothing here is an error.
    fn send_last(&mut self, tag: u16, payload: &[u8]) {
        if std::mem::take(&mut self.is_open) {
            self.node.get_mut().acknowledge(self.endpoint);
            self.node.set_timeout(Some(self.limits.linger()));
            let _ = self
                .node
                .send(self.endpoint, tag, payload)
                .and_then(|()| self.node.flush(self.endpoint));
        }
    }

    /// Tells the sender that all is stored. The sender fails without this message, so on a wire it
    /// is retransmitted for as long as data would be.
    pub(in crate::transfer) fn report_stored(mut self) {
        let start = Instant::now();
        self.send_last(tag::STORED, &[]);
        self.node.set_timeout(Some(TICK));
        while L::IS_WIRE
            && start.elapsed() < self.limits.probing()
            && self.signals.check().is_ok()
            && matches!(self.node.flush(self.endpoint), Err(Error::TimedOut))
        {}
    }

    /// Runs `step`. If that fails, tells the peer why and closes the link.
    pub(in crate::transfer) fn or_abort<R>(
        mut self,
        step: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<(Self, R)> {
        let error = match step(&mut self) {
            Ok(value) => return Ok((self, value)),
            Err(error) => error,
        };
        let reason = shorten(format!("{error:#}"), MAX_REASON.min(self.max_frame()));
        self.send_last(tag::ABORT, reason.as_bytes());
        Err(error)
    }
}

/// On a wire, the peer may not have had the last acknowledgement, and must learn of the end.
impl<L: TransferLink> Drop for Session<L> {
    fn drop(&mut self) {
        // The last message has had its time, and Ctrl-C must not wait for a stopped peer.
        self.node.set_drop_timeout(std::time::Duration::ZERO);
        self.node.get_mut().hang_up();
        // On any other link, one more poll could answer the peer's successor.
        if self.node.get_mut().is_lingering() {
            self.node.set_timeout(Some(self.limits.linger()));
            let _ = self.node.until(Domain::hold, |domain| {
                if domain.is_lingering() { Err(WouldBlock) } else { Ok(()) }
            });
        }
    }
}
