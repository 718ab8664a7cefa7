//! What the machine can do with no transport at all.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use anyhow::Result;
use lapwing::channel::Side;
use lapwing_bench::{Job, Sample, Traffic, check, pair};

/// The time of a hop depends on the line's address, so many are used.
const LINES: usize = 64;
/// A page and a line, in words: no two pairs share a page or a cache set.
const STRIDE: usize = (4096 + 64) / 8;

/// Bounces a counter over one cache line in each direction. A pause would add to the limit.
pub(crate) fn line(job: Job) -> Result<Sample> {
    let words: Vec<_> = (0..LINES * STRIDE).map(|_| AtomicU64::new(0)).collect();
    let job = Job { count: job.count.next_multiple_of(LINES as u64), ..job };
    pair::threads([(); 2], |seat, ()| {
        let mut trip = 0;
        seat.time(job, |count| {
            for page in words.chunks(STRIDE) {
                let (ping, pong) = (&page[0], &page[STRIDE / 2]);
                for _ in 0..count.div_ceil(LINES as u64) {
                    trip += 1;
                    if seat.side == Side::A {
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
pub(crate) fn memcpy(job: Job) -> Result<Sample> {
    pair::pin(Side::A)?;
    let (mut traffic, sink) = Traffic::new(job.size)?;
    job.time(|count| {
        (0..count).try_for_each(|_| {
            let message = traffic.message();
            sink.copy_from_slice(message);
            check(black_box(sink), message)
        })
    })
}
