//! Models of sleeping: no reader sleeps while there is data, and no writer while there is space.
//!
//! One side arms while the other acts. If it was told to sleep, its doorbell must have rung.

use lapwing::Error;
use lapwing::channel::Side;
use lapwing::ring::{Consume, Produce};
use loom::thread;

use crate::handshake::{End, Rig};
use crate::model;
use crate::window::Flaw;

/// Races A, which `prepare` blocks and which calls `arm`, against B, which unblocks it in `act`.
fn race(flaws: [Flaw; 2], prepare: fn(&mut End), arm: fn(&mut End) -> bool, act: fn(&mut End)) {
    model(4, move || {
        let rig = Rig::new(0);
        let (mut a, mut b) = rig.pair(flaws);
        prepare(&mut a);
        rig.bell(Side::A).take();
        let other = thread::spawn(move || {
            act(&mut b);
            b
        });
        let sleeps = arm(&mut a);
        let _b = other.join().unwrap();
        assert!(!sleeps || rig.bell(Side::A).take(), "a lost wake-up");
    });
}

fn data(flaws: [Flaw; 2]) {
    race(flaws, |_| {}, End::arm_recv, |b| b.send(1, &[]).unwrap());
}

fn fill(a: &mut End) {
    assert_eq!(a.send_batch([(0, [0; 0]); 4]), Ok(4));
    assert_eq!(a.send(0, &[]), Err(Error::WouldBlock));
}

fn space(flaws: [Flaw; 2]) {
    race(flaws, fill, |a| a.arm_send(0), |b| drop(b.recv_frame().unwrap()));
}

const NO_FLAWS: [Flaw; 2] = [Flaw::None; 2];

#[test]
fn a_reader_is_woken_by_data() {
    data(NO_FLAWS);
}

#[test]
fn a_writer_is_woken_by_space() {
    space(NO_FLAWS);
}

#[test]
fn a_flush_is_woken_by_progress() {
    race(NO_FLAWS, fill, |a| a.arm_flush(), |b| (0..4).for_each(|_| drop(b.recv_frame().unwrap())));
}

#[test]
fn a_writer_that_needs_two_frames_gone_is_woken_by_the_second() {
    model(3, || {
        let rig = Rig::new(0);
        let (mut a, mut b) = rig.pair(NO_FLAWS);
        fill(&mut a);
        let reader = thread::spawn(move || {
            (0..2).for_each(|_| drop(b.recv_frame().unwrap()));
            b
        });
        let blocked = a.send(0, &[0; 8]).is_err();
        rig.bell(Side::A).take();
        let sleeps = blocked && a.arm_send(8);
        let _b = reader.join().unwrap();
        assert!(!sleeps || rig.bell(Side::A).take(), "a lost wake-up");
    });
}

#[test]
#[should_panic = "a lost wake-up"]
fn data_needs_the_fence_of_the_reader() {
    data([Flaw::NoFence, Flaw::None]);
}

#[test]
#[should_panic = "a lost wake-up"]
fn data_needs_the_fence_of_the_writer() {
    data([Flaw::None, Flaw::NoFence]);
}

#[test]
#[should_panic = "a lost wake-up"]
fn space_needs_the_fence_of_the_writer() {
    space([Flaw::NoFence, Flaw::None]);
}

#[test]
#[should_panic = "a lost wake-up"]
fn space_needs_the_fence_of_the_reader() {
    space([Flaw::None, Flaw::NoFence]);
}
