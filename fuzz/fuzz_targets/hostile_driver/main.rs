//! Node 0 tampers with its link, and writes any registers, descriptors, counters and BAT entries.
//! The fake NIC must not panic or loop, and must keep the other two nodes safe and talking.
#![no_main]

mod forger;

use std::ops::Range;

use arbitrary::Arbitrary;
use lapwing::bat::Access;
use lapwing::link::nic::registers::Fault;
use lapwing_fuzz::Script;
use lapwing_fuzz::domain::{Call, Limits, Storage};
use lapwing_fuzz::nic::{INJECTION, Map, NODES, Rig, Surroundings, Tamper, Trio};

use self::forger::{Forger, Forgery};

const HONEST: [usize; 2] = [1, 2];
/// The start of a node's memory, which has its link and its first twenty or so buffers.
const WATCHED: usize = 256 << 10;

#[derive(Arbitrary, Debug)]
struct Input {
    script: Script<Step>,
    limits: Limits,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Call { node: u8, lane: bool, call: Call },
    Tamper(Tamper),
    Forge([Forgery; 2]),
    Round,
}

struct Calm;

impl Surroundings for Calm {
    fn access(&self, _: usize, _: usize, _: bool) -> u32 {
        0
    }
}

/// What the peers of `node` may change.
fn writable(trio: &Trio, map: Map, node: usize) -> impl Iterator<Item = Range<usize>> {
    let regions = trio.victims[node].regions.iter();
    let regions = regions.filter(|it| it.access.intersects(Access::WRITE | Access::ATOMIC));
    let regions = regions.map(move |region| {
        let start = region.place.addr().wrapping_sub(trio.bases[node].addr());
        start.min(WATCHED)..start.saturating_add(region.place.len()).min(WATCHED)
    });
    regions.chain([map.writes..map.injection, map.reception..map.counters])
}

/// Gives node 0 a turn of the device, and returns whether it had work.
fn attack(rig: &Rig, trio: &Trio, map: Map, saved: &mut [Vec<u8>; 2]) -> bool {
    // SAFETY: the board maps these bytes, and the slice is not held while anything writes.
    let memory = |node: usize| unsafe { std::slice::from_raw_parts(trio.bases[node], WATCHED) };
    HONEST.into_iter().zip(&mut *saved).for_each(|(node, saved)| memory(node).clone_into(saved));
    let has_worked = rig.step(0);
    for (node, saved) in HONEST.into_iter().zip(saved) {
        for range in writable(trio, map, node) {
            saved[range.clone()].copy_from_slice(&memory(node)[range]);
        }
        assert!(*saved == memory(node), "a write to another node's memory");
    }
    check_faults(rig);
    has_worked
}

fn serve_the_honest(rig: &Rig) {
    HONEST.into_iter().for_each(|node| _ = rig.step(node));
    check_faults(rig);
}

fn check_faults(rig: &Rig) {
    for node in HONEST {
        assert_eq!(rig.get(node, INJECTION.fault), Fault::empty());
        assert_eq!(rig.get(node, rig.reception().fault) - Fault::OVERFLOW, Fault::empty());
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let rig = Rig::fresh();
    let storage = <[Storage; NODES]>::default();
    let mut trio = Trio::new(&rig, &Calm, &storage, input.limits);
    let map = Map::read(&rig);
    let mut forger = Forger::new(&rig, map);
    let mut saved = Default::default();

    for step in input.script.0 {
        match step {
            Step::Call { node, lane, call } => {
                trio.call(usize::from(node) % NODES, lane.into(), call)
            }
            Step::Tamper(tamper) => tamper.apply(&rig, map),
            Step::Forge(forgeries) => forgeries.into_iter().for_each(|it| forger.forge(it, &trio)),
            Step::Round => {
                attack(&rig, &trio, map, &mut saved);
                serve_the_honest(&rig);
                trio.victims.iter_mut().for_each(|victim| _ = victim.poll(1));
            }
        }
    }

    assert!((0..200).any(|_| !attack(&rig, &trio, map, &mut saved)), "the device never finishes");
    trio.check_exchange(1, || serve_the_honest(&rig));
    HONEST.into_iter().for_each(|node| _ = trio.victims[node].reclaim());
    // A link that finds the device within a step would leak its memory.
    rig.reset();
});
