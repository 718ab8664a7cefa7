//! `lapwing inspect`, which decodes a channel or a fake NIC in a file and never writes to it.

mod board;
mod report;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use lapwing_hosted::fake::Board;
use lapwing_hosted::{Error, Mapping};

use crate::{link, number};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A region or a device's file, or a dump that holds one
    file: PathBuf,
    /// Where the region or device starts in the file
    #[arg(long, value_name = "N", default_value = "0", value_parser = number::size::<u64>)]
    offset: u64,
    /// How many of the waiting frames to list for each ring or FIFO, up to 10000
    #[arg(long, value_name = "N", default_value = "16", value_parser = clap::value_parser!(u16).range(..=10_000))]
    frames: u16,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

enum Report {
    Channel(report::Report<Mapping>),
    Board(board::Report),
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let path = link::file(&args.file);
    let report = read(&path, args).with_context(|| format!("cannot inspect {path:?}"))?;
    let mut out = BufWriter::new(io::stdout().lock());
    match (report, args.json) {
        (Report::Channel(report), false) => report.print(&mut out),
        (Report::Channel(report), true) => writeln!(out, "{}", report.json()),
        (Report::Board(report), false) => report.print(&mut out),
        (Report::Board(report), true) => writeln!(out, "{}", report.json()),
    }?;
    Ok(out.flush()?)
}

fn read(path: &Path, &Args { offset, frames, .. }: &Args) -> Result<Report> {
    match Mapping::inspect(path, offset) {
        Err(Error::NotARegion) => {}
        mapping => return Ok(Report::Channel(report::Report::new(mapping?, frames.into())?)),
    }
    match Board::inspect(path, offset) {
        Err(Error::NoDevice | Error::NotARegion) => {
            bail!("no Lapwing region starts at offset {offset}")
        }
        board => Ok(Report::Board(board::Report::new(&board?, frames.into()))),
    }
}
