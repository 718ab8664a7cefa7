//! The messages of a transfer, and the watch that each side keeps on the other.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use lapwing::channel::{Epoch, Side};
use lapwing::ring::{Consume, Frame, Produce};
use lapwing_hosted::{Channel, Error, Futex, Mapping};

use super::signal::Signals;
use super::{LinkArgs, terminal};

/// The tags of a transfer; see `docs/formats.md`.
pub(super) mod tag {
    /// The length that the sender expects, as a hint.
    pub(crate) const SIZE: u32 = 1;
    pub(crate) const DATA: u32 = 2;
    /// The length of all the data.
    pub(crate) const END: u32 = 3;
    /// The receiver has stored it all.
    pub(crate) const STORED: u32 = 4;
    /// This side has failed, for the reason given.
    pub(crate) const ABORT: u32 = 5;
    pub(crate) const ALIVE: u32 = 6;
}

/// How often a side shows that it is alive, and looks at its peer.
pub(super) const TICK: Duration = Duration::from_millis(100);
/// A shorter silence than this is only a late tick.
const MIN_SILENCE: Duration = Duration::from_millis(500);
/// How long a side that is leaving waits for its last message to be read.
pub(super) const LINGER: Duration = Duration::from_secs(1);
/// The most of a reason that is sent or shown.
const MAX_REASON: usize = 1024;

/// One side of a transfer.
pub(super) struct Session {
    channel: Channel,
    /// The one epoch that the transfer may use.
    epoch: Option<Epoch>,
    side: Side,
    timeout: Option<Duration>,
    signals: Signals,
    heard: Instant,
    tended: Instant,
    /// The peer has said that all is stored, after which it is free to go.
    stored: bool,
}

impl Session {
    pub(super) fn open(args: &LinkArgs, side: Side) -> Result<Self> {
        let signals = Signals::catch()?;
        let mut channel = args.link.open(side)?;
        channel.set_timeout(Some(TICK));
        let now = Instant::now();
        Ok(Self {
            channel,
            epoch: None,
            side,
            timeout: args.timeout,
            signals,
            heard: now,
            tended: now,
            stored: false,
        })
    }

    /// Waits for the peer, calling `tick` now and then.
    pub(super) fn connect(&mut self, timeout: Option<Duration>, tick: impl Fn()) -> Result<()> {
        let start = Instant::now();
        self.epoch = loop {
            match self.channel.connect() {
                Ok(epoch) => break Some(epoch),
                Err(Error::TimedOut) => self.signals.check()?,
                Err(error) => return Err(self.explain(error)),
            }
            if let Some(timeout) = timeout.filter(|&timeout| start.elapsed() >= timeout) {
                bail!("timed out: no {} came within {timeout:?}", self.peer());
            }
            tick();
        };
        self.heard = Instant::now();
        Ok(())
    }

