//! Tests of flush groups. The races are in the loom models.

use std::cell::RefCell;
use std::task::Poll;

use lapwing::ConfigError;
use lapwing::flush::Outcome::{Done, Failed};
use lapwing::flush::{Chain, Completion, Group, Outcome};
use proptest::prelude::*;

use crate::support::seeded;

type Log = RefCell<Vec<(usize, Outcome)>>;

/// A flush that logs its number and outcome.
#[derive(Debug)]
struct Numbered<'a> {
    log: &'a Log,
    number: usize,
}

impl Completion for Numbered<'_> {
    fn complete(self, outcome: Outcome) {
        self.log.borrow_mut().push((self.number, outcome));
    }
}

fn groups<C, const N: usize>() -> [Group<C>; N] {
    [const { Group::new() }; N]
}

#[test]
fn an_idle_chain_flushes_at_once_and_needs_no_group() {
    let log = Log::default();
    let mut groups = groups::<_, 1>();
    let mut chain = Chain::new(&mut groups).unwrap();
    assert_eq!(chain.flush(), Poll::Ready(Done));
    let operation = chain.post().unwrap();
    assert_eq!(chain.flush(), Poll::Pending);
    operation.complete(Done);
    chain.flush_with(Numbered { log: &log, number: 1 }).unwrap();
    assert_eq!(log.take(), [(1, Done)]);
    assert_eq!(Chain::<fn(Outcome)>::new(&mut []).err(), Some(ConfigError::Count));
}

#[test]
fn a_flush_does_not_wait_for_later_operations() {
    let log = Log::default();
    let mut groups = groups::<_, 2>();
    let mut chain = Chain::new(&mut groups).unwrap();
    let before = chain.post().unwrap();
    chain.flush_with(Numbered { log: &log, number: 1 }).unwrap();
    let _after = chain.post().unwrap();
    before.complete(Done);
    assert_eq!((log.take(), chain.flush()), (vec![(1, Done)], Poll::Pending));
}

#[test]
fn running_out_of_groups_refuses_the_flush_and_loses_nothing() {
    let log = Log::default();
    let mut groups = groups::<_, 3>();
    let mut chain = Chain::new(&mut groups).unwrap();
    let operation = chain.post().unwrap();
    (1..=2).for_each(|number| chain.flush_with(Numbered { log: &log, number }).unwrap());
    let refused = chain.flush_with(Numbered { log: &log, number: 3 }).unwrap_err();
    operation.complete(Done);
    chain.flush_with(refused).unwrap();
    assert_eq!(log.take(), [(1, Done), (2, Done), (3, Done)]);
}

#[test]
fn a_failure_reaches_the_open_flushes_and_no_later_one() {
    let log = Log::default();
    let mut groups = groups::<_, 3>();
    let mut chain = Chain::new(&mut groups).unwrap();
    let lost = chain.post().unwrap();
    (1..=2).for_each(|number| chain.flush_with(Numbered { log: &log, number }).unwrap());
    let sound = chain.post().unwrap();
    drop(lost);
    chain.flush_with(Numbered { log: &log, number: 3 }).unwrap();
    sound.complete(Done);
    assert_eq!(log.take(), [(1, Failed), (2, Failed), (3, Done)]);

    chain.post().unwrap().complete(Failed);
    assert_eq!([chain.flush(), chain.flush()], [Failed, Done].map(Poll::Ready));
}

#[test]
fn dropping_a_chain_fails_its_flushes_once_their_operations_end() {
    let log = Log::default();
    let mut groups = groups::<_, 3>();
    let mut chain = Chain::new(&mut groups).unwrap();
    let first = chain.post().unwrap();
    (1..=2).for_each(|number| chain.flush_with(Numbered { log: &log, number }).unwrap());
    let last = chain.post().unwrap();
    drop(chain);
    assert_eq!(log.take(), []);
    first.complete(Done);
    last.complete(Done);
    assert_eq!(log.take(), [(1, Failed), (2, Failed)]);
}

#[test]
fn a_cancelled_chain_goes_on() {
    let log = Log::default();
    let mut groups = groups::<_, 2>();
    let mut chain = Chain::new(&mut groups).unwrap();
    chain.cancel();
    for number in 0..3 {
        let operation = chain.post().unwrap();
        chain.flush_with(Numbered { log: &log, number }).unwrap();
        if number == 1 {
            chain.cancel();
        }
        operation.complete(Done);
    }
    assert_eq!(log.take(), [(0, Done), (1, Failed), (2, Done)]);
}

#[test]
fn a_long_cascade_needs_no_stack() {
    let log = Log::default();
    let mut groups: Vec<_> = std::iter::repeat_with(Group::new).take(200_001).collect();
    let mut chain = Chain::new(&mut groups).unwrap();
    let operation = chain.post().unwrap();
    (0..200_000).for_each(|number| chain.flush_with(Numbered { log: &log, number }).unwrap());
    operation.complete(Done);
    assert!(log.take().into_iter().eq((0..200_000).map(|number| (number, Done))));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_flush_finishes_exactly_when_all_before_it_has(steps in prop::collection::vec((0..4_u8, any::<usize>()), 0..200)) {
        let log = Log::default();
        let mut groups = groups::<_, 4>();
        let mut chain = Chain::new(&mut groups).unwrap();
        // Each operation with the number of flushes before it.
        let mut operations = Vec::new();
        let mut flushes = 0;
        for (step, choice) in steps {
            match step {
                0 => operations.push((flushes, chain.post()?)),
                1 => {
                    let has_room = flushes - log.borrow().len() < 3;
                    prop_assert_eq!(chain.flush_with(Numbered { log: &log, number: flushes }).is_ok(), has_room);
                    flushes += usize::from(has_room);
                }
                _ if operations.is_empty() => {}
                _ => {
                    let (_, operation) = operations.swap_remove(choice % operations.len());
                    operation.complete(Done);
                }
            }
            let finished = operations.iter().map(|(flushes_before, _)| *flushes_before).min().unwrap_or(flushes);
            prop_assert!(log.borrow().iter().copied().eq((0..finished).map(|number| (number, Done))));
        }
    }
}

#[test]
fn a_closure_is_a_completion() {
    let log = Log::default();
    let mut groups = groups::<_, 1>();
    let mut chain = Chain::new(&mut groups).unwrap();
    assert!(chain.flush_with(|outcome| log.borrow_mut().push((1, outcome))).is_ok());
    assert_eq!(log.take(), [(1, Done)]);
}
