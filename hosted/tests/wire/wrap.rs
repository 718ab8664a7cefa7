//! Counters that run past their end.

use lapwing::link::reliable::Config;
use lapwing_hosted::sim::Conditions;

use super::ms;
use super::rig::{FULL, Packet, Pair, Setup};

const M: u32 = u32::MAX;

fn starting_at(incarnation: u32) -> Setup {
    Setup { config: Config::new(incarnation), ..Setup::default() }
}

fn rough() -> Conditions {
    Setup::default().conditions.with_loss(0.2).with_duplication(0.1).with_reordering(0.2, ms(3))
}

#[test]
fn packets_and_frames_are_counted_across_the_wrap() {
    for short in 0..40 {
        let mut pair = Pair::connected(starting_at(M - short));
        pair.network.set_conditions(rough());
        pair.a.watch();
        pair.stream(60);
        assert_eq!(pair.flush(), Ok(()));
        let numbers: Vec<_> = pair.a.sent().iter().map(Packet::sequence).collect();
        assert!(numbers.contains(&M) && numbers.contains(&0));
        assert_eq!(pair.a.domain.reset(pair.a.endpoints[0]), Ok(60));
    }
}

#[test]
fn ids_wrap_and_skip_zero() {
    // One step from the last of these is zero, which stands for no id.
    for incarnation in [0, M - 2, M, 0x9E37_79B9_u32.wrapping_neg()] {
        let mut pair = Pair::connected(starting_at(incarnation));
        for resets in 1..=4 {
            pair.a.domain.reset(pair.a.endpoints[0]).unwrap();
            pair.settle();
            pair.stream(5);
            assert_eq!((pair.a.ends.len(), pair.b.ends.len()), (0, resets));
        }
    }
}

#[test]
fn losses_are_repaired_across_the_wrap_of_the_stamps() {
    let mut pair = Pair::connected(Setup { window: 64, ..Setup::default() });
    // Around the two places where a comparison of the wrong kind would turn.
    pair.a.lose(|packet| (packet.stamp() % 0x8000).abs_diff(0x4000) > 0x3FFC);
    let times = [(); 3].map(|()| pair.stream(22_000));
    let sent = pair.a.sent();
    assert!(sent.windows(2).any(|two| two[0].stamp() == u16::MAX && two[1].stamp() == 0));
    let repeats = sent.iter().filter(|packet| packet.has_frames()).count() - 66_000;
    assert!((14..=17).contains(&repeats), "{repeats} repeats");
    assert!(times.iter().all(|&time| time < 2 * times[0]), "{times:?}");
}

#[test]
fn packets_reordered_across_the_wrap_arrive_once_and_in_order() {
    let mut pair = Pair::connected(starting_at(M - 2));
    pair.a.lose(|_| true);
    (0..5).for_each(|tag| pair.a.send(tag, FULL));
    let held = pair.a.sent();
    for (number, arrived) in [(M - 1, 0), (0, 0), (M - 2, 2), (1, 2), (M, 5), (0, 5)] {
        pair.replay(0, held.iter().find(|packet| packet.sequence() == number).unwrap());
        pair.run(ms(2));
        assert!(pair.b.has(0..arrived), "after {number}: {:?}", pair.b.inbox);
    }
    pair.a.watch();
    assert_eq!(pair.flush(), Ok(()));
    assert!(pair.b.has(0..5));
}
