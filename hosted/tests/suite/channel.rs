//! Channels that wait.
#![allow(unsafe_code)]

use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use lapwing::channel::{self, Config, Layout, Side};
use lapwing::port::{NoDoorbell, Trusted};
use lapwing::ring::Produce;
use lapwing_hosted::{Channel, Error, Mapping, MemoryKind};

const LAYOUT: Layout = Layout::new(512);
const LIMIT: Option<Duration> = Some(Duration::from_secs(60));

fn region() -> Mapping {
    Mapping::memfd(LAYOUT.region_size()).unwrap()
}

fn open(mapping: &Mapping, side: Side) -> Channel {
    let mut channel = Channel::new(mapping.clone(), Config::new(side, LAYOUT)).unwrap();
    channel.set_timeout(LIMIT);
    channel
}

#[test]
fn halves_move_messages_both_ways_in_every_kind_of_memory() {
    let payload = |n: u32| vec![n as u8; n as usize % 249];
    for (kind, count) in
        [(MemoryKind::Normal, 3000), (MemoryKind::Device, 300), (MemoryKind::PostedDevice, 300)]
    {
        let memory = region();
        let threads = [Side::A, Side::B].map(|side| {
            let descriptor = memory.as_fd().try_clone_to_owned().unwrap();
            let mapping = Mapping::from_fd(descriptor, 0, LAYOUT.region_size(), kind).unwrap();
            let (mut tx, mut rx) = open(&mapping, side).split();
            let sender = thread::spawn(move || {
                (0..count).for_each(|n| tx.send(n, &payload(n)).unwrap());
                tx.flush().unwrap();
            });
            let receiver = thread::spawn(move || {
                let mut buffer = [0; 256];
                for n in 0..count {
                    let (tag, len) = rx.recv(&mut buffer).unwrap();
                    assert_eq!((tag, &buffer[..len]), (n, &payload(n)[..]));
                }
            });
            [sender, receiver]
        });
        threads.into_iter().flatten().for_each(|thread| thread.join().unwrap());
    }
}

#[test]
fn a_side_is_taken_until_both_halves_are_gone() {
    let mapping = region();
    let taken = || {
        matches!(
            Channel::new(mapping.clone(), Config::new(Side::A, LAYOUT)),
            Err(Error::SideTaken(Side::A))
        )
    };
    let (tx, rx) = open(&mapping, Side::A).split();
    let b = open(&mapping, Side::B);
    drop(tx);
    assert!(taken() && !b.peer_is_gone().unwrap());
    drop(rx);
    assert!(b.peer_is_gone().unwrap() && !taken());
}

#[test]
fn each_wait_has_a_time_limit() {
    let mapping = region();
    let mut a = open(&mapping, Side::A);
    a.set_timeout(Some(Duration::from_millis(1)));
    assert!(matches!(a.connect(), Err(Error::TimedOut)));
    let mut b = open(&mapping, Side::B);
    assert!((0..3).any(|_| a.get_mut().poll().and(b.get_mut().poll()).is_ok()));
    assert!(matches!(a.recv_frame().map(drop), Err(Error::TimedOut)));
    assert!((0..2).all(|_| a.send(0, &[0; 248]).is_ok()));
    assert!(matches!(a.send(0, &[]), Err(Error::TimedOut)));
    assert!(matches!(a.flush(), Err(Error::TimedOut)));
}

#[test]
fn calls_with_no_time_still_connect() {
    let mapping = region();
    let [mut a, mut b] = [Side::A, Side::B].map(|side| open(&mapping, side));
    a.set_timeout(Some(Duration::ZERO));
    b.set_timeout(Some(Duration::ZERO));
    assert!((0..5).any(|_| a.send(0, &[]).and(b.recv_frame().map(drop)).is_ok()));
}

