//! `fi_getinfo`: one answer for each network interface.

use std::ffi::{CString, c_char, c_int};
use std::net::Ipv4Addr;
use std::ptr::null_mut;

use if_addrs::IfAddr;

use super::address;
use super::attributes::Attributes;
use super::convert::{place, status, text};
use crate::abi::*;
use crate::error::{Errno, Result};
use crate::protocol::Name;
use crate::settings;

const FABRIC: &str = "lapwing";

pub(super) struct Interface {
    pub(super) name: String,
    pub(super) ip: Ipv4Addr,
    mask: Ipv4Addr,
}

impl Interface {
    /// Lists the interfaces that are up and have an IPv4 address, with loopback last.
    pub(super) fn all() -> Result<Vec<Self>> {
        let up = if_addrs::get_if_addrs()?.into_iter().filter(if_addrs::Interface::is_oper_up);
        let mut all: Vec<Self> = up
            .filter_map(|found| match found.addr {
                IfAddr::V4(v4) => Some(Self { name: found.name, ip: v4.ip, mask: v4.netmask }),
                IfAddr::V6(_) => None,
            })
            .collect();
        all.sort_by_key(|interface| interface.ip.is_loopback());
        if let Some(wanted) = settings::interface() {
            all.retain(|interface| interface.name == wanted || wanted.parse() == Ok(interface.ip));
            if all.is_empty() {
                let cause = "names no interface that is up and has an IPv4 address";
                return Err(
                    Errno::NODATA.because(format_args!("FI_LAPWING_IFACE={wanted:?} {cause}"))
                );
            }
        }
        Ok(all)
    }

    fn is_near(&self, ip: Ipv4Addr) -> bool {
        self.ip & self.mask == ip & self.mask
    }

    /// The address for an endpoint here that is to have `source`.
    fn locate(&self, source: Name) -> Option<Name> {
        match *source.ip() {
            Ipv4Addr::UNSPECIFIED => Some(Name::new(self.ip, source.port())),
            ip => (ip == self.ip || (ip.is_loopback() && self.is_near(ip))).then_some(source),
        }
    }
}

/// The attributes of `info`, with zeros for those that it lacks.
pub(super) unsafe fn attributes(info: &fi_info) -> Attributes {
    let blank = Attributes::BLANK;
    Attributes {
        caps: info.caps,
        tx: *info.tx_attr.as_ref().unwrap_or(&blank.tx),
        rx: *info.rx_attr.as_ref().unwrap_or(&blank.rx),
        ep: *info.ep_attr.as_ref().unwrap_or(&blank.ep),
        domain: *info.domain_attr.as_ref().unwrap_or(&blank.domain),
    }
}

pub(super) unsafe fn source(info: &fi_info) -> Result<Option<Name>> {
    (!info.src_addr.is_null()).then(|| address::read(info.src_addr, info.src_addrlen)).transpose()
}

/// What the program has asked for.
struct Query<'a> {
    hints: Attributes,
    domain: Option<&'a str>,
    source: Option<Name>,
    target: Option<Name>,
}

impl Query<'_> {
    unsafe fn new(hints: Option<&fi_info>) -> Result<Self> {
        let Some(info) = hints else {
            // With no hints, a program accepts any mode.
            let mut hints = Attributes::BLANK;
            hints.domain.mr_mode = FI_MR_PROV_KEY | FI_MR_ALLOCATED;
            return Ok(Self { hints, domain: None, source: None, target: None });
        };
        let hints = attributes(info);
        let fabric = info.fabric_attr.as_ref();
        let fabric = fabric.map_or(Ok(None), |fabric| text(fabric.name))?;
        Errno::NODATA.unless(fabric.is_none_or(|name| name == FABRIC))?;
        Errno::NODATA
            .unless([FI_FORMAT_UNSPEC, FI_SOCKADDR, FI_SOCKADDR_IN].contains(&info.addr_format))?;
        let target =
            (!info.dest_addr.is_null()).then(|| address::read(info.dest_addr, info.dest_addrlen));
        Ok(Self {
            hints,
            domain: text(hints.domain.name)?,
            source: source(info)?,
            target: target.transpose()?,
        })
    }
}

