//! `lapwing nic`, which runs a fake NIC in a file until it gets a stop signal.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use lapwing_hosted::Error;
use lapwing_hosted::fake::{Board, Device, FakeNic, Faults};

use crate::signal::Stop;
use crate::{link, number};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Args {
    /// The file for the NIC's registers and memory, best in /dev/shm; created if it does not exist
    file: PathBuf,
    /// How many nodes the NIC has, from 1 to 64
    #[arg(long, value_name = "N", value_parser = number::whole::<u16>)]
    nodes: u16,
    /// The DMA memory of each node, up to 1GiB
    #[arg(long, value_name = "BYTES", default_value = "16MiB", value_parser = number::size::<usize>)]
    memory: usize,
    /// Where the NIC starts in the file, a multiple of 4096; that range is used whatever it holds
    #[arg(long, value_name = "N", value_parser = number::size::<u64>)]
    offset: Option<u64>,
    /// Keep this node for firmware that has the file as RAM; may be repeated
    #[arg(long, value_name = "NODE", value_parser = number::whole::<u16>)]
    firmware: Vec<u16>,
    #[command(flatten)]
    faults: FaultArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Faults (a CHANCE is from 0 to 1, or a percentage)")]
struct FaultArgs {
    /// The seed for the random faults
    #[arg(long, value_name = "N", default_value = "0", value_parser = number::whole::<u64>)]
    seed: u64,
    /// After working for a node, do nothing for a while
    #[arg(long, value_name = "CHANCE", default_value = "0", value_parser = number::chance)]
    freeze: f64,
    /// The most steps that a freeze lasts
    #[arg(long, value_name = "N", default_value = "1000", value_parser = number::whole::<u32>)]
    freeze_steps: u32,
    /// Skip a node's turn, so that others overtake it
    #[arg(long, value_name = "CHANCE", default_value = "0", value_parser = number::chance)]
    delay: f64,
    /// After working for a node, reset
    #[arg(long, value_name = "CHANCE", default_value = "0", value_parser = number::chance)]
    reset: f64,
    /// After working for a node, give it a false completion
    #[arg(long, value_name = "CHANCE", default_value = "0", value_parser = number::chance)]
    lie: f64,
}

impl FaultArgs {
    fn faults(&self) -> Faults {
        Faults::seeded(self.seed)
            .with_freezes(self.freeze, self.freeze_steps)
            .with_delays(self.delay)
            .with_resets(self.reset)
            .with_lies(self.lie)
    }
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let stop = Stop::catch()?;
    let path = link::file(&args.file);
    let start = || -> Result<_, Error> {
        let board = match args.offset {
            Some(offset) => Board::create_at(&path, offset, args.nodes, args.memory),
            None => Board::create(&path, args.nodes, args.memory),
        }?;
        let mut device = Device::new(&board, FakeNic::new())?;
        args.firmware.iter().try_for_each(|&node| device.add_firmware(node))?;
        device.set_faults(args.faults.faults());
        Ok((board, device.spawn()?))
    };
    let (board, _device) = start()
        .map_err(link::explain_board)
        .with_context(|| format!("cannot run a device on {path:?}"))?;
    let last = board.nodes() - 1;
    let memory = number::bytes(board.memory());
    let ready = format!("lapwing: ready on {path:?}: nodes 0 to {last}, with {memory} each\n");
    // The nodes need the device even if nobody reads this.
    let _ = io::stderr().write_all(ready.as_bytes());
    Ok(stop.wait()?)
}
