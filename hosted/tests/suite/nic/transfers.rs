//! Transfers between domains while the device goes wrong.

use std::collections::VecDeque;

use lapwing::bat::{Access, Atomic, Key};
use lapwing::domain::Task;
use lapwing::{Cause, Error};
use lapwing_hosted::fake::{Device, FakeNic, Faults};

use super::bytes;
use super::cluster::{Cluster, Party, buffer};

const NODES: usize = 3;
const TASKS: usize = 40;
const IN_FLIGHT: usize = 6;
/// The regions of each node: a word to add to, bytes to get, and room for each task's put.
const SUM: Key = Key::fixed(0);
const SOURCE: Key = Key::fixed(1);
const SINK: Key = Key::fixed(2);
const ROOM: usize = 40_000;

fn payload(task: usize) -> Vec<u8> {
    bytes(task, [1, 512, 513, 3000, 17_000, ROOM, 64][task % 7])
}

/// Each node does every task on the next node, and repeats those that fail.
struct Workload {
    cluster: Cluster,
    waiting: [VecDeque<usize>; NODES],
    done: [usize; NODES],
    /// The additions of each node that failed, and so may or may not have been applied.
    maybe_applied: [u64; NODES],
}

impl Workload {
    fn new() -> Self {
        let mut cluster = Cluster::mesh(NODES as u16);
        for Party { domain, .. } in &mut cluster.parties {
            for (index, (bytes, access)) in (0..).zip([
                (vec![0; 8], Access::ATOMIC),
                (bytes(0, ROOM + TASKS), Access::READ),
                (vec![0; TASKS * ROOM], Access::WRITE),
            ]) {
                domain.register_at(Key::fixed(index), buffer(domain, &bytes), access).unwrap();
            }
        }
        let waiting = [(); NODES].map(|()| (0..TASKS).collect());
        Self { cluster, waiting, done: [0; NODES], maybe_applied: [0; NODES] }
    }

    /// Runs until each node has done that many tasks, and checks each as it completes.
    fn run(&mut self, tasks: usize) {
        self.cluster.until(|parties| {
            for node in 0..NODES {
                let [party, peer] = parties.get_disjoint_mut([node, (node + 1) % NODES]).unwrap();
                let waiting = &mut self.waiting[node];
                while let Some(completion) = party.domain.completion() {
                    let task = completion.context as usize;
                    if completion.result.is_ok() {
                        check(task, completion.buffer.as_deref(), peer);
                        self.done[node] += 1;
                    } else {
                        self.maybe_applied[node] += u64::from(completion.task == Task::Atomic);
                        waiting.push_back(task);
                    }
                }
                while TASKS - self.done[node] - waiting.len() < IN_FLIGHT
                    && waiting.front().is_some_and(|&task| begin(task, party).is_ok())
                {
                    waiting.pop_front();
                }
            }
            self.done.iter().all(|&done| done >= tasks)
        });
    }

    /// Runs to the end, checks the totals, and returns what has ended the epochs of each node.
    fn finish(mut self) -> Vec<Vec<Error>> {
        self.run(TASKS);
        for (node, party) in self.cluster.parties.iter_mut().enumerate() {
            let mut sum = [0; 8];
            let least = TASKS as u64 / 4;
            party.domain.read_region(SUM, 0, &mut sum).unwrap();
            let most = least + self.maybe_applied[(node + NODES - 1) % NODES];
            assert!((least..=most).contains(&u64::from_ne_bytes(sum)));
            assert!(party.inbox.iter().all(|(_, tag, bytes)| *bytes == payload((*tag).into())));
            if party.ends.is_empty() {
                assert!(
                    party.inbox.iter().map(|message| message.1).eq((0..TASKS as u16).step_by(4))
                );
            }
        }
        self.cluster.parties.into_iter().map(|party| party.ends).collect()
    }
}

