//! The timers for a silent peer, and for a program that only retries its sends.

use crate::domain::liveness::Liveness;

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
    liveness.note_refused_send(0);
    liveness.restart();
    assert_eq!(liveness.measure_silence(900_000), 0);
    assert!(!liveness.note_refused_send(900_000));
}

#[test]
fn retried_sends_run_out_of_patience_after_half_a_second() {
    let mut liveness = Liveness::default();
    assert!(!liveness.note_refused_send(1000));
    assert!(!liveness.note_refused_send(500_999));
    assert!(liveness.note_refused_send(501_000));
}

#[test]
fn a_read_renews_the_patience() {
    let mut liveness = Liveness::default();
    liveness.note_refused_send(0);
    liveness.note_read();
    assert!(!liveness.note_refused_send(600_000));
}
