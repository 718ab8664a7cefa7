//! The `lapwing` command.

mod bulk;
mod burst;
mod inspect;
mod link;
mod nic;
mod number;
mod perf;
mod signal;
mod transfer;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Move data through shared memory, UDP, a serial line or a fake NIC, measure it, and look inside.
#[derive(Parser)]
#[command(name = "lapwing", version, after_help = EXAMPLES)]
enum Command {
    /// Send a file or standard input; succeeds once the receiver has stored it all
    Send(transfer::SendArgs),
    /// Receive to a file or standard output; succeeds only on a whole transfer
    Recv(transfer::RecvArgs),
    /// Measure latency, message rate, bandwidth, put and get against a second process
    Perf(perf::Args),
    /// Decode a live region, a device or a RAM dump, without changing it
    Inspect(inspect::Args),
    /// Run a fake NIC, until it is interrupted
    Nic(nic::Args),
    /// Another process of `perf`
    #[command(hide = true)]
    PerfChild(perf::ChildArgs),
}

const EXAMPLES: &str = "\
Examples:
  lapwing send shm:/dev/shm/link big.tar
  lapwing recv shm:/dev/shm/link --out copy.tar
  lapwing inspect /dev/shm/link
  lapwing perf --test latency --size 64 --json

  lapwing send udp:192.0.2.1:7000,192.0.2.2:7000 big.tar
  lapwing recv udp:192.0.2.2:7000,192.0.2.1:7000 --out copy.tar
  lapwing send serial:/dev/ttyUSB0,baud=921600 image.bin

  lapwing nic /dev/shm/nic --nodes 2 &
  lapwing send nic:/dev/shm/nic,node=0,peer=1 big.tar
  lapwing recv nic:/dev/shm/nic,node=1,peer=0 --out copy.tar
  lapwing perf --link nic --test put

No link is authenticated or encrypted.";

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Send(args) => transfer::send(args),
        Command::Recv(args) => transfer::recv(args),
        Command::Perf(args) => perf::run(&args).or_else(ignore_closed_pipe),
        Command::Inspect(args) => inspect::run(&args).or_else(ignore_closed_pipe),
        Command::Nic(args) => nic::run(&args),
        Command::PerfChild(args) => perf::serve(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "lapwing: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A report that `head` has cut short is no failure.
fn ignore_closed_pipe(error: anyhow::Error) -> anyhow::Result<()> {
    match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    }
}
