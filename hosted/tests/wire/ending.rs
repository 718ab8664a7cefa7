//! Flushes, closes, and peers that die.

use lapwing::Error;
use lapwing::link::reliable::Config;

use super::ms;
use super::rig::{FULL, Pair, Setup, nth_with_frames};

#[test]
fn a_flush_waits_for_a_last_packet_that_is_lost() {
    let mut pair = Pair::connected(Setup { window: 4, ..Setup::default() });
    pair.a.lose(nth_with_frames(9));
    pair.a.queue(0..10);
    assert_eq!(pair.flush(), Ok(()));
    assert!(pair.b.has(0..10));
    assert_eq!(pair.a.sent().iter().filter(|packet| packet.has_frames()).count(), 11);
}

#[test]
fn a_flush_fails_if_the_peer_dies_or_restarts() {
    for restarts in [false, true] {
        let mut pair = Pair::connected(Setup { window: 4, ..Setup::default() });
        pair.a.queue(0..10);
        pair.until(|pair| pair.b.has(0..4));
        if restarts {
            pair.restart_b(Setup { config: Config::new(2), ..Setup::default() });
        } else {
            pair.network.partition(0, 1);
        }
        let outcome = pair.flush();
        assert!(matches!(
            (restarts, outcome),
            (true, Err(Error::Reset(_))) | (false, Err(Error::Unreachable))
        ));
        assert!(matches!(pair.a.ends[..], [(_, ..=4)]), "{:?}", pair.a.ends);
    }
}

#[test]
fn probes_back_off_until_the_retry_limit() {
    let config = Config::new(1).with_retries(8, ms(100));
    let mut pair = Pair::connected(Setup { config, ..Setup::default() });
    pair.a.lose(|_| true);
    pair.a.send(0, FULL);
    pair.until(|pair| !pair.a.ends.is_empty());
    assert_eq!(pair.a.ends, [(Error::Unreachable, 0)]);
    let sent = pair.a.sent();
    let waits: Vec<_> = sent.windows(2).map(|two| two[1].sent_at - two[0].sent_at).collect();
    assert_eq!(waits.len(), 8);
    assert!(waits.windows(2).all(|two| two[1] == ms(100).min(2 * two[0])), "{waits:?}");
    assert_eq!(waits[7], ms(100));

    pair.a.watch();
    pair.settle();
    pair.stream(3);
}

#[test]
fn the_default_retry_limit_takes_between_12_and_17_seconds() {
    for delay in [ms(0), ms(50)] {
        let conditions = Setup::default().conditions.with_delay(delay);
        let mut pair = Pair::connected(Setup { conditions, ..Setup::default() });
        pair.network.partition(0, 1);
        pair.a.send(0, FULL);
        let time = pair.until(|pair| !pair.a.ends.is_empty());
        assert!((ms(12_000)..=ms(17_000)).contains(&time), "{time:?}");
    }
}

#[test]
fn a_paused_peer_is_never_unreachable() {
    let mut pair = Pair::connected(Setup { window: 4, ..Setup::default() });
    pair.b.domain.pause(pair.b.endpoints[0]).unwrap();
    pair.a.queue(0..10);
    pair.run(ms(60_000));
    pair.b.domain.resume(pair.b.endpoints[0]).unwrap();
    assert_eq!(pair.flush(), Ok(()));
    assert!(pair.b.has(0..10));
}

#[test]
fn a_close_lingers_until_its_last_count_gets_through() {
    let mut pair = Pair::connected(Setup::default());
    pair.b.lose(|_| true);
    pair.a.queue(0..3);
    pair.until(|pair| pair.b.has(0..3));
    let mut losses = 0..4;
    pair.b.lose(move |_| losses.next().is_some());
    pair.b.domain.hang_up();
    assert!(pair.b.domain.is_lingering());
    assert_eq!(pair.flush(), Ok(()));
    assert!(pair.until(|pair| !pair.b.domain.is_lingering()) < ms(100));
    assert_eq!(pair.a.ends, [(Error::Closed, 3)]);
}

#[test]
fn the_first_end_is_answered_though_the_lane_is_reset_at_once() {
    let mut pair = Pair::connected(Setup::default());
    pair.a.lose(|_| false);
    pair.a.domain.hang_up();
    pair.until(|pair| !pair.a.domain.is_lingering());
    assert_eq!((pair.a.sent().len(), &pair.b.ends[..]), (1, &[(Error::Closed, 0)][..]));
}

#[test]
fn a_close_lingers_for_nine_tries_at_most() {
    let mut pair = Pair::connected(Setup::default());
    pair.a.lose(|_| true);
    pair.a.domain.hang_up();
    pair.until(|pair| !pair.a.domain.is_lingering());
    assert_eq!(pair.a.sent().len(), 9);
}

#[test]
fn a_close_after_a_lost_message_is_a_reset() {
    let mut pair = Pair::connected(Setup::default());
    pair.a.lose(nth_with_frames(0));
    pair.a.send(0, FULL);
    pair.a.domain.hang_up();
    pair.run(ms(100));
    assert!(matches!(pair.b.ends[..], [(Error::Reset(_), 0)]), "{:?}", pair.b.ends);
}

#[test]
fn a_close_with_packets_yet_to_send_is_a_reset() {
    let mut pair = Pair::connected(Setup { window: 64, ..Setup::default() });
    (0..20).for_each(|tag| pair.a.send(tag, FULL));
    pair.a.domain.hang_up();
    pair.run(ms(100));
    assert!(matches!(pair.b.ends[..], [(Error::Reset(_), 0)]), "{:?}", pair.b.ends);
}
