//! Models of the handshake: in any interleaving, the sides connect and no frame crosses an epoch.

use std::mem::forget;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use lapwing::Error;
use lapwing::channel::{Channel, Config, Layout, Side, Snapshot};
use lapwing::port::{Doorbell, Window};
use lapwing::ring::{Consume, Produce};
use loom::sync::atomic::AtomicBool;
use loom::thread;

use crate::model;
use crate::window::{Bell, Flaw, Model};

const LAYOUT: Layout = Layout::new(32).with_line(8);
const OLD: u32 = 1;
const NEW: u32 = 2;

pub(crate) type End = Channel<Model, Bell>;

/// A region and the doorbell of each side.
#[derive(Clone)]
pub(crate) struct Rig {
    memory: Model,
    bells: [Bell; 2],
}

impl Rig {
    pub(crate) fn new(fill: u32) -> Self {
        Self { memory: Model::new(LAYOUT.region_size(), fill), bells: Default::default() }
    }

    /// The doorbell that wakes `side`.
    pub(crate) fn bell(&self, side: Side) -> &Bell {
        &self.bells[side as usize]
    }

    fn boot(&self, side: Side, flaw: Flaw) -> End {
        let bell = self.bell(side.peer()).clone();
        Channel::new(self.memory.with(flaw), bell, Config::new(side, LAYOUT)).unwrap()
    }

    pub(crate) fn pair(&self, flaws: [Flaw; 2]) -> (End, End) {
        let mut a = self.boot(Side::A, flaws[0]);
        let mut b = self.boot(Side::B, flaws[1]);
        settle(|| a.poll().and(b.poll()).is_ok());
        // While the counts equal the zeros in the wake words, a doorbell rings without an arming.
        exchange(&mut a, &mut b);
        exchange(&mut b, &mut a);
        settle(|| a.flush().and(b.flush()).is_ok());
        (a, b)
    }
}

/// Repeats `step` on a quiet region until it succeeds.
fn settle(mut step: impl FnMut() -> bool) {
    assert!((0..6).any(|_| step()), "no connection");
}

fn tag(end: &mut impl Consume) -> Result<u32, Error> {
    end.recv_frame().map(|frame| frame.tag())
}

/// Receives once on a side that may see only frames of the new epoch.
fn expect_new(end: &mut impl Consume) -> bool {
    let found = tag(end);
    assert!(
        matches!(found, Ok(NEW) | Err(Error::WouldBlock | Error::NotConnected)),
        "a wrong frame: {found:?}"
    );
    found.is_ok()
}

/// Checks that a message crosses, with nothing before it but others like it.
fn exchange(from: &mut End, to: &mut End) {
    settle(|| {
        let _ = from.send(NEW, &[]);
        expect_new(to)
    });
}

/// Starts both sides on memory that holds `fill`, except for `ack` in B's block.
fn start(fill: u32, ack: u32) {
    model(3, move || {
        let rig = Rig::new(fill);
        rig.memory.store_release(140, ack).unwrap();
        let mut a = rig.boot(Side::A, Flaw::None);
        let theirs = rig.clone();
        let other = thread::spawn(move || {
            let mut b = theirs.boot(Side::B, Flaw::None);
            for _ in 0..2 {
                let _ = b.send(NEW, &[]);
                expect_new(&mut b);
            }
            b
        });
        for _ in 0..2 {
            assert!(matches!(a.send(NEW, &[]), Ok(()) | Err(Error::NotConnected)), "a wrong error");
        }
        expect_new(&mut a);
        let mut b = other.join().unwrap();
        exchange(&mut a, &mut b);
        exchange(&mut b, &mut a);
    });
}

#[test]
fn both_start_on_zeros() {
    start(0, 0);
}

#[test]
fn both_start_on_words_that_seem_to_accept_the_next_id() {
    start(1 << 31 | 1, 1 << 31 | 2);
}

