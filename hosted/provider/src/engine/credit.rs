//! Credit-based flow control, which bounds a connection's unexpected messages.
//!
//! A message costs its sender credit until the receiver has matched it. Each side starts with
//! [`MIN_CREDIT`], and the peer's `Hello` adds the rest. The peer's credit, the cost of its
//! unmatched messages and the credit due to it always add up to this side's limit.

use crate::protocol::{Checked, MIN_CREDIT, Violation, cost};

/// The credit of both directions of one connection.
#[derive(Debug)]
pub(super) struct Credits {
    /// What this side may still spend.
    own: u32,
    /// The part of `own` that is kept for requests to send.
    reserve: u32,
    /// What the peer may still spend.
    peer: u32,
    /// What the peer is due to get back.
    due: u32,
    /// Credit goes back once this much is due.
    batch: u32,
    has_hello: bool,
}

impl Credits {
    /// `limit` is the most that the peer's unmatched messages may cost.
    pub(super) fn new(limit: u32) -> Self {
        Self {
            own: MIN_CREDIT,
            reserve: 0,
            peer: limit,
            due: 0,
            batch: limit / 4,
            has_hello: false,
        }
    }

    /// Whether the peer's `Hello` has arrived.
    #[inline(always)]
    pub(super) fn has_hello(&self) -> bool {
        self.has_hello
    }

    /// Takes the peer's `Hello`, which grants `extra` beyond the minimum.
    pub(super) fn on_hello(&mut self, extra: u32) -> Checked {
        if std::mem::replace(&mut self.has_hello, true) {
            return Err(Violation);
        }
        self.reserve = extra / 4 + MIN_CREDIT / 4;
        self.on_refund(extra)
    }

    /// Takes back credit that the peer has returned.
    pub(super) fn on_refund(&mut self, amount: u32) -> Checked {
        self.own = self.own.checked_add(amount).ok_or(Violation)?;
        Ok(())
    }

    /// Whether a short message of `len` bytes should go by rendezvous, as a long one does. So a
    /// flood of them leaves room for the message that the peer is waiting for.
    #[inline(always)]
    pub(super) fn is_low_for(&self, len: usize) -> bool {
        (self.own as usize) < len + self.reserve as usize
            && self.has_hello
            && len > cost(0) as usize
    }

    #[inline(always)]
    pub(super) fn can_spend(&self, cost: u32) -> bool {
        cost <= self.own
    }

    /// Pays for a message, after [`can_spend`](Self::can_spend).
    #[inline(always)]
    pub(super) fn spend(&mut self, cost: u32) {
        self.own -= cost;
    }

    /// Charges the peer for a message that has arrived.
    #[inline(always)]
    pub(super) fn charge(&mut self, cost: u32) -> Checked {
        self.peer = self.peer.checked_sub(cost).filter(|_| self.has_hello).ok_or(Violation)?;
        Ok(())
    }

    /// Frees the cost of a matched message. Returns the credit to send back now, if any.
    #[inline(always)]
    pub(super) fn release(&mut self, cost: u32) -> Option<u32> {
        self.due += cost;
        if self.due < self.batch {
            return None;
        }
        self.peer += self.due;
        Some(std::mem::take(&mut self.due))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_spends_its_limit_and_gets_it_back_a_quarter_at_a_time() {
        let mut credits = Credits::new(MIN_CREDIT);
        assert_eq!(credits.charge(1), Err(Violation), "no message may precede the hello");
        credits.on_hello(0).unwrap();
        credits.charge(MIN_CREDIT).unwrap();
        assert_eq!(credits.charge(1), Err(Violation));

        assert_eq!(credits.release(MIN_CREDIT / 4 - 1), None);
        assert_eq!(credits.release(1), Some(MIN_CREDIT / 4));
        assert_eq!(credits.charge(MIN_CREDIT / 4), Ok(()));
        assert_eq!(credits.charge(1), Err(Violation));
    }

    #[test]
    fn the_last_quarter_is_kept_for_requests_to_send() {
        let mut credits = Credits::new(MIN_CREDIT);
        credits.on_hello(0).unwrap();
        credits.spend(MIN_CREDIT / 4 * 3 - 1000);
        assert_eq!([1000, 1001].map(|len| credits.is_low_for(len)), [false, true]);
        credits.spend(1000);
        assert!(!credits.is_low_for(8), "a request would cost about as much");
        assert!(credits.can_spend(MIN_CREDIT / 4) && !credits.can_spend(MIN_CREDIT / 4 + 1));
    }
}