pub(super) unsafe extern "C" fn get(
    api: u32,
    node: Text,
    service: Text,
    flags: u64,
    hints: *const fi_info,
    out: *mut *mut fi_info,
) -> c_int {
    status(|| {
        let mut query = Query::new(hints.as_ref()).or(Err(Errno::NODATA))?;
        // Before 1.5, the structs were shorter and `mr_mode` was an enum.
        let granted = query.hints.answer().filter(|_| api >= version(1, 5)).ok_or(Errno::NODATA)?;
        let node = text(node)?;
        let service = text(service)?;
        if node.or(service).is_some() {
            let name = address::resolve(node, service, flags & FI_NUMERICHOST != 0)
                .ok_or(Errno::NODATA)?;
            match (flags & FI_SOURCE, node) {
                (0, None) => query.target = Some(Name::new(Ipv4Addr::LOCALHOST, name.port())),
                (0, Some(_)) => query.target = Some(name),
                _ => query.source = Some(name),
            }
        }
        let mut interfaces = Interface::all()?;
        interfaces.retain(|interface| query.domain.is_none_or(|name| name == interface.name));
        if let Some(target) = query.target {
            interfaces.retain(|interface| !interface.ip.is_loopback() || target.ip().is_loopback());
            interfaces.sort_by_key(|interface| !interface.is_near(*target.ip()));
        }
        let out = place(out)?;
        let wanted = query.source.unwrap_or(Name::new(Ipv4Addr::UNSPECIFIED, 0));
        *out = interfaces.iter().rev().fold(null_mut(), |next, interface| {
            match interface.locate(wanted) {
                Some(source) => build(granted, interface, source, query.target, next),
                None => next,
            }
        });
        Errno::NODATA.unless(!out.is_null())
    })
}

/// A copy for libfabric to `free`. The zeros after it stand for the fields of later versions.
fn allocate<T: Copy>(items: &[T]) -> *mut T {
    // SAFETY: the block is aligned for any C type, and long enough.
    unsafe {
        let block = libc::calloc(1, size_of_val(items) + 256).cast::<T>();
        assert!(!block.is_null(), "out of memory");
        block.copy_from_nonoverlapping(items.as_ptr(), items.len());
        block
    }
}

fn allocate_text(text: &str) -> *mut c_char {
    allocate(CString::new(text).unwrap_or_default().as_bytes()).cast()
}

fn build(
    granted: Attributes,
    interface: &Interface,
    source: Name,
    target: Option<Name>,
    next: *mut fi_info,
) -> *mut fi_info {
    let allocate_name = |name: Name| allocate(&[address::encode(name)]).cast();
    // libfabric fills in the provider's name and the versions.
    let fabric = fi_fabric_attr {
        fabric: null_mut(),
        name: allocate_text(FABRIC),
        prov_name: null_mut(),
        prov_version: 0,
        api_version: 0,
    };
    allocate(&[fi_info {
        next,
        caps: granted.caps,
        mode: 0,
        addr_format: FI_SOCKADDR_IN,
        src_addrlen: address::SIZE,
        dest_addrlen: target.map_or(0, |_| address::SIZE),
        src_addr: allocate_name(source),
        dest_addr: target.map_or(null_mut(), allocate_name),
        handle: null_mut(),
        tx_attr: allocate(&[granted.tx]),
        rx_attr: allocate(&[granted.rx]),
        ep_attr: allocate(&[granted.ep]),
        domain_attr: allocate(&[fi_domain_attr {
            name: allocate_text(&interface.name),
            ..granted.domain
        }]),
        fabric_attr: allocate(&[fabric]),
    }])
}