#[test]
fn a_side_restarts_while_its_peer_sends_and_receives() {
    model(3, || {
        let rig = Rig::new(0);
        let (mut a, mut b) = rig.pair([Flaw::None; 2]);
        a.send(OLD, &[]).unwrap();
        b.send(OLD, &[]).unwrap();
        forget(b);
        let other = thread::spawn(move || {
            let mut b = rig.boot(Side::B, Flaw::None);
            let _ = b.send(NEW, &[]);
            expect_new(&mut b);
            b
        });

        let mut epoch = OLD;
        let mut turn = |a: &mut End| {
            match tag(a) {
                Ok(found) => assert_eq!(found, epoch, "a wrong frame"),
                Err(Error::Reset(reset)) => {
                    assert_eq!((epoch, reset.confirmed), (OLD, 1));
                    epoch = NEW;
                }
                Err(_) => {}
            }
            if let Err(Error::Reset(_)) = a.send(epoch, &[]) {
                epoch = NEW;
            }
            epoch == NEW
        };
        (0..2).for_each(|_| _ = turn(&mut a));
        let mut b = other.join().unwrap();
        settle(|| turn(&mut a));
        exchange(&mut a, &mut b);
        exchange(&mut b, &mut a);
    });
}

#[test]
fn a_split_sender_races_the_handshake_of_its_own_side() {
    model(3, || {
        let rig = Rig::new(0);
        let (a, b) = rig.pair([Flaw::None; 2]);
        let (mut tx, mut rx) = a.split();
        forget(b);
        let mut b = rig.boot(Side::B, Flaw::None);

        let sender = thread::spawn(move || {
            let ended = tx.send(OLD, &[0; 8]).and_then(|()| tx.flush());
            assert!(matches!(ended, Err(Error::Reset(reset)) if reset.confirmed == 1));
            let _ = tx.send(NEW, &[]);
            tx
        });
        for _ in 0..2 {
            let _ = rx.poll();
            expect_new(&mut b);
        }
        let mut tx = sender.join().unwrap();
        settle(|| {
            let _ = (rx.poll(), tx.send(NEW, &[]));
            expect_new(&mut b)
        });
    });
}

#[test]
fn a_restarted_split_sender_leaves_the_old_epoch_alone() {
    model(3, || {
        let rig = Rig::new(0);
        let (mut a, b) = rig.pair([Flaw::None; 2]);
        forget(b);
        let (mut tx, _rx) = rig.boot(Side::B, Flaw::None).split();
        let sender = thread::spawn(move || assert_eq!(tx.send(NEW, &[]), Err(Error::NotConnected)));
        assert!(matches!(tag(&mut a), Err(Error::Reset(_))));
        sender.join().unwrap();
    });
}

#[test]
fn all_that_is_sent_before_a_close_comes_before_it() {
    model(3, || {
        let (mut a, mut b) = Rig::new(0).pair([Flaw::None; 2]);
        let closer = thread::spawn(move || a.send(NEW, &[]).unwrap());
        let results = [tag(&mut b), tag(&mut b)];
        let first = results.into_iter().find(|result| *result != Err(Error::WouldBlock));
        assert!(matches!(first, None | Some(Ok(NEW))), "{results:?}");
        closer.join().unwrap();
    });
}

#[test]
fn a_side_that_is_woken_sees_the_handshake_step() {
    /// A write that orders nothing itself.
    #[derive(Clone)]
    struct Mailbox(Rc<AtomicBool>);

    impl Doorbell for Mailbox {
        fn ring(&self) {
            self.0.store(true, Relaxed);
        }
    }

    model(3, || {
        let memory = Rig::new(0).memory;
        let rung = Rc::new(AtomicBool::new(false));
        let seen = memory.clone();
        let mailbox = Mailbox(rung.clone());
        let woken = thread::spawn(move || {
            if rung.load(Acquire) {
                let snapshot = Snapshot::read(&seen).unwrap();
                assert!(snapshot.side(Side::A).is_some_and(|a| a.id != 0), "an early ring");
            }
        });
        forget(Channel::new(memory, mailbox, Config::new(Side::A, LAYOUT)));
        woken.join().unwrap();
    });
}

#[test]
fn a_snapshot_finds_no_frame_in_old_bytes() {
    model(3, || {
        let rig = Rig::new(0);
        let (mut a, mut b) = rig.pair([Flaw::None; 2]);
        let snapshot = Snapshot::read(&rig.memory).unwrap();
        let observer = thread::spawn(move || {
            let ring = snapshot.ring(&rig.memory, Side::A).unwrap().unwrap();
            assert!(ring.frames(&rig.memory).all(|frame| frame.tag == NEW), "a wrong frame");
        });
        exchange(&mut a, &mut b);
        b.acknowledge();
        observer.join().unwrap();
    });
}
