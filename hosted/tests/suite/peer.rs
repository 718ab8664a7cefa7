//! Who holds each side of a region, and whether that peer lives.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::fd::{FromRawFd, OwnedFd};
use std::thread;
use std::time::Duration;

use lapwing::Fault;
use lapwing::channel::{self, Config, Layout, Side};
use lapwing::domain::Storage;
use lapwing::port::{NoDoorbell, Window};
use lapwing::ring::Produce;
use lapwing_hosted::{Channel, Error, Mapping, MemoryKind, Node, Range};

const SIZE: usize = 4096;
const LIMIT: Duration = Duration::from_secs(60);

fn config(side: Side) -> Config {
    Config::new(side, Layout::fit(SIZE))
}

fn open(mapping: &Mapping, side: Side) -> Result<Channel, Error> {
    let mut channel = Channel::new(mapping.clone(), config(side))?;
    channel.set_timeout(Some(LIMIT));
    Ok(channel)
}

/// Side B as firmware or a process in another kernel has it: with no lock that can be seen here.
fn unlocked(mapping: &Mapping, owner: u32) -> channel::Channel<Mapping> {
    channel::Channel::new(mapping.clone(), NoDoorbell, config(Side::B).with_owner(owner)).unwrap()
}

/// Checks that a channel on two mappings of one region has exclusive sides that see each other end.
fn check_claims(first: &Mapping, second: &Mapping) {
    let mut a = open(first, Side::A).unwrap();
    let mut b = open(second, Side::B).unwrap();
    assert!(matches!(open(second, Side::A), Err(Error::SideTaken(Side::A))));
    let sender = thread::spawn(move || b.send(1, b"hello").map(|()| b));
    assert_eq!(a.recv(&mut [0; 8]).unwrap(), (1, 5));
    let b = sender.join().unwrap().unwrap();
    assert!(!a.peer_is_gone().unwrap());
    drop(b);
    assert!(a.peer_is_gone().unwrap());
    open(second, Side::B).unwrap();
}

#[test]
fn a_process_in_another_kernel_is_alive_even_after_a_local_one_with_its_id() {
    let mapping = Mapping::memfd(SIZE).unwrap();
    let mut host = open(&mapping, Side::A).unwrap();
    let local = open(&mapping, Side::B).unwrap();
    assert!(!host.peer_is_gone().unwrap());
    drop(local);
    assert!(host.peer_is_gone().unwrap());

    let mut guest = unlocked(&mapping, std::process::id());
    assert!((0..3).any(|_| host.get_mut().poll().and(guest.poll()).is_ok()));
    assert!(!host.peer_is_gone().unwrap());
    let waiting = thread::spawn(move || host.recv(&mut []));
    thread::sleep(Duration::from_millis(300));
    guest.send(4, &[]).unwrap();
    assert_eq!(waiting.join().unwrap().unwrap(), (4, 0));
}

#[test]
fn a_side_that_firmware_has_open_is_refused_untouched() {
    let mapping = Mapping::memfd(SIZE).unwrap();
    let contents = || {
        let mut bytes = [0; SIZE];
        mapping.read(0, &mut bytes).unwrap();
        bytes
    };
    let is_refused = || matches!(open(&mapping, Side::B), Err(Error::SideHeldByFirmware(Side::B)));
    let (sender, receiver) = unlocked(&mapping, 0).split();
    let before = contents();
    assert!(is_refused() && contents() == before);
    drop(sender);
    assert!(is_refused());
    drop(receiver);
    open(&mapping, Side::B).unwrap();
}

#[test]
fn a_side_that_firmware_has_left_open_can_be_taken_over() {
    let mapping = Mapping::memfd(SIZE).unwrap();
    std::mem::forget(unlocked(&mapping, 0));
    check_claims(&mapping, &mapping.clone().with_takeover());
}

#[test]
fn sides_are_locked_at_offsets_past_2_gib() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for offset in [0xC000_0000, 0x1_C000_0000] {
        let map = || Mapping::open(&file, Range::new(offset, SIZE)).unwrap();
        check_claims(&map(), &map());
    }
}

#[test]
fn sides_are_claimed_in_memory_that_cannot_be_opened_again() {
    // SAFETY: the call takes only flags.
    let fd = unsafe {
        libc::syscall(447 /* memfd_secret */, libc::O_CLOEXEC)
    };
    if fd < 0 {
        return eprintln!("skipped: this kernel has no memfd_secret");
    }
    // SAFETY: the descriptor is new, and has no other owner.
    let secret = File::from(unsafe { OwnedFd::from_raw_fd(fd as _) });
    secret.set_len(SIZE as u64).unwrap();
    let map =
        || Mapping::from_fd(secret.try_clone().unwrap(), 0, SIZE, MemoryKind::Normal).unwrap();
    check_claims(&map(), &map());
}

fn fault<T>(result: Result<T, Error>) -> Option<Fault> {
    match result {
        Err(Error::Transport(lapwing::Error::Link(fault))) => Some(fault),
        _ => None,
    }
}

#[test]
fn a_waiting_channel_names_a_file_that_is_removed_replaced_or_shortened() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("link");
    let start = || open(&Mapping::open(&path, Range::new(0, SIZE)).unwrap(), Side::A).unwrap();

    let mut side = start();
    fs::remove_file(&path).unwrap();
    assert_eq!(fault(side.connect()), Some(Fault::FileGone));
    let mut successor = start();
    assert_eq!(fault(side.recv(&mut [])), Some(Fault::FileGone));

    File::options().write(true).open(&path).unwrap().set_len(SIZE as u64 - 4).unwrap();
    assert_eq!(fault(successor.connect()), Some(Fault::FileShortened));
}

#[test]
fn a_waiting_node_names_a_file_that_is_removed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let storage = <Storage>::new();
    let mapping = Mapping::open(&file, Range::new(0, SIZE)).unwrap();
    let (mut node, peer) = Node::shm(&storage, mapping, Side::A).unwrap();
    node.set_timeout(Some(LIMIT));
    let remover = thread::spawn(move || {
        thread::sleep(Duration::from_millis(200));
        drop(file);
    });
    assert_eq!(fault(node.recv(peer, &mut [])), Some(Fault::FileGone));
    assert_eq!(fault(node.connect(peer)), Some(Fault::FileGone));
    remover.join().unwrap();
}

#[test]
fn a_file_may_lose_its_name_before_the_sides_start_or_after_both_have() {
    for is_early in [true, false] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mapping = Mapping::open(&file, Range::new(0, SIZE)).unwrap();
        let name = (!is_early).then_some(file);
        let mut a = open(&mapping, Side::A).unwrap();
        let _b = (!is_early).then(|| open(&mapping, Side::B).unwrap());
        drop(name);
        a.set_timeout(Some(Duration::from_millis(300)));
        assert!(matches!(a.connect(), Err(Error::TimedOut)));
    }
}
