//! How a session ends: finding the cause of a failure, and telling the peer of one.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow};
use lapwing::Error::{Closed, Link, Mismatch, Reset, Unreachable, WouldBlock};
use lapwing::domain::{Domain, Task};
use lapwing::link::nic::Platform;
use lapwing::{Fault, Field};
use lapwing_hosted::Error;

use super::link::TransferLink;
use super::session::{BOTH_RECEIVE, Session, TICK, tag};
use super::terminal;

/// The most of a reason that is sent or shown.
const MAX_REASON: usize = 1024;

impl<L: TransferLink> Session<L> {
    /// The error for a peer that has failed and given `reason`.
    pub(super) fn failed(&mut self, reason: &[u8]) -> anyhow::Error {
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
            return self.failed(&reason);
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
        let (peer, is_there) = (self.peer(), !self.node.peer_is_gone(self.endpoint));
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

    pub(super) fn device_is_gone(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.port.device_is_gone())
    }

    /// Sends a last message, and gives the peer a moment to read it before a successor can reset
    /// the link. The peer may be gone, so nothing here is an error.
    fn part(&mut self, tag: u16, payload: &[u8]) {
        if std::mem::take(&mut self.is_open) {
            self.node.get_mut().acknowledge(self.endpoint);
            self.node.set_timeout(Some(self.limits.linger()));
            let _ = self
                .node
                .send(self.endpoint, tag, payload)
                .and_then(|()| self.node.flush(self.endpoint));
        }
    }

    /// Tells the sender that all is stored. Without that it fails, so a wire goes on trying for as
    /// long as it would with data.
    pub(super) fn report_stored(mut self) {
        let start = Instant::now();
        self.part(tag::STORED, &[]);
        self.node.set_timeout(Some(TICK));
        while L::IS_WIRE
            && start.elapsed() < self.limits.probing()
            && self.signals.check().is_ok()
            && matches!(self.node.flush(self.endpoint), Err(Error::TimedOut))
        {}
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

/// A hint as the end of a message.
pub(super) fn as_suffix(hint: Option<String>) -> String {
    hint.map(|hint| format!("; {hint}")).unwrap_or_default()
}

/// What the user can do about a peer with another layout.
fn mismatch_hint(mismatch: lapwing::Mismatch) -> Option<String> {
    let ours = mismatch.ours;
    Some(match mismatch.field {
        Field::RingAToB | Field::RingBToA => {
            "give both sides the same size=, and a program of your own `Layout::fit` of it".into()
        }
        Field::Magic => "something other than Lapwing writes there, so check the range".into(),
        Field::Version | Field::Features => {
            "update the side with the older version of Lapwing".into()
        }
        Field::Line => format!("build the peer with `Layout::with_line({ours})`"),
        Field::Align => format!("build the peer with `Layout::with_align({ours})`"),
        Field::Mtu => format!("give the peer's wire an MTU of {ours}"),
        _ => return None,
    })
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
