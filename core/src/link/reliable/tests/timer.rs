//! A timeout and its back-off.

use super::super::timer::{NEVER, Timer};

const LONGEST: u32 = 500;

#[test]
fn it_runs_out_once_and_only_while_it_runs() {
    let (mut timer, due) = (Timer::IDLE, Timer::DUE);
    assert!(!timer.expire(1000, 0) && !timer.is_running() && due.is_due);
    assert_eq!((timer.run(100, LONGEST), timer.expire(99, 0)), (100, false));
    assert_eq!((timer.run(100, LONGEST), timer.is_due), (1, false));
    assert_eq!((timer.expire(1, 0), timer.expire(1, 0), timer.is_due), (true, false, true));
}

#[test]
fn it_doubles_up_to_the_longest_or_its_own_timeout() {
    let times = |timeout| {
        let mut timer = Timer::IDLE;
        [(); 40].map(|()| (timer.run(timeout, LONGEST), timer.expire(NEVER, 0)).0)
    };
    assert_eq!((&times(100)[..4], times(100)[39]), (&[100, 200, 400, 500][..], 500));
    assert_eq!((times(700), times(NEVER)), ([700; 40], [NEVER - 1; 40]));
}

#[test]
fn a_probe_that_still_waits_for_a_moving_wire_is_not_unanswered() {
    let mut timer = Timer::IDLE;
    let counts = [(5, false), (6, false), (6, true), (7, false)].map(|(packets, is_sent)| {
        timer.run(100, LONGEST);
        timer.expire(NEVER, packets);
        timer.is_due = !is_sent;
        timer.unanswered
    });
    assert_eq!(counts, [1, 1, 2, 3]);
}
