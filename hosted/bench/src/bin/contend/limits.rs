//! What the machine can do with no transport at all.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::Result;
use lapwing::channel::Side;
use lapwing_bench::{Sample, Traffic, Trial, check, pair};

/// How many lines are timed. The time of a hop depends on the line's address.
const LINES: usize = 64;
/// A page and a line, in words: no two pairs share a page or a cache set.
const STRIDE: usize = (4096 + 64) / 8;

/// Bounces a counter over one cache line in each direction. A pause would add to the limit.
pub(crate) fn line(trial: Trial) -> Result<Sample> {
    let words: Vec<_> = (0..LINES * STRIDE).map(|_| AtomicU64::new(0)).collect();
    let trial = Trial { count: trial.count.next_multiple_of(LINES as u64), ..trial };
    pair::threads([(); 2], |worker, ()| {
        let mut trip = 0;
        worker.time(trial, |count| {
            for page in words.chunks(STRIDE) {
                let ping = &page[0];
                let pong = &page[STRIDE / 2];
                for _ in 0..count.div_ceil(LINES as u64) {
                    trip += 1;
                    if worker.side == Side::A {
                        ping.store(trip, Release);
                        while pong.load(Acquire) != trip {}
                    } else {
                        while ping.load(Acquire) != trip {}
                        pong.store(trip, Release);
                    }
                }
            }
            Ok(())
        })
    })
}

/// Copies each message once, on one core.
pub(crate) fn memcpy(trial: Trial) -> Result<Sample> {
    pair::pin(Side::A)?;
    let (mut traffic, sink) = Traffic::new(trial.size)?;
    trial.time(|count| {
        (0..count).try_for_each(|_| {
            let message = traffic.message();
            sink.copy_from_slice(message);
            check(black_box(sink), message)
        })
    })
}
