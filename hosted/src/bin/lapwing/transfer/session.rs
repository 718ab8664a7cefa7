//! The messages of a transfer, and the watch that each side keeps on the other.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use lapwing::Error::{Closed, Mismatch, Reset, Unreachable, WouldBlock};
use lapwing::channel::Side;
use lapwing::domain::{Config, Domain, Endpoint, Storage};
use lapwing::link::Shm;
use lapwing::port::Doorbell;
use lapwing_hosted::{Error, Node};

use super::signal::Signals;
use super::{LinkArgs, terminal};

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
/// A shorter silence than this is only a late tick.
const MIN_SILENCE: Duration = Duration::from_millis(500);
/// How long a side that is leaving waits for its last message to be read.
pub(super) const LINGER: Duration = Duration::from_secs(1);
/// The most of a reason that is sent or shown.
const MAX_REASON: usize = 1024;

/// One side of a transfer.
pub(super) struct Session {
    node: Node<'static>,
    endpoint: Endpoint,
    /// Whether the one epoch that the transfer may use is running.
    is_open: bool,
    side: Side,
    timeout: Option<Duration>,
    signals: Signals,
    tended: Instant,
    /// The peer has said that all is stored, after which it is free to go.
    stored: bool,
}

impl Session {
    /// Takes `side` of the link. A process does this once.
    pub(super) fn open(args: &LinkArgs, side: Side) -> Result<Self> {
        static STORAGE: Storage = Storage::new();
        let signals = Signals::catch()?;
        let link = Shm::new([args.link.open(side)?.into_inner()]);
        let config = args.timeout.map_or(Config::DEFAULT, |timeout| {
            Config::DEFAULT.with_liveness(timeout.max(MIN_SILENCE))
        });
        let mut node = Node::new(STORAGE.take(link, config)?);
        node.set_timeout(Some(TICK));
        let (endpoint, timeout, tended) = (node.create(0)?, args.timeout, Instant::now());
        Ok(Self { node, endpoint, is_open: false, side, timeout, signals, tended, stored: false })
    }

    /// Waits for the peer, calling `tick` now and then.
    pub(super) fn connect(&mut self, timeout: Option<Duration>, tick: impl Fn()) -> Result<()> {
        let start = Instant::now();
        loop {
            match self.node.connect(self.endpoint) {
                // The peer may have come, spoken and gone.
                Ok(()) | Err(Error::Channel(Closed)) => break,
                Err(Error::Channel(Unreachable)) => {
                    let domain = self.node.get_mut();
                    if domain.peek(self.endpoint).is_ok() || domain.statistics().resets > 0 {
                        break;
                    }
                    domain.reset(self.endpoint)?;
                }
                Err(Error::TimedOut) => self.signals.check()?,
                Err(error) => return Err(self.explain(error)),
            }
            if let Some(timeout) = timeout.filter(|&timeout| start.elapsed() >= timeout) {
                bail!("timed out: no {} came within {timeout:?}", self.peer());
            }
            tick();
        }
        self.is_open = true;
        Ok(())
    }

    fn peer(&self) -> &'static str {
        if self.side == Side::A { "receiver" } else { "sender" }
    }

    pub(super) fn max_payload(&mut self) -> usize {
        self.node.get_mut().max_frame(self.endpoint)
    }

    /// Sends one message, however long the peer takes to make room.
    pub(super) fn send(&mut self, tag: u16, payload: &[u8]) -> Result<()> {
        self.wait(|node, endpoint| node.send(endpoint, tag, payload))
    }

    /// Waits for a message of the transfer, and returns its tag and length.
    pub(super) fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize)> {
        match self.wait(|node, endpoint| node.recv(endpoint, buffer))? {
            (tag::ABORT, len) => Err(self.failed(&buffer[..len])),
            message => Ok(message),
        }
    }

    /// Takes the next message if it is data, has already come, and fits. Returns its length.
    pub(super) fn recv_more(&mut self, buffer: &mut [u8]) -> Result<Option<usize>> {
        let (domain, endpoint) = (self.node.get_mut(), self.endpoint);
        let fits =
            domain.peek(endpoint).map(|next| next.tag == tag::DATA && next.total <= buffer.len());
        match fits
            .and_then(|fits| if fits { domain.try_recv(endpoint, buffer) } else { Err(WouldBlock) })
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
    fn wait<R>(
        &mut self,
        mut call: impl FnMut(&mut Node<'static>, Endpoint) -> Result<R, Error>,
    ) -> Result<R> {
        loop {
            if self.tended.elapsed() >= TICK {
                self.tend()?;
            }
            match call(&mut self.node, self.endpoint) {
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
                self.stored = self.node.get_mut().try_recv(self.endpoint, &mut []).is_ok();
                self.node.get_mut().acknowledge(self.endpoint);
                ensure!(self.stored, "the receiver sent an unknown message");
                return Ok(());
            }
            (Ok(tag::ABORT), _) => return Err(self.explain(Closed.into())),
            (Ok(tag), Side::A) => bail!("the receiver sent a message with the unknown tag {tag}"),
            (Ok(_), Side::B) | (Err(WouldBlock), _) => {}
            (Err(error), _) => return Err(self.explain(error.into())),
        }
        self.signals.check()?;
        self.node.get_mut().status(self.endpoint).map_err(|error| self.explain(error.into()))
    }

    /// The error for a peer that has failed and given `reason`.
    fn failed(&mut self, reason: &[u8]) -> anyhow::Error {
        self.is_open = false;
        self.node.get_mut().acknowledge(self.endpoint);
        let reason = terminal::escape_line(&reason[..reason.len().min(MAX_REASON)]);
        anyhow!("the {} failed: {reason}", self.peer())
    }

    /// Turns an error of the link into the cause, which the peer may have left among its messages.
    fn explain(&mut self, error: Error) -> anyhow::Error {
        if matches!(error, Error::Channel(Closed | Unreachable)) {
            let mut buffer = vec![0; self.max_payload()];
            // A ring holds no more messages than this, whatever the peer goes on writing.
            for _ in 0..buffer.len() {
                match self.node.get_mut().try_recv(self.endpoint, &mut buffer) {
                    Ok((tag::ABORT, len)) => return self.failed(&buffer[..len]),
                    Ok(_) => {}
                    Err(_) => break,
                }
            }
        }
        self.is_open = false;
        let peer = self.peer();
        let channels = self.node.get_mut().link().channels();
        let is_there =
            channels.iter().all(|channel| channel.doorbell().peer_is_gone() != Some(true));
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
        let reason = format!("{error:#}");
        let len = reason.len().min(MAX_REASON).min(self.max_payload());
        self.part(tag::ABORT, &reason.as_bytes()[..len]);
        Err(error)
    }
}
