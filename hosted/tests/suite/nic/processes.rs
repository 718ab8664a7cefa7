//! Eight processes, two on each node, that each talk to all. Each is this test binary, run again.

use std::cell::RefCell;
use std::io::{Read, stdin};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use lapwing::Error;
use lapwing::bat::{Access, Atomic, Key};
use lapwing::domain::{Domain, Endpoint, Event};
use lapwing::link::nic::{AddressVector, Config, Lane, Platform};
use lapwing_hosted::Node;
use lapwing_hosted::fake::{Board, NicPort};
use rustix::process::{Signal, getpid, kill_process};

use super::cluster::{Fragments, NicDomain, buffer, domain};
use super::{LIMIT, bytes, eventually, nic};
use crate::dma::dma_buffer;

/// Holds the rank of a child, whose standard input is the board.
const RANK: &str = "LAPWING_TEST_RANK";
const RANKS: usize = 8;
const ROUNDS: usize = 20;
/// The length of each message of a round.
const LENS: [usize; 2] = [24, 50_000];
/// Each process has a word that all add to, and then a word for each to add to.
const WORDS: Key = Key::fixed(0);

#[test]
fn eight_processes_exchange_messages_and_atomics_with_exact_totals() {
    run("eight_processes", None);
}

#[test]
fn seven_processes_finish_with_exact_totals_when_the_eighth_is_killed() {
    run("seven_processes", Some(5));
}

/// A child that does not outlive a test which fails.
struct Member(Child);

