//! Two sides that take turns and sleep.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};
use std::time::Duration;

use lapwing::link::Link;

use crate::model::Model;
use crate::node::Node;

/// No backlog takes this many turns to clear.
const TURNS: usize = 5000;

/// Whether a side sleeps. Its doorbell, its device and its pool all wake it through this.
#[derive(Default)]
pub struct Sleep(AtomicBool);

impl Sleep {
    /// Runs `action`, and forgets any wake-up from it.
    pub fn undisturbed(&self, action: impl FnOnce()) {
        let sleeps = self.0.load(Relaxed);
        action();
        self.0.store(sleeps, Relaxed);
    }
}

impl Wake for Sleep {
    fn wake(self: Arc<Self>) {
        self.0.store(false, Relaxed);
    }
}

pub struct Pair<'a, L: Link> {
    pub nodes: Vec<Node<'a, L>>,
    pub sleeps: &'a [Arc<Sleep>; 2],
    pub model: Model,
    pub now: Duration,
}

impl<L: Link> Pair<'_, L> {
    pub fn wake(&self, side: usize) {
        self.sleeps[side].wake_by_ref();
    }

    /// One round of the loop that `Domain::arm` describes.
    pub fn turn(&mut self, side: usize, choices: u8) {
        let (node, sleep) = (&mut self.nodes[side], &self.sleeps[side]);
        let deferred = node.poll(&mut self.model, self.now, choices);
        node.retry(&mut self.model);
        sleep.0.store(true, Relaxed);
        // Only the drop of an SCB is sure to wake a side that has deferred a message.
        if !node.domain.arm(&Waker::from(sleep.clone())) || (deferred && node.kept.is_empty()) {
            self.wake(side);
        }
    }

    /// Runs each side only while it is awake, with the clock stopped so that no timer can cover for
    /// a lost wake-up. Then nothing may be left to do.
    pub fn settle(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.kept.clear());
        for turn in 0.. {
            assert!(turn < TURNS, "a busy loop");
            let mut sides = [turn % 2, 1 - turn % 2].into_iter();
            let Some(side) = sides.find(|&side| !self.sleeps[side].0.load(Relaxed)) else { break };
            self.turn(side, 0);
        }
        for end in 0..4 {
            let [ours, theirs] = [end, end ^ 2].map(|end| &self.nodes[end / 2].lanes[end % 2]);
            if ours.endpoint.is_none() || theirs.endpoint.is_none() || theirs.paused {
                continue;
            }
            if self.model.is_open(end) {
                self.model.check_delivered(end);
                assert!(ours.flushes.is_empty(), "asleep with a flush to finish");
                assert!(ours.refused.is_none(), "asleep with room to send");
            } else {
                assert!(ours.paused, "the link did not return");
            }
        }
    }
}