    fn peer(&self) -> &'static str {
        if self.side == Side::A { "receiver" } else { "sender" }
    }

    pub(super) fn max_payload(&self) -> usize {
        self.channel.get_ref().max_payload()
    }

    /// Sends one message, however long the peer takes to make room.
    pub(super) fn send(&mut self, tag: u32, payload: &[u8]) -> Result<()> {
        self.wait(|channel| channel.send(tag, payload))
    }

    /// Waits for a message of the transfer, and returns its tag and length.
    pub(super) fn recv(&mut self, buffer: &mut [u8]) -> Result<(u32, usize)> {
        loop {
            let (tag, len) = self.wait(|channel| channel.recv_into(buffer))?;
            self.heard = Instant::now();
            match tag {
                tag::ALIVE => {}
                tag::ABORT => return Err(self.failed(&buffer[..len])),
                _ => return Ok((tag, len)),
            }
        }
    }

    /// Takes the next message if it is data, has already come, and fits. Returns its length.
    pub(super) fn recv_more(&mut self, buffer: &mut [u8]) -> Result<Option<usize>> {
        let error = match self.channel.get_mut().recv() {
            Ok(frame) if frame.tag() == tag::DATA && frame.len() <= buffer.len() => {
                frame.read(0, &mut buffer[..frame.len()])?;
                return Ok(Some(frame.len()));
            }
            Ok(frame) => {
                frame.leave();
                return Ok(None);
            }
            Err(lapwing::Error::WouldBlock) => return Ok(None),
            Err(error) => error,
        };
        Err(self.explain(error.into()))
    }

    /// Ends the data, and waits until the receiver has stored all `total` bytes.
    pub(super) fn end(&mut self, total: u64) -> Result<()> {
        // Ctrl-C also ends the program that feeds a pipe, which looks like the end of the input.
        // This is the main thread, so the handler of any signal sent before that has run.
        self.signals.check()?;
        self.send(tag::END, &total.to_le_bytes())?;
        while !self.stored {
            match self.channel.recv().map(Frame::leave) {
                Ok(()) | Err(Error::TimedOut) => self.tend()?,
                Err(error) => return Err(self.explain(error)),
            }
        }
        Ok(())
    }

    /// Repeats `call` until it does not time out, tending the session on the way.
    fn wait<R>(&mut self, mut call: impl FnMut(&mut Channel) -> Result<R, Error>) -> Result<R> {
        loop {
            if self.tended.elapsed() >= TICK {
                self.tend()?;
            }
            match call(&mut self.channel) {
                Ok(value) => return Ok(value),
                Err(Error::TimedOut) => {}
                Err(error) => return Err(self.explain(error)),
            }
        }
    }

    /// Shows that this side is alive, and checks that the peer is. Never waits.
    pub(super) fn tend(&mut self) -> Result<()> {
        self.tended = Instant::now();
        // Asked first, so that whatever the peer said before it went is read below.
        let gone = self.channel.peer_is_gone()?;
        self.listen()?;
        if self.stored {
            return Ok(());
        }
        self.signals.check()?;
        if gone {
            return Err(self.explain(Error::PeerDied));
        }
        if let Some(timeout) =
            self.timeout.filter(|&timeout| self.heard.elapsed() >= timeout.max(MIN_SILENCE))
        {
            bail!("timed out: the {} has been silent for {timeout:?}", self.peer());
        }
        // One message that is still unread shows life as well as two, and leaves room for an abort.
        let channel = self.channel.get_mut();
        match channel.flush().and_then(|()| channel.send(tag::ALIVE, &[])) {
            // The next turn reports a close, after reading what came before it.
            Ok(()) | Err(lapwing::Error::WouldBlock | lapwing::Error::Closed) => Ok(()),
            Err(error) => Err(self.explain(error.into())),
        }
    }

    /// Reads the messages that are about the session, up to the first that is part of the data.
    fn listen(&mut self) -> Result<()> {
        // An honest peer has at most one `ALIVE` and one last word under way.
        for _ in 0..2 {
            let read = self.channel.get_mut().recv().map(|frame| match frame.tag() {
                tag @ (tag::SIZE | tag::DATA | tag::END) => {
                    frame.leave();
                    (tag, Vec::new())
                }
                tag => (tag, reason(frame)),
            });
            let (tag, text) = match read {
                Ok(message) => message,
                Err(lapwing::Error::WouldBlock) => break,
                Err(error) => return Err(self.explain(error.into())),
            };
            self.heard = Instant::now();
            match (tag, self.side) {
                (tag::ALIVE, _) => continue,
                (tag::ABORT, _) => return Err(self.failed(&text)),
                (tag::STORED, Side::A) => self.stored = true,
                (tag::SIZE | tag::DATA | tag::END, Side::B) => {}
                _ => bail!("the {} sent a message with the unknown tag {tag}", self.peer()),
            }
            break;
        }
        self.channel.get_mut().acknowledge();
        Ok(())
    }

    /// The error for a peer that has failed and given `reason`.
    fn failed(&mut self, reason: &[u8]) -> anyhow::Error {
        self.epoch = None;
        anyhow!(
            "the {} failed: {}",
            self.peer(),
            terminal::escape_line(&reason[..reason.len().min(MAX_REASON)])
        )
    }

    /// Turns an error of the channel into the cause, which the peer may have left in the ring.
    fn explain(&mut self, error: Error) -> anyhow::Error {
        use lapwing::Error::{Closed, Mismatch, Reset};
        if matches!(error, Error::PeerDied | Error::Channel(Closed)) {
            // A ring holds no more messages than this, whatever the peer goes on writing.
            for _ in 0..self.max_payload() {
                let Ok(frame) = self.channel.get_mut().recv() else { break };
                if frame.tag() == tag::ABORT {
                    let reason = reason(frame);
                    return self.failed(&reason);
                }
            }
        }
        self.epoch = None;
        let peer = self.peer();
        match error {
            Error::PeerDied => anyhow!("the transfer was cut short: the {peer} died"),
            Error::Channel(Closed) => {
                anyhow!("the transfer was cut short: the {peer} closed the link")
            }
            Error::Channel(error @ Reset(_)) => anyhow!("the transfer was cut short: {error}"),
            Error::Channel(error @ Mismatch(_)) => {
                anyhow!("{error}; give both sides the same size=")
            }
            error => error.into(),
        }
    }

    /// Sends a last message, and gives the peer a moment to read it before a successor can reset
    /// the link. The peer may be gone, so nothing here is an error.
    pub(super) fn part(&mut self, tag: u32, payload: &[u8]) {
        if self.epoch.take().is_some() {
            self.channel.get_mut().acknowledge();
            self.channel.set_timeout(Some(LINGER));
            let _ = self.channel.send(tag, payload).and_then(|()| self.channel.flush());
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

/// The text of an `ABORT`.
fn reason(frame: Frame<'_, Mapping, Futex>) -> Vec<u8> {
    let mut text = vec![0; frame.len().min(MAX_REASON)];
    let _ = frame.read(0, &mut text);
    text
}
