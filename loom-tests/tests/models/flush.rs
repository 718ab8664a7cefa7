//! Models of flush groups: each flush finishes once, in order, and after its operations.

use std::rc::Rc;

use lapwing::flush::{Chain, Completion, Group, Operation, Outcome};
use loom::cell::Cell;
use loom::thread::{self, JoinHandle};

use crate::model;

/// Plain cells, so that loom reports any access that the chain has failed to order.
#[derive(Default)]
struct World {
    written: [Cell<bool>; 2],
    finished: Cell<usize>,
}

/// A completion that checks its place in the order, and its outcome.
struct Flush {
    world: Rc<World>,
    /// How many flushes come before this one.
    number: usize,
    expected: Option<Outcome>,
}

impl Completion for Flush {
    fn complete(self, outcome: Outcome) {
        let Self { world, number, expected } = self;
        assert_eq!(world.finished.replace(number + 1), number, "out of order");
        // Lets loom switch threads between freeing a group and counting its successor down.
        thread::yield_now();
        assert!(world.written.iter().take(number + 1).all(Cell::get), "too early");
        assert!(expected.is_none_or(|expected| expected == outcome));
    }
}

/// Loom's threads are `'static`, so the groups are leaked.
fn chain(groups: usize) -> Chain<'static, Flush> {
    Chain::new((0..groups).map(|_| Group::new()).collect::<Vec<_>>().leak()).unwrap()
}

fn device(
    world: &Rc<World>,
    number: usize,
    operation: Operation<'static, Flush>,
    outcome: Outcome,
) -> JoinHandle<()> {
    let world = world.clone();
    thread::spawn(move || {
        world.written[number].set(true);
        operation.complete(outcome);
    })
}

/// Posts and flushes twice, while each operation completes on a thread of its own.
fn race(groups: usize, outcomes: [Outcome; 2], expected: [Option<Outcome>; 2]) {
    model(4, move || {
        let world = Rc::<World>::default();
        let mut chain = chain(groups);
        let mut refused = None;
        let devices = [0, 1].map(|number| {
            let device = device(&world, number, chain.post().unwrap(), outcomes[number]);
            refused = chain
                .flush_with(Flush { world: world.clone(), number, expected: expected[number] })
                .err();
            device
        });
        devices.into_iter().for_each(|device| device.join().unwrap());
        assert!(refused.is_none_or(|flush| groups == 2 && chain.flush_with(flush).is_ok()));
        assert_eq!((world.finished.get(), chain.flush()), (2, Outcome::Done.into()));
    });
}

#[test]
fn completions_race_two_flushes() {
    race(3, [Outcome::Done; 2], [Some(Outcome::Done); 2]);
}

#[test]
fn a_group_is_reused_while_it_finishes() {
    race(2, [Outcome::Done; 2], [Some(Outcome::Done); 2]);
}

#[test]
fn a_failure_is_never_lost_nor_reported_early() {
    race(3, [Outcome::Failed, Outcome::Done], [Some(Outcome::Failed), None]);
    race(3, [Outcome::Done, Outcome::Failed], [Some(Outcome::Done), Some(Outcome::Failed)]);
}

#[test]
fn a_flush_without_a_completion_sees_what_was_done() {
    model(4, || {
        let world = Rc::<World>::default();
        let mut chain = chain(1);
        let device = device(&world, 0, chain.post().unwrap(), Outcome::Done);
        assert!(chain.flush().is_pending() || world.written[0].get());
        device.join().unwrap();
    });
}

#[test]
fn a_group_gets_its_next_completion_only_after_the_last_was_taken() {
    model(4, || {
        let world = Rc::<World>::default();
        let mut chain = chain(2);
        let flush = |number| Flush { world: world.clone(), number, expected: Some(Outcome::Done) };
        let first = chain.post().unwrap();
        world.written[1].set(true);
        assert!(chain.flush_with(flush(0)).is_ok());
        let device = device(&world, 0, first, Outcome::Done);
        let reused = chain.flush_with(flush(1)).is_ok();
        let open = chain.post().unwrap();
        let third = reused && chain.flush_with(flush(2)).is_ok();
        open.complete(Outcome::Done);
        device.join().unwrap();
        assert_eq!(world.finished.get(), 1 + usize::from(reused) + usize::from(third));
    });
}
