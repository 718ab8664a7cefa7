//! Three domains make any calls on a NIC that runs late, freezes, resets and lies, and restart. The
//! model of the `domain` target must hold, and the device must not touch a buffer that has come
//! back.
#![no_main]

mod device;

use arbitrary::Arbitrary;
use lapwing::domain::Counter;
use lapwing_fuzz::Script;
use lapwing_fuzz::domain::{Buffers, Capacity, Cluster, Incident, Limits, Step, Storage};
use lapwing_fuzz::nic::{INJECTION, NODES, Rig};

use self::device::Device;

/// Each start needs storage of its own.
const BOOTS: usize = 7;

#[derive(Arbitrary, Debug)]
struct Input {
    /// Whether, and when, the device also runs within calls.
    pace: Option<u32>,
    script: Script<Step<Fault>>,
    limits: [Limits; NODES],
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Fault {
    /// The device stops within a step, or goes on.
    Freeze(bool),
    /// It serves the side, or passes it over, until the cluster next settles.
    Neglect,
    Reset,
    Lie(u32),
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let device = Device::new(input.pace.map_or(0, |pace| pace & pace >> 3));
    let rig = &device.rig;
    let step = || device.step();
    let storage = <[Storage; BOOTS]>::default();
    let counter = Counter::new();
    // A lane has 32 slots, and frees them in batches.
    let capacity = Some(Capacity::Frames(16));
    let mut cluster = Cluster::new(&[3, 4, 5, 0, 1, 2], &device.sleeps, &step, &counter, capacity);
    let boot = |side: usize, count: usize| {
        let link = rig.link(side, &device, lapwing_fuzz::dma_buffer(&rig.ports[side], Rig::MEMORY));
        storage[count].take(link, input.limits[side].config(1024)).unwrap()
    };
    let buffers = |side: usize| Buffers::new(rig.ports[side].clone());
    (0..NODES).for_each(|side| cluster.start(side, boot(side, side), buffers(side)));
    let mut boots = NODES..BOOTS;

    for step in &input.script.0 {
        let Some((side, incident)) = cluster.step(step) else { continue };
        // A link that is dropped on a frozen device leaks its memory.
        if let Incident::Settle | Incident::Restart { .. } | Incident::Fault(Fault::Reset) =
            incident
        {
            device.recover();
            cluster.freeze(false);
        }
        match incident {
            Incident::Settle => cluster.settle(),
            Incident::Probe => {
                let before = rig.get(side, INJECTION.doorbell);
                cluster.probe(side);
                assert_eq!(rig.get(side, INJECTION.doorbell), before, "asleep with work to post");
            }
            Incident::Wait { millis } => cluster.wait(millis),
            Incident::Fault(Fault::Freeze(is_frozen)) => {
                device.is_frozen.set(is_frozen);
                cluster.freeze(is_frozen);
            }
            Incident::Fault(Fault::Neglect) => device.neglected[side].update(|is| !is),
            Incident::Fault(Fault::Reset) => device.reset(),
            Incident::Fault(Fault::Lie(random)) => device.lie(side, random),
            Incident::Restart { crash, noticed } => {
                let Some(count) = boots.next() else { continue };
                cluster.stop(side, |old| {
                    // A device that does nothing meanwhile sends no goodbye.
                    if crash {
                        device.halted(|| drop(old))
                    } else {
                        drop(old)
                    }
                    device.gone.set(noticed.then_some(side));
                    noticed
                });
                device.gone.set(None);
                cluster.start(side, boot(side, count), buffers(side));
            }
        }
    }
    device.recover();
    cluster.freeze(false);
    cluster.finish();
});
