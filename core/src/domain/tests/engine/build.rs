//! Building a domain in static storage, or in memory of a size chosen at run time.

use super::*;
use crate::ConfigError;
use crate::bat::Seed;
use crate::domain::memory_size;

/// Builds a domain in `len` bytes that start at an odd address.
fn build_in(len: usize, link: MockLink, regions: usize) -> Result<Rig, ConfigError> {
    let memory = Box::leak(Box::new_uninit_slice(len + 1));
    Ok(Rig::from(Domain::new_in(&mut memory[1..], link, CONFIG, regions)?))
}

/// Returns a domain with room for `REGIONS` regions, built in each of the two ways.
fn built_both_ways<const REGIONS: usize>() -> [Rig; 2] {
    let in_storage = leak(TestStorage::<REGIONS>::default()).take(MockLink::new(1), CONFIG);
    let len = memory_size::<Bytes>(&CONFIG, 1, REGIONS);
    [Rig::from(in_storage.unwrap()), build_in(len, MockLink::new(1), REGIONS).unwrap()]
}

#[test]
fn storage_stays_unused_after_a_refusal_and_is_taken_once() {
    let storage = leak(TestStorage::<5>::new());
    let take = |link, config| storage.take(link, config).err();
    assert_eq!(take(MockLink::new(11), CONFIG), Some(ConfigError::TooFewLanes { needed: 11 }));
    assert_eq!(take(MockLink::with_device(), CONFIG), Some(ConfigError::TooFewKeys { needed: 5 }));
    let greedy = CONFIG.with_share(non_zero(2), non_zero(2));
    assert_eq!(take(MockLink::new(10), greedy), Some(ConfigError::TooFewScbs { needed: 31 }));
    assert_eq!(take(MockLink::new(10), CONFIG), None);
    assert_eq!(take(MockLink::new(1), CONFIG), Some(ConfigError::Taken));
}

#[test]
fn memory_of_the_stated_size_is_enough_and_less_is_refused() {
    let needed = memory_size::<Bytes>(&CONFIG, 3, 2);
    assert!(build_in(needed, MockLink::new(3), 2).is_ok());
    assert_eq!(
        build_in(needed - 1, MockLink::new(3), 2).err(),
        Some(ConfigError::TooSmall { needed })
    );
    assert_eq!(memory_size::<Bytes>(&CONFIG, usize::MAX, 0), usize::MAX);
}

#[test]
fn a_domain_with_room_for_regions_answers_requests_from_the_start() {
    for rig in built_both_ways::<1>() {
        let (mut rig, _) = rig.connect();
        rig.lane().deliver(&[get_request(KEY.at(0), 1)]);
        rig.settle();
        assert_eq!(rig.lane().sent, [access_done(Err(Refusal::Key))]);
    }
}

#[test]
fn a_domain_without_regions_makes_accesses_but_takes_no_request() {
    for rig in built_both_ways::<0>() {
        let (mut rig, peer) = rig.connect();
        let refusal = [disconnected(peer, violation(Violation::Access), 0), Event::Connected(peer)];
        rig.lane().deliver(&[get_request(KEY.at(0), 1)]);
        assert_eq!(rig.settle(), refusal);

        rig.put(peer, KEY.at(0), BYTE, 1).unwrap();
        rig.settle();
        rig.lane().deliver(&[access_done(Ok(0)), get_request(KEY.at(0), 1)]);
        assert_eq!((rig.settle(), rig.results()), (refusal.to_vec(), vec![(1, Ok(()))]));
    }
}

#[test]
fn a_domain_without_accesses_does_not_look_past_an_unread_message() {
    for rig in built_both_ways::<0>() {
        let (mut rig, peer) = rig.connect();
        rig.pause(peer).unwrap();
        rig.lane().deliver(&[whole(1, BYTE), get_request(KEY.at(0), 1)]);
        assert_eq!(rig.settle(), []);
    }
}

#[test]
fn the_seed_decides_the_keys() {
    let key = |seed| {
        let mut rig = Rig::new(MockLink::new(1), CONFIG.with_seed(Seed::new([seed; 16])));
        rig.register(Bytes::zeroed(1), Access::READ).unwrap()
    };
    assert!(key(1) == key(1) && key(1) != key(2));
}
