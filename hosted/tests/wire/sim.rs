//! The simulator's own conditions.

use std::time::Duration;

use lapwing::port::Wire;
use lapwing_hosted::sim::{Conditions, Network};

use super::ms;

const COUNT: usize = 2000;
const LEN: usize = 10;

fn packet(number: usize) -> Vec<u8> {
    (number as u16).to_le_bytes().repeat(LEN / 2)
}

/// Sends numbered packets at time zero. Returns what arrives, and when.
fn arrivals(seed: u64, conditions: Conditions) -> Vec<(Duration, Vec<u8>)> {
    let network = Network::new(seed, conditions);
    let [mut from, mut to] = [0, 1].map(|node| network.wire(node, LEN));
    (0..COUNT).for_each(|number| from.send(1, &packet(number)));
    let (mut arrivals, mut buffer) = (Vec::new(), [0; LEN]);
    for _ in 0..4 * COUNT {
        while let Some((_, len)) = to.recv(&mut buffer) {
            arrivals.push((network.now(), buffer[..len].to_vec()));
        }
        network.advance(None);
    }
    assert!(!network.advance(None));
    arrivals
}

fn numbers(conditions: Conditions) -> Vec<u16> {
    let number = |(_, bytes): (_, Vec<u8>)| u16::from_le_bytes([bytes[0], bytes[1]]);
    arrivals(0, conditions).into_iter().map(number).collect()
}

#[track_caller]
fn assert_a_quarter(count: usize) {
    assert!(count.abs_diff(COUNT / 4) < COUNT / 25, "{count} of {COUNT}");
}

#[test]
fn delay_and_bandwidth_set_the_time_of_each_arrival() {
    let at = |time: fn(u64) -> u64| (0..COUNT).map(move |at| (ms(time(at as u64)), packet(at)));
    let late = Conditions::perfect().with_delay(ms(5));
    assert!(at(|_| 0).eq(arrivals(0, Conditions::perfect())));
    assert!(at(|_| 5).eq(arrivals(0, late)));
    assert!(at(|number| 6 + number).eq(arrivals(0, late.with_bandwidth(10_000))));
}

#[test]
fn a_slow_wire_is_busy_unless_a_router_drops_its_excess() {
    let slow = Conditions::perfect().with_bandwidth(10_000);
    for (conditions, is_ready) in [(slow, false), (slow.with_queue(ms(3)), true)] {
        let network = Network::new(0, conditions);
        let mut wire = network.wire(0, LEN);
        wire.send(1, &packet(0));
        assert_eq!(wire.is_ready(), is_ready);
        assert!(network.advance(None) && network.now() == ms(1) && wire.is_ready());
    }
    assert_eq!(numbers(slow.with_queue(ms(3))), [0, 1, 2, 3]);
}

#[test]
fn each_fault_befalls_its_share_of_packets() {
    let perfect = Conditions::perfect();
    assert_a_quarter(COUNT - numbers(perfect.with_loss(0.25)).len());
    assert_a_quarter(numbers(perfect.with_duplication(0.25)).len() - COUNT);
    let damaged = arrivals(0, perfect.with_corruption(0.25));
    assert_a_quarter((0..COUNT).filter(|&number| damaged[number].1 != packet(number)).count());

    let reordering = perfect.with_reordering(0.25, ms(9));
    let late = arrivals(0, reordering);
    assert_a_quarter(late.iter().filter(|(at, _)| !at.is_zero()).count());
    assert!(late.len() == COUNT && (ms(8)..=ms(9)).contains(&late[COUNT - 1].0));
    assert!(!numbers(reordering).is_sorted());
}

#[test]
fn bursts_lose_packets_in_a_row() {
    let numbers = numbers(Conditions::perfect().with_bursts(0.01, 8));
    let gaps = numbers.windows(2).map(|two| two[1] - two[0] - 1).filter(|&gap| gap > 0);
    let (bursts, lost) = (gaps.clone().count(), usize::from(gaps.sum::<u16>()));
    assert!((10..=30).contains(&bursts) && (3..6).contains(&(lost / bursts)), "{lost} in {bursts}");
}

#[test]
fn a_partition_cuts_one_pair_both_ways_until_it_heals() {
    let network = Network::new(0, Conditions::perfect());
    let mut wires = [0, 1, 2].map(|node| network.wire(node, LEN));
    let mut reaches = |(from, to): (u16, u16)| {
        wires[usize::from(from)].send(to, b"x");
        wires[usize::from(to)].recv(&mut [0; LEN]) == Some((from, 1))
    };
    network.partition(1, 0);
    assert_eq!([(0, 1), (1, 0), (0, 2)].map(&mut reaches), [false, false, true]);
    network.heal();
    assert!(reaches((0, 1)));
    let counts = network.statistics();
    assert_eq!((counts.packets, counts.bytes, counts.lost), (4, 4, 2));
}

#[test]
fn a_restart_loses_what_had_arrived_and_not_what_is_on_its_way() {
    let network = Network::new(0, Conditions::perfect().with_delay(ms(1)));
    let mut from = network.wire(0, LEN);
    from.send(1, b"old");
    network.advance(None);
    from.send(1, b"later");
    let mut to = network.wire(1, LEN);
    network.advance(None);
    assert_eq!([(); 2].map(|()| to.recv(&mut [0; LEN])), [Some((0, 5)), None]);
}

#[test]
fn a_seed_replays_exactly() {
    let rough = Conditions::perfect().with_loss(0.1).with_bursts(0.01, 4).with_duplication(0.1);
    let rough = rough.with_reordering(0.1, ms(3)).with_corruption(0.1);
    assert!(arrivals(1, rough) == arrivals(1, rough) && arrivals(1, rough) != arrivals(2, rough));
}
