//! What was accepted arrives, or a call says that it did not, across closes and restarts.

use std::time::Duration;

use lapwing::Error;
use lapwing::bat::{Access, Key};
use lapwing::domain::{Domain, Event};
use lapwing::link::Link;

use super::Fabric;
use super::rig::{CONFIG, Party, bytes, pair, pair_on, receive, run_for, settle};

pub fn a_domain_that_has_delivered_can_be_dropped<F: Fabric>() {
    let fabric = F::new(1);
    let ((mut a, peer), (mut b, _)) = pair_on(&fabric, CONFIG);
    assert_eq!(a.domain.delivered(), Ok(()));
    b.domain.pause(peer).unwrap();
    a.domain.send_buffer(peer, 0, bytes(0, 2000), 0).unwrap();
    (1..20).for_each(|tag| _ = a.domain.send(peer, tag, b"").unwrap());
    assert_eq!(a.domain.delivered(), Err(Error::WouldBlock));

    // The reader takes no more than it must.
    let mut tags = Vec::new();
    settle(&mut a, &mut b);
    while a.domain.delivered().is_err() {
        tags.push(receive(&mut b, &mut a).unwrap().0);
        settle(&mut a, &mut b);
    }
    drop(a);
    for _ in 0..200 {
        b.poll();
        tags.extend(b.domain.recv(peer, &mut [0; 2000]).map(|(tag, _)| tag));
    }
    assert!(tags.iter().copied().eq(0..20), "{tags:?}");
}

pub fn messages_for_a_peer_that_has_closed_are_not_delivered<F: Fabric>() {
    let fabric = F::new(1);
    let config = CONFIG.with_liveness(Duration::from_millis(300));
    let ((mut a, peer), (b, _)) = pair_on(&fabric, config);
    a.domain.send(peer, 0, b"lost").unwrap();
    drop(b);
    for _ in 0..100 {
        a.now += Duration::from_millis(10);
        a.domain.poll(a.now, Domain::hold);
    }
    let result = a.domain.delivered();
    assert!(matches!(result, Err(error) if error != Error::WouldBlock), "{result:?}");
}

pub fn a_loss_is_not_forgotten_when_the_next_epoch_ends_too<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    a.domain.send(peer, 0, b"lost").unwrap();
    for _ in 0..2 {
        b.domain.reset(peer).unwrap();
        take_messages(&mut a, &mut b);
    }
    assert!(b.inbox.is_empty());
    assert!(matches!(a.domain.delivered(), Err(Error::Reset(_))));
    let flush = a.domain.flush(peer).and_then(|mut flush| a.domain.flushed(&mut flush));
    assert!(matches!(flush, Err(Error::Reset(_))), "{flush:?}");
}

/// Polls both sides. The handler of `reader` takes messages, and passes other events to `hold`.
fn take_messages(reader: &mut Party<impl Link>, sender: &mut Party<impl Link>) -> Vec<u16> {
    let mut tags = Vec::new();
    for _ in 0..200 {
        sender.poll();
        reader.now += Duration::from_micros(100);
        reader.domain.poll(reader.now, |domain, event| match event {
            Event::Message(message) => tags.push(message.tag),
            event => domain.hold(event),
        });
    }
    tags
}

pub fn a_handler_that_passes_other_events_to_hold_gets_messages<F: Fabric>() {
    let fabric = F::new(1);
    let [mut a, mut b] = [0, 1].map(|node| Party::new(fabric.open(node), CONFIG));
    for tag in 0..3 {
        b.domain.send(b.endpoints[0], tag, b"").unwrap();
        assert_eq!(take_messages(&mut a, &mut b), [tag]);
        b.domain.reset(b.endpoints[0]).unwrap();
    }
}

pub fn a_handler_that_passes_other_events_to_hold_serves_a_restarted_peer<F: Fabric>() {
    let fabric = F::new(1);
    let mut a = Party::new(fabric.open(0), CONFIG);
    for tag in 0..3 {
        let mut b = Party::new(fabric.open(1), CONFIG);
        b.domain.send(b.endpoints[0], tag, b"").unwrap();
        assert_eq!(take_messages(&mut a, &mut b), [tag]);
    }
    assert!(a.domain.status(a.endpoints[0]).is_err(), "a call still learns of the restart");
}

pub fn timeouts_work_on_a_clock_that_wraps<F: Fabric>() {
    let fabric = F::new(1);
    let config = CONFIG.with_liveness(Duration::from_millis(300));
    let ((mut a, _), (mut b, _)) = pair_on(&fabric, config);
    // A counter of 32 bits wraps while the peer answers, and again when it has fallen silent.
    for is_peer_silent in [false, true] {
        let mut micros = u32::MAX - 100_000;
        a.now = Duration::from_micros(micros.into());
        b.now = a.now;
        // The leap to just before the wrap is no part of the check.
        a.domain.reset(a.endpoints[0]).unwrap();
        settle(&mut a, &mut b);
        a.events.clear();
        assert_eq!(a.domain.status(a.endpoints[0]), Ok(()));
        for _ in 0..100 {
            micros = micros.wrapping_add(10_000);
            a.now = Duration::from_micros(micros.into());
            b.now = a.now;
            a.poll();
            if !is_peer_silent {
                b.poll();
            }
        }
        assert_eq!(
            a.disconnections(),
            Vec::from_iter(is_peer_silent.then_some((Error::Unreachable, 0)))
        );
    }
}

