//! The verdict on whether a lane's accesses wait for a reader.

use crate::domain::rma::{Obstacles, Stall};

const PEER_HAS_STOPPED: Obstacles = Obstacles { peer_stopped_at: Some(4), is_outbound_full: false };
const OUTBOUND_IS_FULL: Obstacles = Obstacles { is_outbound_full: true, ..PEER_HAS_STOPPED };

fn after_checks(count: usize, obstacles: Obstacles) -> Stall {
    let mut stall = Stall::default();
    (0..count).for_each(|_| stall.check(obstacles));
    stall
}

#[test]
fn a_full_inbound_link_blocks_accesses_after_ten_checks() {
    assert!(!after_checks(9, Obstacles::default()).is_blocked(true));
    assert!(after_checks(10, Obstacles::default()).is_blocked(true));
    assert!(after_checks(300, Obstacles::default()).is_blocked(true));
}

#[test]
fn a_full_outbound_link_blocks_accesses_only_if_the_peer_has_unread_messages() {
    assert!(after_checks(10, OUTBOUND_IS_FULL).is_blocked(false));
    let all_read = Obstacles { peer_stopped_at: None, ..OUTBOUND_IS_FULL };
    assert!(!after_checks(10, all_read).is_blocked(false));
}

#[test]
fn a_peer_that_does_not_answer_is_blocked_once_three_keepalives_show_that_it_polls() {
    let mut stall = after_checks(10, PEER_HAS_STOPPED);
    for _ in 0..3 {
        assert!(!stall.is_blocked(false));
        stall.count_keepalive();
    }
    assert!(stall.is_blocked(false));
}

#[test]
fn a_slow_reader_or_a_moving_access_starts_the_count_again() {
    let mut stall = after_checks(10, OUTBOUND_IS_FULL);
    stall.check(Obstacles { peer_stopped_at: Some(5), ..OUTBOUND_IS_FULL });
    assert!(!stall.is_blocked(true));

    let mut stall = after_checks(10, OUTBOUND_IS_FULL);
    stall.clear();
    assert!(!stall.is_blocked(true));
}
