//! Unit tests: one file for each part of the domain, and `engine` for the parts together.
//!
//! All run on the scripted link of `mock`, where the test plays the peer. The hosted crate tests
//! domains on the real links.

extern crate std;

mod clock;
mod completion;
mod connection;
mod delivery;
mod dma;
mod engine;
mod format;
mod initiator;
mod liveness;
mod mock;
mod op;
mod op_pool;
mod ordered;
mod quota;
mod regions;
mod rig;
mod rx;
mod schedule;
mod shared;
mod stall;
mod target;
mod tx;

use core::num::NonZeroU16;
use core::time::Duration;
use std::boxed::Box;
use std::vec;
use std::vec::Vec;

use self::mock::*;
use super::format::kind;
use super::op::{Incoming, Op, Operation, Outgoing, Route};
use super::op_pool::OpPool;
use super::quota::{Direction, Quotas};
use super::rma::Regions;
use super::{Config, Counter, Endpoint, Event, Task};
use crate::bat::{self, Access, Atomic, Bat, Key};
use crate::link::Link;
use crate::scb::{self, Pool, Scb};
use crate::{Cause, Error, Refusal, Reset, Violation};

/// The sizes of the tests' pool. A payload over 64 bytes takes a bounce buffer.
const POOL: scb::Config =
    scb::Config::new(24).with_immediate(64).with_buffers(5, 256).with_page(64);
const CONFIG: Config = Config::new(POOL);
/// The endpoint that the tests of single parts work for.
const ENDPOINT: Endpoint = Endpoint::FIRST;
const KEY: Key = Key::fixed(1);

fn leak<T>(value: T) -> &'static mut T {
    Box::leak(Box::new(value))
}

/// Returns a table of default items that is never freed.
fn table<T: Default>(len: usize) -> &'static mut [T] {
    (0..len).map(|_| T::default()).collect::<Vec<_>>().leak()
}

fn non_zero(number: u16) -> NonZeroU16 {
    NonZeroU16::new(number).unwrap()
}

/// Returns the bytes 0, 1, 2 and so on. They repeat after 251, so a misplaced chunk shows.
fn pattern(len: usize) -> Vec<u8> {
    (0..251).cycle().take(len).collect()
}

fn peer_reset(confirmed: u64) -> Error {
    Error::Reset(Reset::new(Cause::Peer, confirmed))
}

fn scb_pool() -> Pool<'static> {
    leak(scb::Storage::<{ POOL.scbs() }, { POOL.arena_size() }>::new()).take(POOL).unwrap()
}

/// Returns a pool of operations for two lanes.
fn op_pool(config: Config) -> OpPool<'static, Bytes> {
    OpPool::new(scb_pool(), Quotas::new(table(2), &config), table(POOL.scbs())).unwrap()
}

/// Starts `op` on [`ENDPOINT`].
fn start(ops: &mut OpPool<'static, Bytes>, op: Op<Bytes>) -> Scb<'static> {
    let scb = ops.reserve(0, op.direction(), 0).unwrap();
    ops.start(&scb, ENDPOINT, op);
    scb
}

fn outgoing(bytes: &[u8]) -> Outgoing<Bytes> {
    Outgoing::new(Some(Bytes::from(bytes)), bytes.len() as u32)
}

fn incoming(len: usize) -> Incoming<Bytes> {
    Incoming::new(Bytes::zeroed(len), len as u32)
}

/// Returns a receive into a lent buffer of `len` bytes.
fn lent(len: usize) -> Op<Bytes> {
    Op::Recv { tag: 0, data: Incoming::new(Bytes::zeroed(len), 0) }
}

/// Returns an empty table with room for three regions.
fn region_table() -> Regions<'static, Bytes> {
    Regions::new(Bat::new(table::<bat::Slot>(3), (), 1).unwrap(), table(3))
}

/// A seeded source of numbers: a xorshift generator.
struct Random(u64);

impl Random {
    fn new(seed: u64) -> Self {
        Self((seed + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 32) as usize % limit
    }
}
