//! Fragments, puts, gets and a restart, between two domains with caches.

use std::rc::Rc;
use std::time::Duration;

use lapwing::bat::Access;
use lapwing::channel::{self, Channel, Layout, Side};
use lapwing::domain::{Completion, Config, Domain, Storage};
use lapwing::link::Shm;
use lapwing::port::NoDoorbell;

use super::rig::{CALLS, LINE, Outcome, Port, Run, Scenario, ensure, noise};

const LAYOUT: Layout = Layout::new(512).with_line(LINE as u32);
const DOMAINS: Scenario = Scenario(serve_and_restart, LAYOUT.region_size());
const LONGEST: usize = 1000;

type Node<'a> = Domain<'a, Shm<Port>, Vec<u8>>;

fn open(storage: &Storage<Vec<u8>>, port: Port, side: Side) -> Node<'_> {
    let channel = Channel::new(port, NoDoorbell, channel::Config::new(side, LAYOUT)).unwrap();
    storage.take(Shm::new([channel]), Config::DEFAULT).unwrap()
}

fn refused<B>(lapwing::Returned { error, .. }: lapwing::Returned<B>) -> String {
    error.to_string()
}

/// Polls both in any order, until `goal` finds something in them.
fn poll_until<'a, T>(
    run: &Run,
    nodes: &mut [Node<'a>; 2],
    mut goal: impl FnMut(&mut [Node<'a>; 2]) -> Option<T>,
) -> Result<T, String> {
    let found = (0..500).find_map(|_| {
        nodes[run.below(2)].poll(Duration::ZERO, Domain::hold);
        goal(nodes)
    });
    found.ok_or_else(|| "stalled".into())
}

/// Waits for the next task of one node to succeed, and returns its buffer.
fn complete(run: &Run, nodes: &mut [Node<'_>; 2], node: usize) -> Result<Vec<u8>, String> {
    let Completion { result, buffer, len, .. } =
        poll_until(run, nodes, |nodes| nodes[node].completion())?;
    result.map_err(|error| error.to_string())?;
    Ok(buffer.into_iter().flatten().take(len).collect())
}

fn serve_and_restart(run: &Rc<Run>) -> Outcome {
    let [first, second] = run.start([Some(32), Some(LINE)]);
    let core = second.core.clone();
    let storage: [Storage<_>; 3] = Default::default();
    let mut nodes = [open(&storage[0], first, Side::A), open(&storage[1], second, Side::B)];
    let mut ends = nodes.each_mut().map(|node| node.create(0).unwrap());

    for has_restarted in [false, true] {
        if has_restarted {
            core.crash_after(0);
            let [survivor, crashed] = nodes;
            drop(crashed);
            nodes = [survivor, open(&storage[2], core.boot(), Side::B)];
            ends[1] = nodes[1].create(0).unwrap();
        }
        poll_until(run, &mut nodes, |nodes| {
            (0..2).all(|node| nodes[node].status(ends[node]).is_ok()).then_some(())
        })?;
        let key = nodes[1].register(vec![0; LONGEST], Access::READ | Access::WRITE);
        let place = key.map_err(refused)?.at(0);
        for _ in 0..3 {
            let bytes = noise(run.below(1000) as u32, run.below(LONGEST));
            let from = run.below(2);
            let to = 1 - from;
            nodes[to].lend(ends[to], vec![0; LONGEST], 0).map_err(refused)?;
            nodes[from].send_buffer(ends[from], 0, bytes.clone(), 0).map_err(refused)?;
            ensure(complete(run, &mut nodes, to)? == bytes, || "a message is damaged".into())?;
            complete(run, &mut nodes, from)?;

            nodes[0].put_buffer(ends[0], place, bytes.clone(), 0).map_err(refused)?;
            complete(run, &mut nodes, 0)?;
            nodes[0].get(ends[0], place, vec![0; bytes.len()], 0).map_err(refused)?;
            ensure(complete(run, &mut nodes, 0)? == bytes, || "a put or get is damaged".into())?;
        }
    }
    Ok(())
}

#[test]
fn messages_puts_and_gets_arrive_before_and_after_a_restart() {
    DOMAINS.passes(40);
}

#[test]
fn a_domain_relies_on_every_call_of_maintenance() {
    assert_eq!(DOMAINS.relies_on(40), CALLS);
}
