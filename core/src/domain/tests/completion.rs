//! The completion queue, the claims on its entries, and counters.

use super::*;
use crate::domain::completion::Completions;

struct Fixture {
    pool: Pool<'static>,
    completions: Completions<'static>,
}

impl Fixture {
    fn new() -> Self {
        let completions = Completions::new(table(POOL.scbs()), table(POOL.scbs()));
        Self { pool: scb_pool(), completions }
    }

    /// Starts an operation with `context`.
    fn track(&mut self, context: u64) -> Scb<'static> {
        let scb = self.pool.alloc(0).unwrap();
        self.completions.track(&scb, context);
        scb
    }

    /// Starts and finishes an operation, and returns the index of its SCB.
    fn finish(&mut self, context: u64) -> usize {
        let scb = self.track(context);
        let index = scb.index();
        self.completions.push(scb);
        index
    }

    /// Does what the drop of a future that waits for `context` does.
    fn abandon(&mut self, context: u64) {
        assert!(self.completions.claims().abandon(context));
        self.completions.note_abandoned();
    }

    fn unwanted(&self) -> Vec<usize> {
        self.completions.unwanted().collect()
    }
}

#[test]
fn an_operation_keeps_all_64_bits_of_its_context_until_it_is_forgotten() {
    let mut fixture = Fixture::new();
    let scb = fixture.track(0x1234_5678_9ABC_DEF0);
    assert!(fixture.completions.is_tracked(&scb));
    assert_eq!(fixture.completions.context(&scb), 0x1234_5678_9ABC_DEF0);
    fixture.completions.forget(&scb);
    assert!(!fixture.completions.is_tracked(&scb));
    assert_eq!(fixture.completions.context(&scb), 0);
}

#[test]
fn a_completion_is_taken_once_and_leaves_its_scb_untracked() {
    let mut fixture = Fixture::new();
    let index = fixture.finish(7);
    let finished = fixture.completions.take(index).unwrap();
    assert_eq!((finished.context, finished.is_superseded), (7, false));
    assert!(!fixture.completions.is_tracked(&finished.scb));
    assert!(fixture.completions.take(index).is_none());
}

#[test]
fn an_operation_that_has_not_finished_is_not_found() {
    let mut fixture = Fixture::new();
    let scb = fixture.track(7);
    assert_eq!((fixture.completions.find(7), fixture.completions.oldest()), (None, None));
    assert!(fixture.completions.claims().wanted_with(7).eq([scb.index()]));
    assert_eq!(fixture.completions.claims().wanted_with(8).count(), 0);
}

#[test]
fn the_queue_agrees_with_a_plain_list_when_taken_by_age_and_by_context() {
    let mut fixture = Fixture::new();
    let mut random = Random::new(1);
    let mut list: Vec<(usize, u64)> = Vec::new();
    for _ in 0..1500 {
        // There are more contexts than buckets, and few enough to repeat.
        let context = random.below(30) as u64;
        if list.len() < POOL.scbs() && random.below(3) > 0 {
            list.push((fixture.finish(context), context));
            continue;
        }
        let completions = &mut fixture.completions;
        let place = list.iter().position(|&(_, queued)| queued == context);
        assert_eq!(completions.find(context), place.map(|place| list[place].0));
        if !list.is_empty() {
            let (index, context) = list.remove(place.unwrap_or(random.below(list.len())));
            assert_eq!(completions.take(index).unwrap().context, context);
        }
        let queued = core::iter::successors(completions.oldest(), |&at| completions.newer_than(at));
        assert!(queued.eq(list.iter().map(|&(index, _)| index)));
    }
}

#[test]
fn abandoning_marks_every_operation_with_that_context_and_no_other() {
    let mut fixture = Fixture::new();
    let [first, _, third] = [7, 8, 7].map(|context| fixture.finish(context));
    assert!(!fixture.completions.claims().abandon(9) && !fixture.completions.has_ever_abandoned());
    fixture.abandon(7);
    assert_eq!(fixture.unwanted(), [first, third]);
    assert!(fixture.completions.has_ever_abandoned());
    assert!(!fixture.completions.claims().abandon(7), "none is wanted any longer");
}

#[test]
fn an_abandoned_operation_can_be_claimed_again() {
    let mut fixture = Fixture::new();
    let index = fixture.finish(7);
    fixture.abandon(7);
    assert_eq!(fixture.completions.find(7), Some(index));
    fixture.completions.wait_again_for(7);
    assert_eq!(fixture.unwanted(), []);
}

#[test]
fn an_abandoned_operation_does_not_answer_for_a_later_one_with_its_context() {
    let mut fixture = Fixture::new();
    let old = fixture.finish(7);
    fixture.abandon(7);
    fixture.finish(8);
    let new = fixture.finish(7);
    fixture.completions.wait_again_for(7);
    assert_eq!((fixture.completions.find(7), fixture.unwanted()), (Some(new), vec![old]));
    assert!(fixture.completions.take(old).unwrap().is_superseded);
}

#[test]
fn a_context_counts_as_reused_even_if_the_domain_learns_of_the_drop_late() {
    let mut fixture = Fixture::new();
    let old = fixture.finish(7);
    fixture.completions.claims().abandon(7);
    let _new = fixture.track(7);
    fixture.completions.note_abandoned();
    assert_eq!(fixture.completions.find(7), None);
    fixture.completions.wait_again_for(7);
    assert!(fixture.completions.take(old).unwrap().is_superseded);
}

#[test]
fn a_counter_reaches_a_threshold_by_successes_and_failures_together() {
    let counter = Counter::new();
    counter.add(2, 1);
    counter.add_one(true);
    counter.add_one(false);
    assert_eq!((counter.succeeded(), counter.failed()), (3, 2));
    assert_eq!((counter.reached(5), counter.reached(6)), (Ok(()), Err(Error::WouldBlock)));
    counter.set(9, 0);
    assert_eq!((counter.succeeded(), counter.failed()), (9, 0));
}