pub fn a_paused_owner_of_memory_serves_each_new_client<F: Fabric>() {
    let fabric = F::new(1);
    let mut owner = Party::new(fabric.open(0), CONFIG);
    owner.domain.pause(owner.endpoints[0]).unwrap();
    let key = owner.domain.register(vec![7; 4], Access::READ).unwrap();
    for _ in 0..3 {
        let mut client = Party::new(fabric.open(1), CONFIG);
        client.domain.get(client.endpoints[0], key.at(0), vec![0; 4], 0).unwrap();
        settle(&mut owner, &mut client);
        assert!(matches!(&client.completions()[..], [done] if done.buffer == Some(vec![7; 4])));
    }
}

/// Has a peer deliver message 1 to a paused endpoint and close, and its successor send message 2.
/// Returns the reader and the successor, and the first message if it had to be read to be delivered.
fn replace_peer<F: Fabric>(fabric: &F) -> (Party<F::Link>, Party<F::Link>, Vec<u16>) {
    let ((mut a, peer), (mut b, _)) = pair_on(fabric, CONFIG);
    a.domain.pause(peer).unwrap();
    b.domain.send(peer, 1, b"").unwrap();
    let mut tags = Vec::new();
    for _ in 0..2 {
        _ = b.domain.delivered();
        settle(&mut a, &mut b);
    }
    if b.domain.delivered().is_err() {
        tags.push(receive(&mut a, &mut b).unwrap().0);
    }
    drop(b);
    let mut successor = Party::new(fabric.open(1), CONFIG);
    successor.domain.send(peer, 2, b"").unwrap();
    (a, successor, tags)
}

pub fn the_messages_of_a_closed_peer_outlast_the_start_of_its_successor<F: Fabric>() {
    let fabric = F::new(1);
    let (mut a, mut successor, mut tags) = replace_peer(&fabric);
    run_for(Duration::from_secs(2), &mut a, &mut successor);
    for _ in 0..10 {
        if !tags.contains(&2) {
            tags.extend(receive(&mut a, &mut successor).map(|(tag, _)| tag));
            settle(&mut a, &mut successor);
        }
    }
    assert_eq!(tags, [1, 2]);
}

pub fn a_side_that_only_retries_sends_lets_the_successor_in<F: Fabric>() {
    let fabric = F::new(1);
    let (mut a, mut successor, _) = replace_peer(&fabric);
    for _ in 0..30 {
        run_for(Duration::from_millis(100), &mut a, &mut successor);
        _ = a.domain.send(a.endpoints[0], 3, b"");
    }
    assert_eq!(successor.tags().first(), Some(&3));
}

pub fn a_region_for_one_endpoint_is_refused_to_its_successor<F: Fabric>() {
    let ((mut a, peer), (mut b, _)) = pair::<F>();
    let key = a.domain.register_for(peer, vec![7; 4], Access::READ).unwrap();
    assert_eq!(get(&mut b, &mut a, key), Ok(vec![7; 4]));
    a.domain.destroy(peer, drop).unwrap();
    a.domain.create(0).unwrap();
    settle(&mut a, &mut b);
    assert_eq!(get(&mut b, &mut a, key), Err(lapwing::Refusal::Key.into()));
    let refused = a.domain.register_for(peer, vec![1], Access::READ).unwrap_err();
    assert_eq!((refused.error, refused.value), (Error::Stale, vec![1]));
}

pub fn a_region_for_one_endpoint_is_refused_to_other_peers<F: Fabric>() {
    let fabric = F::new(2);
    let mut hub = Party::with_buffers(fabric.open(0), CONFIG);
    let [mut other, mut chosen] = [1, 2].map(|node| Party::new(fabric.open(node), CONFIG));
    let memory = F::buffer(hub.domain.link(), &[7; 4]);
    let key = hub.domain.register_for(hub.endpoints[1], memory, Access::all() - Access::VIRTUAL);
    let key = key.unwrap();
    other.domain.put(other.endpoints[0], key.at(0), &[1], 0).unwrap();
    settle(&mut hub, &mut other);
    let refused = lapwing::Refusal::Key.into();
    assert_eq!(other.completions()[0].result, Err(refused));
    assert_eq!(get(&mut other, &mut hub, key), Err(refused));
    assert_eq!(get(&mut chosen, &mut hub, key), Ok(vec![7; 4]));
}

fn get(
    client: &mut Party<impl Link>,
    owner: &mut Party<impl Link, impl lapwing::port::Buffer>,
    key: Key,
) -> Result<Vec<u8>, Error> {
    client.domain.get(client.endpoints[0], key.at(0), vec![0; 4], 0).unwrap();
    settle(client, owner);
    let done = client.completions().remove(0);
    done.result.map(|()| done.buffer.unwrap())
}
