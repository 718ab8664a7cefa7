//! `lapwing perf`. The method is in `docs/performance.md`.

mod access;
mod bare;
mod end;
mod job;
mod line;
mod process;
mod report;
mod setup;
mod traffic;
mod udp;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use lapwing::channel::Side;

pub(crate) use process::ChildArgs;
pub(crate) use setup::serve;

use self::end::End;
use self::job::{Job, Kind, Rig};
use self::process::Placement;
use self::report::{Measurement, Report};
use crate::link::LAYOUT;
use crate::number;

const MAX_SIZE: usize = 1 << 30;
/// A node has at most 1 GiB of DMA memory, and its link needs some.
const MAX_DMA_SIZE: usize = 1000 << 20;
/// A ring must hold a piece of a long message, and the region has room for the command's own.
const MIN_RING: u32 = 64 << 10;
const MAX_RING: u32 = LAYOUT.ring(Side::A).size();
/// How long a measurement takes when no count is given.
const SAMPLE: Duration = Duration::from_millis(150);
/// The most round trips that are timed one by one, for the percentiles.
const MAX_TIMED: u64 = 100_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The kind of link
    #[arg(long, value_enum, ignore_case = true, default_value = "shm")]
    link: Link,
    /// The interface to measure [default: ring; endpoint for nic, udp, put and get]
    #[arg(long, value_enum, ignore_case = true)]
    layer: Option<Layer>,
    /// One test only [default: all that the layer has]
    #[arg(long, value_enum, ignore_case = true)]
    test: Option<Test>,
    /// One size only, up to 1GiB [default: several]
    #[arg(long, value_name = "BYTES", value_parser = number::size::<usize>)]
    size: Option<usize>,
    /// Messages, round trips or operations in each measurement [default: as many as take 0.15 s]
    #[arg(long, value_name = "N", value_parser = number::count)]
    count: Option<u64>,
    /// The size of each ring on shm: a power of two from 64KiB to 2MiB [default: 2MiB]
    #[arg(long, value_name = "BYTES", value_parser = number::size::<u32>)]
    ring: Option<u32>,
    /// Put to and get from a region that both processes map, on shm
    #[arg(long)]
    mapped: bool,
    /// Print one JSON object for each measurement
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Link {
    /// Shared memory
    Shm,
    /// The fake NIC, in a third process
    Nic,
    /// UDP on the loopback interface, with latency beside that of bare sockets
    Udp,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Layer {
    /// A channel's rings
    Ring,
    /// A domain's endpoint
    Endpoint,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Test {
    /// One message each way in turn
    Latency,
    /// Messages one way, as fast as they go
    Stream,
    /// Writes to the peer's memory, beside memcpy
    Put,
    /// Reads of the peer's memory, beside memcpy
    Get,
}

impl Test {
    fn sizes(self) -> &'static [usize] {
        match self {
            Self::Latency => &[8, 64, 1 << 10, 4 << 10],
            Self::Stream => &[8, 64, 4 << 10, 64 << 10, 1 << 20],
            Self::Put | Self::Get => &[8, 4 << 10, 64 << 10, 1 << 20],
        }
    }

    fn is_access(self) -> bool {
        matches!(self, Self::Put | Self::Get)
    }
}

/// What the arguments come to.
struct Plan {
    link: Link,
    layer: Layer,
    /// Each test, with each of its sizes.
    cases: Vec<(Test, usize)>,
    count: Option<u64>,
    ring: u32,
    mapped: bool,
    placement: Placement,
    json: bool,
}

impl Plan {
    fn new(&Args { link, layer, test, size, count, ring, mapped, json }: &Args) -> Result<Self> {
        let is_access = test.map_or(mapped, Test::is_access);
        ensure!(!mapped || (link == Link::Shm && is_access), "--mapped is for put and get on shm");
        let usual = if link != Link::Shm || is_access { Layer::Endpoint } else { Layer::Ring };
        let layer = layer.unwrap_or(usual);
        if layer == Layer::Ring {
            ensure!(
                link == Link::Shm,
                "{} has no ring layer; use --layer endpoint",
                report::name(&link)
            );
            ensure!(!is_access, "a ring has no put or get; use --layer endpoint");
        }
        ensure!(ring.is_none() || link == Link::Shm, "--ring is for shm");
        let ring = ring.unwrap_or(MAX_RING);
        ensure!(
            ring.is_power_of_two() && (MIN_RING..=MAX_RING).contains(&ring),
            "--ring is a power of two from 64KiB to 2MiB"
        );
        let mut cases = Vec::new();
        for &each in Test::value_variants() {
            let is_usual = if each.is_access() { layer == Layer::Endpoint } else { !mapped };
            if test.map_or(is_usual, |only| only == each) {
                let sizes = size.as_ref().map_or(each.sizes(), std::slice::from_ref);
                cases.extend(sizes.iter().map(|&size| (each, size)));
            }
        }
        ensure!(size.is_none_or(|size| size <= MAX_SIZE), "--size is limited to 1GiB");
        let fits = |&(test, size): &(Test, usize)| !test.is_access() || size <= MAX_DMA_SIZE;
        ensure!(
            link != Link::Nic || cases.iter().all(fits),
            "--size is limited to 1000MiB for put and get on a NIC"
        );
        Ok(Self {
            link,
            layer,
            cases,
            count,
            ring,
            mapped,
            placement: Placement::choose(link)?,
            json,
        })
    }

    fn measure(&self, rig: &mut Rig<impl End>) -> Result<()> {
        let mut report = Report::start(self)?;
        for &(test, size) in &self.cases {
            report.add(&measure(rig, test, size, self.count)?)?;
        }
        Ok(())
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    setup::lead(&Plan::new(args)?)
}

fn measure(
    rig: &mut Rig<impl End>,
    test: Test,
    size: usize,
    count: Option<u64>,
) -> Result<Measurement> {
    let (kind, legs) = match test {
        Test::Latency => (Kind::Latency, 2.0),
        Test::Stream => (Kind::Stream, 1.0),
        Test::Put => (Kind::Put, 1.0),
        Test::Get => (Kind::Get, 1.0),
    };
    let job = |count| Job { kind, size, count };
    // The first touch of each page of the rings is no part of any test.
    rig.run(Job { kind: Kind::Latency, size: LAYOUT.region_size() / 2, count: 2 })?;
    let count = match count {
        Some(count) => rig.run(job(count / 8 + 1)).map(|_| count)?,
        None => calibrate(|count| rig.run(job(count)))?,
    };
    let each = |time: Duration| time.as_secs_f64() * 1e9 / count as f64;
    let ns_per_op = each(rig.run(job(count))?) / legs;
    let bare_ns = if test == Test::Latency { rig.bare_limit(job(count))? } else { None };
    let bare_ns = bare_ns.map(|time| each(time) / legs);
    let (line_ns, memcpy_ns) = if test.is_access() {
        (None, Some(each(access::memcpy(job(count))?)))
    } else {
        (rig.line_limit()?, None)
    };
    let percentiles =
        (test == Test::Latency).then(|| rig.percentiles(job(count.min(MAX_TIMED)))).transpose()?;
    Ok(Measurement { test, size, count, ns_per_op, line_ns, bare_ns, memcpy_ns, percentiles })
}

/// Warms up, and returns the count that takes about [`SAMPLE`].
fn calibrate(mut run: impl FnMut(u64) -> Result<Duration>) -> Result<u64> {
    let mut count = 1;
    loop {
        let time = run(count)?;
        if time >= SAMPLE / 8 {
            return Ok((count as f64 * SAMPLE.div_duration_f64(time)).ceil() as u64);
        }
        count *= 2;
    }
}
