//! Which lanes a poll visits, on a link that has many.

use super::*;
use crate::domain::schedule::{FEW_LANES, Schedule};

const LANES: usize = 12;

/// Begins a poll, and returns the lanes that it visits if it is short.
fn short_poll(schedule: &mut Schedule) -> Option<Vec<usize>> {
    let visits = schedule.begin_poll(LANES, false)?;
    Some((0..visits).map(|visit| schedule.lane_of_visit(visit)).collect())
}

#[test]
fn with_no_lane_active_every_poll_is_full() {
    assert_eq!(short_poll(&mut Schedule::default()), None);
}

#[test]
fn a_short_poll_visits_the_active_lanes_and_one_other_in_turn() {
    let mut schedule = Schedule::default();
    for lane in [7, 2, 7] {
        schedule.mark_active(lane);
    }
    assert_eq!(short_poll(&mut schedule), Some(vec![1, 7, 2]));
    assert_eq!(short_poll(&mut schedule), Some(vec![7, 2]), "lane 2 is visited only once");
    assert_eq!(short_poll(&mut schedule), Some(vec![3, 7, 2]));
}

#[test]
fn every_lane_is_visited_within_as_many_polls_as_there_are_lanes() {
    let mut schedule = Schedule::default();
    schedule.mark_active(5);
    let mut visited: Vec<_> = (0..LANES).flat_map(|_| short_poll(&mut schedule).unwrap()).collect();
    visited.sort_unstable();
    visited.dedup();
    assert_eq!(visited, Vec::from_iter(0..LANES));
}

#[test]
fn a_lane_stops_being_active_255_polls_after_its_last_frame() {
    let mut schedule = Schedule::default();
    schedule.mark_active(0);
    short_poll(&mut schedule);
    schedule.mark_active(0);
    assert_eq!((0..300).take_while(|_| short_poll(&mut schedule).is_some()).count(), 254);
}

#[test]
fn the_caller_can_make_this_poll_full() {
    let mut schedule = Schedule::default();
    schedule.mark_active(0);
    assert_eq!(schedule.begin_poll(LANES, true), None);
}

#[test]
fn sleep_after_a_short_poll_is_refused_and_makes_the_next_one_full() {
    let mut schedule = Schedule::default();
    schedule.mark_active(0);
    assert!(short_poll(&mut schedule).is_some());
    assert!(!schedule.require_full_poll());
    assert!(short_poll(&mut schedule).is_none());
    assert!(schedule.require_full_poll());
    assert!(short_poll(&mut schedule).is_none());
    assert!(short_poll(&mut schedule).is_some());
}

#[test]
fn too_many_active_lanes_make_polls_full() {
    let mut schedule = Schedule::default();
    (0..FEW_LANES).for_each(|lane| schedule.mark_active(lane));
    assert!(short_poll(&mut schedule).is_some());
    schedule.mark_active(FEW_LANES);
    assert!((0..100).all(|_| short_poll(&mut schedule).is_none()));
}
