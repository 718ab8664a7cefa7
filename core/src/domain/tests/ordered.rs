//! Flushes over operations that complete in order, as a lane's accesses do.

use core::cell::RefCell;
use core::task::Poll;

use super::std::collections::VecDeque;
use super::*;
use crate::flush::Outcome::{Done, Failed};
use crate::flush::{Chain, Completion, Group, Ordered, Outcome};

/// Posts and completes one operation.
fn run(ordered: &mut Ordered, outcome: Outcome) {
    ordered.post();
    ordered.complete(outcome);
}

#[test]
fn a_flush_waits_for_the_operations_before_it_and_no_others() {
    let mut ordered = Ordered::default();
    ordered.post();
    let flush = ordered.begin_flush();
    ordered.post();
    assert_eq!(ordered.poll_flush(flush), Poll::Pending);
    ordered.complete(Done);
    assert_eq!(ordered.poll_flush(flush), Poll::Ready(Done));
    assert!(!ordered.is_idle());
    ordered.complete(Done);
    assert!(ordered.is_idle());
}

#[test]
fn a_failure_fails_the_flushes_that_began_before_it_was_reported() {
    let mut ordered = Ordered::default();
    run(&mut ordered, Failed);
    let [first, second] = [ordered.begin_flush(), ordered.begin_flush()];
    assert!(ordered.has_unreported_failure());
    assert_eq!(ordered.poll_flush(first), Poll::Ready(Failed));
    assert!(!ordered.has_unreported_failure());
    assert_eq!(ordered.poll_flush(ordered.begin_flush()), Poll::Ready(Done));
    assert_eq!(ordered.poll_flush(second), Poll::Ready(Failed));
}

#[test]
fn a_flush_that_is_polled_up_to_64_operations_late_ignores_their_failures() {
    let mut ordered = Ordered::default();
    let flush = ordered.begin_flush();
    (0..64).for_each(|_| run(&mut ordered, Failed));
    assert_eq!(ordered.poll_flush(flush), Poll::Ready(Done));
    assert!(ordered.has_unreported_failure());
}

#[test]
fn a_failure_too_old_to_place_fails_this_flush_and_the_next() {
    let mut ordered = Ordered::default();
    let flush = ordered.begin_flush();
    run(&mut ordered, Failed);
    (0..64).for_each(|_| run(&mut ordered, Done));
    assert_eq!(ordered.poll_flush(flush), Poll::Ready(Failed));
    assert_eq!(ordered.poll_flush(ordered.begin_flush()), Poll::Ready(Failed));
}

/// The one difference is that a chain passes a failure on from each flush to any that is open behind
/// it, even to one that began after an earlier flush had reported that failure.
#[test]
fn flushes_end_at_the_same_time_and_in_the_same_way_as_those_of_a_chain() {
    for seed in 0..20 {
        let mut random = Random::new(seed);
        let of_chain = RefCell::new(Vec::new());
        let report = |outcome| of_chain.borrow_mut().push(outcome);
        let mut groups = [const { Group::new() }; 6];
        let mut chain = Chain::new(&mut groups).unwrap();
        let mut operations = VecDeque::new();

        let mut ordered = Ordered::default();
        let mut of_ordered = Vec::new();
        let mut open_flushes = VecDeque::new();
        for step in 0..200 {
            match random.below(5) {
                0 | 1 => {
                    operations.push_back(chain.post().unwrap());
                    ordered.post();
                }
                2 if chain.flush_with(report).is_ok() => {
                    let is_behind_another = !open_flushes.is_empty();
                    open_flushes.push_back((ordered.begin_flush(), is_behind_another));
                }
                _ => {
                    let Some(operation) = operations.pop_front() else { continue };
                    let outcome = if random.below(5) == 0 { Failed } else { Done };
                    operation.complete(outcome);
                    ordered.complete(outcome);
                }
            }
            while let Some(&(mark, is_behind_another)) = open_flushes.front()
                && let Poll::Ready(outcome) = ordered.poll_flush(mark)
            {
                let inherits_failure = is_behind_another && of_ordered.last() == Some(&Failed);
                of_ordered.push(if inherits_failure { Failed } else { outcome });
                open_flushes.pop_front();
            }
            assert_eq!(of_ordered, *of_chain.borrow(), "seed {seed}, step {step}");
        }
    }
}
