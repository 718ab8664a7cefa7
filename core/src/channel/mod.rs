//! A two-way message channel in shared memory, which survives a restarted or hostile peer.
//!
//! It is two rings and a handshake. Each side builds a [`Channel`] on the same memory, whatever
//! that holds, in either order. [`Produce`] and [`Consume`] are its operations, and each of them
//! also advances the handshake. Nothing else may write to the memory while a side runs. So firmware
//! keeps it out of every section: start-up code clears `.bss`, and some loaders clear even
//! `NOLOAD`.
//!
//! # Epochs
//!
//! A connection lasts one [`Epoch`]. Within it the receiver gets a prefix of the accepted messages:
//! once, whole and in order. It ends when a side restarts, calls `reset`, or finds that the other
//! broke the protocol. Whole messages of the old epoch may reach the survivor before its
//! [`Error::Reset`], never after, and never the side that restarted.
//!
//! ```
//! use lapwing::channel::{Channel, Config, Layout, Side};
//! use lapwing::port::{NoDoorbell, Region};
//! use lapwing::ring::{Consume, Produce};
//! use lapwing::{Cause, Error};
//!
//! let region = Region::<4096>::new();
//! let boot = |side| Channel::new(region.window(), NoDoorbell, Config::new(side, Layout::fit(4096)));
//! let (mut a, mut b) = (boot(Side::A)?, boot(Side::B)?);
//! while a.poll().and(b.poll()).is_err() {}
//!
//! a.send(0, b"one")?;
//! a.send(0, b"two")?;
//! drop(b.recv_frame()?);
//! b.acknowledge();
//!
//! std::mem::forget(b); // B crashes,
//! let mut b = boot(Side::B)?; // and comes back.
//! let Err(Error::Reset(reset)) = a.poll() else { unreachable!() };
//! assert_eq!((reset.cause, reset.confirmed), (Cause::Peer, 1));
//!
//! while a.poll().and(b.poll()).is_err() {}
//! assert_eq!(b.recv_frame().err(), Some(Error::WouldBlock));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Errors
//!
//! | Error | State | What to do |
//! |---|---|---|
//! | [`NotConnected`](Error::NotConnected) | No peer, or a handshake under way | Try later |
//! | [`Mismatch`](Error::Mismatch) | The peer is there, with another layout | Fix one side |
//! | [`Reset`](Error::Reset) | The epoch just ended | Drop its state, and try again |
//! | [`Closed`](Error::Closed) | The peer dropped its half of this direction | Stop, or `reset` to wait for the next peer |
//!
//! # Sleeping
//!
//! When an operation must wait, call its `arm_` method, and sleep only if that returns true. The
//! peer then rings its [`Doorbell`] once there is something to see. A ring that comes between the
//! arming and the sleep must cut the sleep short, as a pending interrupt does. If the doorbell
//! loses edges while it is masked, unmask it before arming.
//!
//! ```
//! # use lapwing::{Error, ring::Consume};
//! # fn wait_for_interrupt() {}
//! fn receive(channel: &mut impl Consume, buffer: &mut [u8]) -> Result<(u32, usize), Error> {
//!     loop {
//!         match channel.recv(buffer) {
//!             Err(Error::WouldBlock | Error::NotConnected) => {
//!                 if channel.arm_recv() {
//!                     wait_for_interrupt();
//!                 }
//!             }
//!             result => return result,
//!         }
//!     }
//! }
//! ```
//!
//! A side that never sleeps says so with [`Config::polling`], which spares its peer a fence for
//! each message.

mod block;
mod config;
mod format;
mod identity;
mod receiver;
mod sender;
mod snapshot;

pub use config::{Config, Layout};
pub use format::{Epoch, MAGIC, Side};
pub use receiver::Receiver;
pub use sender::Sender;
pub use snapshot::{Phase, SideSnapshot, Snapshot};

use static_assertions::assert_impl_all;

