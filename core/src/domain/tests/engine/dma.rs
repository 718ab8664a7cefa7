//! A domain whose link has a DMA device: what the device does, and when buffers come back.

use super::*;

/// A key that says that the peer's device does not reach its memory.
const UNMAPPED: Key = Key::from_bits(1 << 39);

/// Returns a domain whose peer has advertised the [`pattern`] of 90 bytes, with tag 7.
fn with_advert() -> (Rig, Endpoint) {
    let (mut rig, peer) = Rig::with_device();
    rig.device().peer_buffer = pattern(90);
    rig.lane().deliver(&[advert(7, 90)]);
    (rig, peer)
}

/// Returns a domain whose stuck device has a get with context 1, and a watch on its buffer.
fn with_stuck_get() -> (Rig, Endpoint, Watch) {
    let (mut rig, peer) = Rig::with_device();
    let buffer = Bytes::zeroed(8);
    let watch = buffer.watch();
    rig.get(peer, KEY.at(0), buffer, 1).unwrap();
    rig.settle();
    rig.device().is_stuck = true;
    (rig, peer, watch)
}

#[test]
fn the_device_carries_out_accesses_behind_one_doorbell() {
    let (mut rig, peer) = Rig::with_device();
    rig.put(peer, KEY.at(0), &[0; MAX_FRAME][..], 1).unwrap();
    rig.put_buffer(peer, KEY.at(0), Bytes::zeroed(500), 2).unwrap();
    rig.settle();
    assert!(rig.device().batched == 2 && !rig.device().is_batching && rig.lane().sent.is_empty());
    rig.device().results.extend([Ok(0), Err(Refusal::Range)]);
    assert!(rig.poll_progresses());
    assert_eq!(rig.results(), [(1, Ok(())), (2, Err(Refusal::Range.into()))]);
    assert_eq!(rig.device().fences, 0);
}

#[test]
fn what_the_device_cannot_do_goes_in_frames() {
    let cases: [fn(&mut Rig, Endpoint); 5] = [
        |rig, peer| rig.put(peer, UNMAPPED.at(0), BYTE, 0).unwrap(),
        |rig, peer| rig.put(peer, KEY.at(0), &[0; MAX_FRAME + 1][..], 0).unwrap(),
        |rig, peer| rig.send_buffer(peer, 0, Bytes::zeroed(MAX_FRAME), 0).unwrap(),
        |rig, peer| {
            rig.device().reaches_no_memory = true;
            rig.get(peer, KEY.at(0), Bytes::zeroed(1), 0).unwrap();
        },
        |rig, peer| {
            rig.device().serves_no_lane = true;
            rig.put(peer, KEY.at(0), BYTE, 0).unwrap();
        },
    ];
    for case in cases {
        let (mut rig, peer) = Rig::with_device();
        case(&mut rig, peer);
        rig.settle();
        assert!(rig.device().posted.is_empty() && rig.device().adverts == 0);
        assert!(!rig.lane().sent.is_empty());
    }
}

#[test]
fn an_advertised_buffer_and_the_flush_behind_it_wait_for_a_fence() {
    let (mut rig, peer) = Rig::with_device();
    rig.lane().room = 0;
    rig.send_buffer(peer, 7, Bytes::zeroed(90), 1).unwrap();
    rig.send_tracked(peer, 8, BYTE, 2).unwrap();
    let mut flush = rig.flush(peer).unwrap();
    rig.settle();
    rig.lane().room = 2;
    assert!(!rig.can_sleep());
    rig.settle();
    assert_eq!(rig.lane().sent, [advert(7, 90), whole(8, BYTE)]);

    rig.device().is_stuck = true;
    rig.lane().confirm_all();
    rig.settle();
    assert_eq!((rig.results(), rig.flushed(&mut flush)), (vec![], Err(Error::WouldBlock)));
    rig.device().is_stuck = false;
    assert!(rig.poll_progresses());
    assert_eq!((rig.results(), rig.flushed(&mut flush)), (vec![(1, Ok(())), (2, Ok(()))], Ok(())));
    assert_eq!(rig.reset(peer), Ok(2));
}

#[test]
fn the_end_of_an_epoch_withdraws_the_adverts() {
    let (mut rig, peer) = Rig::with_device();
    rig.send_buffer(peer, 7, Bytes::zeroed(90), 1).unwrap();
    rig.settle();
    rig.lane().fail(Error::Closed);
    rig.settle();
    assert_eq!((rig.device().adverts, rig.results()), (0, vec![(1, Err(Error::Closed))]));
}

#[test]
fn an_advertised_message_is_fetched_straight_into_a_lent_buffer() {
    let (mut rig, peer) = with_advert();
    rig.lend(peer, Bytes::zeroed(90), 1).unwrap();
    rig.device().is_stuck = true;
    assert!(!rig.poll_progresses() && rig.lane().consumed == 0);
    rig.device().is_stuck = false;
    assert!(rig.poll_progresses() && rig.lane().consumed == 1);
    assert_eq!(*rig.completion().unwrap().buffer.unwrap(), pattern(90));
    assert_eq!((rig.device().fetches, rig.statistics().received), (1, 1));
}

