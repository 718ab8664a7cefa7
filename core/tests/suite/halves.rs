//! Tests of the halves of a channel that has been split.

use lapwing::channel::{Channel, Config, Side};
use lapwing::port::NoDoorbell;
use lapwing::ring::Produce;
use lapwing::{Cause, Error, Violation};

use crate::support::{Probe, Ram, SMALL, at, connect, recv, reset};

#[test]
fn an_idle_sender_does_not_hold_up_a_new_epoch() {
    let ram = Ram::new(SMALL.region_size());
    let (a, b) = ram.pair();
    let (mut tx, mut rx) = a.split();
    let mut late = tx.reserve(3).unwrap();

    std::mem::forget(b);
    let mut b = ram.boot(Side::B);
    assert_eq!(reset(rx.poll()), (Cause::Peer, 0));
    assert!((0..3).any(|_| b.poll().and(rx.poll()).is_ok()));
    b.send(1, b"new").unwrap();
    assert_eq!(recv(&mut rx), Ok((1, b"new".to_vec())));

    late.write(0, b"old").unwrap();
    late.commit(0, 3).unwrap();
    assert_eq!(recv(&mut b), Err(Error::WouldBlock));
    assert_eq!(reset(tx.send(0, b"lost")), (Cause::Peer, 0));
    tx.send(2, b"new").unwrap();
    assert_eq!(recv(&mut b), Ok((2, b"new".to_vec())));
}

#[test]
fn either_half_can_end_the_epoch_for_both() {
    let ram = Ram::new(SMALL.region_size());
    let (a, mut b) = ram.pair();
    let (mut tx, mut rx) = a.split();
    rx.reset();
    assert_eq!(reset(tx.poll()), (Cause::Local, 0));
    assert!((0..5).any(|_| b.poll().and(rx.poll()).and(tx.poll()).is_ok()));

    ram.poke(at::RING[0] + at::COUNT, 5);
    assert_eq!(reset(tx.flush()), (Cause::Violation(Violation::Count), 0));
    assert_eq!(tx.send(0, &[]), Err(Error::NotConnected));
    assert_eq!(reset(b.poll()), (Cause::Peer, 0));
    assert_eq!(reset(rx.poll()), (Cause::Peer, 0));
    assert!((0..5).any(|_| b.poll().and(rx.poll()).and(tx.send(4, &[])).is_ok()));
    assert_eq!(recv(&mut b), Ok((4, vec![])));
}

#[test]
fn each_direction_closes_alone() {
    let ram = Ram::new(SMALL.region_size());
    let (a, b) = ram.pair();
    let (a_tx, mut a_rx) = a.split();
    let (mut b_tx, mut b_rx) = b.split();
    drop(a_tx);
    assert_eq!(b_rx.poll(), Err(Error::Closed));
    drop(b_rx);
    b_tx.send(1, &[]).unwrap();
    assert_eq!(recv(&mut a_rx), Ok((1, vec![])));
    drop(a_rx);
    assert_eq!(b_tx.poll(), Err(Error::Closed));
}

#[test]
fn a_sender_without_a_receiver_does_not_wait_for_a_handshake() {
    let ram = Ram::new(SMALL.region_size());
    let (mut tx, _) = ram.boot(Side::A).split();
    assert_eq!(tx.send(0, &[]), Err(Error::Closed));
    assert!(!tx.arm_send(0));
}

#[test]
fn a_close_that_only_a_receive_has_seen_keeps_the_sender_awake() {
    let ram = Ram::new(SMALL.region_size());
    let (mut a, b) = ram.pair();
    a.send(1, &[]).unwrap();
    let (_sender, _) = b.split();
    assert_eq!(recv(&mut a), Err(Error::WouldBlock));
    assert!(!a.arm_flush());
}

#[test]
fn a_sender_joins_no_peer_that_has_no_id() {
    let ram = Ram::new(SMALL.region_size());
    let (a, _b) = ram.pair();
    let (mut tx, _rx) = a.split();
    ram.poke(at::BLOCK[1] + at::ID, 0);
    assert_eq!((reset(tx.poll()).0, tx.poll()), (Cause::Peer, Err(Error::NotConnected)));
}

#[test]
fn a_flush_reports_a_restart_that_a_send_has_missed() {
    let ram = Ram::new(SMALL.region_size());
    let (a, _b) = ram.pair();
    let (mut tx, mut rx) = a.split();
    assert_eq!((tx.epoch(), recv(&mut rx)), (rx.epoch(), Err(Error::WouldBlock)));
    // The first step of the peer's restart.
    ram.poke(at::BLOCK[1] + at::ACK, 0);
    assert_eq!(tx.send(0, &[]), Ok(()));
    assert_eq!((reset(tx.flush()), tx.epoch()), ((Cause::Peer, 0), None));
}

#[test]
fn the_cursor_of_a_newer_epoch_is_not_taken_for_a_violation() {
    for word in [at::BLOCK[1] + at::ID, at::BOOT] {
        let ram = Ram::new(SMALL.region_size());
        let probe = Probe::new(&ram);
        let mut a = Channel::new(&probe, NoDoorbell, Config::new(Side::A, SMALL)).unwrap();
        let mut b = ram.boot(Side::B);
        connect(&mut a, &mut b);
        let (mut tx, _rx) = a.split();
        let ram = &ram;
        *probe.after_load.borrow_mut() = Box::new(move |offset| {
            if offset == at::RING[0] + at::COUNT {
                ram.poke(word, 77);
                ram.poke(at::RING[0] + at::CURSOR, 64);
            }
        });
        match tx.flush() {
            closed if word == at::BOOT => assert_eq!(closed, Err(Error::Closed)),
            ended => assert_eq!(reset(ended), (Cause::Peer, 0)),
        }
    }
}

#[test]
fn a_sender_without_an_epoch_sleeps_until_there_is_a_new_one() {
    let ram = Ram::new(SMALL.region_size());
    let (mut tx, mut rx) = ram.boot(Side::A).split();
    let mut b = ram.boot(Side::B);
    assert!(tx.arm_send(0));
    assert!((0..3).any(|_| b.poll().and(rx.poll()).is_ok()) && !tx.arm_send(0));

    tx.poll().unwrap();
    ram.poke(at::RING[0] + at::COUNT, 5);
    reset(tx.flush());
    assert!(tx.arm_send(0), "it has left this epoch");
    rx.reset();
    assert!(tx.arm_send(0), "the next has not begun");
}

#[test]
fn a_sender_sleeps_on_a_full_ring_only_while_its_epoch_holds() {
    for (word, value, sleeps) in
        [(at::ID, 1, true), (at::ID, 2, false), (at::ID, 1 << 31 | 1, false), (at::ACK, 0, false)]
    {
        let ram = Ram::new(SMALL.region_size());
        let (a, _b) = ram.pair();
        let (mut tx, _rx) = a.split();
        assert!(!tx.arm_send(56), "there is room");
        assert_eq!(tx.send_batch([(0, [0; 56]); 2]), Ok(2));
        ram.poke(at::BLOCK[1] + word, value);
        assert_eq!(tx.arm_send(56), sleeps);
    }
}
