//! The loops that the two processes run, and the order that starts one.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use lapwing_hosted::Mapping;

use super::bare::Bare;
use super::end::End;
use super::line;
use super::traffic::Traffic;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Latency = 1,
    Stream,
    Line,
    Put,
    Get,
    Bare,
}

/// One run of a loop.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub(super) kind: Kind,
    pub(super) size: usize,
    pub(super) count: u64,
}

/// One process's end of the experiment.
pub(super) struct Rig<E> {
    end: E,
    /// The memory for the cache-line limit, if that is measured.
    lines: Option<Mapping>,
    /// The socket for the limit of UDP, likewise.
    bare: Option<Bare>,
}

impl<E: End> Rig<E> {
    pub(super) fn new(end: E, lines: Option<Mapping>) -> Self {
        Self { end, lines, bare: None }
    }

    pub(super) fn with_bare(self, bare: Bare) -> Self {
        Self { bare: Some(bare), ..self }
    }

    fn order(&mut self, job: Job) -> Result<()> {
        let (size, count) = ((job.size as u64).to_le_bytes(), job.count.to_le_bytes());
        Ok(self.end.send(job.kind as u16, [size, count].as_flattened())?)
    }

    /// Gives the peer its order, and waits until it is ready.
    fn begin(&mut self, job: Job) -> Result<Traffic> {
        self.order(job)?;
        let traffic = Traffic::new(job.size)?;
        self.end.recv(&mut [])?;
        Ok(traffic)
    }

    /// Times a whole job, with no clock inside the loop.
    pub(super) fn run(&mut self, job: Job) -> Result<Duration> {
        if let Kind::Put | Kind::Get = job.kind {
            self.order(job)?;
            return self.end.access(job, true);
        }
        let mut traffic = self.begin(job)?;
        let start = Instant::now();
        if job.kind == Kind::Latency {
            traffic.ping(&mut self.end, job.count, || {})?;
        } else {
            traffic.source(&mut self.end, job.count)?;
            self.end.recv(&mut [])?;
        }
        Ok(start.elapsed())
    }

    /// Times each round trip of a latency job. Returns the median and the 99th percentile of half
    /// of one, in nanoseconds.
    pub(super) fn percentiles(&mut self, job: Job) -> Result<[f64; 2]> {
        let mut times = Vec::with_capacity(job.count as usize + 1);
        let mut traffic = self.begin(job)?;
        times.push(Instant::now());
        traffic.ping(&mut self.end, job.count, || times.push(Instant::now()))?;
        let mut histogram = Histogram::<u64>::new(3)?;
        for pair in times.windows(2) {
            histogram.record((pair[1] - pair[0]).as_nanos() as u64)?;
        }
        Ok([0.5, 0.99].map(|quantile| histogram.value_at_quantile(quantile) as f64 / 2.0))
    }

    /// The time that a cache line takes from one core to the other, in nanoseconds.
    pub(super) fn line_limit(&mut self) -> Result<Option<f64>> {
        let Some(lines) = self.lines.clone() else { return Ok(None) };
        line::clear(&lines)?;
        self.begin(Job { kind: Kind::Line, size: 0, count: 0 })?;
        line::bounce(&lines, &mut self.end, true).map(Some)
    }

    /// Times a latency job on bare sockets, if its messages fit a datagram.
    pub(super) fn bare_limit(&mut self, job: Job) -> Result<Option<Duration>> {
        if self.bare.is_none() || job.size > Bare::FRAGMENT {
            return Ok(None);
        }
        self.run_bare(Job { count: job.count / 8 + 1, ..job })?;
        self.run_bare(job).map(Some)
    }

    fn run_bare(&mut self, job: Job) -> Result<Duration> {
        let mut traffic = self.begin(Job { kind: Kind::Bare, ..job })?;
        let (bare, start) = (self.bare()?, Instant::now());
        traffic.ping(bare, job.count, || {})?;
        Ok(start.elapsed())
    }

    fn bare(&mut self) -> Result<&mut Bare> {
        self.bare.as_mut().context("this link has no bare socket")
    }

    /// Plays the peer's part in each job, until an error.
    pub(super) fn serve(mut self) -> anyhow::Error {
        loop {
            if let Err(error) = self.serve_one() {
                return error;
            }
        }
    }

    fn serve_one(&mut self) -> Result<()> {
        let mut order = [[0; 8]; 2];
        let (kind, _) = self.end.recv(order.as_flattened_mut())?;
        let [size, count] = order.map(u64::from_le_bytes);
        let mut kinds =
            [Kind::Latency, Kind::Stream, Kind::Line, Kind::Put, Kind::Get, Kind::Bare].into_iter();
        let kind = kinds.find(|&known| known as u16 == kind).context("unknown job")?;
        let job = Job { kind, size: size.try_into()?, count };
        if let Kind::Put | Kind::Get = kind {
            return self.end.access(job, false).map(drop);
        }
        let mut traffic = Traffic::new(job.size)?;
        self.end.send(0, &[])?;
        match kind {
            Kind::Latency => traffic.pong(&mut self.end, count),
            Kind::Stream => {
                traffic.sink(&mut self.end, count)?;
                Ok(self.end.send(0, &[])?)
            }
            Kind::Bare => traffic.pong(self.bare()?, count),
            _ => {
                let lines = self.lines.as_ref().context("this link has no cache-line limit")?;
                line::bounce(lines, &mut self.end, false).map(drop)
            }
        }
    }
}
