//! The messages of a transfer, and the watch that each side keeps on the other.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;
use lapwing::Error::{Closed, Unreachable, WouldBlock};
use lapwing::channel::Side;
use lapwing::domain::{Config, Domain, Endpoint, Storage};
use lapwing_hosted::fake::NicPort;
use lapwing_hosted::{Error, Node};

use super::carrier::Carrier;
use super::limits::Limits;
use crate::bulk::{Bulk, Part};
use crate::burst;
use crate::signal::Signals;

/// The tags of a transfer; see `docs/formats.md`.
pub(super) mod tag {
    /// The length that the sender expects, as a hint.
    pub(crate) const SIZE: u16 = 1;
    pub(crate) const DATA: u16 = 2;
    /// The length of all the data.
    pub(crate) const END: u16 = 3;
    /// The receiver has stored it all.
    pub(crate) const STORED: u16 = 4;
    /// This side has failed, for the reason given.
    pub(crate) const ABORT: u16 = 5;
}

/// How often a side polls, whatever else it is doing.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// Frames this small let the receiver copy one while the next is being written.
const FRAGMENT: usize = 32 << 10;

/// What a session has on a NIC, whose frames are too short for the data.
pub(super) struct Device {
    pub(super) port: NicPort,
    pub(super) bulk: Bulk,
}

/// One side of a transfer.
pub(super) struct Session<L: Carrier> {
    pub(super) node: Node<'static, L, Part>,
    pub(super) endpoint: Endpoint,
    pub(super) device: Option<Device>,
    /// Whether the one epoch that the transfer may use is running.
    pub(super) is_open: bool,
    pub(super) limits: Limits,
    side: Side,
    pub(super) signals: Signals,
    tended: Instant,
    /// The peer has said that all is stored, after which it is free to go.
    stored: bool,
}

impl<L: Carrier> Session<L> {
    /// Side A sends, and B receives. A process does this once.
    pub(super) fn new(
        link: L,
        device: Option<Device>,
        side: Side,
        limits: Limits,
        signals: Signals,
    ) -> Result<Self> {
        static STORAGE: Storage<Part> = Storage::new();
        // A wire gives up on a peer only while something is unanswered, such as a sign of life.
        let liveness = limits.silence().or(L::IS_WIRE.then_some(Duration::MAX));
        let config = liveness.map_or(Config::DEFAULT, |time| Config::DEFAULT.with_liveness(time));
        let mut node = Node::new(STORAGE.take(link, config)?);
        node.set_timeout(Some(TICK));
        let (endpoint, tended, is_open, stored) = (node.create(0)?, Instant::now(), false, false);
        Ok(Self { node, endpoint, device, is_open, limits, side, signals, tended, stored })
    }

    /// Waits for the peer, until `timeout` after `start`.
    pub(super) fn connect(
        &mut self,
        start: Instant,
        timeout: Option<Duration>,
        bar: &ProgressBar,
    ) -> Result<()> {
        bar.set_message(format!("waiting for the {}", self.peer()));
        loop {
            match self.node.connect(self.endpoint) {
                // The peer may have come, spoken and gone.
                Ok(()) | Err(Error::Transport(Closed)) => break,
                Err(Error::Transport(Unreachable)) => {
                    let domain = self.node.get_mut();
                    if domain.peek(self.endpoint).is_ok() || domain.statistics().resets > 0 {
                        break;
                    }
                    domain.reset(self.endpoint)?;
                }
                Err(Error::TimedOut) => self.signals.check()?,
                Err(error) => return Err(self.explain(error)),
            }
            ensure!(!self.device_is_gone(), "the device has stopped");
            if let Some(timeout) = timeout.filter(|&timeout| start.elapsed() >= timeout) {
                bail!("timed out: no {} came within {timeout:?}{}", self.peer(), self.hint());
            }
            bar.tick();
        }
        self.is_open = true;
        Ok(())
    }

