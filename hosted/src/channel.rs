//! A channel whose calls wait.

use std::borrow::Borrow;
use std::time::Duration;

use lapwing::channel::{self, Config, Epoch};
use lapwing::port::Window;
use lapwing::ring::{Consume, Frame, Produce, Reservation};

use crate::futex::Peer;
use crate::wait::Waiter;
use crate::{Error, Futex, Mapping};

/// One side of a channel on a [`Mapping`]; see [the crate](crate) for an example.
pub type Channel<W = Mapping> = Blocking<channel::Channel<W, Futex>>;
/// The sending half of a [`Channel`].
pub type Sender<W = Mapping> = Blocking<channel::Sender<W, Futex>>;
/// The receiving half of a [`Channel`].
pub type Receiver<W = Mapping> = Blocking<channel::Receiver<W, Futex>>;

/// A channel or one of its halves, with calls that wait for the peer, for room and for messages.
///
/// A call spins for some tens of microseconds and then sleeps; a [polling](Config::polling) side
/// yields instead. A peer that is firmware cannot ring a futex, and is looked at
/// [at intervals](Mapping::with_poll_interval). [`get_mut`](Self::get_mut) has the calls that never
/// wait.
///
/// # Errors
///
/// | Error | Meaning |
/// |---|---|
/// | [`TimedOut`](Error::TimedOut) | The [time limit](Self::set_timeout) passed |
/// | [`Transport`](Error::Transport) | An [error of the channel](channel#errors) other than "try later"; or [`Unreachable`](lapwing::Error::Unreachable) within about 100 ms of the end of the peer's process, until a new peer starts or this side resets |
#[derive(Debug)]
pub struct Blocking<T> {
    end: T,
    waiter: Waiter,
}

impl<W: Window + Clone + Borrow<Mapping>> Channel<W> {
    /// Starts one side, without waiting for the other. `window` is a [`Mapping`], or a
    /// [`Trusted`](lapwing::port::Trusted) one. The process id becomes the side's owner.
    ///
    /// # Errors
    /// [`Error::SideTaken`] or a [`ConfigError`](lapwing::ConfigError), which leave the region
    /// untouched; or [`Error::Io`] if the file cannot be opened again through `/proc` and locked.
    pub fn new(window: W, config: Config) -> Result<Self, Error> {
        let bell = Futex::new(window.borrow(), config.side())?;
        let waiter = Waiter { timeout: None, doorbell: bell.clone(), burst: 0 };
        let end = channel::Channel::new(window, bell, config.with_owner(std::process::id()))?;
        Ok(Self { end, waiter })
    }

    /// Waits for the handshake, as every other call does when it has to.
    ///
    /// # Errors
    /// See [`Blocking`](Blocking#errors).
    pub fn connect(&mut self) -> Result<Epoch, Error> {
        self.waiter.until(&mut self.end, channel::Channel::poll, Consume::arm_recv)
    }

    /// Splits it for two threads; see [`channel::Channel::split`]. The side stays taken until both
    /// halves are gone.
    pub fn split(self) -> (Sender<W>, Receiver<W>) {
        let (sender, receiver) = self.end.split();
        (
            Blocking { end: sender, waiter: self.waiter.clone() },
            Blocking { end: receiver, waiter: self.waiter },
        )
    }
}

impl<T> Blocking<T> {
    /// Limits how long each call waits. With `None`, the default, it waits for ever.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.waiter.timeout = timeout;
    }

    /// Whether the last peer was a process, and has ended or let go of its side.
    ///
    /// # Errors
    /// The lock could not be tested.
    pub fn peer_is_gone(&self) -> Result<bool, Error> {
        Ok(self.waiter.doorbell.peer()? == Peer::Gone)
    }

    /// Gives up the waiting, to make a [link](lapwing::link::Shm) of it. The side stays taken.
    pub fn into_inner(self) -> T {
        self.end
    }

    /// The channel or half itself.
    pub fn get_ref(&self) -> &T {
        &self.end
    }

    /// The channel or half itself, whose calls never wait.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.end
    }
}

impl<T: Produce> Blocking<T> {
    /// Waits for room, and [sends](Produce::send) one message.
    ///
    /// # Errors
    /// See [`Blocking`](Blocking#errors).
    #[inline(always)]
    pub fn send(&mut self, tag: u32, payload: &[u8]) -> Result<(), Error> {
        self.waiter.until(
            &mut self.end,
            #[inline(always)]
            move |end| end.send(tag, payload),
            move |end| end.arm_send(payload.len()),
        )
    }

    /// Waits for room, and [sends](Produce::send_vectored) `parts` as one message.
    ///
    /// # Errors
    /// See [`Blocking`](Blocking#errors).
    pub fn send_vectored(&mut self, tag: u32, parts: &[&[u8]]) -> Result<(), Error> {
        let arm = |end: &mut T| end.arm_send(parts.iter().map(|part| part.len()).sum());
        self.waiter.until(&mut self.end, |end| end.send_vectored(tag, parts), arm)
    }

    /// Waits for room, and [reserves](Produce::reserve) it.
    ///
    /// # Errors
    /// See [`Blocking`](Blocking#errors).
    #[inline]
    pub fn reserve(
        &mut self,
        len: usize,
    ) -> Result<Reservation<'_, T::Window, T::Doorbell>, Error> {
        self.waiter.until(
            &mut self.end,
            |end| end.reserve(len).map(drop),
            |end| end.arm_send(len),
        )?;
        Ok(self.end.reserve(len)?)
    }

    /// Waits until the peer has [taken](Produce::flush) every message sent.
    ///
    /// # Errors
    /// See [`Blocking`](Blocking#errors).
    pub fn flush(&mut self) -> Result<(), Error> {
        self.waiter.until(&mut self.end, T::flush, |end| end.arm_flush())
    }
}

impl<T: Consume> Blocking<T> {
    /// Waits for a message, and [lends](Consume::recv_frame) it in place.
    ///
    /// # Errors
    /// See [`Blocking`](Blocking#errors). A peer that takes a message back causes `WouldBlock`.
    #[inline(always)]
    pub fn recv_frame(&mut self) -> Result<Frame<'_, T::Window, T::Doorbell>, Error> {
        self.waiter.until_message(&mut self.end)?;
        Ok(self.end.recv_frame()?)
    }

    /// Waits for a message, [copies](Consume::recv) it, and returns its tag and length.
    ///
    /// # Errors
    /// As for [`recv_frame`](Self::recv_frame).
    #[inline(always)]
    pub fn recv(&mut self, buffer: &mut [u8]) -> Result<(u32, usize), Error> {
        self.waiter.until_message(&mut self.end)?;
        Ok(self.end.recv(buffer)?)
    }
}
