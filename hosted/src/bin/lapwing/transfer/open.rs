//! The start of a session, on each kind of link.

use anyhow::{Context, Result, anyhow, bail};
use indicatif::ProgressBar;
use lapwing::channel::{Config, Layout, Side};
use lapwing::link::Shm;
use lapwing::port::Window;
use lapwing_hosted::fake::{Board, NicLink, NicPort};
use lapwing_hosted::{Channel, Error, Futex, Mapping, Range};

use super::session::{Device, Session, TICK};
use super::{BUFFER, LinkArgs};
use crate::bulk::Bulk;
use crate::link::{self, LAYOUT};
use crate::signal::Signals;

/// Takes `side` of a region: A sends, and B receives.
pub(super) fn shm(
    args: &LinkArgs,
    side: Side,
    range: Range,
) -> Result<Session<Shm<Mapping, Futex>>> {
    let signals = Signals::catch()?;
    let open = || {
        let mapping = Mapping::open(&args.link.path, range, LAYOUT.region_size())?;
        let layout = Layout::fit(mapping.size().min(LAYOUT.region_size()));
        Channel::new(mapping, Config::new(side, layout))
    };
    let explain = |error| match error {
        Error::NotARegion => {
            anyhow!("{error}, and was left alone; offset= or size= would overwrite it")
        }
        Error::SideTaken(Side::A) => anyhow!("the link is in use by another sender"),
        Error::SideTaken(Side::B) => anyhow!("the link is in use by another receiver"),
        error => error.into(),
    };
    let channel = open().map_err(explain).with_context(|| cannot_use(args))?;
    Session::new(Shm::new([channel.into_inner()]), None, side, args.timeout, signals)
}

/// Waits for the device, and takes `node` of it.
pub(super) fn nic(
    args: &LinkArgs,
    side: Side,
    [node, peer]: [u16; 2],
    bar: &ProgressBar,
) -> Result<Session<NicLink>> {
    let (signals, path) = (Signals::catch()?, &args.link.path);
    let open = || -> Result<(NicLink, Device), Error> {
        let board = Board::open(path)?;
        let port = NicPort::new(&board, node)?;
        // The buffers leave most of even a small node's memory to the link.
        let bulk = Bulk::new(&port, BUFFER.min(board.memory() / 16))?;
        Ok((port.link([peer])?, Device { port, bulk }))
    };
    let (link, device) = loop {
        match open() {
            Err(Error::NoDevice) => signals.check()?,
            result => {
                break result.map_err(link::explain_board).with_context(|| cannot_use(args))?;
            }
        }
        if let Some(timeout) = args.timeout.filter(|&timeout| args.start.elapsed() >= timeout) {
            bail!("timed out: no device came to {path:?} within {timeout:?}");
        }
        bar.set_message("waiting for the device");
        std::thread::sleep(TICK / 2);
    };
    Session::new(link, Some(device), side, args.timeout, signals)
}

fn cannot_use(args: &LinkArgs) -> String {
    format!("cannot use {:?} as a link", args.link.path)
}