use self::block::Blocks;
use self::format::{Word, offset};
use self::identity::Identity;
use crate::port::{Doorbell, Memory, NoDoorbell, Window};
use crate::ring::{Consume, Consumer, ConsumerOwner, Produce, Producer, ProducerOwner, SharedRing};
use crate::{Cause, ConfigError, Error, Reset, Violation};

assert_impl_all!(Channel<Memory>: Send);
assert_impl_all!(Sender<Memory>: Send);
assert_impl_all!(Receiver<Memory>: Send);

/// One side of a channel. [`Produce`] and [`Consume`] have its operations.
///
/// Dropping it closes it: the peer learns what was consumed, can still receive what was sent, and
/// then gets [`Error::Closed`].
#[derive(Debug)]
pub struct Channel<W: Window, D: Doorbell = NoDoorbell> {
    // Dropped first, so that a peer that sees the sender closed also sees the final count.
    receiver: Receiver<W, D>,
    sender: Sender<W, D>,
}

impl<W: Window + Clone, D: Doorbell + Clone> Channel<W, D> {
    /// Starts one side at the beginning of `window`. `doorbell` wakes the other side.
    ///
    /// Stop using an earlier channel on this side first. A [`Sender`] or [`Receiver`] that is left
    /// of one gets [`Error::Closed`].
    ///
    /// # Errors
    /// The layout is invalid or does not fit.
    pub fn new(window: W, doorbell: D, config: Config) -> Result<Self, ConfigError> {
        let side = config.side();
        let layout = config.layout();
        layout.ring(side).check_cache(&window)?;
        layout.check_within(window.size())?;
        let last_id = window.load_own(offset(side, Word::Id)).or(Err(ConfigError::Misaligned))?;

        let block = offset(side, Word::Magic) as u8;
        let mut identity = Identity::starting(&config, last_id);
        let ring = SharedRing::new(window.clone(), doorbell.clone(), layout.geometry(side), block);
        identity.announce(&Blocks::new(&ring));
        let id = identity.id();
        // Moving `identity` or `ring` into a half would link in `memcpy`.
        let identity = Identity::started(&config, id);
        let incoming =
            SharedRing::new(window.clone(), doorbell.clone(), layout.geometry(side.peer()), block);
        let outgoing = SharedRing::new(window, doorbell, layout.geometry(side), block);
        let receiver = Receiver::new(Consumer::stopped(incoming), identity);
        let sender = Sender::new(Producer::stopped(outgoing), id, config.sleeps());
        Ok(Self { receiver, sender })
    }
}

impl<W: Window, D: Doorbell> Channel<W, D> {
    /// Advances the handshake, or checks that the peer is still the same. Takes bounded time.
    ///
    /// # Errors
    /// See [the module](self#errors). It reports [`Error::Closed`] only when the peer has closed
    /// both directions and every message has been received.
    pub fn poll(&mut self) -> Result<Epoch, Error> {
        self.connect()?;
        if !self.sender.is_open() && self.receiver.is_finished() {
            return Err(Error::Closed);
        }
        Ok(self.receiver.ids())
    }

    /// Returns the current epoch, if connected, without checking on the peer.
    pub fn epoch(&self) -> Option<Epoch> {
        self.receiver.epoch()
    }

    /// Returns the doorbell that wakes the peer.
    pub fn doorbell(&self) -> &D {
        &self.sender.producer().ring.doorbell
    }

    /// Ends the epoch and starts a new handshake. Messages in either ring are dropped.
    ///
    /// Returns how many messages the peer is known to have consumed in the last epoch.
    pub fn reset(&mut self) -> u64 {
        self.receiver.end_epoch();
        self.sender.stop()
    }

