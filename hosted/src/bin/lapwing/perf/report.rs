//! The results of `perf`, as a table or as JSON.

use std::io::{self, Write};

use clap::ValueEnum;
use serde_json::json;

use super::{Args, Test};

pub(super) struct Measurement {
    pub(super) test: Test,
    pub(super) size: usize,
    pub(super) count: u64,
    /// One way for latency, and for each message otherwise.
    pub(super) ns_per_op: f64,
    /// The cache-line limit, measured straight afterwards.
    pub(super) line_ns: f64,
    /// The median and the 99th percentile.
    pub(super) percentiles: Option<[f64; 2]>,
}

pub(super) struct Report<'a> {
    args: &'a Args,
    /// The test whose heading was printed last.
    table: Option<Test>,
}

impl<'a> Report<'a> {
    pub(super) fn start(args: &'a Args, [first, second]: [usize; 2]) -> io::Result<Self> {
        if !args.json {
            let place = if first == second {
                format!("sharing CPU {first}")
            } else {
                format!("on CPUs {first} and {second}")
            };
            writeln!(
                io::stdout(),
                "link {}, layer {}: two polling processes {place}",
                name(&args.link),
                name(&args.layer)
            )?;
        }
        Ok(Self { args, table: None })
    }

    pub(super) fn add(&mut self, measurement: &Measurement) -> io::Result<()> {
        let Measurement { test, size, count, ns_per_op, line_ns, percentiles } = *measurement;
        let mut out = io::stdout().lock();
        let rate = 1e9 / ns_per_op;
        let bandwidth = rate * size as f64;

        if self.args.json {
            let round = |value: f64| (value * 1e3).round() / 1e3;
            let mut object = json!({
                "link": name(&self.args.link),
                "layer": name(&self.args.layer),
                "test": name(&test),
                "size": size,
                "count": count,
                "ns_per_op": round(ns_per_op),
                "cache_line_ns": round(line_ns),
            });
            let extra = match percentiles {
                Some([median, tail]) => [("p50_ns", median), ("p99_ns", tail)],
                None => [("messages_per_second", rate), ("bytes_per_second", bandwidth)],
            };
            extra.into_iter().for_each(|(key, value)| object[key] = round(value).into());
            return writeln!(out, "{object}");
        }

        let (heading, cells) = match percentiles {
            Some([median, tail]) => (
                ["one-way latency", "mean", "median", "99th percentile"],
                [ns_per_op, median, tail].map(|ns| format!("{ns:.0} ns")),
            ),
            None => (
                ["stream", "each", "message rate", "bandwidth"],
                [
                    format!("{ns_per_op:.1} ns"),
                    format!("{:.3} M/s", rate / 1e6),
                    format!("{:.2} GB/s", bandwidth / 1e9),
                ],
            ),
        };
        if self.table.replace(test) != Some(test) {
            writeln!(out)?;
            row(&mut out, heading, "cache-line limit")?;
        }
        row(&mut out, [&bytes(size), &cells[0], &cells[1], &cells[2]], &format!("{line_ns:.0} ns"))
    }
}

fn row(out: &mut impl Write, [size, a, b, c]: [&str; 4], limit: &str) -> io::Result<()> {
    writeln!(out, "{size:>15} {a:>13} {b:>14} {c:>17} {limit:>18}")
}

/// What the command line calls `value`.
pub(super) fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn bytes(size: usize) -> String {
    match size.trailing_zeros() {
        20..32 => format!("{} MiB", size >> 20),
        10..20 => format!("{} KiB", size >> 10),
        _ => format!("{size} B"),
    }
}
