//! The barrier across nodes.

use std::sync::mpsc;
use std::task::Waker;

use lapwing::Error;
use lapwing::domain::Domain;
use lapwing_hosted::Node;
use lapwing_hosted::fake::{Faults, NicPort};
use rustix::thread::gettid;

use super::cluster::{Cluster, Party, domain};
use super::{LIMIT, eventually, is_asleep, nic};

/// Has each party pass one barrier.
#[track_caller]
fn pass(cluster: &mut Cluster) {
    let mut have_passed = vec![false; cluster.parties.len()];
    cluster.until(|parties| {
        for (party, has_passed) in parties.iter_mut().zip(&mut have_passed) {
            *has_passed = *has_passed || party.domain.barrier().is_ok();
        }
        !have_passed.contains(&false)
    });
}

fn tries(parties: &mut [Party]) -> Vec<Result<(), Error>> {
    parties.iter_mut().map(|party| party.domain.barrier()).collect()
}

/// Takes four parties that dawdle through `rounds` barriers, and checks that none passes early.
fn race(seed: u64, faults: Faults, rounds: usize) {
    let mut cluster = Cluster::mesh(4);
    let mut rng = fastrand::Rng::with_seed(seed);
    cluster.device().set_faults(faults);
    let mut reached = [0; 4];
    let mut passed = [0; 4];
    cluster.until(|parties| {
        for (node, party) in parties.iter_mut().enumerate() {
            if passed[node] < rounds && rng.bool() {
                reached[node] = passed[node] + 1;
                passed[node] += usize::from(party.domain.barrier().is_ok());
                assert!(
                    passed.iter().max() <= reached.iter().min(),
                    "{seed}: {passed:?} {reached:?}"
                );
            }
        }
        passed == [rounds; 4]
    });
}

#[test]
fn nobody_passes_early_in_more_rounds_than_a_byte_counts() {
    race(1, Faults::seeded(1).with_freezes(0.05, 5).with_delays(0.3), 600);
}

#[test]
fn nobody_passes_early_or_is_left_behind_when_the_device_resets() {
    for seed in 0..8 {
        race(seed, Faults::seeded(seed).with_delays(0.3).with_resets(0.01), 50);
    }
}

#[test]
fn the_last_to_come_interrupts_a_waiter_that_has_armed() {
    let mut cluster = Cluster::mesh(2);
    assert_eq!(cluster.parties[0].domain.barrier(), Err(Error::WouldBlock));
    cluster.settle();
    let interrupts = |cluster: &Cluster| {
        let link = cluster.parties[0].domain.link();
        link.context().interrupt.read(link.platform()).unwrap()
    };
    assert!(cluster.parties[0].domain.arm(Waker::noop()));
    let before = interrupts(&cluster);
    assert_eq!(cluster.parties[1].domain.barrier(), Ok(()));
    cluster.device().step();
    assert_ne!(interrupts(&cluster), before);
    assert!(
        !cluster.parties[0].domain.arm(Waker::noop()),
        "it would sleep through the peer's arrival"
    );
    cluster.until(|parties| parties[0].domain.barrier().is_ok());
}

#[test]
fn threads_that_sleep_at_a_barrier_pass_when_the_last_comes() {
    let device = nic(3);
    let [mut last, waiters @ ..] = [0, 1, 2].map(|number| {
        let link = NicPort::new(device.board(), number)
            .unwrap()
            .link([1, 2].map(|ahead| (number + ahead) % 3));
        let mut node = Node::new(domain(link.unwrap()));
        node.set_timeout(Some(LIMIT));
        (0..2).for_each(|lane| _ = node.create(lane).unwrap());
        node
    });
    let _running = device.spawn().unwrap();
    let (sender, threads) = mpsc::channel();
    let waiters = waiters.map(|mut node| {
        let sender = sender.clone();
        std::thread::spawn(move || {
            sender.send(gettid()).unwrap();
            node.until(Domain::hold, Domain::barrier).map(|()| node)
        })
    });
    for _ in &waiters {
        let thread = threads.recv_timeout(LIMIT).unwrap();
        eventually(|| is_asleep(thread));
    }
    assert!(!waiters.iter().any(|waiter| waiter.is_finished()));
    last.until(Domain::hold, Domain::barrier).unwrap();
    // A waiter may still need an answer to its hello.
    eventually(|| {
        last.poll(Domain::hold);
        waiters.iter().all(|waiter| waiter.is_finished())
    });
    assert!(waiters.map(|waiter| waiter.join().unwrap()).iter().all(Result::is_ok));
}

#[test]
fn a_dead_peer_fails_the_barrier_until_its_endpoint_is_destroyed() {
    let mut cluster = Cluster::mesh(3);
    assert_eq!(tries(&mut cluster.parties[..2]), [Err(Error::WouldBlock); 2]);
    cluster.parties.pop();
    cluster.settle();
    assert_eq!(tries(&mut cluster.parties), [Err(Error::Unreachable); 2]);
    for (party, lane) in cluster.parties.iter_mut().zip([1, 0]) {
        party.domain.destroy(party.endpoints[lane], drop).unwrap();
    }
    assert_eq!(tries(&mut cluster.parties), [Ok(()); 2]);
}

#[test]
fn a_peer_that_passes_and_ends_at_once_still_counts() {
    let mut cluster = Cluster::mesh(2);
    assert_eq!(cluster.parties[0].domain.barrier(), Err(Error::WouldBlock));
    cluster.settle();
    assert_eq!(cluster.parties[1].domain.barrier(), Ok(()));
    cluster.device().step();
    cluster.parties.pop();
    cluster.settle();
    assert_eq!(cluster.parties[0].domain.barrier(), Ok(()));
    assert_eq!(cluster.parties[0].domain.barrier(), Err(Error::Unreachable));
}

#[test]
fn a_restarted_peer_joins_the_barrier_that_the_others_wait_at() {
    let mut cluster = Cluster::mesh(3);
    (0..3).for_each(|_| pass(&mut cluster));
    assert_eq!(tries(&mut cluster.parties[..2]), [Err(Error::WouldBlock); 2]);
    cluster.parties.pop();
    cluster.join_mesh(2);
    cluster.settle();
    assert_eq!(tries(&mut cluster.parties[..2]), [Err(Error::WouldBlock); 2]);
    pass(&mut cluster);
    assert_eq!(tries(&mut cluster.parties[1..]), [Err(Error::WouldBlock); 2]);
}
