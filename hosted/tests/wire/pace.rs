//! How many packets the link spends, and when.

use std::time::Duration;

use lapwing::link::reliable::Config;
use lapwing_hosted::sim::Conditions;

use super::ms;
use super::rig::{FULL, MTU, Pair, Setup, nth_with_frames};

/// A wire on which a full packet takes about a millisecond.
fn narrow() -> Conditions {
    Setup::default().conditions.with_bandwidth(1000 * MTU as u64)
}

#[test]
fn the_timeout_follows_the_round_trip() {
    let mut pair = Pair::connected(Setup::default());
    for trip in [ms(4), ms(200), ms(20)] {
        pair.network.set_conditions(Conditions::perfect().with_delay(trip / 2));
        for _ in 0..60 {
            pair.a.send(0, FULL);
            pair.flush().unwrap();
        }
        pair.a.lose(nth_with_frames(0));
        pair.a.send(0, FULL);
        pair.settle();
        let sent = pair.a.sent();
        let timeout = sent[1].sent_at - sent[0].sent_at;
        assert!(trip < timeout && timeout < trip * 5 / 4 + ms(4), "{timeout:?} for {trip:?}");
    }
}

#[test]
fn a_gap_costs_one_nak_and_one_repeat_and_no_timeout() {
    let mut pair = Pair::connected(Setup::default());
    pair.a.lose(nth_with_frames(1));
    pair.b.watch();
    (0..6).for_each(|tag| pair.a.send(tag, FULL));
    assert_eq!(pair.until(|pair| pair.b.has(0..6)), ms(3));
    pair.settle();
    assert_eq!(pair.b.sent().iter().filter(|packet| packet.is_nak()).count(), 1);
    assert_eq!(pair.a.sent().len(), 7);
}

#[test]
fn a_ping_pong_costs_one_packet_each_way() {
    let conditions = Conditions::perfect().with_delay(ms(1) / 10);
    let mut pair = Pair::connected(Setup { conditions, ..Setup::default() });
    pair.a.echoes = true;
    pair.b.echoes = true;
    pair.a.watch();
    pair.b.watch();
    pair.a.send(0, 8);
    pair.until(|pair| pair.b.inbox.len() == 100);
    assert_eq!((pair.a.sent().len(), pair.b.sent().len()), (100, 100));
}

#[test]
fn small_messages_share_a_packet_while_the_wire_is_busy() {
    for (conditions, packets) in [(Setup::default().conditions, 7), (narrow(), 2)] {
        let mut pair = Pair::connected(Setup { conditions, ..Setup::default() });
        pair.a.watch();
        (0..7).for_each(|tag| pair.a.send(tag, 8));
        pair.until(|pair| pair.b.has(0..7));
        assert_eq!(pair.a.sent().len(), packets);
    }
}

#[test]
fn lanes_share_a_busy_wire_fairly() {
    let mut pair = Pair::connected(Setup { conditions: narrow(), lanes: 4, ..Setup::default() });
    pair.until(|Pair { a, b, .. }| {
        (0..4).for_each(|lane| while a.try_send(lane, 0, FULL).is_ok() {});
        b.inbox.len() >= 400
    });
    let counts = [0, 1, 2, 3].map(|lane| pair.b.inbox.iter().filter(|got| got.0 == lane).count());
    assert!(counts.iter().all(|count| count.abs_diff(100) <= 1), "{counts:?}");
}

#[test]
fn a_lane_that_waits_long_for_its_turn_does_not_give_up() {
    let config = Config::new(1).with_retries(3, ms(1));
    let mut pair = Pair::connected(Setup { lanes: 4, config, ..Setup::default() });
    // Each lane's turn now comes every 40 ms or so, and its four timeouts take half of that.
    pair.network.set_conditions(narrow().with_bandwidth(100 * MTU as u64));
    pair.until(|Pair { a, b, .. }| {
        (0..4).for_each(|lane| while a.try_send(lane, 0, FULL).is_ok() {});
        b.inbox.len() >= 100
    });
    assert_eq!(pair.a.ends, []);
}

#[test]
fn the_congestion_window_fills_a_router_without_flooding_it() {
    let conditions = narrow().with_queue(ms(10));
    let mut pair = Pair::connected(Setup { conditions, window: 64, ..Setup::default() });
    let time = pair.stream(2000);
    let lost = pair.network.statistics().lost;
    assert!(lost < 100 && time < ms(2300), "{lost} were lost in {time:?}");
}

/// How long `a` takes to repair the loss of a lone packet.
fn repair_time(pair: &mut Pair) -> Duration {
    pair.a.lose(nth_with_frames(0));
    pair.a.send(0, FULL);
    let count = pair.b.inbox.len();
    pair.until(|pair| pair.b.inbox.len() > count)
}

#[test]
fn idle_time_after_a_lost_answer_is_not_taken_for_a_round_trip() {
    // Each end's question shows the other that it is connected, so neither waits for the answer.
    let mut pair = Pair::new(Setup::default());
    pair.b.lose(|packet| packet.sent_at == ms(3));
    pair.settle();
    pair.a.watch();
    pair.a.send(0, FULL);
    pair.settle();
    assert!(repair_time(&mut pair) < ms(50));
}

#[test]
fn an_outage_is_not_taken_for_a_round_trip() {
    let mut pair = Pair::connected(Setup::default());
    pair.b.lose(|_| true);
    pair.a.queue(0..1);
    pair.run(ms(2));
    pair.a.lose(|_| true);
    pair.run(ms(10_000));
    // This echoes the last packet that got through, whose own answer was lost.
    pair.b.watch();
    pair.b.send(0, FULL);
    pair.a.watch();
    pair.settle();
    let time = repair_time(&mut pair);
    assert!(time < ms(50), "{time:?}");
}

#[test]
fn a_sender_asks_again_for_credit_that_was_lost() {
    let mut pair = Pair::connected(Setup { window: 1, ..Setup::default() });
    pair.b.domain.pause(pair.b.endpoints[0]).unwrap();
    for tag in 0..2 {
        pair.a.send(tag, FULL);
        pair.run(ms(10));
    }
    pair.b.lose(|_| true);
    pair.b.domain.resume(pair.b.endpoints[0]).unwrap();
    pair.run(ms(10));
    assert!(pair.b.has(0..1));
    pair.b.watch();
    assert!(pair.until(|pair| pair.b.has(0..2)) < ms(50));
}
