//! The contexts that links take, and where their lanes lead.

use lapwing::bat::{Access, Atomic, Key};
use lapwing::link::nic::registers::{Fault, Fifo};
use lapwing::link::nic::{AddressVector, Config, Platform};
use lapwing::{Cause, Error};
use lapwing_hosted::fake::NicPort;

use super::cluster::{Cluster, Party, buffer};
use super::{bytes, nic};

#[test]
fn a_link_holds_its_contexts_until_it_is_dropped() {
    let device = nic(1);
    let port = NicPort::shared(device.board(), 0, 1, 4).unwrap();
    let link = |context| {
        let addresses = AddressVector::new(port.budget().geometry(), Vec::new());
        port.link_with(addresses, Config::new(1).with_context(context)).map_err(|error| match error
        {
            lapwing_hosted::Error::Transport(error) => error,
            error => panic!("{error}"),
        })
    };
    let first = link(0).unwrap();
    assert_eq!(
        [0, 2].map(|context| link(context).err()),
        [Error::InUse, Error::OutOfRange].map(Some)
    );

    // This leaves room for a link's receive context, but not for its transmit context.
    let transmit = port.budget().open_transmit().unwrap();
    assert_eq!((link(1).err(), port.budget().counts()), (Some(Error::Exhausted), (2, 1)));
    port.budget().close_transmit(transmit);
    let second = link(1).unwrap();
    assert_eq!(port.budget().counts(), (2, 2));
    drop((first, second));
    assert_eq!(port.budget().counts(), (0, 0));
    assert!(link(0).is_ok());
}

#[test]
fn each_context_of_a_scalable_endpoint_has_its_own_messages_and_keys() {
    let mut cluster = Cluster::new(2);
    let server = cluster.port(0);
    let client = cluster.port(1);
    let geometry = server.budget().geometry();
    let first = server.budget().address();
    let contexts: Vec<_> = (0..).map_while(|index| geometry.rx_addr(first, index).ok()).collect();
    assert_eq!(contexts.len(), 8);
    (0..8).for_each(|index| cluster.join(&server, index, &[client.budget().address()]));
    cluster.join(&client, 0, &contexts);

    let (client, servers) = cluster.parties.split_last_mut().unwrap();
    let mut keys = Vec::new();
    for (index, server) in servers.iter_mut().enumerate() {
        assert_eq!(server.domain.link().address(), contexts[index]);
        let to = client.endpoints[index];
        let memory = buffer(&server.domain, &[0xFF]);
        keys.push(server.domain.register_at(Key::fixed(0), memory, Access::WRITE).unwrap());
        client.domain.put(to, keys[index].at(0), &[index as u8], 0).unwrap();
        client.domain.send(to, index as u16, b"ping").unwrap();
        server.domain.send(server.endpoints[0], index as u16, b"pong").unwrap();
    }
    cluster.settle();
    let (client, servers) = cluster.parties.split_last_mut().unwrap();
    client.inbox.sort();
    for (index, server) in servers.iter_mut().enumerate() {
        assert_eq!(server.inbox, [(0, index as u16, b"ping".into())]);
        assert_eq!(client.inbox[index], (index, index as u16, b"pong".into()));
        assert_eq!(*server.domain.deregister(keys[index]).unwrap(), [index as u8]);
    }
}

