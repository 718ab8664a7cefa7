//! The quarantine and its fences, and the fetch of an advertised message.

use super::*;
use crate::domain::dma::rendezvous::{self, Advert};
use crate::domain::dma::{Quarantine, Quarantined};

#[test]
fn no_fence_begins_unless_one_is_wanted() {
    let mut link = MockLink::with_device();
    assert!(!Quarantine::default().advance_fences(&mut link));
    assert_eq!(link.device().fences, 0);
}

#[test]
fn requests_share_a_fence_only_until_it_begins() {
    let mut link = MockLink::with_device();
    link.device().is_stuck = true;
    let mut quarantine = Quarantine::default();
    assert_eq!([(); 2].map(|()| quarantine.request_fence()), [1, 1]);
    assert!(!quarantine.advance_fences(&mut link));
    assert_eq!((quarantine.request_fence(), quarantine.last_fence()), (2, 2));
    assert!(!quarantine.advance_fences(&mut link) && !quarantine.has_passed(1));
    assert_eq!(link.device().fences, 1, "the second waits for the first");

    link.device().is_stuck = false;
    assert!(quarantine.advance_fences(&mut link));
    assert_eq!([1, 2, 3].map(|fence| quarantine.has_passed(fence)), [true, true, false]);
    assert_eq!(link.device().fences, 2);
}

#[test]
fn an_operation_is_released_only_after_a_fence_that_began_later() {
    let mut link = MockLink::with_device();
    let mut ops = op_pool(CONFIG);
    let mut quarantine = Quarantine::default();
    for _ in 0..2 {
        let scb = start(&mut ops, lent(1));
        let operation = ops.get(&scb);
        operation.set_with_device(true);
        quarantine.hold(scb, operation, &mut Quarantined::default());
        assert!(quarantine.release(&mut ops).is_none() && !quarantine.is_empty());
        quarantine.advance_fences(&mut link);
        let scb = quarantine.release(&mut ops).unwrap();
        assert!(!ops.get(&scb).is_with_device() && quarantine.is_empty());
    }
}

#[test]
fn later_operations_of_the_lane_queue_up_behind_a_held_one_but_receives_do_not() {
    let mut of_lane = Quarantined::default();
    let mut work = Operation::<Bytes>::default();
    let mut receive = Operation::new(ENDPOINT, lent(1));
    assert!(!of_lane.must_hold(&mut work));
    Quarantine::default().hold(scb_pool().alloc(0).unwrap(), &mut work, &mut of_lane);
    assert!(
        !of_lane.is_empty() && of_lane.must_hold(&mut work) && !of_lane.must_hold(&mut receive)
    );
    of_lane.count_release();
    assert!(of_lane.is_empty());
    receive.set_with_device(true);
    assert!(of_lane.must_hold(&mut receive));
}

#[test]
fn an_advert_carries_the_tag_and_the_length_of_its_message() {
    let mut sender = MockLink::with_device();
    rendezvous::advertise(&mut sender, 0, 7, &outgoing(&[0; 90])).unwrap();
    let mut receiver = MockLink::with_inbound(&sender.lane().sent);
    let frame = receiver.peek(0).unwrap();
    assert!(matches!(Advert::read(&receiver, 0, &frame), Ok(Advert { tag: 7, total: 90, .. })));
}

#[test]
fn a_fetch_begins_once_and_keeps_the_buffer_with_the_device_until_it_ends() {
    let mut link = MockLink::with_device();
    link.device().peer_buffer = pattern(90);
    link.device().is_stuck = true;
    let advert = Advert { tag: 7, total: 90, key: KEY };
    let mut operation = Operation::new(ENDPOINT, lent(100));
    assert_eq!(advert.fetch_into(&mut link, 0, &mut operation), Err(Error::WouldBlock));
    assert!(operation.is_with_device());

    link.device().is_stuck = false;
    assert_eq!(advert.fetch_into(&mut link, 0, &mut operation), Ok(()));
    assert!(!operation.is_with_device() && link.device().fetches == 1);
    let done = operation.take_completion(0);
    assert_eq!((done.tag, &done.buffer.unwrap()[..done.len]), (7, &pattern(90)[..]));
}

#[test]
fn nothing_is_fetched_into_a_buffer_that_is_too_short() {
    let mut link = MockLink::with_device();
    let advert = Advert { tag: 7, total: 90, key: KEY };
    let result = advert.fetch_into(&mut link, 0, &mut Operation::new(ENDPOINT, lent(89)));
    assert_eq!((result, link.device().fetches), (Err(Error::Unmapped), 0));
}
