//! How a session ends: finding the cause of a failure, and telling the peer of one.

use anyhow::{Result, anyhow};
use lapwing::Error::{Closed, Mismatch, Reset, Unreachable};
use lapwing::domain::Task;
use lapwing::link::nic::Platform;
use lapwing_hosted::Error;

use super::session::{Carrier, LINGER, Session, tag};
use super::terminal;

/// The most of a reason that is sent or shown.
const MAX_REASON: usize = 1024;

impl<L: Carrier> Session<L> {
    /// The error for a peer that has failed and given `reason`.
    pub(super) fn failed(&mut self, reason: &[u8]) -> anyhow::Error {
        self.is_open = false;
        self.node.get_mut().acknowledge(self.endpoint);
        let reason = terminal::escape_line(&reason[..reason.len().min(MAX_REASON)]);
        anyhow!("the {} failed: {reason}", self.peer())
    }

    /// Turns an error of the link into the cause, which the peer may have left among its messages.
    pub(super) fn explain(&mut self, error: Error) -> anyhow::Error {
        if matches!(error, Error::Channel(Closed | Unreachable))
            && let Some(reason) = self.find_reason()
        {
            return self.failed(&reason);
        }
        self.is_open = false;
        if self.device_is_gone() {
            return anyhow!("the transfer was cut short: the device has stopped");
        }
        let (peer, is_there) = (self.peer(), !self.node.peer_is_gone(self.endpoint));
        match (error, self.timeout) {
            (Error::Channel(Unreachable), Some(timeout)) if is_there => {
                anyhow!("timed out: the {peer} has been silent for {timeout:?}")
            }
            (Error::Channel(Unreachable), _) => {
                anyhow!("the transfer was cut short: the {peer} died")
            }
            (Error::Channel(Closed), _) => {
                anyhow!("the transfer was cut short: the {peer} closed the link")
            }
            (Error::Channel(error @ Reset(_)), _) => anyhow!("the transfer was cut short: {error}"),
            (Error::Channel(error @ Mismatch(_)), _) => {
                anyhow!("{error}; give both sides the same size=")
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
        // No link holds more messages than its frames have bytes, whatever the peer goes on writing.
        for _ in 0..buffer.len() {
            if let (tag::ABORT, len) = domain.try_recv(self.endpoint, &mut buffer).ok()? {
                return Some(buffer[..len].to_vec());
            }
        }
        None
    }

    pub(super) fn device_is_gone(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.port.device_is_gone())
    }

    /// Sends a last message, and gives the peer a moment to read it before a successor can reset
    /// the link. The peer may be gone, so nothing here is an error.
    pub(super) fn part(&mut self, tag: u16, payload: &[u8]) {
        if std::mem::take(&mut self.is_open) {
            self.node.get_mut().acknowledge(self.endpoint);
            self.node.set_timeout(Some(LINGER));
            let _ = self
                .node
                .send(self.endpoint, tag, payload)
                .and_then(|()| self.node.flush(self.endpoint));
        }
    }

    /// Runs `step`. If that fails, tells the peer why and closes the link.
    pub(super) fn or_abort<R>(
        mut self,
        step: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<(Self, R)> {
        let error = match step(&mut self) {
            Ok(value) => return Ok((self, value)),
            Err(error) => error,
        };
        let reason = shorten(format!("{error:#}"), MAX_REASON.min(self.max_frame()));
        self.part(tag::ABORT, reason.as_bytes());
        Err(error)
    }
}

/// Cuts `reason` to `max` bytes in the middle, as the cause comes last, after a file's name.
fn shorten(mut reason: String, max: usize) -> String {
    if reason.len() > max {
        let half = max.saturating_sub(3) / 2;
        let cut = reason.floor_char_boundary(half)..reason.ceil_char_boundary(reason.len() - half);
        reason.replace_range(cut, "...");
    }
    reason
}