    pub(super) fn peer(&self) -> &'static str {
        if self.side == Side::A { "receiver" } else { "sender" }
    }

    pub(super) fn max_frame(&mut self) -> usize {
        self.node.get_mut().max_frame(self.endpoint)
    }

    /// Sends some of `data`, and returns how much. Only a wire that is slow leaves any.
    pub(super) fn send_data(&mut self, data: &[u8]) -> Result<usize> {
        if L::IS_WIRE {
            return self
                .wait(|Self { node, endpoint, .. }| burst::send(node, *endpoint, tag::DATA, data));
        }
        let frame = self.max_frame().min(FRAGMENT);
        let fragment = self.device.as_ref().map_or(frame, |device| device.bulk.size());
        data.chunks(fragment).try_for_each(|piece| self.send(tag::DATA, piece))?;
        Ok(data.len())
    }

    /// Sends one message, however long the peer takes to make room.
    pub(super) fn send(&mut self, tag: u16, payload: &[u8]) -> Result<()> {
        self.wait(|Self { node, endpoint, device, .. }| match device {
            Some(device) => device.bulk.send(node, *endpoint, tag, payload),
            None => node.send(*endpoint, tag, payload),
        })
    }

    /// Waits for a message of the transfer, and returns its tag and length.
    pub(super) fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize)> {
        let message = self.wait(|Self { node, endpoint, device, .. }| match device {
            Some(device) => device.bulk.recv(node, *endpoint, buffer),
            None => node.recv(*endpoint, buffer),
        });
        match message? {
            (tag::ABORT, len) => Err(self.failed(&buffer[..len])),
            message => Ok(message),
        }
    }

    /// Takes the next message if it is one frame of data, has already come, and fits. Returns its
    /// length.
    pub(super) fn recv_more(&mut self, buffer: &mut [u8]) -> Result<Option<usize>> {
        let (domain, endpoint) = (self.node.get_mut(), self.endpoint);
        let fits = domain
            .peek(endpoint)
            .map(|next| next.tag == tag::DATA && next.is_last() && next.total <= buffer.len());
        match fits
            .and_then(|fits| if fits { domain.recv(endpoint, buffer) } else { Err(WouldBlock) })
        {
            Ok((_, len)) => Ok(Some(len)),
            Err(WouldBlock) => Ok(None),
            Err(error) => Err(self.explain(error.into())),
        }
    }

    /// Ends the data, and waits until the receiver has stored all `total` bytes.
    pub(super) fn end(&mut self, total: u64) -> Result<()> {
        // Ctrl-C also ends the program that feeds a pipe, which looks like the end of the input.
        // This is the main thread, so the handler of any signal sent before that has run.
        self.signals.check()?;
        self.send(tag::END, &total.to_le_bytes())?;
        while !self.stored {
            match self.node.until(Domain::hold, |domain| domain.peek(self.endpoint)) {
                Ok(_) | Err(Error::TimedOut) => self.tend()?,
                Err(error) => return Err(self.explain(error)),
            }
        }
        Ok(())
    }

    /// Repeats `call` until it does not time out, tending the session on the way.
    fn wait<R>(&mut self, mut call: impl FnMut(&mut Self) -> Result<R, Error>) -> Result<R> {
        loop {
            if self.tended.elapsed() >= TICK {
                self.tend()?;
            }
            match call(self) {
                Ok(value) => return Ok(value),
                Err(Error::TimedOut) => {}
                Err(error) => return Err(self.explain(error)),
            }
        }
    }

    /// Polls, which shows that this side is alive, and checks that the peer is. Never waits.
    pub(super) fn tend(&mut self) -> Result<()> {
        self.tended = Instant::now();
        self.node.poll(Domain::hold);
        match (self.node.get_mut().peek(self.endpoint).map(|next| next.tag), self.side) {
            (Ok(tag::STORED), Side::A) => {
                self.stored = self.node.get_mut().recv(self.endpoint, &mut []).is_ok();
                self.node.get_mut().acknowledge(self.endpoint);
                ensure!(self.stored, "the receiver sent an unknown message");
                return Ok(());
            }
            (Ok(tag::ABORT), _) => return Err(self.explain(Closed.into())),
            (Ok(tag::SIZE | tag::DATA | tag::END), Side::A) => bail!("both sides are sending"),
            (Ok(tag), Side::A) => bail!("the receiver sent a message with the unknown tag {tag}"),
            (Ok(_), Side::B) | (Err(WouldBlock), _) => {}
            (Err(error), _) => return Err(self.explain(error.into())),
        }
        self.signals.check()?;
        self.node.get_mut().status(self.endpoint).map_err(|error| self.explain(error.into()))
    }
}
