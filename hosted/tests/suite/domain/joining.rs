//! Peers that join a running domain, and endpoints that are polled alone.

use std::net::UdpSocket;
use std::time::{Duration, Instant};

use lapwing::Error;
use lapwing::bat::{Access, Key};
use lapwing::channel::{self, Side};
use lapwing::domain::{Endpoint, Event};
use lapwing::link::{Link, Shm};
use lapwing_hosted::conformance::Fabric;
use lapwing_hosted::conformance::rig::{CONFIG, Party, TestDomain, bytes, pair, settle};
use lapwing_hosted::wire::{Packets, Udp};
use lapwing_hosted::{Channel, Mapping};

use super::fabrics::{RING, SharedMemory};

#[test]
fn one_slot_serves_one_peer_after_another() {
    let mut hub = Party::new(Shm::with_slots([None], 1), CONFIG);
    for tag in 1..3 {
        let (to_peer, memory) = (hub.endpoints[0], SharedMemory::new(1));
        hub.domain.send(to_peer, tag, b"early").unwrap();
        hub.poll();
        assert_eq!(hub.domain.status(to_peer), Err(Error::NotConnected));
        assert!(hub.domain.arm(std::task::Waker::noop()), "an empty slot keeps it awake");

        let config = channel::Config::new(Side::A, RING);
        let channel: Channel<Mapping> = Channel::new(memory.0[0].clone(), config).unwrap();
        hub.domain.link_mut().slots_mut()[0] = Some(channel.into_inner());
        let mut peer = Party::new(memory.open(1), CONFIG);
        settle(&mut hub, &mut peer);
        assert_eq!(peer.inbox, [(tag, b"early".to_vec())]);

        hub.domain.destroy(to_peer, drop).unwrap();
        hub.domain.link_mut().slots_mut()[0] = None;
        hub.endpoints[0] = hub.domain.create(0).unwrap();
    }
}

#[test]
fn a_stranger_on_udp_is_given_one_of_many_lanes() {
    const LANES: u16 = 12;
    let packets = || Box::leak(Box::<Packets>::default());
    let [hub, guest] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let (at, from) = (hub.local_addr().unwrap(), guest.local_addr().unwrap());
    let (hub, guest) = (Udp::new(hub, &[], 200).unwrap(), Udp::new(guest, &[at], 200).unwrap());

    let config = lapwing::link::reliable::Config::new(1);
    let link = packets().link_with(hub, (0..LANES).map(|peer| (peer, 0)), 4, config).unwrap();
    let size = lapwing::domain::memory_size::<Vec<u8>>(&CONFIG, LANES.into(), 0);
    let memory = Box::leak(Box::new_uninit_slice(size));
    let mut hub: TestDomain<_> = TestDomain::new_in(memory, link, CONFIG, 0).unwrap();
    let mut guest = Party::new(packets().link_with(guest, [(0, 0)], 4, config).unwrap(), CONFIG);
    guest.domain.send(guest.endpoints[0], 7, b"let me in").unwrap();

    let (start, mut heard) = (Instant::now(), None);
    while heard.is_none() {
        guest.poll();
        hub.poll(guest.now, |_, event| {
            if let Event::Message(message) = event {
                heard = Some((message.endpoint.lane(), message.tag));
            }
        });
        if let Some(stranger) = hub.link_mut().wire_mut().take_stranger() {
            hub.link_mut().wire_mut().insert(10, stranger).unwrap();
            hub.create(10).unwrap();
        }
        assert!(start.elapsed() < Duration::from_secs(20));
    }
    assert_eq!(heard, Some((10, 7)));
    let wire = hub.link_mut().wire_mut();
    assert!(wire.insert(10, at).is_err() && wire.insert(3, from).is_err() && wire.received() > 0);
    assert_eq!([wire.remove(10), wire.remove(10)], [Some(from), None]);
    wire.insert(3, from).unwrap();
}

/// Returns whether anything moved, and the tags of the frames that came.
fn poll_alone(party: &mut Party<impl Link>, endpoint: Endpoint) -> (bool, Vec<u16>) {
    let mut tags = Vec::new();
    let has_moved = party.domain.poll_endpoint(endpoint, |domain, event| {
        if let Event::Message(message) = event {
            assert!(!domain.poll_endpoint(endpoint, |_, _| panic!("a poll within a poll")));
            tags.push(message.tag);
        }
    });
    (has_moved, tags)
}

#[test]
fn an_endpoint_that_is_polled_alone_gets_one_frame_and_confirms_it() {
    let ((mut a, to_b), (mut b, to_a)) = pair::<SharedMemory>();
    (1..3).for_each(|tag| _ = a.domain.send_tracked(to_b, tag, b"", 0).unwrap());
    for tag in 1..3 {
        assert_eq!(poll_alone(&mut b, to_a), (true, vec![tag]));
        poll_alone(&mut a, to_b);
        assert_eq!(a.completions().iter().map(|done| done.tag).collect::<Vec<_>>(), [tag]);
    }
    assert_eq!([poll_alone(&mut a, to_b).0, poll_alone(&mut b, to_a).0], [false; 2]);
}

#[test]
fn polling_endpoints_alone_connects_them_and_moves_long_messages_and_accesses() {
    let memory = SharedMemory::new(1);
    let [mut a, mut b] = [0, 1].map(|node| Party::new(memory.open(node), CONFIG));
    let (to_b, to_a, key) = (a.endpoints[0], b.endpoints[0], Key::from_bits(0xABCD_0001));
    assert_eq!(b.domain.register_at(key, bytes(1, 5000), Access::READ).unwrap(), key);
    a.domain.send_buffer(to_b, 1, bytes(2, 5000), 0).unwrap();
    a.domain.get(to_b, key.at(0), vec![0; 5000], 0).unwrap();
    a.domain.get(to_b, Key::fixed(1).at(0), vec![0; 1], 0).unwrap();
    let moves =
        (0..200).filter(|_| poll_alone(&mut a, to_b).0 | poll_alone(&mut b, to_a).0).count();
    assert!((20..100).contains(&moves), "{moves} rounds moved something");

    let done = a.completions();
    assert_eq!(
        done.iter().map(|done| done.result.is_ok()).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert_eq!(done[1].buffer, Some(bytes(1, 5000)));
}
