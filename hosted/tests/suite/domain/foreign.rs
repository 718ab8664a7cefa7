//! A link written outside the crates, in a large and a small size, under the conformance suite.
//! Broken copies of it show that the suite names what a link got wrong.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use lapwing::domain::Storage;
use lapwing::link::{Frame, Label, Link, Payload};
use lapwing::{Cause, ConfigError, Error, Reset};
use lapwing_hosted::conformance::rig::{CONFIG, POOL};
use lapwing_hosted::conformance::{Fabric, contract};

use super::nics::Nics;

// The variants of the link: the usual one, the smallest that the suite takes, and broken ones.
const LARGE: u8 = 0;
const SMALLEST: u8 = 7;
const CONNECTS_ALONE: u8 = 1;
const IGNORES_OFFSET: u8 = 2;
const DROPS_WHEN_FULL: u8 = 3;
const CONFIRMS_ON_ARRIVAL: u8 = 4;
const HIDES_RESETS: u8 = 5;
const LOOKS_AT_THE_SAME_FRAME: u8 = 6;

/// What one node has received in an epoch.
#[derive(Default)]
struct Inbox {
    has_joined: bool,
    frames: VecDeque<(Label, Vec<u8>)>,
    consumed: usize,
}

#[derive(Default)]
struct Epoch {
    inboxes: [Inbox; 2],
    is_over: bool,
}

type SharedEpoch = Rc<RefCell<Epoch>>;

/// The epoch that a node joins when it connects.
#[derive(Clone, Default)]
struct Queues<const VARIANT: u8 = LARGE>(Rc<RefCell<SharedEpoch>>);

impl<const VARIANT: u8> Fabric for Queues<VARIANT> {
    type Link = QueueLink<VARIANT>;

    fn new(_: usize) -> Self {
        Self::default()
    }

    fn open(&self, node: usize) -> Self::Link {
        QueueLink { fabric: self.clone(), node, epoch: SharedEpoch::default() }
    }
}

struct QueueLink<const VARIANT: u8> {
    fabric: Queues<VARIANT>,
    node: usize,
    epoch: SharedEpoch,
}

impl<const VARIANT: u8> QueueLink<VARIANT> {
    /// How many frames a lane holds.
    const DEPTH: usize = if VARIANT == SMALLEST { 10 } else { 200 };

    fn status(&self) -> Result<(), Error> {
        let epoch = self.epoch.borrow();
        if !epoch.inboxes.iter().all(|inbox| inbox.has_joined) && VARIANT != CONNECTS_ALONE {
            Err(Error::NotConnected)
        } else if epoch.is_over && VARIANT != HIDES_RESETS {
            Err(Error::Reset(Reset::new(Cause::Peer, self.confirmed(0))))
        } else {
            Ok(())
        }
    }

    fn frame_at(&self, position: usize) -> Result<Frame, Error> {
        self.status()?;
        let inbox = &self.epoch.borrow().inboxes[self.node];
        let index = position - inbox.consumed;
        let refusal = if index == Self::DEPTH { Error::Unread } else { Error::WouldBlock };
        let (label, payload) = inbox.frames.get(index).ok_or(refusal)?;
        Ok(Frame::new(*label, payload.len(), position))
    }
}

impl<const VARIANT: u8> Link for QueueLink<VARIANT> {
    fn max_frame(&self, _: usize) -> usize {
        if VARIANT == SMALLEST { 118 } else { 4096 }
    }

    fn connect(&mut self, _: usize) -> Result<(), Error> {
        self.epoch = self.fabric.0.borrow().clone();
        self.epoch.borrow_mut().inboxes[self.node].has_joined = true;
        self.status()
    }

    fn reset(&mut self, lane: usize) -> u64 {
        let confirmed = self.confirmed(lane);
        let epoch = std::mem::take(&mut self.epoch);
        epoch.borrow_mut().is_over = true;
        if Rc::ptr_eq(&epoch, &self.fabric.0.borrow()) {
            self.fabric.0.take();
        }
        confirmed
    }

    fn has_room(&mut self, _: usize, _: usize) -> Result<(), Error> {
        self.status()?;
        let is_full = self.epoch.borrow().inboxes[1 - self.node].frames.len() == Self::DEPTH;
        if is_full { Err(Error::WouldBlock) } else { Ok(()) }
    }

