//! The domain's own time, and the pace of its health checks.

use super::*;
use crate::domain::clock::{Clock, Tick};

fn advance(clock: &mut Clock, micros: u64) -> Tick {
    clock.advance(Duration::from_micros(micros))
}

#[test]
fn the_clock_adds_up_the_steps_between_polls() {
    let mut clock = Clock::default();
    assert_eq!(advance(&mut clock, 30).elapsed, 30);
    assert_eq!(advance(&mut clock, 42).elapsed, 12);
    assert_eq!(clock.now(), 42);
}

#[test]
fn a_step_backwards_counts_as_no_time() {
    let mut clock = Clock::default();
    advance(&mut clock, 1000);
    assert_eq!(advance(&mut clock, 5).elapsed, 0);
    assert_eq!(advance(&mut clock, 12).elapsed, 7);
    assert_eq!(clock.now(), 1007);
}

#[test]
fn a_step_of_hours_is_reported_as_the_longest_and_counted_in_full() {
    let mut clock = Clock::default();
    assert_eq!(advance(&mut clock, 1 << 40).elapsed, u32::MAX);
    assert_eq!(clock.now(), 1 << 40);
}

#[test]
fn a_health_check_is_due_at_the_first_poll_and_then_every_100_ms() {
    let mut clock = Clock::default();
    assert!(advance(&mut clock, 0).is_health_check_due);
    assert!(!advance(&mut clock, 60_000).is_health_check_due);
    assert_eq!(clock.until_health_check(), 40_000);
    assert!(!advance(&mut clock, 99_999).is_health_check_due);
    assert!(advance(&mut clock, 100_000).is_health_check_due);
    assert_eq!(clock.until_health_check(), 100_000);
}
