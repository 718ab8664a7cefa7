//! One poll: its time, its handler, the lanes that it visits, and the sleep after it.

use core::panic::AssertUnwindSafe;

use super::std::panic::{catch_unwind, resume_unwind};
use super::*;

/// Calls `poll_endpoint`, and returns its result and the events.
fn spin(
    rig: &mut Rig,
    endpoint: Endpoint,
    handler: fn(&mut TestDomain, Event),
) -> (bool, Vec<Event>) {
    let mut events = Vec::new();
    let has_acted = rig.poll_endpoint(endpoint, |domain, event| {
        events.push(event);
        handler(domain, event);
    });
    (has_acted, events)
}

fn ignore(_: &mut TestDomain, _: Event) {}

#[test]
fn the_link_gets_the_elapsed_time_and_the_earlier_timer_is_returned() {
    let (mut rig, _) = connected_lanes::<1>(CONFIG.with_liveness(Duration::from_secs(9)));
    rig.now = Duration::from_millis(30);
    for (timer, deadline) in [(5000, 35), (90_000, 100)] {
        rig.link_mut().timer = Some(timer);
        rig.poll();
        assert_eq!(rig.deadline, Some(Duration::from_millis(deadline)));
    }
    assert_eq!((rig.link().elapsed, rig.link().open_polls), (30_000, 0));
}

#[test]
fn an_event_of_the_link_forbids_sleep_before_and_after_its_poll() {
    let (mut rig, _) = Rig::connected();
    rig.link_mut().has_event = true;
    assert!(!rig.can_sleep() && rig.poll_progresses() && !rig.can_sleep());
    assert!(!rig.poll_progresses() && rig.can_sleep());
}

#[test]
fn a_lane_without_an_endpoint_is_left_alone() {
    let mut rig = Rig::new(MockLink::with_inbound(&[whole(1, BYTE)]), CONFIG);
    assert_eq!(rig.settle(), []);
}

#[test]
fn a_poll_within_a_poll_does_nothing() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().deliver(&[whole(1, BYTE)]);
    let events = rig.poll_with(&mut |domain, _| {
        assert_eq!(domain.poll(Duration::ZERO, Domain::hold), None);
        assert!(!domain.poll_endpoint(peer, Domain::hold));
    });
    assert_eq!((events.len(), rig.lane().consumed), (1, 1));
}

#[test]
fn a_handler_may_end_the_epoch_or_the_endpoint_of_its_message() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().deliver(&[whole(1, BYTE), whole(2, BYTE)]);
    let events = rig.poll_with(&mut |domain, _| {
        domain.reset(peer).unwrap();
        assert_eq!(domain.read(0, &mut [0]), Err(Error::Stale));
    });
    assert_eq!((events.len(), rig.settle()), (1, vec![Event::Connected(peer)]));

    rig.lane().deliver(&[whole(1, BYTE), whole(2, BYTE)]);
    assert_eq!(rig.poll_with(&mut |domain, _| domain.destroy(peer, drop).unwrap()).len(), 1);
    assert_eq!(rig.statistics().received, 0);
}

#[test]
fn after_a_handler_s_panic_the_next_poll_carries_on_with_the_next_message() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().deliver(&[whole(1, BYTE), whole(2, BYTE)]);
    let poll = || rig.poll_with(&mut |_, _| resume_unwind(Box::new(())));
    assert!(catch_unwind(AssertUnwindSafe(poll)).is_err());
    assert!(rig.has_progressed() && rig.link().open_polls == 0);
    assert_eq!(rig.poll(), [message(peer, 2, 1)]);
}

#[test]
fn spinning_on_an_endpoint_delivers_and_acknowledges_one_frame_at_a_time() {
    let (mut rig, peer) = Rig::connected();
    assert_eq!(spin(&mut rig, peer, ignore), (false, vec![]));
    rig.lane().deliver(&[whole(1, BYTE), keepalive(), whole(2, BYTE)]);
    for events in [vec![message(peer, 1, 1)], vec![], vec![message(peer, 2, 1)]] {
        assert_eq!(spin(&mut rig, peer, ignore), (true, events));
        let lane = rig.lane();
        assert_eq!(lane.acknowledged, lane.consumed);
    }
    assert!(rig.can_sleep());
}

