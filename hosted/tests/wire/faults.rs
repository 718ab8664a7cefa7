//! Wires that echo, and paths that drop long packets.

use lapwing::link::reliable::Config;
use lapwing::{Error, Fault};

use super::ms;
use super::rig::{FULL, Pair, Setup};

fn pair_with_ids(a: u32, b: u32) -> Pair {
    let mut pair = Pair::new(Setup { config: Config::new(a), ..Setup::default() });
    pair.restart_b(Setup { config: Config::new(b), ..Setup::default() });
    pair
}

#[test]
fn an_echo_without_a_peer_confirms_nothing_and_is_reported_until_a_peer_comes() {
    let mut pair = Pair::new(Setup::default());
    pair.b.lose(|_| true);
    pair.echo(0, |_| true);
    pair.a.queue(0..1);
    assert!(pair.until(|pair| !pair.a.ends.is_empty()) < ms(2500));
    pair.run(ms(60_000));
    assert_eq!(pair.a.ends, [(Error::Link(Fault::Echo), 0)]);
    assert_eq!(pair.a.domain.completion().unwrap().result, Err(Error::Link(Fault::Echo)));
    assert!(pair.a.inbox.is_empty());

    pair.restart_b(Setup::default());
    pair.until(|pair| pair.a.status().is_ok());
    pair.stream(20);
}

#[test]
fn a_wire_that_echoes_carries_epochs_between_any_two_ids() {
    const STEP: u32 = 0x9E37_79B9;
    for (a, b) in [(1, 1), (1, 2), (1, 1 + STEP), (1 + STEP, 1)] {
        // Some echoes are lost, the first ones too.
        for (nodes, seed) in [&[0][..], &[1], &[0, 1]].into_iter().cycle().zip(0..90) {
            let mut pair = pair_with_ids(a, b);
            for &node in nodes {
                let mut rng = fastrand::Rng::with_seed(seed);
                pair.echo(node, move |_| seed < 3 || rng.bool());
            }
            for resets in 0..4 {
                pair.settle();
                pair.stream(20);
                assert_eq!(pair.flush(), Ok(()));
                let ends = (pair.a.ends.len(), pair.b.ends.len());
                assert_eq!(ends, (0, resets), "ids {a} and {b}, seed {seed}");
                assert!(pair.a.inbox.is_empty());
                assert_eq!(pair.a.domain.reset(pair.a.endpoints[0]), Ok(20));
            }
        }
    }
}

#[test]
fn a_peer_may_restart_with_the_id_that_this_side_has() {
    for echoes in [false, true] {
        let mut pair = pair_with_ids(2, 1);
        pair.settle();
        pair.restart_b(Setup { config: Config::new(2), ..Setup::default() });
        if echoes {
            pair.echo(0, |_| true);
        }
        pair.settle();
        pair.stream(20);
        assert_eq!((pair.a.ends.len(), pair.b.ends.len()), (1, 0));
    }
}

#[test]
fn a_path_that_drops_long_packets_is_reported_by_both_sides() {
    let mut pair = Pair::connected(Setup::default());
    pair.a.lose(|packet| packet.len() > 100);
    pair.a.send(0, 8);
    pair.a.send(1, FULL);
    assert!(pair.until(|pair| !pair.b.ends.is_empty()) < ms(2500));
    assert_eq!(pair.a.ends, [(Error::Link(Fault::Mtu), 1)]);
    assert_eq!(pair.b.ends, [(Error::Link(Fault::Mtu), 0)]);
    pair.settle();
    assert_eq!((pair.a.status(), pair.b.status()), (Ok(()), Ok(())));
}

#[test]
fn a_path_that_begins_to_drop_long_packets_is_reported_later() {
    let mut pair = Pair::connected(Setup::default());
    pair.stream(5);
    pair.a.lose(|packet| packet.len() > 100);
    pair.a.queue(5..30);
    let time = pair.until(|pair| !pair.a.ends.is_empty());
    assert!((ms(4000)..ms(8000)).contains(&time), "{time:?}");
    assert_eq!(pair.a.ends, [(Error::Link(Fault::Mtu), 5)]);
}

#[test]
fn a_receiver_reports_the_path_if_the_sender_never_gives_up() {
    let mut pair = Pair::connected(Setup::default());
    pair.a.lose(|_| true);
    pair.a.send(0, FULL);
    pair.run(ms(30));
    let mut probe = pair.a.sent().pop().unwrap();
    for echo in 100..170 {
        assert!(echo > 160 || pair.b.ends.is_empty());
        probe.set_echo(echo);
        pair.replay(0, &probe);
        pair.run(ms(10));
    }
    assert_eq!(pair.b.ends, [(Error::Link(Fault::Mtu), 0)]);
}

#[test]
fn noise_that_spoils_most_long_packets_is_not_taken_for_a_short_path() {
    let mut pair = Pair::connected(Setup::default());
    let mut rng = fastrand::Rng::with_seed(1);
    pair.a.lose(move |packet| packet.len() > 100 && rng.u8(..10) < 7);
    pair.stream(300);
    assert_eq!(pair.a.ends, []);
}

#[test]
fn the_frames_of_a_peer_that_closed_outlast_the_call_of_the_next() {
    let mut pair = Pair::connected(Setup::default());
    pair.a.domain.pause(pair.a.endpoints[0]).unwrap();
    (0..3).for_each(|tag| pair.b.send(tag, FULL));
    pair.run(ms(100));
    pair.b.lose(|_| true);
    pair.b.domain.hang_up();
    let close = pair.b.sent().pop().unwrap();
    // The close arrives after the next peer's opening has been answered.
    pair.restart_b(Setup { config: Config::new(2), ..Setup::default() });
    pair.run(ms(1));
    pair.replay(1, &close);
    pair.run(ms(200));
    pair.a.domain.resume(pair.a.endpoints[0]).unwrap();
    pair.settle();
    assert!(pair.a.has(0..3));
    assert_eq!(pair.a.ends[0], (Error::Closed, 0));
    pair.stream(3);
}
