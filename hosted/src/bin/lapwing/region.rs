//! Taking one side of the shared region that a `shm:` or `uio:` link names.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use lapwing::channel::{Config, Layout, Side};
use lapwing::port::Window;
use lapwing_hosted::{Channel, Error, Mapping, Range};

use crate::link::LAYOUT;

/// Starts `side` of the channel in `range` of `path`. With `takeover`, the side may be one that
/// firmware has left open.
pub(crate) fn open(path: &Path, range: Range, side: Side, takeover: bool) -> Result<Channel> {
    let mut mapping = Mapping::open(path, used_part(path, range)).map_err(explain)?;
    if takeover {
        mapping = mapping.with_takeover();
    }
    let size = mapping.size().min(LAYOUT.region_size());
    ensure!(
        size >= Layout::MIN_FIT,
        "the file is too small: it has {size} bytes for a link, which needs {}; size= would grow it",
        Layout::MIN_FIT
    );
    Channel::new(mapping, Config::new(side, Layout::fit(size))).map_err(explain)
}

/// Cuts a range within a large file down to what a link uses, as all of it will be given space.
fn used_part(path: &Path, mut range: Range) -> Range {
    let used = LAYOUT.region_size();
    let len = path.metadata().map_or(0, |file| file.len());
    let rest = len.saturating_sub(range.offset.unwrap_or(0));
    let size = range.size.map_or(rest, |size| size as u64);
    // A size would let a file be overwritten that the user has named no range of.
    let is_explicit = range.offset.is_some() || range.size.is_some();
    if is_explicit && (used as u64..=rest).contains(&size) {
        range.size = Some(used);
    }
    range
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::NotARegion => {
            anyhow!("{error}, and was left alone; offset= or size= would overwrite it")
        }
        Error::SideTaken(Side::A) => anyhow!("the link is in use by another sender"),
        Error::SideTaken(Side::B) => anyhow!("the link is in use by another receiver"),
        Error::SideHeldByFirmware(side) => {
            let (role, other) = match side {
                Side::A => ("sender", "recv"),
                Side::B => ("receiver", "send"),
            };
            anyhow!(
                "firmware is the {role} on this link, and has not closed it; \
                 use `lapwing {other}`, or --takeover if the firmware has stopped"
            )
        }
        error => error.into(),
    }
}
