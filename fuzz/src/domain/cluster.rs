//! Sides that take turns and sleep.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};
use std::time::Duration;

use lapwing::domain::Counter;
use lapwing::link::Link;

use super::model::Model;
use super::node::Node;
use super::script::Then;
use super::{Buffers, Call, Capacity, Domain, Incident, Step};

/// No backlog takes this many turns to clear.
const TURNS: usize = 20_000;

/// Whether a side sleeps. Its doorbell, its device and its pool all wake it through this.
#[derive(Default)]
pub struct Sleep {
    sleeps: AtomicBool,
    is_probed: AtomicBool,
}

impl Sleep {
    /// Whether the side is being polled in its sleep, during which its device must stand still.
    pub fn is_probed(&self) -> bool {
        self.is_probed.load(Relaxed)
    }

    fn sleeps(&self) -> bool {
        self.sleeps.load(Relaxed)
    }

    /// Runs `action`, and forgets any wake-up from it.
    pub fn undisturbed(&self, action: impl FnOnce()) {
        let sleeps = self.sleeps();
        action();
        self.sleeps.store(sleeps, Relaxed);
    }
}

impl Wake for Sleep {
    fn wake(self: Arc<Self>) {
        self.sleeps.store(false, Relaxed);
    }
}

pub struct Cluster<'a, L: Link> {
    /// `None` between a stop and a start.
    nodes: Vec<Option<Node<'a, L>>>,
    sleeps: &'a [Arc<Sleep>],
    /// When each side last armed with nothing deferred.
    armed_at: [Option<Duration>; 3],
    /// Steps the device, and returns whether that had work.
    device: &'a dyn Fn() -> bool,
    counter: &'a Counter,
    /// What a lane holds, if the link can look past unread messages.
    capacity: Option<Capacity>,
    model: Model,
    now: Duration,
}

impl<'a, L: Link> Cluster<'a, L> {
    /// `peers` has the endpoint that each is linked to. They are numbered `2 * side + lane`.
    pub fn new(
        peers: &'static [usize],
        sleeps: &'a [Arc<Sleep>],
        device: &'a dyn Fn() -> bool,
        counter: &'a Counter,
        capacity: Option<Capacity>,
    ) -> Self {
        Self {
            nodes: sleeps.iter().map(|_| None).collect(),
            sleeps,
            armed_at: [None; 3],
            device,
            counter,
            capacity,
            model: Model::new(peers),
            now: Duration::ZERO,
        }
    }

    pub fn start(&mut self, side: usize, domain: Domain<'a, L>, buffers: Buffers) {
        self.nodes[side] = Some(Node::new(domain, side, (buffers, self.counter), &mut self.model));
        self.sleeps[side].wake_by_ref();
    }

