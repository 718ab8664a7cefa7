//! `lapwing perf`. The method is in `docs/performance.md`.

mod end;
mod job;
mod line;
mod report;
mod traffic;

use std::io;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use lapwing::channel::{Config, Side};
use lapwing::domain::{self, Endpoint, Storage};
use lapwing::link::Shm;
use lapwing_hosted::{Channel, Error, Mapping, MemoryKind, Node};
use rustix::thread::CpuSet;

use self::end::End;
use self::job::{Job, Kind, Rig};
use self::report::{Measurement, Report};
use crate::link::LAYOUT;
use crate::number;

const MAX_SIZE: usize = 1 << 30;
/// How long a measurement takes when no count is given.
const SAMPLE: Duration = Duration::from_millis(150);
/// The most round trips that are timed one by one, for the percentiles.
const MAX_TIMED: u64 = 100_000;
/// How long either process waits for the other to connect.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The kind of link
    #[arg(long, value_enum, ignore_case = true, default_value = "shm")]
    link: Link,
    /// The interface to measure
    #[arg(long, value_enum, ignore_case = true, default_value = "ring")]
    layer: Layer,
    /// One test only [default: all]
    #[arg(long, value_enum, ignore_case = true)]
    test: Option<Test>,
    /// One message size only, up to 1GiB [default: several]
    #[arg(long, value_name = "BYTES", value_parser = number::size::<usize>)]
    size: Option<usize>,
    /// Messages or round trips in each measurement [default: as many as take 0.15 s]
    #[arg(long, value_name = "N", value_parser = number::count)]
    count: Option<u64>,
    /// Print one JSON object for each measurement
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct PeerArgs {
    cpu: usize,
    layer: Layer,
}

#[derive(Clone, Copy, ValueEnum)]
enum Link {
    /// Shared memory
    Shm,
}

#[derive(Clone, Copy, ValueEnum)]
enum Layer {
    /// A channel's rings
    Ring,
    /// A domain's endpoint on that channel
    Endpoint,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Test {
    /// One message each way in turn
    Latency,
    /// Messages one way, as fast as they go
    Stream,
}

impl Test {
    fn sizes(self) -> &'static [usize] {
        match self {
            Self::Latency => &[8, 64, 1 << 10, 4 << 10],
            Self::Stream => &[8, 64, 4 << 10, 64 << 10, 1 << 20],
        }
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    ensure!(args.size.is_none_or(|size| size <= MAX_SIZE), "--size is limited to 1GiB");
    let allowed = rustix::thread::sched_getaffinity(None)?;
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let first = cpus.next().context("no CPU is available")?;
    let cpus = [first, cpus.next().unwrap_or(first)];

    let mapping = Mapping::memfd(LAYOUT.region_size() + line::AREA)?;
    let mut peer = Command::new(std::env::current_exe()?)
        .args(["perf-peer", &cpus[1].to_string(), &report::name(&args.layer)])
        .stdin(mapping.as_fd().try_clone_to_owned()?)
        .stdout(Stdio::null())
        .spawn()
        .context("cannot start the peer process")?;
    let result = connect(&mapping, Side::A, cpus[0]).and_then(|channel| match args.layer {
        Layer::Ring => measure_all(&mut Rig::new(channel, mapping), args, cpus),
        Layer::Endpoint => measure_all(&mut Rig::new(endpoint(channel)?, mapping), args, cpus),
    });
    // The peer has nothing to save, and after an error it may be in the middle of a job.
    let _ = peer.kill();
    peer.wait()?;
    result
}

/// The peer process, whose standard input is the shared memory.
pub(crate) fn serve(args: &PeerArgs) -> Result<()> {
    let memory = io::stdin().as_fd().try_clone_to_owned()?;
    let mapping =
        Mapping::from_fd(memory, 0, LAYOUT.region_size() + line::AREA, MemoryKind::Normal)?;
    let channel = connect(&mapping, Side::B, args.cpu)?;
    let error = match args.layer {
        Layer::Ring => Rig::new(channel, mapping).serve(),
        Layer::Endpoint => Rig::new(endpoint(channel)?, mapping).serve(),
    };
    match error.downcast_ref() {
        Some(
            Error::PeerDied | Error::Channel(lapwing::Error::Closed | lapwing::Error::Unreachable),
        ) => Ok(()),
        _ => Err(error),
    }
}

/// Moves to `cpu`, and meets the other process. From then on each waits for as long as the other
/// lives.
fn connect(mapping: &Mapping, side: Side, cpu: usize) -> Result<Channel> {
    let mut cpus = CpuSet::new();
    ensure!(cpu < CpuSet::MAX_CPU, "there is no CPU {cpu}");
    cpus.set(cpu);
    rustix::thread::sched_setaffinity(None, &cpus)
        .with_context(|| format!("cannot move to CPU {cpu}"))?;
    let mut channel = Channel::new(mapping.clone(), Config::new(side, LAYOUT).polling())?;
    channel.set_timeout(Some(PATIENCE));
    channel.connect().context("the other process did not connect")?;
    channel.set_timeout(None);
    Ok(channel)
}

fn endpoint(channel: Channel) -> Result<(Node<'static>, Endpoint)> {
    static STORAGE: Storage = Storage::new();
    let mut node =
        Node::new(STORAGE.take(Shm::new([channel.into_inner()]), domain::Config::DEFAULT)?);
    let endpoint = node.create(0)?;
    node.connect(endpoint)?;
    Ok((node, endpoint))
}

fn measure_all(rig: &mut Rig<impl End>, args: &Args, cpus: [usize; 2]) -> Result<()> {
    let mut report = Report::start(args, cpus)?;
    for test in [Test::Latency, Test::Stream]
        .into_iter()
        .filter(|&test| args.test.is_none_or(|only| only == test))
    {
        for &size in args.size.as_ref().map_or(test.sizes(), std::slice::from_ref) {
            report.add(&measure(rig, test, size, args.count)?)?;
        }
    }
    Ok(())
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
    };
    let job = |count| Job { kind, size, count };
    // The first touch of each page of the rings is no part of any test.
    rig.run(Job { kind: Kind::Latency, size: LAYOUT.region_size() / 2, count: 2 })?;
    let count = match count {
        Some(count) => rig.run(job(count / 8 + 1)).map(|_| count)?,
        None => calibrate(|count| rig.run(job(count)))?,
    };
    let ns_per_op = rig.run(job(count))?.as_secs_f64() * 1e9 / count as f64 / legs;
    let line_ns = rig.line_limit()?;
    let percentiles =
        (test == Test::Latency).then(|| rig.percentiles(job(count.min(MAX_TIMED)))).transpose()?;
    Ok(Measurement { test, size, count, ns_per_op, line_ns, percentiles })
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