#[test]
fn a_peer_that_neither_locks_nor_rings_is_heard_and_not_taken_for_dead() {
    let mapping = region();
    let mut host = open(&mapping, Side::A);
    let mut firmware =
        channel::Channel::new(mapping, NoDoorbell, Config::new(Side::B, LAYOUT)).unwrap();
    assert!((0..3).any(|_| host.get_mut().poll().and(firmware.poll()).is_ok()));
    let waiting = thread::spawn(move || host.recv_frame().map(|frame| frame.tag()));
    thread::sleep(Duration::from_millis(50));
    firmware.send(4, &[]).unwrap();
    assert_eq!(waiting.join().unwrap().unwrap(), 4);
}

#[test]
fn a_dead_peer_is_reported_after_its_messages_and_a_new_one_connects() {
    let mapping = region();
    let mut survivor = open(&mapping, Side::A);
    // A killed process loses its lock, and leaves its block open.
    let lock = open(&mapping, Side::B);
    let config = Config::new(Side::B, LAYOUT).with_owner(1);
    let mut dead = channel::Channel::new(mapping.clone(), NoDoorbell, config).unwrap();
    assert!((0..3).any(|_| survivor.get_mut().poll().and(dead.poll()).is_ok()));
    dead.send(1, &[]).unwrap();
    std::mem::forget(dead);
    drop(lock);
    assert_eq!(survivor.recv_frame().unwrap().tag(), 1);
    assert!(matches!(
        survivor.recv_frame().map(drop),
        Err(Error::Transport(lapwing::Error::Unreachable))
    ));

    survivor.get_mut().reset();
    let successor = thread::spawn(move || open(&mapping, Side::B).send(2, &[]));
    assert_eq!(survivor.recv_frame().unwrap().tag(), 2);
    successor.join().unwrap().unwrap();
}

#[test]
fn a_trusted_mapping_lends_slices() {
    // SAFETY: only the two sides below touch the memory.
    let window = unsafe { Trusted::new(region()) }.unwrap();
    let [mut a, mut b] = [Side::A, Side::B]
        .map(|side| Channel::new(window.clone(), Config::new(side, LAYOUT)).unwrap());
    assert!((0..3).any(|_| a.get_mut().poll().and(b.get_mut().poll()).is_ok()));
    a.set_timeout(LIMIT);
    b.set_timeout(LIMIT);
    let mut reservation = a.reserve(100).unwrap();
    reservation.as_mut_slice()[..5].copy_from_slice(b"slice");
    reservation.commit(0, 5).unwrap();
    assert_eq!(b.recv_frame().unwrap().as_slice(), b"slice");
}

#[test]
fn the_poll_interval_sets_how_often_a_side_looks_at_firmware() {
    let mapping = region().with_poll_interval(Duration::MAX);
    let mut host = open(&mapping, Side::A);
    let config = Config::new(Side::B, LAYOUT);
    let mut firmware = channel::Channel::new(mapping, NoDoorbell, config).unwrap();
    assert!((0..3).any(|_| host.get_mut().poll().and(firmware.poll()).is_ok()));
    let sleeps = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u32>().unwrap()
    };
    let before = sleeps();
    host.set_timeout(Some(Duration::from_secs(1)));
    assert!(matches!(host.recv(&mut []), Err(Error::TimedOut)));
    // Doubling from 50 µs, a second has 15 sleeps; the default would make that 57.
    assert!(sleeps() - before < 30);
}

#[test]
fn a_side_that_only_sends_reconnects_to_a_restarted_peer() {
    let memory = region();
    let mut a = open(&memory, Side::A);
    let mut b = open(&memory, Side::B);
    assert!((0..5).any(|_| a.get_mut().poll().and(b.get_mut().poll()).is_ok()));
    drop(b);
    let mut b = open(&memory, Side::B);

    let error = (0..5).try_for_each(|_| a.send(0, &[])).unwrap_err();
    assert!(matches!(error, Error::Transport(lapwing::Error::Reset(_))), "{error}");
    let receiver = thread::spawn(move || b.recv(&mut []).unwrap());
    a.send(1, &[]).unwrap();
    assert_eq!(receiver.join().unwrap(), (1, 0));
}