    /// Gives the domain of `side` to `end`. If that returns true, the others look for their peers.
    pub fn stop(&mut self, side: usize, end: impl FnOnce(Domain<'a, L>) -> bool) {
        let Node { domain, state } = self.nodes[side].take().unwrap();
        let is_noticed = end(domain);
        drop(state);
        self.model.regions.lose(side);
        if is_noticed {
            self.wait(100);
            let others = (0..self.nodes.len()).filter(|&other| other != side);
            others.for_each(|other| self.poll(other, 0));
        }
        for end in [2 * side, 2 * side + 1] {
            self.model.forget_tasks(end);
            self.model.leave(end);
        }
    }

    pub fn wait(&mut self, millis: u8) {
        self.now += Duration::from_millis(millis.into());
    }

    /// Notes that the device has stopped within a step, or has gone on.
    pub fn freeze(&mut self, is_frozen: bool) {
        self.model.regions.pin(is_frozen);
    }

    /// Takes a step. Returns what is left of it for the target, and the side that this is about.
    pub fn step<F: Copy>(&mut self, step: &Step<F>) -> Option<(usize, Incident<F>)> {
        let end = step.end(self.model.peers);
        let side = end / 2;
        if let Some(call) = step.part_call() {
            self.nodes[side].as_mut().unwrap().call_on_part(&mut self.model, end % 2, call);
            self.sleeps[side].wake_by_ref();
        } else if let Some(call) = step.call {
            (0..step.times()).for_each(|_| self.call(side, end % 2, call));
        }
        match step.then {
            Then::Nothing => {}
            Then::Poll(choices) => self.poll(side, choices),
            Then::Turn(choices) => self.turn(side, choices),
            Then::Round => _ = self.round(),
            Then::Device => _ = (self.device)(),
            Then::Incident(incident) => return Some((side, incident)),
        }
        None
    }

    fn call(&mut self, side: usize, lane: usize, call: Call) {
        self.nodes[side].as_mut().unwrap().call(&mut self.model, lane, call);
        self.sleeps[side].wake_by_ref();
    }

    fn poll(&mut self, side: usize, choices: u8) {
        self.nodes[side].as_mut().unwrap().poll(&mut self.model, self.now, choices);
        self.sleeps[side].wake_by_ref();
    }

    /// One round of the loop that `Domain::arm` describes.
    fn turn(&mut self, side: usize, choices: u8) {
        let (node, sleep) = (self.nodes[side].as_mut().unwrap(), &self.sleeps[side]);
        let deferred = node.poll(&mut self.model, self.now, choices);
        node.retry(&mut self.model);
        sleep.sleeps.store(true, Relaxed);
        self.armed_at[side] = (!deferred).then_some(self.now);
        // Only the drop of an SCB is sure to wake a side that has deferred a message.
        if !node.domain.arm(&Waker::from(sleep.clone())) || (deferred && node.state.kept.is_empty())
        {
            sleep.wake_by_ref();
        }
        // The next wake-up would hide a lost one. But a probe also tidies up, so not every time.
        if self.model.events.is_multiple_of(2) {
            self.probe(side);
        }
    }

    /// Returns whether anything ran.
    fn round(&mut self) -> bool {
        let mut has_run = (self.device)();
        for side in 0..self.nodes.len() {
            if !self.sleeps[side].sleeps() {
                self.turn(side, 0);
                has_run = true;
            }
        }
        has_run
    }

    /// If `side` sleeps and no timer can be due, checks that waking it would achieve nothing.
    pub fn probe(&mut self, side: usize) {
        if !self.sleeps[side].sleeps() || self.armed_at[side] != Some(self.now) {
            return;
        }
        let (node, model) = (self.nodes[side].as_mut().unwrap(), &mut self.model);
        let progress = |node: &Node<'a, L>, model: &Model| {
            let (counts, writes) = (node.domain.statistics(), self.counter.succeeded());
            (model.events, model.regions.revoked(), counts.sent, counts.received, writes)
        };
        let before = progress(node, model);
        self.sleeps[side].is_probed.store(true, Relaxed);
        node.poll(model, self.now, 0);
        node.retry(model);
        self.sleeps[side].is_probed.store(false, Relaxed);
        assert_eq!(progress(node, model), before, "a wake-up was lost");
    }

    /// Runs each side only while it is awake, with the clock stopped so that no timer can cover for
    /// a lost wake-up. Then nothing may be left to do.
    pub fn settle(&mut self) {
        self.nodes.iter_mut().flatten().for_each(|node| node.state.kept.clear());
        assert!((0..TURNS).any(|_| !self.round()), "a busy loop");
        (0..self.nodes.len()).for_each(|side| self.probe(side));
        assert!(!(self.device)(), "asleep with work for the device");
        self.nodes.iter_mut().flatten().for_each(|node| node.collect(&mut self.model));
        assert_eq!(self.model.regions.revoked(), 0, "asleep with a region to return");
        (0..self.model.peers.len()).for_each(|end| self.check_idle(end));
    }

    fn check_idle(&self, end: usize) {
        let (model, peer) = (&self.model, self.model.peers[end]);
        let [ours, theirs] =
            [end, peer].map(|end| &self.nodes[end / 2].as_ref().unwrap().state.lanes[end % 2]);
        model.check_no_old_tasks(end, ours.paused);
        if ours.endpoint.is_none() || theirs.endpoint.is_none() {
            return;
        }
        if !model.is_open(end) {
            return assert!(ours.paused || theirs.paused, "the link did not return");
        }
        if let (Some(capacity), Some(endpoint)) = (self.capacity, ours.endpoint) {
            let max_frame = self.nodes[end / 2].as_ref().unwrap().domain.max_frame(endpoint);
            let is_held_up =
                model.has_access(end) && model.is_within_limit(end, max_frame, capacity);
            assert!(!is_held_up, "an access waits for unread messages within the limit");
        }
        // Past the limit, a reply waits behind an unread message, and the queue behind its access.
        if model.has_free_access(end) {
            assert!(ours.paused && !model.is_delivered(peer), "asleep with an access to finish");
        } else if !theirs.paused || model.is_delivered(end) {
            model.check_done(end);
            assert!(ours.flushes.is_empty(), "asleep with a flush to finish");
            assert!(ours.refused.is_none(), "asleep with room to send");
        }
    }

    /// Checks that everything ends once no endpoint is paused.
    pub fn finish(&mut self) {
        self.settle();
        (0..self.model.peers.len()).for_each(|end| self.call(end / 2, end % 2, Call::Resume));
        self.settle();
    }
}
