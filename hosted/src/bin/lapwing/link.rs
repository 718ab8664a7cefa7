//! Parsing the LINK argument, which names the file, device or addresses that a transfer uses.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use lapwing::Fault;
use lapwing::channel::Layout;
use lapwing::link::reliable;
use lapwing_hosted::{Error, Range};

use crate::{number, uio};

/// The layout of a new file. Larger rings are no faster, so a larger range is used only this far.
pub(crate) const LAYOUT: Layout = Layout::new(2 << 20);

const SHM: &str = "shm:FILE[,offset=N][,size=N]";
const UIO: &str = "uio:DEVICE[,map=N][,size=N]";
const NIC: &str = "nic:FILE,node=N,peer=M[,offset=N]";
const UDP: &str = "udp:LOCAL_IP:PORT,PEER_IP:PORT";
const SERIAL: &str = "serial:DEVICE[,baud=N]";

/// A parsed LINK argument.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Link {
    Shm { path: PathBuf, range: Range },
    Uio { path: PathBuf, map: uio::Map },
    Nic { path: PathBuf, offset: Option<u64>, node: u16, peer: u16 },
    Udp { local: SocketAddr, peer: SocketAddr },
    Serial { path: PathBuf, baud: u32 },
}

impl Link {
    pub(crate) fn parse(text: OsString) -> Result<Self, String> {
        (strip_scheme(&text, "shm:").map(Self::shm))
            .or_else(|| strip_scheme(&text, "uio:").map(Self::uio))
            .or_else(|| strip_scheme(&text, "nic:").map(Self::nic))
            .or_else(|| strip_scheme(&text, "udp:").map(Self::udp))
            .or_else(|| strip_scheme(&text, "serial:").map(Self::serial))
            .ok_or(format!("a link has the form {SHM}, {UIO}, {NIC}, {UDP} or {SERIAL}"))?
    }

    fn shm(text: &[u8]) -> Result<Self, String> {
        let (path, [offset, size]) = split(text, ["offset", "size"], SHM)?;
        let mut range = Range::whole(LAYOUT.region_size());
        range.offset = offset.as_deref().map(number::size).transpose()?;
        range.size = size.as_deref().map(region_size).transpose()?;
        Ok(Self::Shm { path, range })
    }

    fn uio(text: &[u8]) -> Result<Self, String> {
        let (path, [map, size]) = split(text, ["map", "size"], UIO)?;
        let index = map.as_deref().map_or(Ok(0), number::whole)?;
        let size = size.as_deref().map(region_size).transpose()?;
        Ok(Self::Uio { path, map: uio::Map { index, size } })
    }

    fn nic(text: &[u8]) -> Result<Self, String> {
        let (path, [node, peer, offset]) = split(text, ["node", "peer", "offset"], NIC)?;
        let offset = offset.as_deref().map(number::size).transpose()?;
        let number = |key: &str, value: Option<String>| {
            number::whole(&value.ok_or(format!("{key}= is missing; a link has the form {NIC}"))?)
        };
        let node = number("node", node)?;
        let peer = number("peer", peer)?;
        if node == peer {
            return Err(format!("node and peer are both {node}; each side needs its own node"));
        }
        Ok(Self::Nic { path, offset, node, peer })
    }

    fn udp(text: &[u8]) -> Result<Self, String> {
        let text = String::from_utf8_lossy(text);
        let (local, peer) = (text.split_once(','))
            .ok_or(format!("two addresses are needed; a link has the form {UDP}"))?;
        let local = address(local)?;
        let peer = address(peer)?;
        if local.is_ipv4() != peer.is_ipv4() {
            return Err(format!("{local} and {peer} are of different IP versions"));
        }
        if local == peer {
            return Err(format!("both addresses are {local}; each side needs its own"));
        }
        Ok(Self::Udp { local, peer })
    }

    fn serial(text: &[u8]) -> Result<Self, String> {
        let (path, [baud]) = split(text, ["baud"], SERIAL)?;
        Ok(Self::Serial { path, baud: baud.as_deref().map_or(Ok(115_200), number::baud)? })
    }

    /// Whether `file` is the link's own file.
    pub(crate) fn is(&self, file: &Metadata) -> bool {
        let (Self::Shm { path, .. }
        | Self::Uio { path, .. }
        | Self::Nic { path, .. }
        | Self::Serial { path, .. }) = self
        else {
            return false;
        };
        leads_to(path, file)
    }
}

/// The file that a path led to when a link was opened.
pub(crate) struct OpenedFile {
    path: PathBuf,
    metadata: Metadata,
}

impl OpenedFile {
    pub(crate) fn at(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.into(), metadata: path.metadata()? })
    }

    /// Fails if the path no longer leads to the file, as a peer then cannot find this side.
    pub(crate) fn check(&self) -> Result<(), lapwing::Error> {
        leads_to(&self.path, &self.metadata)
            .then_some(())
            .ok_or(lapwing::Error::Link(Fault::FileGone))
    }
}

fn leads_to(path: &Path, file: &Metadata) -> bool {
    path.metadata().is_ok_and(|found| found.dev() == file.dev() && found.ino() == file.ino())
}

