//! How a session ends: finding the cause of a failure, and reporting a failure to the peer.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow};
use lapwing::Error::{Closed, Link, Mismatch, Reset, Unreachable, WouldBlock};
use lapwing::Fault;
use lapwing::domain::{Domain, Task};
use lapwing::link::nic::Platform;
use lapwing_hosted::Error;

use super::{Session, TICK};
use crate::transfer::hint::{as_suffix, mismatch_hint};
use crate::transfer::link::TransferLink;
use crate::transfer::protocol::{BOTH_RECEIVE, MAX_REASON, shorten, tag};
use crate::transfer::terminal;

impl<L: TransferLink> Session<L> {
    /// The error for a peer that has failed and given `reason`.
    pub(super) fn peer_failed(&mut self, reason: &[u8]) -> anyhow::Error {
        self.is_open = false;
        self.node.get_mut().acknowledge(self.endpoint);
        let reason = terminal::escape_line(&reason[..reason.len().min(MAX_REASON)]);
        if reason == BOTH_RECEIVE {
            return anyhow!(BOTH_RECEIVE);
        }
        anyhow!("the {} failed: {reason}", self.peer())
    }

    /// Turns an error of the link into the cause, which the peer may have left among its messages.
    pub(super) fn explain(&mut self, error: Error) -> anyhow::Error {
        let hung_up = self.node.get_mut().link().hung_up_device().map(Path::to_owned);
        if (hung_up.is_some() || matches!(error, Error::Transport(Closed | Unreachable | Link(_))))
            && let Some(reason) = self.find_reason()
        {
            return self.peer_failed(&reason);
        }
        self.is_open = false;
        if let Some(device) = hung_up {
            return anyhow!(
                "the device {device:?} has stopped answering: it hung up or was unplugged"
            );
        }
        if self.device_is_gone() {
            return anyhow!("the transfer was cut short: the device has stopped");
        }
        let peer = self.peer();
        let is_there = !self.node.peer_is_gone(self.endpoint);
        let link = self.node.get_mut().link();
        let hint = as_suffix(link.silence_hint());
        if let (Error::Transport(Link(Fault::Mtu)), Some(mtu)) = (&error, link.mtu()) {
            return anyhow!(
                "the transfer was cut short: short packets arrive and long ones do not; the path \
                 needs an MTU that carries packets of {mtu} bytes"
            );
        }
        match (error, self.limits.timeout) {
            (Error::Transport(Unreachable), Some(timeout)) if is_there => {
                anyhow!("timed out: the {peer} has been silent for {timeout:?}{hint}")
            }
            (Error::Transport(Unreachable), _) if L::IS_WIRE => {
                anyhow!("the transfer was cut short: the {peer} has stopped answering{hint}")
            }
            (Error::Transport(Unreachable), _) => {
                anyhow!("the transfer was cut short: the {peer} died")
            }
            (Error::Transport(Closed), _) => {
                anyhow!("the transfer was cut short: the {peer} closed the link")
            }
            (Error::Transport(error @ Reset(_)), _) => {
                anyhow!("the transfer was cut short: {error}")
            }
            (Error::Transport(Mismatch(mismatch)), _) => {
                anyhow!("{mismatch}{}", as_suffix(mismatch_hint(mismatch)))
            }
            (error, _) => error.into(),
        }
    }

    /// Discards what has come, up to the peer's reason for failing.
    fn find_reason(&mut self) -> Option<Vec<u8>> {
        let mut buffer = vec![0; self.max_frame()];
        let domain = self.node.get_mut();
        while let Some(done) = domain.completion() {
            if (done.task, done.tag, done.result) == (Task::Receive, tag::ABORT, Ok(())) {
                return done.buffer.map(|part| part[..done.len].to_vec());
            }
        }
        // No link holds more messages than its frames have bytes, whatever the peer goes on
        // writing.
        for _ in 0..buffer.len() {
            if let (tag::ABORT, len) = domain.recv(self.endpoint, &mut buffer).ok()? {
                return Some(buffer[..len].to_vec());
            }
        }
        None
    }

    /// Whether the session is on a NIC that has stopped.
    pub(super) fn device_is_gone(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.port.device_is_gone())
    }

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
