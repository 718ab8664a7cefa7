//! A whole domain on the scripted link, with a file for each group of calls.

mod access;
mod build;
mod dma;
mod endpoints;
mod epoch;
mod flush;
mod health;
mod pair;
mod poll;
mod receive;
mod send;

use super::rig::*;
use super::*;
use crate::domain::{Domain, Message, Sent};
use crate::link::{Backlog, Presence};

/// The payload of a message whose bytes do not matter.
const BYTE: &[u8] = b"x";

/// Returns the event for a message of one frame.
fn message(endpoint: Endpoint, tag: u16, len: usize) -> Event {
    Event::Message(Message { endpoint, tag, offset: 0, len, total: len })
}

/// Returns the tags of the frames that a lane has sent.
fn sent_tags(lane: &MockLane) -> Vec<u16> {
    lane.sent.iter().map(|frame| frame.tag).collect()
}

fn violation(violation: Violation) -> Error {
    Error::Reset(Reset::new(Cause::Violation(violation), 0))
}

/// Returns a quiet domain on a link of `N` lanes, with a connected endpoint on each.
fn connected_lanes<const N: usize>(config: Config) -> (Rig, [Endpoint; N]) {
    let mut rig = Rig::new(MockLink::new(N), config);
    let endpoints = core::array::from_fn(|lane| rig.create(lane).unwrap());
    rig.settle();
    (rig, endpoints)
}
