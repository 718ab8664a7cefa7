//! Two domains make any calls in any order, on either kind of link, and restart. What arrives, what
//! is confirmed and what regions hold must match a model, and the two must sleep exactly when
//! nothing is left to do.
#![no_main]

mod device;

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Wake, Waker};

use arbitrary::Arbitrary;
use lapwing::channel::{self, Channel, Side};
use lapwing::domain::Counter;
use lapwing::link::datagram::Lane;
use lapwing::link::{Datagram, Link, Shm};
use lapwing::port::Doorbell;
use lapwing_fuzz::domain::{Buffers, Capacity, Cluster, Incident, Limits, Sleep, Step, Storage};
use lapwing_fuzz::{Ram, Script, Sizes};

use self::device::{Device, Fault};

/// Each start needs storage of its own.
const BOOTS: usize = 8;

#[derive(Arbitrary, Debug)]
struct Input {
    /// The rings of a shared-memory link, or `None` for a datagram link.
    rings: Option<Sizes>,
    limits: [Limits; 2],
    script: Script<Step<Fault>>,
}

#[derive(Clone, Copy)]
struct Bell<'a> {
    peer: &'a Arc<Sleep>,
    gone: &'a Cell<bool>,
}

impl Doorbell for Bell<'_> {
    fn ring(&self) {
        self.peer.wake_by_ref();
    }

    fn peer_is_gone(&self) -> Option<bool> {
        Some(self.gone.get())
    }
}

fn run<L: Link>(
    input: &Input,
    sleeps: &[Arc<Sleep>; 2],
    (rams, device, gone): (&[Ram], &Device, &Cell<bool>),
    link: impl Fn(usize, u32) -> L,
) {
    let (storage, counter) = (<[Storage; BOOTS]>::default(), Counter::new());
    let boot = |side: usize, count: usize| {
        storage[count].take(link(side, count as u32 + 1), input.limits[side].config(192)).unwrap()
    };
    let capacity = input.rings.map(|sizes| Capacity::RingBytes(sizes.ring().size() as usize));
    let mut pair = Cluster::new(&[2, 3, 0, 1], sleeps, &|| false, &counter, capacity);
    (0..2).for_each(|side| pair.start(side, boot(side, side), Buffers::default()));
    let mut boots = 2..BOOTS;

    for step in &input.script.0 {
        let Some((side, incident)) = pair.step(step) else { continue };
        match incident {
            Incident::Settle => pair.settle(),
            Incident::Probe => pair.probe(side),
            Incident::Wait { millis } => pair.wait(millis),
            Incident::Fault(fault) => device.inject(side, fault),
            Incident::Restart { crash, noticed } => {
                let Some(count) = boots.next() else { continue };
                pair.stop(side, |old| {
                    if crash {
                        // Undoing what the drop wrote and rang is a crash that leaks nothing.
                        let saved: Vec<_> = rams.iter().map(Ram::save).collect();
                        sleeps[1 - side].undisturbed(|| device.undoing(|| drop(old)));
                        rams.iter().zip(saved).for_each(|(ram, words)| ram.restore(&words));
                    }
                    gone.set(noticed);
                    noticed
                });
                gone.set(false);
                pair.start(side, boot(side, count), Buffers::default());
            }
        }
    }
    pair.finish();
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let (sleeps, device) = (<[Arc<Sleep>; 2]>::default(), Device::default());
    let gone = Cell::new(false);
    if let Some(layout) = input.rings.map(Sizes::channel) {
        let rams = [0, 1].map(|_| Ram::new(layout.region_size(), 0));
        run(&input, &sleeps, (&rams, &device, &gone), |side, _| {
            let config = channel::Config::new([Side::A, Side::B][side], layout);
            let doorbell = Bell { peer: &sleeps[1 - side], gone: &gone };
            Shm::new(
                rams.each_ref().map(|ram| Channel::new(ram.window(), doorbell, config).unwrap()),
            )
        });
    } else {
        run(&input, &sleeps, (&[], &device, &gone), |side, incarnation| {
            let handle = device.open(side, Waker::from(sleeps[side].clone()));
            Datagram::new(handle, [0, 1].map(Lane::new), incarnation).unwrap()
        });
    }
});
