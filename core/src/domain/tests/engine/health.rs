//! Keepalives, and peers that die or fall silent.

use super::*;
use crate::Fault;

const WITH_TIMEOUT: Config = CONFIG.with_liveness(Duration::from_millis(300));

#[test]
fn an_idle_lane_needs_no_timer_and_sends_nothing() {
    let (mut rig, peer) = Rig::connected();
    assert_eq!((rig.run_checks(50), rig.deadline), (vec![], None));
    assert!(rig.lane().sent.is_empty() && rig.can_sleep());
    rig.send(peer, 0, BYTE).unwrap();
    assert_eq!((rig.poll(), rig.deadline), (vec![], None));
}

#[test]
fn a_link_that_can_probe_is_asked_ten_times_a_second() {
    let mut link = MockLink::new(1);
    link.lane().presence = Ok(Presence::Present);
    let (mut rig, peer) = Rig::new(link, CONFIG).connect();
    rig.lane().presence = Ok(Presence::Gone);
    rig.now += Duration::from_millis(99);
    assert_eq!((rig.poll(), rig.deadline), (vec![], Some(CHECK_INTERVAL)));
    rig.now = CHECK_INTERVAL;
    assert!(rig.poll_progresses());
    assert_eq!(rig.status(peer), Err(Error::Unreachable));
}

#[test]
fn the_messages_of_a_dead_peer_come_before_the_error() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.lane().presence = Ok(Presence::Gone);
    rig.lane().handshake = Err(Error::NotConnected);
    rig.run_checks(1);
    assert_eq!(rig.status(peer), Ok(()), "the program first gets a chance at a new message");
    rig.run_checks(3);
    assert!(rig.status(peer) == Err(Error::Unreachable) && rig.can_sleep());
    assert_eq!(rig.recv_vec(peer), Ok((1, BYTE.to_vec())));
    assert!(!rig.can_sleep(), "the link will not report the end");
    assert_eq!(
        (rig.settle(), rig.deadline),
        (vec![disconnected(peer, Error::Unreachable, 0)], None)
    );
}

#[test]
fn a_peer_that_closed_or_restarted_is_not_taken_for_dead() {
    for error in [Error::Closed, peer_reset(0)] {
        let (mut rig, peer) = Rig::connected();
        rig.send(peer, 0, BYTE).unwrap();
        rig.lane().fail(error);
        rig.lane().presence = Ok(Presence::Gone);
        assert_eq!(rig.delivered(), Err(error));
    }
}

#[test]
fn a_lane_that_has_no_peer_yet_minds_only_a_fault_of_the_link() {
    let mut rig = Rig::new(MockLink::new(1), CONFIG);
    rig.lane().handshake = Err(Error::NotConnected);
    rig.lane().presence = Ok(Presence::Gone);
    let peer = rig.create(0).unwrap();
    assert_eq!((rig.run_checks(2), rig.deadline), (vec![], Some(3 * CHECK_INTERVAL)));
    let error = Error::Link(Fault::FileGone);
    rig.lane().presence = Err(error);
    assert_eq!((rig.run_checks(3), rig.deadline), (vec![disconnected(peer, error, 0)], None));
}

#[test]
fn a_peer_that_never_comes_is_unreachable_after_the_timeout() {
    let mut rig = Rig::new(MockLink::new(1), WITH_TIMEOUT);
    rig.lane().handshake = Err(Error::NotConnected);
    let peer = rig.create(0).unwrap();
    assert_eq!(rig.run_checks(4), []);
    assert!(rig.deadline.is_some() && rig.can_sleep());
    assert_eq!(rig.run_checks(1), [disconnected(peer, Error::Unreachable, 0)]);
    assert!(rig.has_progressed());
}

#[test]
fn a_silent_peer_gets_one_keepalive_and_is_then_given_up() {
    let (mut rig, peer) = Rig::new(MockLink::new(1), WITH_TIMEOUT).connect();
    assert_eq!((rig.run_checks(3), rig.lane().sent.clone()), (vec![], vec![keepalive()]));
    assert_eq!(rig.run_checks(1), [disconnected(peer, Error::Unreachable, 0)]);
}

#[test]
fn the_timeout_does_not_hide_why_a_lane_is_down() {
    let (mut rig, peer) = Rig::new(MockLink::new(1), WITH_TIMEOUT).connect();
    rig.lane().fail(Error::Closed);
    assert_eq!(rig.run_checks(10), [disconnected(peer, Error::Closed, 0)]);
}

#[test]
fn a_peer_that_confirms_or_sends_is_not_silent() {
    let signs_of_life: [fn(&mut MockLane); 2] =
        [MockLane::confirm_all, |lane| lane.deliver(&[keepalive()])];
    for sign_of_life in signs_of_life {
        let (mut rig, _) = Rig::new(MockLink::new(1), WITH_TIMEOUT).connect();
        for _ in 0..8 {
            sign_of_life(rig.lane());
            assert!(rig.run_checks(1).is_empty() && rig.can_sleep());
        }
    }
}

#[test]
fn a_peer_whose_message_is_unread_is_not_silent() {
    let (mut rig, peer) = Rig::new(MockLink::new(1), WITH_TIMEOUT).connect();
    rig.pause(peer).unwrap();
    rig.lane().deliver(&[whole(1, BYTE)]);
    assert_eq!(rig.run_checks(10), []);
}

#[test]
fn a_side_that_does_not_read_shows_that_it_is_alive() {
    let (mut rig, _) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.settle();
    assert_eq!(rig.deadline, Some(CHECK_INTERVAL));
    for _ in 0..2 {
        rig.run_checks(3);
        rig.lane().confirm_all();
    }
    assert_eq!(rig.lane().sent, [keepalive(), keepalive()]);
}

#[test]
fn no_keepalive_comes_between_the_frames_of_a_message() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.send_part(peer, 0, 2, 0, BYTE).unwrap();
    rig.lane().confirm_all();
    rig.run_checks(3);
    assert_eq!(rig.lane().sent.len(), 1);
}

#[test]
fn a_keepalive_s_check_finds_a_peer_that_has_left_behind_unread_messages() {
    let (mut rig, peer) = Rig::paused();
    rig.lane().deliver(&[whole(1, BYTE)]);
    rig.settle();
    rig.lane().fail(Error::Closed);
    rig.run_checks(1);
    assert!(rig.has_progressed() && rig.status(peer) == Err(Error::Closed));
}

#[test]
fn no_keepalive_goes_to_a_peer_that_has_been_replaced() {
    for (presence, keepalives) in [(Presence::Present, 1), (Presence::Replaced, 0)] {
        let (mut rig, _) = Rig::paused();
        rig.lane().deliver(&[whole(1, BYTE)]);
        rig.lane().presence = Ok(presence);
        rig.run_checks(3);
        assert_eq!(rig.lane().sent.len(), keepalives);
    }
}