fn begin(task: usize, Party { domain, endpoints, .. }: &mut Party) -> Result<(), Error> {
    let to = endpoints[0];
    let context = task as u64;
    let bytes = buffer(domain, &payload(task));
    let begun = match task % 4 {
        0 => domain.send_buffer(to, task as u16, bytes, context),
        1 => domain.put_buffer(to, SINK.at(context * ROOM as u64), bytes, context),
        2 => domain.get(to, SOURCE.at(context), bytes, context),
        _ => return domain.atomic(to, SUM.at(0), Atomic::add(1_u64), context),
    };
    begun.map_err(Into::into)
}

/// Checks that a task which has succeeded has had its effect.
fn check(task: usize, buffer: Option<&[u8]>, peer: &mut Party) {
    let payload = payload(task);
    let mut landed = vec![0; payload.len()];
    let is_done = match task % 4 {
        0 => peer.inbox.iter().any(|message| usize::from(message.1) == task),
        1 => peer.domain.read_region(SINK, task * ROOM, &mut landed).is_ok() && landed == payload,
        2 => buffer == Some(&bytes(0, task + payload.len())[task..]),
        _ => return,
    };
    assert!(is_done, "task {task} has not had its effect");
}

fn ends_under(faults: Faults) -> Vec<Error> {
    let mut workload = Workload::new();
    workload.cluster.device().set_faults(faults);
    workload.finish().concat()
}

fn cause(error: &Error) -> Option<Cause> {
    if let Error::Reset(reset) = error { Some(reset.cause) } else { None }
}

/// Checks that the device has been blamed, and no peer for more than ending its epoch.
#[track_caller]
fn blames_the_device(ends: &[Error]) {
    assert!(ends.iter().any(|end| cause(end) == Some(Cause::Device)), "{ends:?}");
    assert!(
        ends.iter().all(|end| matches!(cause(end), Some(Cause::Device | Cause::Peer))),
        "{ends:?}"
    );
}

#[test]
fn freezes_and_delays_lose_nothing() {
    for seed in 0..8 {
        assert_eq!(ends_under(Faults::seeded(seed).with_freezes(0.2, 30).with_delays(0.4)), []);
    }
}

#[test]
fn transfers_recover_from_resets() {
    for seed in 0..8 {
        blames_the_device(&ends_under(Faults::seeded(seed).with_delays(0.2).with_resets(0.1)));
    }
}

#[test]
fn transfers_recover_from_lies() {
    for seed in 0..8 {
        blames_the_device(&ends_under(Faults::seeded(seed).with_delays(0.2).with_lies(0.1)));
    }
}

#[test]
fn transfers_go_on_when_the_device_is_replaced_at_once() {
    let mut workload = Workload::new();
    workload.run(TASKS / 4);
    let board = workload.cluster.device.take().unwrap().board().clone();
    workload.cluster.device = Some(Device::new(&board, FakeNic::new()).unwrap());
    workload.finish().iter().for_each(|ends| blames_the_device(ends));
}

#[test]
fn transfers_end_with_the_device_and_go_on_with_the_next() {
    let mut workload = Workload::new();
    workload.run(TASKS / 4);
    let cluster = &mut workload.cluster;
    let board = cluster.device.take().unwrap().board().clone();
    cluster.settle();
    for party in &mut cluster.parties {
        assert!(party.endpoints.iter().all(|&endpoint| party.domain.status(endpoint).is_err()));
    }
    cluster.device = Some(Device::new(&board, FakeNic::new()).unwrap());
    assert!(workload.finish().iter().all(|ends| !ends.is_empty()));
}

#[test]
fn idle_peers_are_unreachable_for_as_long_as_there_is_no_device() {
    let mut cluster = Cluster::mesh(2);
    let board = cluster.device.take().unwrap().board().clone();
    cluster.settle();
    for Party { domain, endpoints, ends, .. } in &mut cluster.parties {
        assert_eq!(*ends, [Error::Unreachable]);
        assert_eq!(domain.send(endpoints[0], 0, b""), Err(Error::Unreachable));
    }
    cluster.device = Some(Device::new(&board, FakeNic::new()).unwrap());
    cluster.connect();
}