    fn send(&mut self, lane: usize, label: Label, payload: &mut impl Payload) -> Result<(), Error> {
        match self.has_room(lane, 0) {
            Err(Error::WouldBlock) if VARIANT == DROPS_WHEN_FULL => return Ok(()),
            result => result?,
        }
        let mut bytes = vec![0; payload.max_len()];
        let len = payload.write_to(&mut bytes)?;
        bytes.truncate(len);
        self.epoch.borrow_mut().inboxes[1 - self.node].frames.push_back((label, bytes));
        Ok(())
    }

    fn confirmed(&self, _: usize) -> u64 {
        let inbox = &self.epoch.borrow().inboxes[1 - self.node];
        let early = if VARIANT == CONFIRMS_ON_ARRIVAL { inbox.frames.len() } else { 0 };
        (inbox.consumed + early) as u64
    }

    fn peek(&mut self, _: usize) -> Result<Frame, Error> {
        self.frame_at(self.epoch.borrow().inboxes[self.node].consumed)
    }

    fn peek_after(&mut self, _: usize, previous: &Frame) -> Result<Frame, Error> {
        self.frame_at(previous.position() + usize::from(VARIANT != LOOKS_AT_THE_SAME_FRAME))
    }

    fn read(&self, _: usize, frame: &Frame, offset: usize, to: &mut [u8]) -> Result<(), Error> {
        let inbox = &self.epoch.borrow().inboxes[self.node];
        let (_, payload) = &inbox.frames[frame.position() - inbox.consumed];
        let offset = if VARIANT == IGNORES_OFFSET { 0 } else { offset };
        to.copy_from_slice(&payload[offset..][..to.len()]);
        Ok(())
    }

    fn consume(&mut self, _: usize, _: &Frame) {
        let inbox = &mut self.epoch.borrow_mut().inboxes[self.node];
        inbox.frames.pop_front();
        inbox.consumed += 1;
    }
}

impl<const VARIANT: u8> Drop for QueueLink<VARIANT> {
    fn drop(&mut self) {
        self.reset(0);
    }
}

mod large {
    use super::Queues;

    lapwing_hosted::conformance_tests!(queues: Queues, without: [many_lanes]);
}

mod smallest {
    use super::{Queues, SMALLEST};

    lapwing_hosted::conformance_tests!(queues: Queues<SMALLEST>, without: [many_lanes]);
}

#[test]
#[should_panic(expected = "`connect` must wait for a peer")]
fn a_link_that_connects_to_nobody_is_told_so() {
    contract::a_lane_does_not_connect_without_a_peer::<Queues<CONNECTS_ALONE>>();
}

#[test]
#[should_panic(expected = "`read` from offset")]
fn a_link_that_reads_the_wrong_bytes_is_told_so() {
    contract::frames_of_every_kind_and_length_arrive_once::<Queues<IGNORES_OFFSET>>();
}

#[test]
#[should_panic(expected = "`send` must return `WouldBlock`")]
fn a_link_that_drops_frames_when_it_is_full_is_told_so() {
    contract::a_full_lane_refuses_frames_and_loses_none::<Queues<DROPS_WHEN_FULL>>();
}

#[test]
#[should_panic(expected = "`confirmed` must not count a frame before `consume`")]
fn a_link_that_confirms_early_is_told_so() {
    contract::a_frame_is_confirmed_when_it_is_consumed::<Queues<CONFIRMS_ON_ARRIVAL>>();
}

#[test]
#[should_panic(expected = "must fail with `Reset`")]
fn a_link_that_hides_a_reset_is_told_so() {
    contract::a_reset_ends_the_epoch_for_both_sides::<Queues<HIDES_RESETS>>();
}

#[test]
#[should_panic(expected = "`peek_after` must return `WouldBlock`")]
fn a_link_that_does_not_look_further_is_told_so() {
    contract::looking_ahead_finds_every_frame_and_consumes_none::<Queues<LOOKS_AT_THE_SAME_FRAME>>(
    );
}

#[test]
fn a_foreign_link_may_follow_a_nic_in_a_pair_and_not_precede_it() {
    let storage = Storage::<Vec<u8>, 2, { POOL.scbs() }, { POOL.arena_size() }>::new();
    let nics = Nics::new(1);
    let foreign = || <Queues>::new(1).open(0);
    assert_eq!(storage.take((foreign(), nics.open(0)), CONFIG).err(), Some(ConfigError::Order));
    assert!(storage.take((nics.open(0), foreign()), CONFIG).is_ok());
}