    /// Splits the channel into halves that share no private state and take no lock, so that an
    /// interrupt can send while a task receives.
    ///
    /// The [`Receiver`] runs the handshake and the [`Sender`] follows. The sender reports a
    /// restart or close of the peer by itself, but connects only once the receiver has been
    /// called: the handshake lets the peer reuse the ring that the receiver may be reading. An idle
    /// sender holds nothing up. A side that only sends need not split its channel.
    ///
    /// ```
    /// # use lapwing::{channel::*, port::*, ring::{Consume, Produce}};
    /// # static RAM: Region<4096> = Region::new();
    /// # let boot = |side| Channel::new(RAM.window(), NoDoorbell, Config::new(side, Layout::fit(4096)));
    /// # let (mut a, mut b) = (boot(Side::A)?, boot(Side::B)?);
    /// let (mut sender, mut receiver) = a.split();
    /// while receiver.poll().and(b.poll()).is_err() {}
    /// std::thread::spawn(move || sender.send(3, b"from a thread")).join().unwrap()?;
    /// assert_eq!(b.recv_frame()?.tag(), 3);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn split(self) -> (Sender<W, D>, Receiver<W, D>) {
        (self.sender, self.receiver)
    }

    /// Returns whether the peer has left the epoch while messages of it are unread. Any call that
    /// advances the handshake would drop them.
    #[cfg(feature = "cas")]
    pub(crate) fn has_orphaned_messages(&self) -> bool {
        self.has_message() && self.receiver.has_peer_left()
    }

    /// Returns whether the peer's control block names an owner, as that of firmware does not.
    #[cfg(feature = "cas")]
    pub(crate) fn is_peer_a_process(&self) -> bool {
        block::Blocks::new(&self.producer().ring).peer_word(format::Word::Owner) != 0
    }

    /// Returns whether this side may sleep, as opposed to having promised to poll.
    #[cfg(feature = "cas")]
    pub(crate) fn sleeps(&self) -> bool {
        self.receiver.sleeps()
    }

    /// Brings both halves up to date with the peer.
    fn connect(&mut self) -> Result<(), Error> {
        self.receiver.connect(Some(&mut self.sender))?;
        self.sender.join(self.receiver.ids(), self.receiver.peer_closed());
        Ok(())
    }
}

impl<W: Window, D: Doorbell> Produce for Channel<W, D> {
    type Window = W;
    type Doorbell = D;
}

impl<W: Window, D: Doorbell> ProducerOwner<W, D> for Channel<W, D> {
    #[inline]
    fn producer(&self) -> &Producer<W, D> {
        self.sender.producer()
    }

    #[inline]
    fn producer_mut(&mut self) -> &mut Producer<W, D> {
        self.sender.producer_mut()
    }

    #[inline(always)]
    fn has_peer_changed(&self) -> bool {
        self.sender.has_peer_changed()
    }

    fn check_connection(&mut self) -> Result<(), Error> {
        self.connect()?;
        self.sender.status()
    }

    #[inline(always)]
    fn on_send_violation(&mut self, violation: Violation) -> Error {
        let confirmed = self.reset();
        Error::Reset(Reset { cause: Cause::Violation(violation), confirmed })
    }

    fn may_sleep(&self, arm: impl FnOnce() -> bool) -> bool {
        let is_open = self.sender.is_open() && !self.receiver.peer_closed();
        let is_blocked = self.epoch().is_none() || (is_open && arm());
        is_blocked && self.receiver.arm_poll()
    }
}

impl<W: Window, D: Doorbell> Consume for Channel<W, D> {
    type Window = W;
    type Doorbell = D;
}

impl<W: Window, D: Doorbell> ConsumerOwner<W, D> for Channel<W, D> {
    #[inline]
    fn consumer_mut(&mut self) -> &mut Consumer<W, D> {
        self.receiver.consumer_mut()
    }

    #[inline(always)]
    fn open_consumer(&self) -> Option<&Consumer<W, D>> {
        self.receiver.streaming_consumer()
    }

    fn on_receive_violation(&mut self, violation: Violation) -> Error {
        self.on_send_violation(violation)
    }

    fn poll_empty(&mut self) -> Result<(), Error> {
        self.receiver.poll_empty_with(Some(&mut self.sender))
    }

    fn arm_consumer(&self) -> bool {
        self.receiver.arm_consumer()
    }
}
