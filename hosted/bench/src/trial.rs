//! The measurement that a program is asked for, and its result.

use std::fmt;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use crate::system;

/// The pattern of the messages.
#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    /// One message each way in turn.
    Latency,
    /// Messages one way, as fast as they go.
    Stream,
}

/// One measurement.
#[derive(Clone, Copy)]
pub struct Trial {
    /// The pattern of the messages.
    pub test: Test,
    /// The bytes of a message.
    pub size: usize,
    /// The messages or round trips that are timed.
    pub count: u64,
}

impl Trial {
    /// Reads the contender and its trial from the command line, and starts the time limit.
    pub fn from_args() -> Result<(String, Self)> {
        let args: Vec<_> = std::env::args().skip(1).collect();
        let [contender, test, size, count] = &args[..] else {
            bail!("expected CONTENDER latency|stream SIZE COUNT");
        };
        let test = match test.as_str() {
            "latency" => Test::Latency,
            "stream" => Test::Stream,
            _ => bail!("there is no test called {test}"),
        };
        let trial = Self { test, size: size.parse()?, count: count.parse()? };
        ensure!(trial.size >= 8 && trial.count > 0, "SIZE is at least 8, and COUNT at least 1");
        system::limit_time();
        Ok((contender.clone(), trial))
    }

    /// Has `repeat` do a few operations to warm up, and then times it on the trial's count.
    pub fn time(self, mut repeat: impl FnMut(u64) -> Result<()>) -> Result<Sample> {
        repeat(self.count / 8 + 1)?;
        let sleeps = system::sleeps()?;
        let start = Instant::now();
        repeat(self.count)?;
        let time = start.elapsed();
        let count = self.count as f64;
        let legs = if self.test == Test::Latency { 2.0 } else { 1.0 };
        Ok(Sample {
            ns_per_op: time.as_secs_f64() * 1e9 / count / legs,
            sleeps_per_op: (system::sleeps()? - sleeps) as f64 / count,
        })
    }
}

/// The result of a trial.
#[derive(Clone, Copy)]
pub struct Sample {
    /// The time of a message; one way for latency.
    pub ns_per_op: f64,
    /// Voluntary context switches for each message received, on the side that has fewer.
    pub sleeps_per_op: f64,
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ns_per_op, sleeps_per_op } = self;
        write!(f, r#"{{"ns_per_op": {ns_per_op:.3}, "sleeps_per_op": {sleeps_per_op:.3}}}"#)
    }
}
