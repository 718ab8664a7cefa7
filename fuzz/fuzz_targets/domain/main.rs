//! Two domains make any calls in any order, on either kind of link, and restart. What arrives and
//! what is confirmed must match a model, and they must sleep exactly when nothing is left to do.
#![no_main]

mod device;
mod model;
mod node;
mod pair;

use std::cell::Cell;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use arbitrary::Arbitrary;
use lapwing::channel::{self, Channel, Side};
use lapwing::domain::{Config, Storage};
use lapwing::link::{Datagram, Link, Peer, Shm};
use lapwing::port::Doorbell;
use lapwing::scb;
use lapwing_fuzz::{Ram, Sizes};

use self::device::{Device, Fault};
use self::model::Model;
use self::node::{Call, Node};
use self::pair::{Pair, Sleep};

const POOL: scb::Config =
    scb::Config::new(10).with_immediate(16).with_buffers(5, 192).with_page(64);
/// Each start needs storage of its own.
const BOOTS: usize = 8;
const STEPS: usize = 200;

#[derive(Arbitrary, Debug)]
struct Input {
    /// The rings of a shared-memory link, or `None` for a datagram link.
    rings: Option<Sizes>,
    limits: [Limits; 2],
    steps: Vec<(bool, Step)>,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
struct Limits {
    quota: u8,
    buffers: u8,
    liveness: bool,
}

impl Limits {
    fn config(self) -> Config {
        let config = Config::new(POOL.with_buffers(1 + usize::from(self.buffers % 5), 192))
            .with_quota(NonZeroU16::MIN.saturating_add((self.quota % 4).into()));
        if self.liveness { config.with_liveness(Duration::from_millis(300)) } else { config }
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
enum Step {
    Call {
        lane: bool,
        call: Call,
    },
    Poll(u8),
    Turn(u8),
    Settle,
    Wait {
        millis: u8,
    },
    Fault(Fault),
    /// With `noticed`, the survivor polls while the platform says that its peer is gone.
    Restart {
        crash: bool,
        noticed: bool,
    },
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
    let storage: [Storage<Vec<u8>, 2, { POOL.scbs() }, { POOL.arena_size() }>; BOOTS] =
        Default::default();
    let boot = |side: usize, count: usize| {
        let link = link(side, count as u32 + 1);
        Node::new(storage[count].take(link, input.limits[side].config()).unwrap(), side)
    };
    let nodes = vec![boot(0, 0), boot(1, 1)];
    let mut pair = Pair { nodes, sleeps, model: Model::new(), now: Duration::ZERO };
    let mut boots = 2..BOOTS;

    for &(side, step) in input.steps.iter().take(STEPS) {
        let side = usize::from(side);
        match step {
            Step::Call { lane, call } => {
                pair.nodes[side].call(&mut pair.model, lane.into(), call);
                pair.wake(side);
            }
            Step::Poll(choices) => {
                pair.nodes[side].poll(&mut pair.model, pair.now, choices);
                pair.wake(side);
            }
            Step::Turn(choices) => pair.turn(side, choices),
            Step::Settle => pair.settle(),
            Step::Wait { millis } => pair.now += Duration::from_millis(millis.into()),
            Step::Fault(fault) => device.inject(side, fault),
            Step::Restart { crash, noticed } => {
                let Some(count) = boots.next() else { continue };
                let old = pair.nodes.remove(side);
                if crash {
                    // Undoing what the drop wrote and rang is a crash that leaks nothing.
                    let saved: Vec<_> = rams.iter().map(Ram::save).collect();
                    sleeps[1 - side].undisturbed(|| device.undoing(|| drop(old)));
                    rams.iter().zip(saved).for_each(|(ram, words)| ram.restore(&words));
                } else {
                    drop(old);
                }
                if noticed {
                    gone.set(true);
                    pair.now += Duration::from_millis(100);
                    pair.nodes[0].poll(&mut pair.model, pair.now, 0);
                    pair.wake(1 - side);
                    gone.set(false);
                }
                for end in [2 * side, 2 * side + 1] {
                    pair.model.forget_tasks(end);
                    pair.model.leave(end);
                }
                pair.nodes.insert(side, boot(side, count));
                pair.wake(side);
            }
        }
    }
    pair.settle();
    for (side, lane) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        pair.nodes[side].call(&mut pair.model, lane, Call::Resume);
        pair.wake(side);
    }
    pair.settle();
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
            Datagram::new(handle, [0, 1].map(Peer::new), incarnation).unwrap()
        });
    }
});
