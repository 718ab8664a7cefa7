//! `lapwing inspect`.

mod report;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use lapwing_hosted::{Error, Mapping};

use self::report::Report;
use crate::number;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A region, or a dump that holds one
    file: PathBuf,
    /// Where the region starts in the file
    #[arg(long, value_name = "N", default_value = "0", value_parser = number::size::<u64>)]
    offset: u64,
    /// How many of the waiting frames to list for each ring, up to 10000
    #[arg(long, value_name = "N", default_value = "16", value_parser = clap::value_parser!(u16).range(..=10_000))]
    frames: u16,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    // The name that `send` and `recv` take works here too.
    let link = args
        .file
        .to_str()
        .and_then(|name| name.strip_prefix("shm:"))
        .filter(|_| !args.file.exists());
    let path = link.map_or(args.file.clone(), PathBuf::from);
    let explain = |error| match error {
        Error::NotARegion => anyhow!("no Lapwing region starts at offset {}", args.offset),
        error => error.into(),
    };
    let mapping = Mapping::inspect(&path, args.offset)
        .map_err(explain)
        .with_context(|| format!("cannot inspect {path:?}"))?;
    let report = Report::new(mapping, args.frames.into())?;
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", report.json())?
    } else {
        report.print(&mut out)?
    }
    Ok(())
}
