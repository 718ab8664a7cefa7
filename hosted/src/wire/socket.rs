//! The control messages of a UDP socket: the local address of a datagram, and ICMP errors.
//! ip(7), ipv6(7) and cmsg(3) describe them.
#![allow(unsafe_code)]

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{io, mem, ptr};

use libc::{IPPROTO_IP, IPPROTO_IPV6, c_int, cmsghdr};
use socket2::{SockAddr, SockAddrStorage};

/// How much of a returned packet is kept: more than its header.
const QUOTED: usize = 32;
/// Room for an error with its sender, and for a local address of each IP version.
const CONTROL_SIZE: usize = 192;
/// Where the data of a control message starts.
const DATA_OFFSET: usize = padded(size_of::<cmsghdr>());

const fn padded(len: usize) -> usize {
    len.next_multiple_of(size_of::<usize>())
}

/// A C struct of integers without padding, so that any bytes are a value of it, and the reverse.
trait Plain: Copy {}

impl Plain for cmsghdr {}
impl Plain for libc::in_pktinfo {}
impl Plain for libc::in6_pktinfo {}
impl Plain for libc::sock_extended_err {}

fn read<T: Plain>(bytes: &[u8]) -> Option<T> {
    let bytes = bytes.get(..size_of::<T>())?;
    // SAFETY: there are enough bytes, and any are a valid `T`.
    Some(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

fn write<T: Plain>(bytes: &mut [u8], value: T) {
    let bytes = &mut bytes[..size_of::<T>()];
    // SAFETY: there is room, and a `T` has no padding to leave bytes uninitialised.
    unsafe { bytes.as_mut_ptr().cast::<T>().write_unaligned(value) }
}

/// The buffer for the control messages of one datagram.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct Control([u8; CONTROL_SIZE]);

impl Control {
    pub(super) const EMPTY: Self = Self([0; CONTROL_SIZE]);

    /// Makes the buffer one message, and returns its length.
    fn set<T: Plain>(&mut self, level: c_int, kind: c_int, data: T) -> usize {
        // SAFETY: the struct holds only integers.
        let mut header: cmsghdr = unsafe { mem::zeroed() };
        header.cmsg_len = (DATA_OFFSET + size_of::<T>()) as _;
        header.cmsg_level = level;
        header.cmsg_type = kind;
        write(&mut self.0, header);
        write(&mut self.0[DATA_OFFSET..], data);
        DATA_OFFSET + padded(size_of::<T>())
    }

    /// The data of the message of this level and kind, among the first `len` bytes.
    fn find<T: Plain>(&self, len: usize, level: c_int, kind: c_int) -> Option<T> {
        let mut rest = self.0.get(..len)?;
        loop {
            let header: cmsghdr = read(rest)?;
            let end: usize = header.cmsg_len as _;
            let data = rest.get(DATA_OFFSET..end)?;
            if header.cmsg_level == level && header.cmsg_type == kind {
                return read(data);
            }
            rest = rest.get(padded(end)..)?;
        }
    }

    /// Asks that a datagram be sent from `address`. Returns the length of the request.
    pub(super) fn set_source(&mut self, address: IpAddr) -> usize {
        match address {
            IpAddr::V4(address) => {
                let info = libc::in_pktinfo {
                    ipi_ifindex: 0,
                    ipi_spec_dst: libc::in_addr { s_addr: address.to_bits().to_be() },
                    ipi_addr: libc::in_addr { s_addr: 0 },
                };
                self.set(IPPROTO_IP, libc::IP_PKTINFO, info)
            }
            IpAddr::V6(address) => {
                let ipi6_addr = libc::in6_addr { s6_addr: address.octets() };
                let info = libc::in6_pktinfo { ipi6_addr, ipi6_ifindex: 0 };
                self.set(IPPROTO_IPV6, libc::IPV6_PKTINFO, info)
            }
        }
    }

    /// The local address that a datagram was sent to, given the length of its control messages.
    pub(super) fn destination(&self, len: usize) -> Option<IpAddr> {
        if let Some(info) = self.find::<libc::in_pktinfo>(len, IPPROTO_IP, libc::IP_PKTINFO) {
            return Some(Ipv4Addr::from_bits(u32::from_be(info.ipi_spec_dst.s_addr)).into());
        }
        let info: libc::in6_pktinfo = self.find(len, IPPROTO_IPV6, libc::IPV6_PKTINFO)?;
        let address = Ipv6Addr::from(info.ipi6_addr.s6_addr);
        (!address.is_multicast()).then_some(address.into())
    }
}

/// An error about a datagram that was sent earlier.
#[derive(Debug)]
pub(super) struct QueuedError {
    pub(super) errno: c_int,
    /// Where the datagram was sent.
    pub(super) to: Option<SocketAddr>,
    quoted: [u8; QUOTED],
    len: usize,
}

impl QueuedError {
    /// The start of the datagram, as far as the error quotes it.
    pub(super) fn packet(&self) -> &[u8] {
        &self.quoted[..self.len]
    }
}

/// Takes the oldest error from the queue of a socket that does not block.
pub(super) fn recv_error(socket: BorrowedFd<'_>) -> Option<QueuedError> {
    let mut quoted = [0; QUOTED];
    let mut control = Control::EMPTY;
    let mut part = libc::iovec { iov_base: quoted.as_mut_ptr().cast(), iov_len: QUOTED };
    // SAFETY: the struct holds only integers.
    let mut name: libc::sockaddr_storage = unsafe { mem::zeroed() };
    // SAFETY: the struct holds only integers and raw pointers.
    let mut header: libc::msghdr = unsafe { mem::zeroed() };
    header.msg_name = ptr::from_mut(&mut name).cast();
    header.msg_namelen = size_of_val(&name) as _;
    header.msg_iov = &raw mut part;
    header.msg_iovlen = 1;
    header.msg_control = ptr::from_mut(&mut control).cast();
    header.msg_controllen = CONTROL_SIZE as _;
    // SAFETY: the header points at live buffers of those lengths.
    let len = unsafe { libc::recvmsg(socket.as_raw_fd(), &raw mut header, libc::MSG_ERRQUEUE) };
    let len = checked(len).ok()?.min(QUOTED);
    let control_len = header.msg_controllen as _;
    let error: libc::sock_extended_err = control
        .find(control_len, IPPROTO_IP, libc::IP_RECVERR)
        .or_else(|| control.find(control_len, IPPROTO_IPV6, libc::IPV6_RECVERR))?;
    let to = socket_address(&name, header.msg_namelen);
    Some(QueuedError { errno: error.ee_errno as c_int, to, quoted, len })
}

/// Has the socket queue ICMP errors, for [`recv_error`].
pub(super) fn report_errors(socket: BorrowedFd<'_>, is_ipv4: bool) -> io::Result<()> {
    // An IPv6 socket needs this too, for peers with mapped IPv4 addresses.
    enable(socket, IPPROTO_IP, libc::IP_RECVERR)?;
    if is_ipv4 { Ok(()) } else { enable(socket, IPPROTO_IPV6, libc::IPV6_RECVERR) }
}

/// Has the socket give the [destination](Control::destination) of each datagram.
pub(super) fn report_destinations(socket: BorrowedFd<'_>, is_ipv4: bool) -> io::Result<()> {
    if is_ipv4 {
        enable(socket, IPPROTO_IP, libc::IP_PKTINFO)
    } else {
        enable(socket, IPPROTO_IPV6, libc::IPV6_RECVPKTINFO)
    }
}

fn enable(socket: BorrowedFd<'_>, level: c_int, option: c_int) -> io::Result<()> {
    let on: c_int = 1;
    let value = ptr::from_ref(&on).cast();
    // SAFETY: each of these options takes an `int`, and the pointer is to one.
    checked(unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, option, value, size_of_val(&on) as _)
    })
    .map(drop)
}

/// The address that the kernel has written to the first `len` bytes of `name`.
pub(super) fn socket_address(
    name: &libc::sockaddr_storage,
    len: libc::socklen_t,
) -> Option<SocketAddr> {
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: the storage is this C struct, and the kernel has filled it to that length.
    let address = unsafe {
        *storage.view_as() = *name;
        SockAddr::new(storage, len)
    };
    address.as_socket()
}

/// The count that a system call returned, or its error.
pub(super) fn checked(result: impl TryInto<usize>) -> io::Result<usize> {
    result.try_into().map_err(|_| io::Error::last_os_error())
}
