//! A split channel's receiving half, while no call is using it.
//!
//! Only the receiving half runs the handshake. So between its calls it waits here, where the
//! sending half can step it and let a new peer in. That never drops an unread message, and the
//! receiver still gets the reset that it would have found itself.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Mutex, MutexGuard, PoisonError};

use lapwing::Error;
use lapwing::ring::{Consume, Frame};

/// The place where a receiving half `T` waits between its calls.
#[derive(Debug)]
pub(crate) struct IdleReceiver<T>(Mutex<State<T>>);

#[derive(Debug)]
struct State<T> {
    receiver: Option<T>,
    /// The end of an epoch that the sending half has found, and the receiving one has yet to report.
    reset: Option<Error>,
}

/// What the sending half may do with an idle receiving half.
pub(crate) trait Handshake: Send + Sync + RefUnwindSafe {
    /// Moves the handshake on, unless the receiver is in use or has messages to read.
    fn step(&self) -> Result<(), Error>;

    /// Whether no step is due before the next ring.
    fn arm(&self) -> bool;
}

impl fmt::Debug for dyn Handshake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Handshake")
    }
}

impl<T> IdleReceiver<T> {
    pub(crate) fn new(receiver: T) -> Self {
        Self(Mutex::new(State { receiver: Some(receiver), reset: None }))
    }

    /// Takes the half for a call. It must have been [put](Self::put) here since the last time.
    pub(crate) fn take(&self) -> T {
        self.lock().receiver.take().expect("a receiver is either idle or in its handle")
    }

    /// Takes the half as [`take`](Self::take) does, unless a reset must be reported first.
    pub(crate) fn take_to_receive(&self) -> Result<T, Error> {
        let mut state = self.lock();
        state.reset.take().map_or(Ok(()), Err)?;
        Ok(state.receiver.take().expect("a receiver is either idle or in its handle"))
    }

    pub(crate) fn put(&self, receiver: T) {
        let mut state = self.lock();
        state.receiver = Some(receiver);
        state.reset = None;
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<W, D> Handshake for IdleReceiver<lapwing::channel::Receiver<W, D>>
where
    W: lapwing::port::Window + Send,
    D: lapwing::port::Doorbell + Send,
{
    fn step(&self) -> Result<(), Error> {
        let mut state = self.lock();
        let Some(receiver) = &mut state.receiver else { return Ok(()) };
        match receiver.recv_frame().map(Frame::leave) {
            Err(reset @ Error::Reset(_)) => state.reset = Some(reset),
            Err(mismatch @ Error::Mismatch(_)) => return Err(mismatch),
            _ => {}
        }
        Ok(())
    }

    fn arm(&self) -> bool {
        let state = self.lock();
        state.receiver.as_ref().is_none_or(|receiver| receiver.has_message() || receiver.arm_poll())
    }
}
