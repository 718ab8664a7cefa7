//! One futex of a wait set: whether its rings can be relied on, and its relay if it has one.

use std::task::Waker;
use std::time::Duration;

use super::relay::Relay;
use crate::bell::Bell;
use crate::clock::now;
use crate::wake_source::{Ringer, WatchRinger};

/// How often to check what kind of peer rings a doorbell.
pub(crate) const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// What a set knows of one futex.
#[derive(Debug, Default)]
pub(super) struct Doorbell {
    /// Until when the ringer is taken to be a process, without another look.
    trusted_until: Duration,
    relay: Option<Relay>,
}

/// How to wait for one futex in the next sleep.
pub(super) enum Hearing {
    /// The doorbell ends the sleep. The kind of peer needs another check after this long, if at all.
    Rings(Option<Duration>),
    /// The doorbell cannot end a sleep, and must be polled.
    Polled,
}

impl Doorbell {
    /// Finds how to wait for `bell`. Of a ringer that is a process, it asks ten times a second.
    pub(super) fn hearing(&mut self, bell: &Bell, ringer: Option<&dyn WatchRinger>) -> Hearing {
        if bell.word().is_none() {
            return Hearing::Polled;
        }
        let Some(ringer) = ringer else { return Hearing::Rings(None) };
        let now = now();
        if now < self.trusted_until {
            return Hearing::Rings(Some(WATCH_INTERVAL));
        }
        match ringer.ringer() {
            Ringer::Process => {
                self.trusted_until = now + WATCH_INTERVAL;
                Hearing::Rings(None)
            }
            Ringer::Absent => Hearing::Rings(Some(WATCH_INTERVAL)),
            Ringer::Remote => Hearing::Polled,
        }
    }

    /// Has a relay wake `waker` for each later ring. Returns false if no thread could be started.
    pub(super) fn relay_to(&mut self, bell: &Bell, waker: &Waker) -> bool {
        if !self.relay.as_ref().is_some_and(Relay::is_running) {
            self.relay = Relay::spawn(bell, waker).ok();
        }
        self.relay.is_some()
    }

    pub(super) fn stop_relay(&mut self) {
        self.relay = None;
    }
}
