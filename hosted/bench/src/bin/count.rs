//! Repeats one operation in one thread, for callgrind: `count OPERATION SIZE COUNT`.
//!
//! All else that it does is the same for any count, so the difference between two runs is the cost
//! of the operation and of its loop.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use lapwing::channel::{self, Layout, Side};
use lapwing::domain::{Config, Domain, Endpoint, Storage};
use lapwing::link::Shm;
use lapwing::ring::{Consume, Produce};
use lapwing_bench::{CAPACITY, bare_ring, cycle_scb, scb_pool};
use lapwing_hosted::{Channel, Futex, Mapping};

/// The highest count. So many of the longest messages fit a ring.
const MOST: usize = 20_000;
const MAX_SIZE: usize = 64;

type ShmDomain = Domain<'static, Shm<Mapping, Futex>>;

/// Two connected domains that have promised to poll, as in `lapwing perf`.
fn domains() -> Result<[(ShmDomain, Endpoint); 2]> {
    static STORAGE: [Storage; 2] = [Storage::new(), Storage::new()];
    const LAYOUT: Layout = Layout::new(CAPACITY as u32);
    let mapping = Mapping::memfd(LAYOUT.region_size())?;
    let start = |side: Side| -> Result<_> {
        let channel = Channel::new(mapping.clone(), channel::Config::new(side, LAYOUT).polling())?;
        let link = Shm::new([channel.into_inner()]);
        let mut domain = STORAGE[side as usize].take(link, Config::DEFAULT)?;
        let endpoint = domain.create(0)?;
        domain.pause(endpoint)?;
        Ok((domain, endpoint))
    };
    let mut sides = [start(Side::A)?, start(Side::B)?];
    while sides.iter_mut().any(|(domain, endpoint)| domain.status(*endpoint).is_err()) {
        for (domain, _) in &mut sides {
            domain.poll(Duration::ZERO, Domain::hold);
        }
    }
    Ok(sides)
}

/// `state` is hidden at each turn, so that no check can be moved out of the loop.
#[inline(never)]
fn repeat<S, T>(
    count: usize,
    state: &mut S,
    mut step: impl FnMut(&mut S) -> Result<T, lapwing::Error>,
) -> Result<()> {
    for _ in 0..count {
        step(black_box(state))?;
    }
    Ok(())
}

fn ring(operation: &str, bytes: &mut [u8], count: usize) -> Result<()> {
    let (mut producer, mut consumer) = bare_ring()?;
    let sends = if operation == "send" { count } else { MOST };
    repeat(sends, &mut producer, |producer| producer.send(0, bytes))?;
    match operation {
        "send" => Ok(()),
        "receive" => repeat(count, &mut consumer, |consumer| consumer.recv(bytes)),
        _ => bail!("a ring is counted at send or receive"),
    }
}

fn endpoint(operation: &str, bytes: &mut [u8], count: usize) -> Result<()> {
    let [(mut a, to_b), (mut b, to_a)] = domains()?;
    match operation {
        "send" => repeat(count, &mut a, |a| a.try_send(to_b, 0, &*bytes)),
        "receive" => {
            repeat(MOST, &mut a, |a| a.try_send(to_b, 0, &*bytes))?;
            repeat(count, &mut b, |b| b.recv(to_a, bytes))
        }
        // Each flush has one message to confirm, which the peer has just taken.
        "flush" => (0..MOST).try_for_each(|turn| {
            a.try_send(to_b, 0, &*bytes)?;
            b.recv(to_a, bytes)?;
            b.acknowledge(to_a);
            if turn < count {
                let mut flush = a.flush(to_b)?;
                a.flushed(&mut flush)?;
            }
            Ok(())
        }),
        _ => bail!("an endpoint is counted at send, receive or flush"),
    }
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [operation, size, count] = &args[..] else { bail!("expected OPERATION SIZE COUNT") };
    let size = size.parse()?;
    let count = count.parse()?;
    ensure!(size <= MAX_SIZE && count <= MOST, "the limits are {MAX_SIZE} bytes and {MOST} turns");
    lapwing_bench::limit_time();
    let mut bytes = [0; MAX_SIZE];
    match operation.split_once('-') {
        Some(("ring", operation)) => ring(operation, black_box(&mut bytes[..size]), count),
        Some(("endpoint", operation)) => endpoint(operation, black_box(&mut bytes[..size]), count),
        Some(("pool", "cycle")) => repeat(count, &mut scb_pool()?, |pool| cycle_scb(pool, &bytes)),
        _ => bail!("there is no operation called {operation}"),
    }
}