fn region_size(text: &str) -> Result<usize, String> {
    let size = number::size(text)?;
    if size < Layout::MIN_FIT {
        return Err(format!("size must be at least {}", Layout::MIN_FIT));
    }
    Ok(size)
}

fn address(text: &str) -> Result<SocketAddr, String> {
    match text.trim().parse::<SocketAddr>() {
        Ok(address) if address.port() == 0 => Err(format!("{address} needs a port other than 0")),
        Ok(address) => Ok(address),
        Err(_) => Err(format!(
            "{text:?} is not an IP address and port such as 127.0.0.1:7000 or [::1]:7000"
        )),
    }
}

/// The path of a FILE argument, which may also be written as a `shm:` or `nic:` link.
pub(crate) fn file(name: &Path) -> PathBuf {
    let text = name.as_os_str();
    match (strip_scheme(text, "shm:").or(strip_scheme(text, "nic:")), Link::parse(text.into())) {
        _ if name.exists() => name.into(),
        (_, Ok(Link::Nic { path, offset: None, .. })) => path,
        (rest, _) => rest.map_or(text, OsStr::from_bytes).into(),
    }
}

/// The usual settings of a link on a wire, with a random incarnation.
pub(crate) fn wire_config() -> reliable::Config {
    reliable::Config::new(lapwing_hosted::incarnation())
}

/// Turns an error about the file of a fake device into a message for the user.
pub(crate) fn explain_board(error: Error) -> anyhow::Error {
    match error {
        Error::NotARegion => {
            anyhow!("the file holds something other than a device, and was left alone")
        }
        error => error.into(),
    }
}

fn strip_scheme<'a>(text: &'a OsStr, scheme: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.as_bytes().split_at_checked(scheme.len())?;
    start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest)
}

/// Splits `text` into a file and the value of each of `keys`.
fn split<const N: usize>(
    mut text: &[u8],
    keys: [&str; N],
    form: &str,
) -> Result<(PathBuf, [Option<String>; N]), String> {
    let mut values = [const { None }; N];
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
        let path = || PathBuf::from("a,b=c/d,e");
        let mut range = Range::new(4096, 1 << 20);
        range.default_size = LAYOUT.region_size();
        let shm = Ok(Link::Shm { path: path(), range });
        let nic = Ok(Link::Nic { path: path(), offset: None, node: 10, peer: 1 });
        assert_eq!(parse("shm:a,b=c/d,e,offset=4k,size=1M"), shm);
        assert_eq!(parse("shm:a,b=c/d,e,size=0x100000, offset=4096"), shm);
        let uio = |index, size| Ok(Link::Uio { path: path(), map: uio::Map { index, size } });
        assert_eq!(parse("uio:a,b=c/d,e,map=1"), uio(1, None));
        assert_eq!(parse("uio:a,b=c/d,e,size=3k"), uio(0, Some(3072)));
        assert_eq!(parse("nic:a,b=c/d,e,node=10,peer=1"), nic);
        assert_eq!(parse("NIC:a,b=c/d,e, Peer = 01, node=0xA"), nic);
    }

    #[test]
    fn spellings_of_a_wire_agree() {
        for baud in ["", ",baud=115200", ",baud=115_200", ", Baud = 115.2k", ",baud=0.1152M"] {
            let serial = Link::Serial { path: "tty".into(), baud: 115_200 };
            assert_eq!(parse(&format!("serial:tty{baud}")), Ok(serial));
        }
        assert_eq!(parse("UDP:[0::1]:1, [::1]:02").unwrap(), parse("udp:[::1]:1,[::1]:2").unwrap());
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
            ("uio:d,map=x", "not a whole number"),
            ("uio:d,size=12", "at least 1280"),
            ("nic:,node=0,peer=1", "file is missing"),
            ("nic:f", "node= is missing"),
            ("nic:f,node=0", "peer= is missing"),
            ("nic:f,node=0,peer=1,size=4k", "unknown option \"size\""),
            ("nic:f,node=-1,peer=1", "not a whole number"),
            ("nic:f,node=70000,peer=1", "too large"),
            ("nic:f,node=1,peer=1", "both 1"),
            ("udp:127.0.0.1:1", "two addresses"),
            ("udp:127.0.0.1,127.0.0.1:2", "\"127.0.0.1\" is not an IP address and port"),
            ("udp:127.0.0.1:1,localhost:2", "not an IP address"),
            ("udp:127.0.0.1:1,127.0.0.1:65536", "not an IP address"),
            ("udp:::1:1,::1:2", "[::1]:7000"),
            ("udp:127.0.0.1:0,127.0.0.1:2", "other than 0"),
            ("udp:127.0.0.1:1,[::1]:2", "different IP versions"),
            ("udp:[::1]:1,[::1]:1", "each side needs its own"),
            ("serial:", "is missing"),
            ("serial:tty,speed=9600", "unknown option"),
            ("serial:tty,baud=0", "not a baud rate"),
            ("serial:tty,baud=fast", "not a baud rate"),
            ("serial:tty,baud=5G", "not a baud rate"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
