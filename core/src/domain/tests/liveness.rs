//! The timers for a silent peer, and for a program that only retries its sends.

use crate::domain::liveness::Liveness;

/// Refuses a send at `now`, and returns whether the program then counts as only retrying.
fn refuse(liveness: &mut Liveness, now: u64) -> bool {
    liveness.note_refused_send(now);
    liveness.has_only_retried_sends()
}

#[test]
fn silence_counts_from_when_the_lane_first_began_to_wait() {
    let mut liveness = Liveness::default();
    assert_eq!(liveness.measure_silence(50), 0);
    liveness.start_waiting(100);
    liveness.start_waiting(200);
    assert_eq!(liveness.measure_silence(350), 250);
}

#[test]
fn a_peer_that_was_heard_is_silent_from_the_next_check_on() {
    let mut liveness = Liveness::default();
    liveness.start_waiting(0);
    liveness.note_heard();
    assert_eq!(liveness.measure_silence(500), 0);
    assert_eq!(liveness.measure_silence(800), 300);
}

#[test]
fn a_restart_forgets_both_timers() {
    let mut liveness = Liveness::default();
    liveness.start_waiting(0);
    refuse(&mut liveness, 0);
    liveness.restart();
    assert_eq!(liveness.measure_silence(900_000), 0);
    assert!(!refuse(&mut liveness, 900_000));
}

#[test]
fn retried_sends_time_out_after_half_a_second() {
    let mut liveness = Liveness::default();
    assert!(!refuse(&mut liveness, 1000));
    assert!(!refuse(&mut liveness, 500_999));
    assert!(refuse(&mut liveness, 501_000));
}

#[test]
fn a_read_restarts_the_timeout() {
    let mut liveness = Liveness::default();
    refuse(&mut liveness, 0);
    liveness.note_read();
    assert!(!refuse(&mut liveness, 600_000));
}