#[test]
fn a_lane_whose_unread_advert_gets_a_buffer_looks_out_for_the_end_of_the_fetch() {
    let (mut rig, peer) = with_advert();
    rig.pause(peer).unwrap();
    rig.settle();
    rig.lend(peer, Bytes::zeroed(90), 1).unwrap();
    rig.device().is_stuck = true;
    rig.poll();
    rig.poll();
    rig.device().is_stuck = false;
    assert!(!rig.can_sleep());
}

#[test]
fn an_advertised_message_is_staged_for_the_handler() {
    let (mut rig, _) = with_advert();
    assert_eq!(rig.poll_and_read(), pattern(90).chunks(STAGE_SIZE).collect::<Vec<_>>());
    assert_eq!(rig.lane().consumed, 1);
}

#[test]
fn an_advertised_message_is_staged_for_a_lent_buffer_that_the_device_cannot_reach() {
    let (mut rig, peer) = with_advert();
    rig.device().reaches_no_memory = true;
    rig.lend(peer, Bytes::zeroed(90), 1).unwrap();
    rig.settle();
    assert_eq!(*rig.completion().unwrap().buffer.unwrap(), pattern(90));
}

#[test]
fn an_advertised_message_that_has_begun_is_not_fetched_again_into_a_later_buffer() {
    let (mut rig, peer) = with_advert();
    rig.recv_part(peer, &mut [0; STAGE_SIZE]).unwrap();
    rig.lend(peer, Bytes::zeroed(90), 1).unwrap();
    assert_eq!((rig.poll().len(), rig.results()), (2, vec![]));
}

#[test]
fn an_advertised_message_is_lost_with_its_sender() {
    let (mut rig, peer) = with_advert();
    rig.lane().fail(Error::Closed);
    rig.send(peer, 0, BYTE).unwrap_err();
    assert_eq!(rig.settle(), [disconnected(peer, Error::Closed, 0)]);
}

#[test]
fn an_advert_on_a_lane_without_the_device_is_a_violation() {
    let (mut rig, peer) = with_advert();
    rig.device().serves_no_lane = true;
    assert_eq!(rig.poll(), [disconnected(peer, violation(Violation::Fragment), 0)]);
}

#[test]
fn a_destroyed_endpoint_s_buffer_comes_back_only_when_the_device_has_let_go() {
    let (mut rig, peer, _) = with_stuck_get();
    rig.lend(peer, Bytes::zeroed(1), 2).unwrap();
    let mut purged = Vec::new();
    rig.destroy(peer, |done| purged.push(done.context)).unwrap();
    rig.settle();
    assert!(purged == [2] && rig.results().is_empty() && rig.is_in_use());

    let counter = &*leak(Counter::new());
    let successor = rig.create(0).unwrap();
    rig.bind(successor, counter).unwrap();
    rig.device().is_stuck = false;
    rig.settle();
    assert_eq!((rig.results(), counter.failed()), (vec![(1, Err(Error::Cancelled))], 0));
}

#[test]
fn a_failed_flush_does_not_wait_for_the_device() {
    let (mut rig, peer, _) = with_stuck_get();
    let mut flush = rig.flush(peer).unwrap();
    rig.lane().fail(peer_reset(0));
    rig.settle();
    assert_eq!((rig.flushed(&mut flush), rig.results()), (Err(peer_reset(0)), vec![]));
}

#[test]
fn deregistering_waits_for_a_fence() {
    let (mut rig, _) = Rig::with_device();
    rig.register_pattern();
    rig.device().is_stuck = true;
    assert_eq!(rig.deregister(KEY).err(), Some(Error::WouldBlock));
    assert!(rig.has_progressed() && !rig.poll_progresses());
    assert_eq!(rig.deregister(KEY).err(), Some(Error::WouldBlock));
    assert!(rig.can_sleep(), "a retry changes nothing");
    rig.device().is_stuck = false;
    assert_eq!((rig.deregister(KEY).unwrap().len(), rig.device().fences), (64, 1));
}

#[test]
fn a_poll_counts_the_device_s_writes() {
    let (mut rig, _) = Rig::with_device();
    rig.register_pattern();
    let counter = &*leak(Counter::new());
    rig.bind_region(KEY, counter).unwrap();
    rig.device().write_counts[KEY.index()] = 3;
    rig.device().has_writes = true;
    assert!(rig.poll_progresses() && counter.succeeded() == 3);
}

#[test]
fn a_dropped_domain_leaks_only_what_a_device_that_does_not_stop_may_use() {
    for is_stuck in [false, true] {
        let (mut rig, peer, of_get) = with_stuck_get();
        let [region, lent] = [(); 2].map(|()| Bytes::zeroed(8));
        let watches = [of_get, region.watch(), lent.watch()];
        rig.register(region, Access::READ).unwrap();
        rig.lend(peer, lent, 0).unwrap();
        rig.device().is_stuck = is_stuck;
        drop(rig);
        assert_eq!(watches.map(|watch| watch.is_dropped()), [!is_stuck, !is_stuck, true]);
    }
}
