//! A domain with many lanes, whose polls favour the busy ones.

use std::task::Waker;
use std::time::Duration;

use lapwing::channel::{self, Channel, Side};
use lapwing::domain::{Config, Domain, Endpoint, Event, Storage};
use lapwing::link::Shm;
use lapwing::port::{NoDoorbell, Region, Words};
use lapwing::scb;

use super::fabrics::RING;

const LANES: usize = 40;
const POOL: scb::Config = scb::Config::new(4 * LANES).with_immediate(64);

type Link = Shm<Words<'static>, NoDoorbell, Vec<Channel<Words<'static>>>>;

/// One of two sides that are joined by every lane. Its clock stands still.
struct WideDomain {
    domain: Domain<'static, Link>,
    endpoints: Vec<Endpoint>,
}

impl WideDomain {
    fn pair() -> [Self; 2] {
        let region = |_| Box::leak(Box::new(Region::<{ RING.region_size() }>::new())).window();
        let windows: Vec<_> = (0..LANES).map(region).collect();
        let [mut a, mut b] = [Side::A, Side::B].map(|side| {
            let config = channel::Config::new(side, RING);
            let open = |&window| Channel::new(window, NoDoorbell, config).unwrap();
            let storage: &Storage<_, LANES, { POOL.scbs() }, { POOL.arena_size() }> =
                Box::leak(Box::default());
            let link = Shm::new(windows.iter().map(open).collect());
            let mut domain = storage.take(link, Config::new(POOL)).unwrap();
            let endpoints = (0..LANES).map(|lane| domain.create(lane).unwrap()).collect();
            Self { domain, endpoints }
        });
        (0..5).for_each(|_| assert!(a.poll().is_empty() && b.poll().is_empty()));
        [a, b]
    }

    fn send(&mut self, lane: usize) {
        self.domain.try_send(self.endpoints[lane], 0, b"").unwrap();
    }

    /// Returns the lanes of the messages that came.
    fn poll(&mut self) -> Vec<usize> {
        let mut lanes = Vec::new();
        self.domain.poll(Duration::ZERO, |_, event| {
            if let Event::Message(message) = event {
                lanes.push(message.endpoint.lane());
            }
        });
        lanes
    }
}

#[test]
fn a_busy_lane_is_served_in_every_poll_and_an_idle_one_within_as_many_polls_as_there_are_lanes() {
    let mut waits = Vec::new();
    for idle in 1..LANES {
        let [mut a, mut b] = WideDomain::pair();
        b.send(0);
        a.send(idle);
        let has_come = |_: &usize| {
            a.send(0);
            let lanes = b.poll();
            assert!(lanes.contains(&0));
            lanes.contains(&idle)
        };
        waits.push((1..=LANES).find(has_come).expect("the idle lane starves"));
    }
    assert!(waits.iter().max() > Some(&(LANES / 2)), "every poll has visited every lane");
}

#[test]
fn more_busy_lanes_than_it_tracks_are_all_served_in_every_poll() {
    let [mut a, mut b] = WideDomain::pair();
    (0..20).for_each(|lane| a.send(lane));
    assert_eq!(b.poll(), (0..20).collect::<Vec<_>>());
    for lane in 0..20 {
        assert!(b.poll().is_empty());
        a.send(lane);
        assert_eq!(b.poll(), [lane]);
    }
}

#[test]
fn a_poll_after_a_pause_is_full() {
    for lane in 1..LANES {
        let [mut a, mut b] = WideDomain::pair();
        b.send(0);
        a.send(lane);
        let mut has_come = false;
        b.domain.poll(Duration::from_millis(1), |_, _| has_come = true);
        assert!(has_come);
    }
}

#[test]
fn no_poll_visits_a_lane_twice() {
    let [mut a, mut b] = WideDomain::pair();
    b.send(0);
    a.send(0);
    for _ in 0..LANES {
        let mut deliveries = 0;
        b.domain.poll(Duration::ZERO, |domain, _| {
            deliveries += 1;
            domain.defer();
        });
        assert_eq!(deliveries, 1);
    }
}

#[test]
fn once_no_lane_is_busy_every_poll_is_full_again() {
    let [mut a, mut b] = WideDomain::pair();
    b.send(0);
    assert_eq!(b.domain.poll(Duration::ZERO, Domain::hold), Some(Duration::ZERO));
    (0..300).for_each(|_| _ = b.poll());
    assert_eq!(b.domain.poll(Duration::ZERO, Domain::hold), None);
    a.send(7);
    assert_eq!(b.poll(), [7]);
}

#[test]
fn a_side_does_not_sleep_on_work_that_a_short_poll_has_left_out() {
    for lane in 1..LANES {
        let [mut a, mut b] = WideDomain::pair();
        // No doorbell rings for a message that was held back and is wanted now.
        b.domain.pause(b.endpoints[lane]).unwrap();
        a.send(lane);
        assert!(b.poll().is_empty());
        b.send(0);
        b.domain.resume(b.endpoints[lane]).unwrap();

        let mut lanes = Vec::new();
        let sleeps = |_| {
            lanes.extend(b.poll());
            b.domain.arm(Waker::noop())
        };
        assert!((0..3).any(sleeps), "it never sleeps");
        assert_eq!(lanes, [lane]);
    }
}
