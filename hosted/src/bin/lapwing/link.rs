//! The LINK argument.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use lapwing::channel::{Config, Layout, Side};
use lapwing::port::Window;
use lapwing_hosted::{Channel, Error, Mapping, Range};

use crate::number;

/// The layout of a new file. Larger rings are no faster, so a larger range is used only this far.
pub(crate) const LAYOUT: Layout = Layout::new(2 << 20);

const FORM: &str = "shm:FILE[,offset=N][,size=N]";

/// Where a transfer goes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Link {
    path: PathBuf,
    range: Range,
}

impl Link {
    pub(crate) fn parse(text: OsString) -> Result<Self, String> {
        let mut path =
            text.as_bytes().strip_prefix(b"shm:").ok_or(format!("a link has the form {FORM}"))?;
        let mut range = Range::default();
        // Options are taken from the end, so that a file's name may hold a comma.
        while let Some(comma) = path.iter().rposition(|&byte| byte == b',') {
            let option = String::from_utf8_lossy(&path[comma + 1..]);
            let Some((key, value)) = option.split_once('=').filter(|_| !option.contains('/'))
            else {
                break;
            };
            let repeated = match key.trim() {
                "offset" => range.offset.replace(number::size(value)?).is_some(),
                "size" => range.size.replace(number::size(value)?).is_some(),
                _ => return Err(format!("unknown option {key:?}; a link has the form {FORM}")),
            };
            if repeated {
                return Err(format!("{key} is given twice"));
            }
            path = &path[..comma];
        }
        if path.is_empty() {
            return Err(format!("the file is missing; a link has the form {FORM}"));
        }
        if range.size.is_some_and(|size| size < Layout::MIN_FIT) {
            return Err(format!("size must be at least {}", Layout::MIN_FIT));
        }
        Ok(Self { path: OsStr::from_bytes(path).into(), range })
    }

    /// Takes `side` of the link: A sends, and B receives.
    pub(crate) fn open(&self, side: Side) -> Result<Channel> {
        let open = || {
            let mapping = Mapping::open(&self.path, self.range, LAYOUT.region_size())?;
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
        open().map_err(explain).with_context(|| format!("cannot use {:?} as a link", self.path))
    }

    /// Whether `file` is the link's own file.
    pub(crate) fn is(&self, file: &Metadata) -> bool {
        self.path.metadata().is_ok_and(|own| (own.dev(), own.ino()) == (file.dev(), file.ino()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Link, String> {
        Link::parse(text.into())
    }

    #[test]
    fn options_come_in_any_order_after_any_name() {
        let expected = Link { path: "a,b=c/d,e".into(), range: Range::new(4096, 1 << 20) };
        assert_eq!(parse("shm:a,b=c/d,e,offset=4k,size=1M"), Ok(expected.clone()));
        assert_eq!(parse("shm:a,b=c/d,e,size=0x100000, offset=4096"), Ok(expected));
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
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
