//! A window that wraps another passes its fence on.

use lapwing::port::{Area, Cache, Cached, Window};
use loom::thread;

use crate::model;
use crate::window::Model;

/// The hooks of a cache that is coherent, and which order nothing.
#[derive(Clone)]
struct Coherent;

impl Cache for Coherent {
    fn line_size(&self) -> usize {
        8
    }

    fn address(&self) -> usize {
        0
    }

    fn clean(&self, _: usize, _: usize) {}

    fn invalidate(&self, _: usize, _: usize) {}
}

fn sees(window: &impl Window, own: usize, other: usize) -> bool {
    window.store_release(own, 1).unwrap();
    window.fence();
    window.load_acquire(other) == Ok(1)
}

#[test]
fn one_of_two_sides_sees_the_other_through_a_cached_area() {
    model(3, || {
        let ours = Area::from_window(Cached::new(Model::new(16, 0), Coherent).unwrap(), 0);
        let theirs = ours.clone();
        let other = thread::spawn(move || sees(&theirs, 8, 0));
        assert!(sees(&ours, 0, 8) | other.join().unwrap(), "a load passed a store");
    });
}
