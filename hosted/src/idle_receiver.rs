//! A split channel's receiving half, while no call is using it.
//!
//! Only the receiving half runs the handshake. So between its calls it waits here, where the
//! sending half can step it and let a new peer in. That never drops an unread message, and the
//! receiver still gets the reset that it would have found itself.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use lapwing::Error;
use lapwing::channel::Receiver;
use lapwing::port::{Doorbell, Window};
use lapwing::ring::{Consume, Frame};

/// A receiving half `T` that is either in use, or idle where its sender can reach it.
#[derive(Debug)]
pub(crate) struct Lendable<T> {
    in_use: OnceLock<T>,
    idle: Arc<Mutex<Idle<T>>>,
}

#[derive(Debug)]
struct Idle<T> {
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

impl<T> Lendable<T> {
    /// An idle receiver.
    pub(crate) fn new(receiver: T) -> Self {
        let idle = Idle { receiver: Some(receiver), reset: None };
        Self { in_use: OnceLock::new(), idle: Arc::new(Mutex::new(idle)) }
    }

    pub(crate) fn get(&self) -> &T {
        self.in_use.get_or_init(|| lock(&self.idle).take())
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.get();
        self.in_use.get_mut().expect("`get` has put it in use")
    }

    /// Puts the receiver in use, unless it has a reset to report first.
    #[inline(always)]
    pub(crate) fn get_to_receive(&mut self) -> Result<&mut T, Error> {
        if self.in_use.get_mut().is_none() {
            self.take_back()?;
        }
        Ok(self.in_use.get_mut().expect("it has been put in use"))
    }

    #[inline(never)]
    fn take_back(&mut self) -> Result<(), Error> {
        let mut idle = lock(&self.idle);
        idle.reset.take().map_or(Ok(()), Err)?;
        self.in_use = idle.take().into();
        Ok(())
    }

    /// Makes a receiver that is in use idle.
    #[inline(never)]
    pub(crate) fn lend(&mut self) {
        *lock(&self.idle) = Idle { receiver: self.in_use.take(), reset: None };
    }

    pub(crate) fn into_inner(self) -> T {
        self.in_use.into_inner().unwrap_or_else(|| lock(&self.idle).take())
    }
}

impl<W: Window + Send + 'static, D: Doorbell + Send + 'static> Lendable<Receiver<W, D>> {
    /// The sending half's handle, which does not keep the receiver alive.
    pub(crate) fn handshake(&self) -> Weak<dyn Handshake> {
        Arc::downgrade(&self.idle) as Weak<_>
    }
}

impl<T> Idle<T> {
    fn take(&mut self) -> T {
        self.receiver.take().expect("a receiver that is not in use is idle")
    }
}

fn lock<T>(idle: &Mutex<Idle<T>>) -> MutexGuard<'_, Idle<T>> {
    idle.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<W: Window + Send, D: Doorbell + Send> Handshake for Mutex<Idle<Receiver<W, D>>> {
    fn step(&self) -> Result<(), Error> {
        let mut state = lock(self);
        let Some(receiver) = &mut state.receiver else { return Ok(()) };
        match receiver.recv_frame().map(Frame::leave) {
            Err(reset @ Error::Reset(_)) => state.reset = Some(reset),
            Err(mismatch @ Error::Mismatch(_)) => return Err(mismatch),
            _ => {}
        }
        Ok(())
    }

    fn arm(&self) -> bool {
        let state = lock(self);
        state.receiver.as_ref().is_none_or(|receiver| receiver.has_message() || receiver.arm_poll())
    }
}
