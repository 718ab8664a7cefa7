//! A bare channel sends a domain any requests and replies. That must not panic, let a write through
//! without the right, or lose a buffer, and it must work again once both have reset.
#![no_main]

use arbitrary::Arbitrary;
use lapwing::bat::Key;
use lapwing::channel::{Channel, Config, Layout, Side};
use lapwing::link::Shm;
use lapwing::port::NoDoorbell;
use lapwing::ring::{Consume, Produce};
use lapwing_fuzz::domain::{AccessSpec, Buffers, Call, Limits, Storage, Victim};
use lapwing_fuzz::{Ram, Script, noise};

#[derive(Arbitrary, Debug)]
struct Input {
    script: Script<Step>,
    limits: Limits,
}

#[derive(Arbitrary, Debug)]
enum Step {
    Call(Call),
    /// A frame, which is sent once or, for a few values, many times.
    Send(Frame, u8),
    Poll,
    /// The peer takes what it has been sent, and the two poll.
    Drain,
}

/// See `docs/formats.md`. Each number is a length, unless it is named.
#[derive(Arbitrary, Debug)]
enum Frame {
    Put(AccessSpec, u8),
    PutMore(u8),
    Get(AccessSpec),
    Atomic { spec: AccessSpec, code: u8, size: u8 },
    Data(u8),
    Done { outcome: u8 },
    Any { kind: u8, tag: u16, len: u8 },
}

impl Frame {
    /// Its kind, tag and bytes.
    fn encode(&self, keys: &[Key]) -> (u8, u16, Vec<u8>) {
        let place = |spec: AccessSpec| {
            let remote = spec.remote(keys);
            [remote.key.to_bits(), remote.address].map(u64::to_le_bytes).concat()
        };
        let range = |spec: AccessSpec, len: u32| {
            let len = if spec.size < 250 { len } else { u32::MAX };
            [&place(spec)[..], &len.to_le_bytes()].concat()
        };
        let bytes = |len: u8| noise(1, (len % 64).into()).to_vec();
        match *self {
            Self::Put(spec, len) => {
                let total = spec.size / 4;
                (5, 0, [range(spec, total.into()), bytes(len.min(total + len % 2))].concat())
            }
            Self::PutMore(len) => (6, 0, bytes(len)),
            Self::Get(spec) => (7, 0, range(spec, u32::from(spec.size) * 2)),
            Self::Atomic { spec, code, size } => {
                let size = [4, 8, 4, 8, size][usize::from(size % 5)];
                (8, u16::from_le_bytes([code % 5, size]), [place(spec), bytes(16)].concat())
            }
            Self::Data(len) => (9, 0, bytes(len)),
            Self::Done { outcome } => (10, (outcome % 6).into(), bytes(8)),
            Self::Any { kind, tag, len } => (kind % 12, tag, bytes(len)),
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let layout = Layout::new(512);
    let rams = [0, 1].map(|_| Ram::new(layout.region_size(), 0));
    let open = |lane: usize, side| {
        Channel::new(rams[lane].window(), NoDoorbell, Config::new(side, layout)).unwrap()
    };
    let (storage, link) = (Storage::new(), Shm::new([0, 1].map(|lane| open(lane, Side::A))));
    let domain = storage.take(link, input.limits.config(192)).unwrap();
    let (mut victim, mut peer) = (Victim::new(domain, Buffers::default()), open(0, Side::B));

    for step in input.script.0 {
        match step {
            Step::Call(call) => victim.call(0, call, &[]),
            Step::Send(frame, times) => {
                let (kind, tag, bytes) = frame.encode(&victim.keys());
                for _ in 0..times.saturating_sub(240).max(1) {
                    _ = peer.send(u32::from(kind) << 16 | u32::from(tag), &bytes);
                }
            }
            Step::Poll => _ = victim.poll(1),
            Step::Drain => {
                for _ in 0..3 {
                    while peer.recv_frame().is_ok() {}
                    victim.poll(0);
                }
            }
        }
    }

    victim.cancel();
    assert!(victim.reclaim(), "a buffer did not come back");
    peer.reset();
    let mut attempt = || (peer.send(2, &[]), victim.poll(0)[0]).1;
    assert!((0..10).any(|_| attempt() == Some(2)), "no recovery");
});