#[test]
fn a_live_domain_moves_a_lane_to_another_peer_and_leaves_the_rest_alone() {
    let mut cluster = Cluster::new(4);
    let ports = [0, 1, 2, 3].map(|node| cluster.port(node));
    let [hub, old, steady, new] = ports.each_ref().map(|port| port.budget().address());
    cluster.join(&ports[0], 0, &[old, steady]);
    ports[1..].iter().for_each(|port| cluster.join(port, 0, &[hub]));
    cluster.settle();

    let party = &mut cluster.parties[0];
    assert_eq!(party.domain.insert_address(new), Err(Error::Exhausted));
    assert_eq!(party.domain.remove_address(0), Err(Error::InUse));
    party.domain.destroy(party.endpoints[0], drop).unwrap();
    assert_eq!(party.domain.remove_address(0), Ok(old));
    assert_eq!(party.domain.insert_address(steady), Err(Error::InUse));
    assert_eq!(party.domain.insert_address(new), Ok(0));
    party.endpoints[0] = party.domain.create(0).unwrap();
    for (party, tag) in cluster.parties.iter_mut().zip(0..) {
        party.endpoints.iter().for_each(|&to| _ = party.domain.send(to, tag, b"").unwrap());
    }
    cluster.settle();

    cluster.parties[0].inbox.sort();
    assert_eq!(cluster.parties[0].inbox, [(0, 3, vec![]), (1, 2, vec![])]);
    assert_eq!([1, 2, 3].map(|node| cluster.parties[node].inbox.len()), [0, 1, 1]);
    assert_eq!(cluster.parties[2].ends, []);
    assert!(matches!(cluster.parties[1].ends[..], [Error::Reset(_)]));
}

#[test]
fn an_access_to_a_target_that_is_recovering_ends_the_epoch_and_does_not_blame_the_key() {
    let mut cluster = Cluster::mesh(2);
    let target = &mut cluster.parties[1].domain;
    let key = target.register(buffer(target, &[0]), Access::WRITE).unwrap();
    let reception = Fifo::reception(target.link().platform().budget().geometry().injection(), 0);
    cluster.device().board().bus().registers(1).set(reception.fault, Fault::OVERFLOW);

    let put = |cluster: &mut Cluster| {
        let Party { domain, endpoints, .. } = &mut cluster.parties[0];
        domain.put(endpoints[0], key.at(0), &[7], 0).unwrap();
        cluster.settle();
        cluster.parties[0].domain.completion().unwrap().result
    };
    // The target does not poll meanwhile, so only the device can report its state.
    let target = cluster.parties.pop().unwrap();
    let result = put(&mut cluster);
    assert!(matches!(result, Err(Error::Reset(reset)) if reset.cause == Cause::Peer), "{result:?}");

    cluster.parties.push(target);
    cluster.connect();
    cluster.settle();
    assert_eq!(put(&mut cluster), Ok(()));
    assert_eq!(*cluster.parties[1].domain.deregister(key).unwrap(), [7]);
}

#[test]
fn a_lane_to_oneself_carries_messages_accesses_and_barriers() {
    let mut cluster = Cluster::new(1);
    let port = cluster.port(0);
    cluster.join(&port, 0, &[port.budget().address()]);
    let party = &mut cluster.parties[0];
    let large = bytes(1, 100_000);
    let domain = &mut party.domain;
    let me = party.endpoints[0];
    let access = Access::READ | Access::WRITE | Access::ATOMIC;
    let key = domain.register(buffer(domain, &[0; 8]), access).unwrap();
    domain.send(me, 1, b"small").unwrap();
    domain.send_buffer(me, 2, buffer(domain, &large), 0).unwrap();
    domain.put(me, key.at(0), &40_u64.to_ne_bytes(), 1).unwrap();
    domain.atomic(me, key.at(0), Atomic::fetch_add(2_u64), 2).unwrap();
    domain.get(me, key.at(0), buffer(domain, &[0; 8]), 3).unwrap();
    cluster.until(|parties| parties[0].domain.barrier().is_ok());
    cluster.settle();

    let party = &mut cluster.parties[0];
    assert!(party.inbox == [(0, 1, b"small".into()), (0, 2, large)]);
    let mut done: Vec<_> = std::iter::from_fn(|| party.domain.completion()).collect();
    done.sort_by_key(|done| done.context);
    assert!(done.iter().map(|done| done.result).eq([Ok(()); 4]));
    assert_eq!((done[2].value, done[3].buffer.as_deref()), (40, Some(&42_u64.to_ne_bytes()[..])));
}
