//! Two domains whose mock links are joined, with seeded traffic in both directions.
//!
//! A side is polled only when it may not sleep, so a lost wake-up leaves the traffic unfinished.

use super::*;

/// How many frames a direction holds.
const WINDOW: usize = 3;
const ROUNDS: usize = 12;

struct Side {
    rig: Rig,
    peer: Endpoint,
    /// The bytes of the messages that this side has sent, and of those that it has received.
    sent: Vec<u8>,
    received: Vec<u8>,
    completions: usize,
}

impl Side {
    fn new() -> Self {
        let (mut rig, peer) = Rig::connected();
        rig.register_pattern();
        rig.lane().room = WINDOW;
        Self { rig, peer, sent: Vec::new(), received: Vec::new(), completions: 0 }
    }

    /// Starts one operation that has a completion. The puts leave the peer's region as it is.
    fn start_something(&mut self, random: &mut Random) {
        let Self { rig, peer, sent, .. } = self;
        let bytes = pattern(random.below(65));
        match random.below(4) {
            0 => rig.put(*peer, KEY.at(0), &bytes[..], 0).unwrap(),
            1 => rig.get(*peer, KEY.at(0), Bytes::zeroed(bytes.len()), 0).unwrap(),
            2 => rig.flush_tracked(*peer, 0).unwrap(),
            _ => {
                rig.send_tracked(*peer, 0, &bytes[..], 0).unwrap();
                sent.extend(bytes);
            }
        }
    }

    /// Learns what `other` has sent and consumed, and polls unless it may sleep. Returns whether it
    /// has polled.
    fn run(&mut self, other: &mut MockLane) -> bool {
        let lane = self.rig.lane();
        lane.deliver(&other.sent[lane.consumed + lane.inbound.len()..]);
        lane.peer_consumed = other.acknowledged as u64;
        lane.room = WINDOW - (lane.sent.len() - other.acknowledged);
        // A real link brings its count up to date when it is armed.
        self.rig.link_mut().request_confirmation(0).unwrap();
        if self.rig.can_sleep() {
            return false;
        }
        self.received.extend(self.rig.poll_and_read().concat());
        for done in self.rig.take_completions() {
            assert_eq!(done.result, Ok(()));
            assert!(done.buffer.is_none_or(|buffer| *buffer == pattern(done.len)));
            self.completions += 1;
        }
        true
    }
}

#[test]
fn messages_accesses_and_flushes_in_both_directions_all_finish() {
    for seed in 0..10 {
        let mut random = Random::new(seed);
        let [mut a, mut b] = [Side::new(), Side::new()];
        for _ in 0..ROUNDS {
            a.start_something(&mut random);
            b.start_something(&mut random);
            match random.below(2) {
                0 => a.run(b.rig.lane()),
                _ => b.run(a.rig.lane()),
            };
        }
        assert!((0..500).any(|_| !(a.run(b.rig.lane()) | b.run(a.rig.lane()))), "they never sleep");
        assert_eq!([a.completions, b.completions], [ROUNDS; 2], "seed {seed}");
        assert_eq!((a.sent, b.sent), (b.received, a.received));
    }
}
