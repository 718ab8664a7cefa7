//! The health check of a lane, which a poll makes ten times a second.
//!
//! It looks for a peer that has died or fallen silent, shows the peer that this side has not, and
//! looks for accesses that unread messages hold up.

use super::{Engine, Lane};
use crate::Error;
use crate::domain::connection::State;
use crate::domain::format::kind;
use crate::domain::quota::Direction;
use crate::link::{Label, Link, Presence};

impl<'a, L: Link, B> Engine<'a, L, B> {
    /// Returns whether the lane needs health checks even while nothing wakes the domain.
    #[inline]
    pub(super) fn needs_health_checks(&self, lane: &Lane<'a>) -> bool {
        let may_stall = !lane.initiator.is_idle() && lane.tx.may_be_unread();
        let has_reason = self.config.liveness().is_some()
            || lane.liveness.can_probe()
            || lane.rx.delays_confirmation()
            || may_stall;
        has_reason && lane.connection.state() != State::Down
    }

    /// Checks the lane's health. Returns whether it has made progress.
    #[cold]
    pub(super) fn check_health(&mut self, lane: &mut Lane<'a>) -> bool {
        // A peer whose frames wait here cannot be heard.
        if lane.rx.is_blocked() {
            lane.liveness.note_heard();
        }
        let presence = match lane.connection.state() {
            State::Draining => Ok(Presence::Unknown),
            _ => self.link.probe(lane.number()),
        };
        let mut has_progressed = match &presence {
            Ok(Presence::Gone) if lane.connection.link_takes_frames() => {
                self.handle_link_error(lane, &Error::Unreachable, Direction::Send)
            }
            // A keepalive would let the new peer in, and so drop the last one's messages.
            Ok(Presence::Replaced) => false,
            Ok(_) if lane.liveness.has_only_retried_sends() => self.reset_for_new_peer(lane),
            Ok(_) => self.send_keepalive(lane),
            Err(error) => self.handle_link_error(lane, error, Direction::Send),
        };
        has_progressed |= self.check_silence(lane);
        if let Some(one_sided) = &self.one_sided {
            has_progressed |= (one_sided.check_stall)(self, lane);
        }
        has_progressed
    }

    /// Sends a keepalive if the peer has confirmed everything, and so might hear nothing otherwise.
    /// The peer confirms it in turn, which shows that the peer polls.
    fn send_keepalive(&mut self, lane: &mut Lane<'a>) -> bool {
        if !lane.connection.link_takes_frames()
            || !(lane.rx.delays_confirmation() || self.config.liveness().is_some())
        {
            return false;
        }
        let has_progressed = self.request_confirmation(lane);
        let is_all_confirmed = lane.tx.confirmed_frames() == lane.tx.sent_frames();
        if !lane.connection.link_takes_frames() || !is_all_confirmed || lane.tx.is_within_message()
        {
            return has_progressed;
        }
        let number = lane.number();
        let label = Label { kind: kind::KEEPALIVE, tag: 0 };
        match &lane.tx.send_control(&mut self.link, number, label, &[], &[]) {
            Ok(()) => has_progressed,
            Err(error) => has_progressed | self.handle_link_error(lane, error, Direction::Send),
        }
    }

    /// Gives up on a peer that has been absent or silent for longer than the liveness timeout.
    fn check_silence(&mut self, lane: &mut Lane<'a>) -> bool {
        let silence = lane.liveness.measure_silence(self.clock.now());
        let expects_peer = matches!(lane.connection.state(), State::Connecting | State::Connected)
            && !lane.connection.must_return_error_first();
        expects_peer
            && self.config.liveness().is_some_and(|limit| silence > limit)
            && self.handle_link_error(lane, &Error::Unreachable, Direction::Receive)
    }
}
