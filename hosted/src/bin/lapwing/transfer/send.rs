//! `lapwing send`.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use lapwing::channel::Side;

use super::file::Patient;
use super::session::{Session, tag};
use super::{BUFFER, LinkArgs, Shared, progress, show_bytes, supervise};

/// Pieces this small let the receiver copy one while the next is being written.
const FRAGMENT: usize = 32 << 10;

#[derive(clap::Args)]
pub(crate) struct SendArgs {
    #[command(flatten)]
    link: LinkArgs,
    /// What to send [default: standard input, as does -]
    file: Option<PathBuf>,
}

pub(crate) fn send(args: SendArgs) -> Result<()> {
    let path = args.file.filter(|path| path.as_os_str() != "-");
    let name = path.as_ref().map_or("standard input".to_owned(), |path| format!("{path:?}"));
    let cannot_read = format!("cannot read {name}");
    // Not `Stdin`, whose buffer would only add a copy.
    let input =
        path.map_or_else(|| io::stdin().as_fd().try_clone_to_owned().map(File::from), File::open);
    let mut input = input.context(cannot_read.clone())?;
    let metadata = input.metadata().context(cannot_read.clone())?;
    ensure!(!metadata.is_dir(), "{cannot_read}: it is a directory");
    ensure!(!args.link.link.is(&metadata), "{name} is the link itself");
    let position = input.stream_position().unwrap_or(0);
    let size = (metadata.is_file() && metadata.len() > position).then(|| metadata.len() - position);

    let mut session = Session::open(&args.link, Side::A)?;
    let bar = progress("receiver");
    session.connect(args.link.timeout, || bar.tick())?;
    show_bytes(&bar, size);
    let theirs = bar.clone();
    let work = move |shared: &Shared| pump(shared, Patient(input), size, &cannot_read, &theirs);
    let result = supervise(session, work)
        .and_then(|(session, total)| session.or_abort(|session| session.end(total)));
    bar.finish_and_clear();
    result.map(drop)
}

/// Sends all of `input`, and returns its length.
fn pump(
    shared: &Shared,
    mut input: Patient,
    size: Option<u64>,
    cannot_read: &str,
    bar: &ProgressBar,
) -> Result<u64> {
    if let Some(size) = size {
        shared.with(|session| session.send(tag::SIZE, &size.to_le_bytes()))?;
    }
    let mut buffer = vec![0; BUFFER];
    let mut total = 0_u64;
    loop {
        let len = input.read(&mut buffer).with_context(|| cannot_read.to_owned())?;
        if len == 0 {
            return Ok(total);
        }
        shared.with(|session| {
            let fragment = session.max_payload().min(FRAGMENT);
            buffer[..len].chunks(fragment).try_for_each(|piece| session.send(tag::DATA, piece))
        })?;
        total += len as u64;
        bar.set_position(total);
    }
}
