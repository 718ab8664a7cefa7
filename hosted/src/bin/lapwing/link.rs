//! The LINK argument.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use lapwing::channel::Layout;
use lapwing_hosted::{Error, Range};

use crate::number;

/// The layout of a new file. Larger rings are no faster, so a larger range is used only this far.
pub(crate) const LAYOUT: Layout = Layout::new(2 << 20);

const SHM: &str = "shm:FILE[,offset=N][,size=N]";
const NIC: &str = "nic:FILE,node=N,peer=M";

/// Where a transfer goes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Link {
    pub(crate) path: PathBuf,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Shm(Range),
    Nic { node: u16, peer: u16 },
}

impl Link {
    pub(crate) fn parse(text: OsString) -> Result<Self, String> {
        if let Some(rest) = after(&text, "shm:") {
            let (path, [offset, size]) = split(rest, ["offset", "size"], SHM)?;
            let mut range = Range::default();
            range.offset = offset.as_deref().map(number::size).transpose()?;
            range.size = size.as_deref().map(number::size).transpose()?;
            if range.size.is_some_and(|size| size < Layout::MIN_FIT) {
                return Err(format!("size must be at least {}", Layout::MIN_FIT));
            }
            return Ok(Self { path, kind: Kind::Shm(range) });
        }
        let rest = after(&text, "nic:").ok_or(format!("a link has the form {SHM} or {NIC}"))?;
        let (path, [node, peer]) = split(rest, ["node", "peer"], NIC)?;
        let number = |key: &str, value: Option<String>| {
            number::whole(&value.ok_or(format!("{key}= is missing; a link has the form {NIC}"))?)
        };
        let (node, peer) = (number("node", node)?, number("peer", peer)?);
        if node == peer {
            return Err(format!("node and peer are both {node}; each side needs its own node"));
        }
        Ok(Self { path, kind: Kind::Nic { node, peer } })
    }

    /// Whether `file` is the link's own file.
    pub(crate) fn is(&self, file: &Metadata) -> bool {
        self.path.metadata().is_ok_and(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()))
    }
}

/// The file that a FILE argument means: the name that `send` and `recv` take works too.
pub(crate) fn file(name: &Path) -> PathBuf {
    let text = name.as_os_str();
    match (after(text, "shm:").or(after(text, "nic:")), Link::parse(text.into())) {
        _ if name.exists() => name.into(),
        (_, Ok(Link { path, kind: Kind::Nic { .. } })) => path,
        (rest, _) => rest.map_or(text, OsStr::from_bytes).into(),
    }
}

/// Words an error about the file of a device.
pub(crate) fn explain_board(error: Error) -> anyhow::Error {
    match error {
        Error::NotARegion => {
            anyhow!("the file holds something other than a device, and was left alone")
        }
        error => error.into(),
    }
}

fn after<'a>(text: &'a OsStr, scheme: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.as_bytes().split_at_checked(scheme.len())?;
    start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest)
}

/// Splits `text` into a file and the value of each of `keys`.
fn split(
    mut text: &[u8],
    keys: [&str; 2],
    form: &str,
) -> Result<(PathBuf, [Option<String>; 2]), String> {
    let mut values = [None, None];
    // Options are taken from the end, so that a file's name may hold a comma.
    while let Some(comma) = text.iter().rposition(|&byte| byte == b',') {
        let option = String::from_utf8_lossy(&text[comma + 1..]);
        let Some((key, value)) = option.split_once('=').filter(|_| !option.contains('/')) else {
            break;
        };
        let index = keys.iter().position(|known| known.eq_ignore_ascii_case(key.trim()));
        let index = index.ok_or(format!("unknown option {key:?}; a link has the form {form}"))?;
        if values[index].replace(value.to_owned()).is_some() {
            return Err(format!("{key} is given twice"));
        }
        text = &text[..comma];
    }
    if text.is_empty() {
        return Err(format!("the file is missing; a link has the form {form}"));
    }
    Ok((OsStr::from_bytes(text).into(), values))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Link, String> {
        Link::parse(text.into())
    }

    #[test]
    fn options_come_in_any_order_after_any_name() {
        let link = |kind| Ok(Link { path: "a,b=c/d,e".into(), kind });
        let (shm, nic) = (Kind::Shm(Range::new(4096, 1 << 20)), Kind::Nic { node: 10, peer: 1 });
        assert_eq!(parse("shm:a,b=c/d,e,offset=4k,size=1M"), link(shm));
        assert_eq!(parse("shm:a,b=c/d,e,size=0x100000, offset=4096"), link(shm));
        assert_eq!(parse("nic:a,b=c/d,e,node=10,peer=1"), link(nic));
        assert_eq!(parse("NIC:a,b=c/d,e, Peer = 01, node=0xA"), link(nic));
    }

    #[test]
    fn mistakes_are_named() {
        for (text, cause) in [
            ("file", "has the form"),
            ("shm:", "file is missing"),
            ("shm:f,sise=4k", "unknown option \"sise\""),
            ("shm:f,size=4k,size=8k", "given twice"),
            ("shm:f,size=12", "at least 1280"),
            ("shm:f,offset=x", "not a size"),
            ("nic:,node=0,peer=1", "file is missing"),
            ("nic:f", "node= is missing"),
            ("nic:f,node=0", "peer= is missing"),
            ("nic:f,node=0,peer=1,size=4k", "unknown option \"size\""),
            ("nic:f,node=-1,peer=1", "not a whole number"),
            ("nic:f,node=70000,peer=1", "too large"),
            ("nic:f,node=1,peer=1", "both 1"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