impl Drop for Member {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// `test` starts the name of the caller, and of no other test here.
fn run(test: &str, victim: Option<usize>) {
    if let Ok(rank) = std::env::var(RANK) {
        return take_part(rank.parse().unwrap(), victim);
    }
    let device = nic(RANKS as u16 / 2);
    let board = device.board().clone();
    let _running = device.spawn().unwrap();
    let start = |rank: usize| {
        let child = Command::new(std::env::current_exe().unwrap())
            .args([&format!("nic::processes::{test}"), "--nocapture"])
            .env(RANK, rank.to_string())
            .stdin(board.as_fd().try_clone_to_owned().unwrap())
            .stdout(Stdio::piped())
            .spawn();
        Member(child.unwrap())
    };
    let mut members: [_; RANKS] = std::array::from_fn(start);
    eventually(|| members.iter_mut().all(|member| member.0.try_wait().unwrap().is_some()));

    let peers = RANKS - victim.iter().len();
    let bytes = peers * ROUNDS * LENS.iter().sum::<usize>();
    let totals = format!("{peers} peers sent {bytes} bytes and added {}.", peers * ROUNDS);
    for (rank, Member(child)) in members.iter_mut().enumerate() {
        let status = child.wait().unwrap();
        let mut output = String::new();
        child.stdout.take().unwrap().read_to_string(&mut output).unwrap();
        if Some(rank) == victim {
            assert_eq!(status.signal(), Some(Signal::KILL.as_raw()));
        } else {
            assert!(status.success() && output.contains(&totals), "{rank}: {status}: {output}");
        }
    }
}

fn payload(from: usize, to: usize, number: usize) -> Vec<u8> {
    bytes((number * RANKS + from) * RANKS + to, LENS[number % LENS.len()])
}

/// What a process knows of one peer.
#[derive(Clone, Copy, Default)]
struct Tally {
    messages: usize,
    bytes: usize,
    completions: usize,
    is_dead: bool,
}

/// A lane's number is its peer's rank, so each process also talks to itself.
fn take_part(rank: usize, victim: Option<usize>) {
    let board = Board::from_fd(stdin().as_fd().try_clone_to_owned().unwrap()).unwrap();
    let port = NicPort::shared(&board, rank as u16 / 2, rank as u16 % 2, 2).unwrap();
    let lanes = (0..RANKS).map(|_| Lane::new()).collect();
    let mut addresses = AddressVector::new(port.budget().geometry(), lanes);
    addresses.insert_symmetric("0.0.0.0.0.0", RANKS).unwrap();
    let mut domain = domain(port.link_with(addresses, Config::new(1 + rank as u32)).unwrap());
    domain.register_at(Key::fixed(0), dma_buffer(&port, 8 + 8 * RANKS), Access::ATOMIC).unwrap();
    let endpoints: [_; RANKS] = std::array::from_fn(|lane| domain.create(lane).unwrap());
    let mut node = Node::new(domain);
    node.set_timeout(Some(LIMIT));

    let tallies = RefCell::new([Tally::default(); RANKS]);
    let mut fragments = Fragments::default();
    let mut handler = |domain: &mut NicDomain, event| match event {
        Event::Message(message) => {
            let from = message.endpoint.lane();
            let tally = &mut tallies.borrow_mut()[from];
            if let Some(bytes) = fragments.add(domain, message) {
                assert!(bytes == payload(from, rank, tally.messages), "from {from} to {rank}");
                tally.messages += 1;
                tally.bytes += bytes.len();
            }
        }
        Event::Disconnected { endpoint, .. } if Some(endpoint.lane()) == victim => {
            tallies.borrow_mut()[endpoint.lane()].is_dead = true;
            domain.destroy(endpoint, drop).unwrap();
        }
        _ => {}
    };
    node.until(&mut handler, Domain::barrier).unwrap();

    for round in 0..ROUNDS {
        for to in endpoints {
            let posted = post(node.get_mut(), rank, to, round);
            assert!(posted.is_ok() || Some(to.lane()) == victim, "{rank} to {to:?}: {posted:?}");
        }
        if Some(rank) == victim && round == ROUNDS / 2 {
            // It dies with rendezvous buffers exposed and descriptors under way.
            node.poll(&mut handler);
            kill_process(getpid(), Signal::KILL).unwrap();
        }
        let is_over = |domain: &mut NicDomain| {
            let mut tallies = tallies.borrow_mut();
            while let Some(done) = domain.completion() {
                let lane = done.endpoint.lane();
                assert!(done.result.is_ok() || Some(lane) == victim, "{rank}: {done:?}");
                tallies[lane].completions += 1;
            }
            let has_answered = |tally: &Tally| {
                tally.is_dead
                    || tally.messages >= 2 * (round + 1) && tally.completions == 4 * (round + 1)
            };
            tallies.iter().all(has_answered).then_some(()).ok_or(Error::WouldBlock)
        };
        node.until(&mut handler, is_over).unwrap();
    }
    // Past this, every process has had all its additions completed.
    node.until(&mut handler, Domain::barrier).unwrap();

    let mut words = [[0; 8]; 1 + RANKS];
    node.get_mut().read_region(WORDS, 0, words.as_flattened_mut()).unwrap();
    let [shared, added @ ..] = words.map(|word| u64::from_ne_bytes(word) as usize);
    let tallies = tallies.into_inner();
    let live = || (0..RANKS).filter(|&peer| !tallies[peer].is_dead);
    assert!(live().all(|peer| added[peer] == ROUNDS), "{added:?}");
    // The victim may have died between its two additions.
    assert!(added.iter().sum::<usize>() - shared <= victim.iter().len(), "{shared}, {added:?}");
    let bytes: usize = live().map(|peer| tallies[peer].bytes).sum();
    let added: usize = live().map(|peer| added[peer]).sum();
    println!("{} peers sent {bytes} bytes and added {added}.", live().count());
}

/// Begins the four tasks of a round.
fn post(domain: &mut NicDomain, rank: usize, to: Endpoint, round: usize) -> Result<(), Error> {
    let [small, large] = [0, 1].map(|number| payload(rank, to.lane(), 2 * round + number));
    domain.send_tracked(to, 0, &small[..], 0)?;
    domain.send_buffer(to, 0, buffer(domain, &large), 0)?;
    domain.atomic(to, WORDS.at(8 + 8 * rank as u64), Atomic::add(1_u64), 0)?;
    domain.atomic(to, WORDS.at(0), Atomic::fetch_add(1_u64), 0)
}