#[test]
fn spinning_makes_progress_when_a_message_begins_to_wait_or_fills_a_buffer() {
    let (mut rig, peer) = Rig::connected();
    rig.lane().deliver(&[whole(1, BYTE), whole(2, BYTE)]);
    spin(&mut rig, peer, Domain::hold);
    assert!(rig.has_progressed());
    rig.settle();
    rig.recv_vec(peer).unwrap();
    assert!(!spin(&mut rig, peer, ignore).0 && rig.has_progressed());

    rig.recv_vec(peer).unwrap();
    rig.lend(peer, Bytes::zeroed(1), 0).unwrap();
    rig.settle();
    rig.lane().deliver(&[whole(3, BYTE)]);
    assert!(spin(&mut rig, peer, ignore).0 && rig.has_progressed());
}

#[test]
fn spinning_also_connects_sends_confirms_and_replies() {
    let mut rig = Rig::new(MockLink::new(1), CONFIG);
    let peer = rig.create(0).unwrap();
    assert_eq!(spin(&mut rig, peer, ignore), (true, vec![Event::Connected(peer)]));
    rig.send_buffer(peer, 0, Bytes::zeroed(1), 1).unwrap();
    assert_eq!([(); 2].map(|()| spin(&mut rig, peer, ignore).0), [true, false]);
    rig.lane().deliver(&[whole(1, BYTE), whole(2, BYTE)]);
    for tag in [1, 2] {
        assert_eq!(spin(&mut rig, peer, ignore), (true, vec![message(peer, tag, 1)]));
    }
    rig.lane().confirm_all();
    assert!(spin(&mut rig, peer, ignore).0 && rig.results() == [(1, Ok(()))]);

    rig.lane().room = 0;
    rig.lane().deliver(&[get_request(KEY.at(0), 1)]);
    rig.settle();
    rig.lane().room = 1;
    assert!(spin(&mut rig, peer, ignore).0 && rig.lane().sent.len() == 2);
}

#[test]
fn spinning_on_one_endpoint_serves_the_queues_of_all() {
    let (mut rig, [idle, busy]) = connected_lanes(CONFIG);
    rig.send_buffer(busy, 0, Bytes::zeroed(1), 0).unwrap();
    assert!(spin(&mut rig, idle, ignore).0 && rig.link().lanes[1].sent.len() == 1);
}

/// Returns a domain of `N` lanes that has just polled. Lane 0 is active, and lane 7 has a message.
fn with_one_active_lane<const N: usize>() -> Rig {
    let (mut rig, peers) = connected_lanes::<N>(CONFIG);
    rig.poll();
    rig.send(peers[0], 0, BYTE).unwrap();
    rig.link_mut().lanes[7].deliver(&[whole(1, BYTE)]);
    rig
}

#[test]
fn quick_polls_of_over_eight_lanes_reach_an_idle_one_in_turn() {
    assert_eq!(with_one_active_lane::<8>().poll().len(), 1);
    let mut rig = with_one_active_lane::<9>();
    rig.now += Duration::from_micros(100);
    rig.lane().deliver(&[whole(2, BYTE)]);
    assert_eq!((rig.poll().len(), rig.lane().consumed, rig.deadline), (1, 1, Some(rig.now)));
    assert_eq!((0..8).flat_map(|_| rig.poll()).count(), 1);
}

#[test]
fn a_pause_or_an_attempt_to_sleep_makes_the_next_poll_visit_every_lane() {
    let mut rig = with_one_active_lane::<9>();
    rig.now += Duration::from_micros(101);
    assert_eq!((rig.poll().len(), rig.deadline), (1, None));
    rig.poll();
    assert!(!rig.can_sleep(), "that poll was short");
    rig.poll();
    assert!(rig.can_sleep());
}
