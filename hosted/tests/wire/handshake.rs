//! How epochs begin, and what is left of old ones.

use std::cell::Cell;
use std::rc::Rc;

use lapwing::link::reliable::Config;
use lapwing::{Error, Field};

use super::ms;
use super::rig::{FULL, Pair, Setup};

#[test]
fn both_ends_connect_at_once_whichever_of_the_first_packets_are_lost() {
    let mut pair = Pair::connected(Setup { window: 1, ..Setup::default() });
    for pattern in 0..1_u32 << 12 {
        // An epoch that has ended out of hearing leaves each end as it was at its start.
        for node in [&mut pair.a, &mut pair.b] {
            node.lose(|_| true);
            node.domain.reset(node.endpoints[0]).unwrap();
        }
        pair.until(|pair| !pair.a.domain.is_lingering() && !pair.b.domain.is_lingering());
        let losses = Rc::new(Cell::new(pattern));
        for node in [&mut pair.a, &mut pair.b] {
            let losses = losses.clone();
            node.lose(move |_| losses.replace(losses.get() >> 1) & 1 == 1);
            node.domain.reset(node.endpoints[0]).unwrap();
            node.inbox.clear();
            node.domain.send(node.endpoints[0], 0, &[0_u8; 0]).unwrap();
        }
        pair.settle();
        for node in [&pair.a, &pair.b] {
            assert!(node.has(0..1) && node.ends.is_empty(), "losing {pattern:#b}");
        }
    }
}

#[test]
fn an_absent_peer_is_awaited_without_end_at_the_longest_backoff() {
    let mut pair = Pair::new(Setup::default());
    pair.network.partition(0, 1);
    pair.a.watch();
    pair.a.queue(0..1);
    pair.run(ms(600_000));
    assert_eq!((pair.a.status(), &pair.a.ends[..]), (Err(Error::NotConnected), &[][..]));
    assert!((1200..1210).contains(&pair.a.sent().len()));
    pair.network.heal();
    assert!(pair.until(|pair| pair.b.has(0..1)) < ms(510));
}

#[test]
fn another_mtu_is_reported_by_both_until_one_restarts() {
    let mut pair = Pair::new(Setup::default());
    pair.restart_b(Setup { mtu: 200, ..Setup::default() });
    pair.run(ms(2000));
    for (node, mtus) in [(&mut pair.a, (128, 200)), (&mut pair.b, (200, 128))] {
        let Err(Error::Mismatch(found)) = node.status() else { panic!("no mismatch") };
        assert_eq!((found.field, (found.ours, found.theirs)), (Field::Mtu, mtus));
        assert_eq!(node.ends.len(), 1);
    }
    pair.restart_b(Setup { config: Config::new(2), ..Setup::default() });
    pair.settle();
    assert_eq!((pair.a.status(), pair.b.status()), (Ok(()), Ok(())));
}

#[test]
fn a_new_endpoint_does_not_inherit_the_mismatch_of_the_last() {
    let mut pair = Pair::new(Setup::default());
    pair.restart_b(Setup { mtu: 200, ..Setup::default() });
    pair.run(ms(2000));
    pair.b.lose(|_| true);
    pair.run(ms(100));
    pair.a.domain.destroy(pair.a.endpoints[0], drop).unwrap();
    pair.a.endpoints[0] = pair.a.domain.create(0).unwrap();
    pair.run(ms(100));
    assert_eq!(pair.a.status(), Err(Error::NotConnected));
}

#[test]
fn an_ack_from_an_old_epoch_completes_nothing() {
    let mut pair = Pair::connected(Setup::default());
    pair.b.lose(|_| true);
    pair.a.queue(0..3);
    pair.run(ms(10));
    let acks = pair.b.sent();
    assert!(pair.b.has(0..3) && !acks.is_empty());
    assert_eq!(pair.a.domain.reset(pair.a.endpoints[0]), Ok(0));
    assert!((0..3).all(|_| pair.a.domain.completion().unwrap().result.is_err()));
    pair.b.watch();
    pair.settle();

    pair.a.lose(|_| true);
    pair.a.queue(3..8);
    pair.run(ms(1));
    acks.iter().for_each(|ack| pair.replay(1, ack));
    pair.run(ms(10));
    assert!(pair.a.domain.completion().is_none() && pair.a.ends.is_empty());
    pair.a.watch();
    assert_eq!(pair.flush(), Ok(()));
    assert!(pair.b.has(0..8));
}

#[test]
fn no_packet_of_an_old_epoch_reaches_a_restarted_side() {
    let mut pair = Pair::new(Setup::default());
    pair.a.watch();
    pair.stream(3);
    let old = pair.a.sent();
    pair.restart_b(Setup { config: Config::new(2), ..Setup::default() });
    for _ in 0..2 {
        old.iter().for_each(|packet| pair.replay(0, packet));
        pair.settle();
    }
    assert!(pair.b.inbox.is_empty() && pair.b.ends.is_empty() && pair.a.ends.len() == 1);
    pair.stream(3);
}

#[test]
fn an_offer_holds_though_the_old_epoch_ends_before_it_is_taken_up() {
    let mut pair = Pair::connected(Setup::default());
    // A paused endpoint asks for no new epoch until a call has returned its error.
    pair.a.domain.pause(pair.a.endpoints[0]).unwrap();
    pair.b.lose(|_| true);
    pair.b.domain.reset(pair.b.endpoints[0]).unwrap();
    pair.run(ms(0));
    let [end, opening] = &pair.b.sent()[..] else { panic!("not two packets") };
    pair.b.watch();
    pair.replay(1, opening);
    pair.run(ms(1));
    pair.replay(1, end);
    pair.run(ms(100));
    assert_eq!((pair.a.ends.len(), pair.b.ends.len()), (1, 0));
    pair.b.send(0, FULL);
    pair.a.domain.resume(pair.a.endpoints[0]).unwrap();
    pair.until(|pair| pair.a.has(0..1));
}
