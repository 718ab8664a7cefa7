//! Names, as `sockaddr_in` and as text.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use libc::sockaddr_in;

use super::convert::place;
use crate::abi::Any;
use crate::error::{Errno, Result};
use crate::protocol::Name;

pub(super) const SIZE: usize = size_of::<sockaddr_in>();
/// What libfabric puts before such an address in text.
pub(super) const SCHEME: &str = "fi_sockaddr_in://";

pub(super) unsafe fn read(address: Any, len: usize) -> Result<Name> {
    Errno::INVAL.unless(!address.is_null() && len >= SIZE)?;
    let address = address.cast::<sockaddr_in>().read_unaligned();
    Errno::INVAL.unless(address.sin_family == libc::AF_INET as libc::sa_family_t)?;
    Ok(Name::new(u32::from_be(address.sin_addr.s_addr).into(), u16::from_be(address.sin_port)))
}

pub(super) fn encode(name: Name) -> sockaddr_in {
    sockaddr_in {
        sin_family: libc::AF_INET as libc::sa_family_t,
        sin_port: name.port().to_be(),
        sin_addr: libc::in_addr { s_addr: name.ip().to_bits().to_be() },
        sin_zero: [0; 8],
    }
}

/// Writes as much as `*len` allows, and sets that to the whole size. Returns whether it all fitted.
pub(super) unsafe fn write(name: Name, buffer: Any, len: *mut usize) -> Result<bool> {
    let len = place(len)?;
    let address = encode(name);
    let count = if buffer.is_null() { 0 } else { SIZE.min(*len) };
    if count > 0 {
        buffer.copy_from_nonoverlapping((&raw const address).cast(), count);
    }
    *len = SIZE;
    Ok(count == SIZE)
}

/// The name for a host and a port number. Either can be left out, or the first can say both.
pub(super) fn resolve(node: Option<&str>, service: Option<&str>, is_numeric: bool) -> Option<Name> {
    let port = service.map_or(Ok(0), str::parse).ok()?;
    let Some(node) = node else { return Some(Name::new(Ipv4Addr::UNSPECIFIED, port)) };
    if let Some(name) = node.strip_prefix(SCHEME) {
        return name.parse().ok();
    }
    if is_numeric {
        return Some(Name::new(node.parse().ok()?, port));
    }
    (node, port).to_socket_addrs().ok()?.find_map(|address| match address {
        SocketAddr::V4(name) => Some(name),
        SocketAddr::V6(_) => None,
    })
}

/// The host `steps` after `node`: the next address, or the name with the next number at its end.
pub(super) fn later_node(node: &str, steps: u32) -> Option<String> {
    if let Ok(ip) = node.parse::<Ipv4Addr>() {
        return Some(Ipv4Addr::from_bits(ip.to_bits().checked_add(steps)?).to_string());
    }
    if steps == 0 {
        return Some(node.into());
    }
    let (stem, digits) = node.split_at(node.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let number = digits.parse::<u64>().ok()?.checked_add(steps.into())?;
    Some(format!("{stem}{number:0width$}", width = digits.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_count_up() {
        let later = |node| later_node(node, 2);
        assert_eq!(later("10.0.0.255").unwrap(), "10.0.1.1");
        assert_eq!((later("n008").unwrap(), later("n9").unwrap()), ("n010".into(), "n11".into()));
        assert_eq!((later("host"), later("255.255.255.254")), (None, None));
    }
}
