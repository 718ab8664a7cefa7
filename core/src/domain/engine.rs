//! All of a domain but its lanes' own books.
//!
//! A call finds its [`Peer`] once, and hands that to the engine beside it. Only a handler, which
//! gets the whole domain, makes it look again.

use core::task::Waker;

use super::access::{Accesses, Mark};
use super::books::Books;
use super::dispatch::Step;
use super::focus::Focus;
use super::lifecycle::Scope;
use super::peer::Peer;
use super::receive::{Offer, Piece};
use super::regions::Regions;
use super::{Config, Domain};
use crate::Error;
use crate::arbiter::Arbiter;
use crate::link::{Incoming, Link};
use crate::scb::{Pool, Queue, Scb};

/// What is used most comes first, where it takes shorter instructions.
#[repr(C)]
pub(super) struct Engine<'a, L: Link, B> {
    pub(super) link: L,
    /// What the handler is being called for.
    pub(super) offer: Option<Offer>,
    pub(super) until_watch: u32,
    /// The time of the last poll, and from then to the next look at the peers, in microseconds.
    pub(super) now: u64,
    pub(super) parts: Parts<'a, L, B>,
    pub(super) focus: Option<Focus>,
    pub(super) regions: Regions<'a, B>,
    /// What waits to be sent, with a group for each lane.
    pub(super) arbiter: Arbiter<'a, Queue<'a>>,
    pub(super) config: Config,
    pub(super) books: Books<'a, B>,
    pub(super) polling: bool,
}

/// The parts of a poll that not every program needs. The call that first needs one sets its
/// pointer, so the linker drops those that a program never asks for.
pub(super) struct Parts<'a, L: Link, B> {
    /// For any job.
    pub(super) fail_jobs: Option<Fail<'a, L, B>>,
    /// For the queues.
    pub(super) dispatch: Option<Dispatch<'a, L, B>>,
    pub(super) confirm_jobs: Option<Confirm<'a, L, B>>,
    pub(super) end_work: Option<Tend<'a, L, B>>,
    /// For lent buffers.
    pub(super) fill: Option<Take<'a, L, B, Piece>>,
    /// For kept messages.
    pub(super) wait: Option<fn(&mut Pool<'a>, &Waker) -> bool>,
    /// For this side's accesses.
    pub(super) step_access: Option<Stepper<'a, L, B>>,
    pub(super) take_reply: Option<Take<'a, L, B, Incoming>>,
    pub(super) flush: Option<Flush<'a>>,
    /// For those of its peers.
    pub(super) take_request: Option<Take<'a, L, B, Incoming>>,
    pub(super) reply: Option<Tend<'a, L, B>>,
}

type Dispatch<'a, L, B> = fn(&mut Domain<'a, L, B>) -> bool;
type Tend<'a, L, B> = fn(&mut Engine<'a, L, B>, &mut Peer<'a>);
type Fail<'a, L, B> = fn(&mut Engine<'a, L, B>, &mut Peer<'a>, Scope);
type Flush<'a> = fn(&mut Accesses<'a>, Mark) -> Result<(), Error>;
type Confirm<'a, L, B> = fn(&mut Engine<'a, L, B>, &mut Peer<'a>, u64) -> Option<u64>;
type Take<'a, L, B, T> = fn(&mut Engine<'a, L, B>, &mut Peer<'a>, &T) -> Result<(), Error>;
pub(super) type Stepper<'a, L, B> =
    fn(&mut Books<'a, B>, &mut L, &mut Peer<'a>, &Scb<'a>) -> Result<Step, Error>;

impl<'a, L: Link, B> Parts<'a, L, B> {
    #[inline(always)]
    pub(super) fn new(has_regions: bool) -> Self {
        Self {
            fail_jobs: None,
            dispatch: None,
            confirm_jobs: None,
            end_work: None,
            fill: None,
            wait: None,
            step_access: None,
            take_reply: None,
            flush: None,
            take_request: if has_regions { Some(Engine::take_request) } else { None },
            reply: if has_regions { Some(Engine::reply) } else { None },
        }
    }

    /// The outcome of a flush, as far as the lane's accesses decide it.
    pub(super) fn flush(&self, accesses: &mut Accesses<'a>, mark: Mark) -> Result<(), Error> {
        self.flush.map_or(Ok(()), |flush| flush(accesses, mark))
    }
}
