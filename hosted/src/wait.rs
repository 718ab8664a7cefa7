//! How a blocked call waits: it spins, then sleeps, and watches for the peer's death.

use std::hint::spin_loop;
use std::time::{Duration, Instant};

use lapwing::Error::{NotConnected, WouldBlock};
use lapwing::ring::{Consume, Frame};

use crate::futex::Peer;
use crate::{Error, Futex};

/// Tries before the first system call: some tens of microseconds, about what a sleep costs.
const SPINS: u32 = 1024;
/// The longest sleep when the peer rings, which bounds how late its death is noticed.
const WATCH: Duration = Duration::from_millis(100);
/// A peer that cannot ring is looked at after the first of these, and then at doubling intervals
/// up to the second, unless its mapping sets another. One that has yet to connect gets the longest.
pub(crate) const NAPS: (Duration, Duration) =
    (Duration::from_micros(50), Duration::from_millis(20));

/// Lets a stream get ahead again, after a receiver has caught up with it in a `burst` of messages.
///
/// Right behind the sender, it would take each line away while that is still being written. A reply
/// comes alone, so it is never delayed.
#[inline]
pub(crate) fn hold_off(burst: u64) {
    if burst > 1 {
        (0..64).for_each(|_| spin_loop());
    }
}

/// What one half needs in order to wait.
#[derive(Clone, Debug)]
pub(crate) struct Waiter {
    pub(crate) timeout: Option<Duration>,
    pub(crate) doorbell: Futex,
    /// The messages asked for since the ring was last found empty.
    pub(crate) burst: u64,
}

impl Waiter {
    /// Waits until a message has come.
    #[inline(always)]
    pub(crate) fn until_message(&mut self, end: &mut impl Consume) -> Result<(), Error> {
        self.burst += 1;
        if end.has_message() {
            return Ok(());
        }
        end.acknowledge();
        hold_off(std::mem::take(&mut self.burst));
        for _ in 0..SPINS {
            spin_loop();
            if end.has_message() {
                return Ok(());
            }
        }
        // One spin is left, so that even a wait with no time looks after the connection.
        self.retry(end, SPINS - 1, |end| end.recv_frame().map(Frame::leave), Consume::arm_recv)
    }

    /// Repeats `attempt` on `end` until it needs no more waiting. `arm` prepares each sleep.
    #[inline(always)]
    pub(crate) fn until<T, R>(
        &self,
        end: &mut T,
        mut attempt: impl FnMut(&mut T) -> Result<R, lapwing::Error>,
        arm: impl FnMut(&mut T) -> bool,
    ) -> Result<R, Error> {
        // The loop stays out of line, or its registers would be spilled on the way to every
        // message.
        match attempt(end) {
            Ok(value) => Ok(value),
            Err(WouldBlock | NotConnected) => self.retry(end, 0, attempt, arm),
            Err(error) => Err(error.into()),
        }
    }

    /// The rest of a wait that has had `spins` of its spins.
    #[inline(never)]
    fn retry<T, R>(
        &self,
        end: &mut T,
        mut spins: u32,
        mut attempt: impl FnMut(&mut T) -> Result<R, lapwing::Error>,
        mut arm: impl FnMut(&mut T) -> bool,
    ) -> Result<R, Error> {
        let mut sleep = None;
        let mut connected = false;
        loop {
            if spins < SPINS {
                spins += 1;
                spin_loop();
            } else {
                self.pause(&mut sleep, connected, &mut || arm(end))?;
            }
            connected = match attempt(end) {
                Ok(value) => return Ok(value),
                Err(WouldBlock) => true,
                Err(NotConnected) => false,
                Err(error) => return Err(error.into()),
            };
        }
    }

    /// Gives up the core once, or ends the wait.
    #[cold]
    #[inline(never)]
    fn pause(
        &self,
        sleep: &mut Option<Sleep>,
        connected: bool,
        arm: &mut dyn FnMut() -> bool,
    ) -> Result<(), Error> {
        let longest = self.doorbell.peer_bell().poll_interval();
        let sleep = sleep.get_or_insert_with(|| Sleep {
            start: Instant::now(),
            nap: if connected { NAPS.0 } else { longest },
            peer_gone: false,
        });
        if connected && sleep.peer_gone {
            return Err(Error::Transport(lapwing::Error::Unreachable));
        }
        let peer = self.doorbell.peer()?;
        // One more attempt comes first, to find whatever the peer did before it went.
        sleep.peer_gone = connected && peer == Peer::Gone;
        if sleep.peer_gone {
            return Ok(());
        }
        let left = self
            .timeout
            .map_or(Duration::MAX, |timeout| timeout.saturating_sub(sleep.start.elapsed()));
        if left.is_zero() {
            return Err(Error::TimedOut);
        }
        let rings = self.doorbell.peer_bell().rings();
        if !arm() {
            std::thread::yield_now();
        } else if peer == Peer::Running && rings.is_some() {
            self.doorbell.peer_bell().sleep(rings, left.min(WATCH));
        } else {
            self.doorbell.peer_bell().sleep(rings, left.min(sleep.nap));
            sleep.nap = (sleep.nap * 2).min(longest);
        }
        Ok(())
    }
}

/// A wait that has outlasted its spinning.
struct Sleep {
    start: Instant,
    nap: Duration,
    peer_gone: bool,
}
