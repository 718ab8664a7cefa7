//! Taking and freeing the SCBs of operations, within the lanes' quotas.

use core::task::Waker;

use super::*;
use crate::domain::op_pool::Shortage;

/// Starts sends of `len` bytes on `lane` until the pool refuses, and returns their SCBs.
fn exhaust(ops: &mut OpPool<'static, Bytes>, lane: u16, len: usize) -> Vec<Scb<'static>> {
    let take = || {
        let scb = ops.reserve(lane.into(), Direction::Send, len).ok()?;
        ops.start(&scb, ENDPOINT.on_lane(lane), Op::Work);
        Some(scb)
    };
    core::iter::from_fn(take).collect()
}

#[test]
fn each_scb_stands_for_an_operation_of_its_own() {
    let mut ops = op_pool(CONFIG);
    let send = |tag| Op::send(tag, outgoing(b""), Route::Frames);
    let scbs: Vec<_> = (0..20).map(|tag| start(&mut ops, send(tag))).collect();
    assert!(scbs.iter().map(|scb| ops.get(scb).take_completion(0).tag).eq(0..20));
}

#[test]
fn a_greedy_lane_leaves_the_other_reserves_in_the_pool() {
    let mut ops = op_pool(CONFIG);
    let greedy = exhaust(&mut ops, 0, 0);
    assert_eq!(greedy.len(), POOL.scbs() - 3);
    assert_eq!(ops.shortage(0, Direction::Send), Some(Shortage::Pool));
    assert_eq!(ops.shortage(0, Direction::Receive), None);
    assert_eq!(exhaust(&mut ops, 1, 0).len(), 1);
}

#[test]
fn a_lane_at_its_cap_can_go_on_once_it_frees_an_scb() {
    let mut ops = op_pool(CONFIG.with_share(non_zero(1), non_zero(4)));
    let mut held = exhaust(&mut ops, 1, 0);
    assert_eq!((held.len(), ops.shortage(1, Direction::Send)), (4, Some(Shortage::Cap)));
    ops.free(held.pop().unwrap());
    assert_eq!(ops.shortage(1, Direction::Send), None);
}

#[test]
fn a_reservation_costs_the_lane_nothing_until_it_is_started() {
    let mut ops = op_pool(CONFIG.with_share(non_zero(1), non_zero(4)));
    let scb = ops.reserve(0, Direction::Send, 0).unwrap();
    ops.cancel(scb);
    assert_eq!(exhaust(&mut ops, 0, 0).len(), 4);
}

#[test]
fn a_bounce_buffer_goes_back_to_its_lane_s_reserve_before_or_with_its_scb() {
    let mut ops = op_pool(CONFIG);
    let mut held = exhaust(&mut ops, 0, 100);
    assert_eq!(held.len(), 2, "its own buffer, and the one that nobody has reserved");
    ops.free_bounce_buffer(&mut held[0]);
    ops.free(held.pop().unwrap());
    let others = exhaust(&mut ops, 1, 100);
    assert_eq!((others.len(), exhaust(&mut ops, 0, 100).len()), (2, 1));
}

#[test]
fn scbs_for_the_program_come_from_outside_all_reserves() {
    let mut ops = op_pool(CONFIG);
    let kept: Vec<_> = core::iter::from_fn(|| ops.give_scb_to_program(0).ok()).collect();
    assert_eq!(kept.len(), POOL.scbs() - 4);
}

#[test]
fn an_scb_that_the_program_has_dropped_forbids_sleep_once() {
    let mut ops = op_pool(CONFIG);
    assert!(ops.arm(Waker::noop()));
    drop(ops.give_scb_to_program(0));
    assert!(!ops.arm(Waker::noop()));
    assert!(ops.arm(Waker::noop()));
}

#[test]
fn disposing_drops_the_buffer_of_every_operation() {
    let mut ops = op_pool(CONFIG);
    let buffers: Vec<_> = (0..20).map(|_| Bytes::zeroed(1)).collect();
    let watches: Vec<_> = buffers.iter().map(Bytes::watch).collect();
    let receive = |buffer| Op::Recv { tag: 0, data: Incoming::new(buffer, 0) };
    let _scbs: Vec<_> =
        buffers.into_iter().map(|buffer| start(&mut ops, receive(buffer))).collect();
    ops.dispose_of_buffers(true);
    assert!(watches.iter().all(Watch::is_dropped));
}
