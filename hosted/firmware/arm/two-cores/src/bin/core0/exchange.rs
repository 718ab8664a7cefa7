//! What core 0 sends, and what it expects in return. Anything else is a panic.

use core::ops::Range;

use embassy_futures::join::join;
use lapwing::domain::{Endpoint, Shared};
use lapwing::{Cause, Error};
use two_cores::{Link, RESTART, message};

/// How many messages are echoed in each connection.
const ROUND: u16 = 25_000;
/// How many further echoes are left unread at the restart. They are short, so the ring holds them.
const UNREAD: u16 = 4;

/// The conversation with core 1.
pub struct Exchange {
    domain: &'static Shared<'static, Link>,
    peer: Endpoint,
    fragmented: u32,
}

impl Exchange {
    pub fn new(domain: &'static Shared<'static, Link>, peer: Endpoint) -> Self {
        Self { domain, peer, fragmented: 0 }
    }

    /// How many echoes were longer than a frame.
    pub fn fragmented(&self) -> u32 {
        self.fragmented
    }

    /// Sends a round of messages on a new connection, and checks their echoes.
    pub async fn round(&mut self) {
        // Both at once, as core 1 stops taking messages while its echoes are not taken.
        let ((), fragmented) = join(self.send(0..ROUND), self.check_echoes()).await;
        self.fragmented += fragmented;
        self.domain.flush(self.peer).await.unwrap();
    }

    /// After a round, restarts core 1 with messages in both rings, and waits for the reset. If one
    /// of them reached the next round, it would be out of sequence there.
    ///
    /// Returns how many messages were accepted and never confirmed.
    pub async fn restart_peer(&self) -> u64 {
        self.send(ROUND..ROUND + UNREAD).await;
        self.domain.send(self.peer, RESTART, &[]).await.unwrap();
        let takeable = u64::from(ROUND + UNREAD) + 1;

        // Nobody takes these, so they fill the ring and the queue unless the reset comes first.
        let mut accepted = takeable;
        let reset = loop {
            match self.domain.send(self.peer, ROUND + UNREAD, b"too late").await {
                Ok(_) => accepted += 1,
                Err(Error::Reset(reset)) => break reset,
                Err(error) => panic!("expected a reset: {error}"),
            }
        };
        assert_eq!(reset.cause, Cause::Peer);
        assert!((ROUND.into()..=takeable).contains(&reset.confirmed), "{reset:?}");
        accepted - reset.confirmed
    }

    /// After a round, starts a new connection, with `unread` echoes of the old one not taken.
    pub async fn reset(&self, unread: u16) {
        self.send(ROUND..ROUND + unread).await;
        self.domain.until(|domain| domain.reset(self.peer)).await.unwrap();
    }

    async fn send(&self, numbers: Range<u16>) {
        let mut buffer = [0; _];
        for number in numbers {
            let payload = message::write(number, &mut buffer);
            self.domain.send(self.peer, number, payload).await.unwrap();
        }
    }

    /// Returns how many were longer than a frame.
    async fn check_echoes(&self) -> u32 {
        let max_frame = self.domain.until(|domain| Ok(domain.max_frame(self.peer))).await.unwrap();
        let mut buffer = [0; message::MAX_LEN];
        let mut fragmented = 0;
        for number in 0..ROUND {
            let (tag, len) = self.domain.recv(self.peer, &mut buffer).await.unwrap();
            message::check(number, tag, &buffer[..len]);
            fragmented += u32::from(len > max_frame);
        }
        fragmented
    }
}
