//! `send` and `recv`.
//!
//! A read or write of a file can block for ever, and a side must all the while show that it is
//! alive and notice if its peer is not. So a worker thread moves the data, and the main thread
//! tends the session whenever the worker is away from it.

mod failure;
mod file;
mod limits;
mod link;
mod open;
mod output;
mod recv;
mod send;
mod session;
mod staged;
mod terminal;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use clap::builder::{OsStringValueParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use link::TransferLink;
pub(crate) use recv::{RecvArgs, recv};
pub(crate) use send::{SendArgs, send};
use session::{Session, TICK};

use crate::link::Link;
use crate::number;

/// The most that one read or write of a file moves.
const BUFFER: usize = 256 << 10;

#[derive(clap::Args)]
struct LinkArgs {
    /// shm:FILE[,offset=N][,size=N], uio:DEVICE[,map=N][,size=N],
    /// nic:FILE,node=N,peer=M[,offset=N], udp:LOCAL_IP:PORT,PEER_IP:PORT or serial:DEVICE[,baud=N]
    ///
    /// shm: shared memory. A file that does not exist is created. With offset= or size= the range
    /// is used whatever it holds. Sizes may be written as 4096, 0x1000, 4k or 4KiB.
    ///
    /// uio: shared memory in a map of a UIO device, by default its first. With size= only the
    /// start of the map is used, to match the size that the firmware has.
    ///
    /// nic: from one node to another of the device that `lapwing nic FILE` runs. If that has
    /// an --offset, give the same.
    ///
    /// udp: from this side's address to the peer's, which gives the same two the other way round.
    /// An IPv6 address goes in brackets.
    ///
    /// serial: a serial line, set to 8N1 without flow control, at 115200 baud by default.
    ///
    /// No link is authenticated or encrypted.
    #[arg(value_parser = OsStringValueParser::new().try_map(Link::parse))]
    link: Link,
    /// Give up on a peer or device that is absent or silent for this long
    ///
    /// Without it, a side waits for ever; but on udp and serial, a peer that has come and then
    /// stops answering is given up after about 15 seconds.
    #[arg(long, value_name = "SECONDS", value_parser = number::seconds)]
    timeout: Option<Duration>,
    /// On shm and uio, take a side that firmware has left open; stop the firmware first
    #[arg(long)]
    takeover: bool,
    /// The waits for the device and for the peer share one timeout, from here.
    #[arg(skip = Instant::now())]
    start: Instant,
}

/// A session that the two threads share. The first error ends it.
struct Shared<L: TransferLink>(Mutex<Option<Session<L>>>);

impl<L: TransferLink> Shared<L> {
    /// Runs one step of the worker.
    fn with<R>(&self, step: impl FnOnce(&mut Session<L>) -> Result<R>) -> Result<R> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Self::run(&mut slot, step)
    }

    fn run<R>(
        slot: &mut Option<Session<L>>,
        step: impl FnOnce(&mut Session<L>) -> Result<R>,
    ) -> Result<R> {
        let session = slot.take().ok_or_else(|| anyhow!("the transfer has ended"))?;
        let (session, value) = session.or_abort(step)?;
        *slot = Some(session);
        Ok(value)
    }
}

/// Runs `work` on a thread of its own, and then hands the session back. The peer is told of any
/// error.
///
/// After an error the worker may still be blocked; it ends with the process.
fn supervise<L: TransferLink, R: Send + 'static>(
    session: Session<L>,
    work: impl FnOnce(&Shared<L>) -> Result<R> + Send + 'static,
) -> Result<(Session<L>, R)> {
    let shared = Arc::new(Shared(Mutex::new(Some(session))));
    let (report, reports) = mpsc::channel();
    let theirs = Arc::clone(&shared);
    std::thread::Builder::new().spawn(move || drop(report.send(work(&theirs))))?;
    let outcome = loop {
        match reports.recv_timeout(TICK) {
            Ok(outcome) => break outcome,
            Err(RecvTimeoutError::Disconnected) => break Err(anyhow!("the worker thread failed")),
            Err(RecvTimeoutError::Timeout) => {
                // If the worker has the session, or has ended it, it reports for itself.
                if let Ok(mut slot) = shared.0.try_lock()
                    && slot.is_some()
                {
                    Shared::run(&mut slot, Session::tend)?;
                }
            }
        }
    };
    let mut slot = shared.0.lock().unwrap_or_else(PoisonError::into_inner);
    match (slot.take(), outcome) {
        (Some(session), outcome) => session.or_abort(|_| outcome),
        (None, outcome) => outcome.and(Err(anyhow!("the transfer has ended"))),
    }
}

/// A display of progress on standard error, if that is a terminal.
fn progress() -> ProgressBar {
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    bar.set_style(style("{spinner} {msg}"));
    bar
}

/// Turns the display into a count of bytes, and into a bar if the total is known.
fn show_bytes(bar: &ProgressBar, total: Option<u64>) {
    match total {
        Some(total) => {
            bar.set_length(total);
            bar.set_style(style(
                "{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left",
            ));
        }
        None => bar.set_style(style("{spinner} {bytes}, {bytes_per_sec}")),
    }
    bar.reset();
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid")
}
