//! Sends and receives several datagrams in one system call.
//!
//! A [`Batch`] owns their buffers. A single datagram uses `sendto` or `recvfrom`, which is quicker.
#![allow(unsafe_code)]

use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{fmt, io, ptr};

use socket2::SockAddr;

use super::socket::{Control, checked, socket_address};

pub(super) const SIZE: usize = 32;

/// A datagram that has been received.
pub(super) struct Received<'a> {
    pub(super) from: SocketAddr,
    /// The local address that it was sent to, if the batch asks for that.
    pub(super) to: Option<IpAddr>,
    pub(super) packet: &'a [u8],
}

/// The buffers of a batch, and the headers that point the kernel at them.
pub(super) struct Batch {
    bytes: Vec<u8>,
    mtu: usize,
    /// The socket is bound to every local address, so each datagram says which one it uses.
    is_wildcard: bool,
    controls: [Control; SIZE],
    names: [libc::sockaddr_storage; SIZE],
    parts: [libc::iovec; SIZE],
    headers: [libc::mmsghdr; SIZE],
}

// SAFETY: the pointers are set before each system call, and nothing else follows them.
unsafe impl Send for Batch {}

impl Batch {
    pub(super) fn new(mtu: usize, is_wildcard: bool) -> Box<Self> {
        // SAFETY: these C structs are integers and pointers, for which zero is valid.
        let (names, parts, headers) = unsafe { std::mem::zeroed() };
        Box::new(Self {
            bytes: vec![0; SIZE * mtu],
            mtu,
            is_wildcard,
            controls: [Control::EMPTY; SIZE],
            names,
            parts,
            headers,
        })
    }

    /// Points the first `count` headers at their buffers and names.
    fn link_headers(&mut self, count: usize) -> *mut libc::mmsghdr {
        let buffers = self.bytes.chunks_exact_mut(self.mtu).zip(&mut self.parts);
        let addresses = self.names.iter_mut().zip(&mut self.controls);
        let slots = self.headers[..count].iter_mut().zip(buffers.zip(addresses));
        for (header, ((buffer, part), (name, control))) in slots {
            part.iov_base = buffer.as_mut_ptr().cast();
            let header = &mut header.msg_hdr;
            header.msg_iov = part;
            header.msg_iovlen = 1;
            header.msg_name = ptr::from_mut(name).cast();
            header.msg_control = ptr::from_mut(control).cast();
        }
        self.headers.as_mut_ptr()
    }

    /// Makes `packet`, of at most the MTU, the datagram at `index`. The system chooses the source
    /// address unless `from` is given.
    pub(super) fn set(&mut self, index: usize, from: Option<IpAddr>, to: &SockAddr, packet: &[u8]) {
        self.bytes[index * self.mtu..][..self.mtu][..packet.len()].copy_from_slice(packet);
        // SAFETY: the storage of an address is this C struct.
        self.names[index] = unsafe { *to.clone().as_storage().view_as() };
        self.parts[index].iov_len = packet.len();
        let header = &mut self.headers[index].msg_hdr;
        header.msg_namelen = to.len();
        header.msg_controllen = from.map_or(0, |from| self.controls[index].set_source(from)) as _;
    }

    /// Sends some of the datagrams from `first` up to `end`, and returns how many.
    pub(super) fn send(
        &mut self,
        socket: BorrowedFd<'_>,
        first: usize,
        end: usize,
    ) -> io::Result<usize> {
        if end == 1 && self.headers[0].msg_hdr.msg_controllen == 0 {
            let len = self.parts[0].iov_len;
            let name_len = self.headers[0].msg_hdr.msg_namelen;
            let bytes = self.bytes.as_ptr().cast();
            let name = self.names.as_ptr().cast();
            // SAFETY: the first buffer and name have the lengths that `set` gave.
            let sent = unsafe { libc::sendto(socket.as_raw_fd(), bytes, len, 0, name, name_len) };
            return checked(sent).map(|_| 1);
        }
        let headers = self.link_headers(end);
        let count = (end - first) as libc::c_uint;
        // SAFETY: the headers point at live buffers and names, with the lengths that `set` gave.
        let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), headers.add(first), count, 0) };
        checked(sent)
    }

    /// Receives up to `most` of the datagrams that have come, and returns how many.
    pub(super) fn recv(&mut self, socket: BorrowedFd<'_>, most: usize) -> io::Result<usize> {
        for (header, part) in self.headers[..most].iter_mut().zip(&mut self.parts) {
            header.msg_hdr.msg_namelen = size_of::<libc::sockaddr_storage>() as _;
            header.msg_hdr.msg_controllen =
                if self.is_wildcard { size_of::<Control>() as _ } else { 0 };
            part.iov_len = self.mtu;
        }
        if most == 1 && !self.is_wildcard {
            let bytes = self.bytes.as_mut_ptr().cast();
            let name = self.names.as_mut_ptr().cast();
            let fd = socket.as_raw_fd();
            let header = &mut self.headers[0];
            let name_len = &raw mut header.msg_hdr.msg_namelen;
            // SAFETY: the first buffer and name have those lengths. The flag asks for the real one.
            let len = checked(unsafe {
                libc::recvfrom(fd, bytes, self.mtu, libc::MSG_TRUNC, name, name_len)
            })?;
            header.msg_len = len.min(self.mtu) as _;
            header.msg_hdr.msg_flags = if len > self.mtu { libc::MSG_TRUNC } else { 0 };
            return Ok(1);
        }
        let headers = self.link_headers(most);
        // SAFETY: the headers point at live buffers and names of those lengths.
        let count =
            unsafe { libc::recvmmsg(socket.as_raw_fd(), headers, most as _, 0, ptr::null_mut()) };
        checked(count)
    }

    /// The datagram that was received at `index`, unless it was over the MTU.
    pub(super) fn get(&self, index: usize) -> Option<Received<'_>> {
        let libc::mmsghdr { msg_hdr, msg_len } = &self.headers[index];
        if msg_hdr.msg_flags & libc::MSG_TRUNC != 0 {
            return None;
        }
        Some(Received {
            from: socket_address(&self.names[index], msg_hdr.msg_namelen)?,
            to: self.controls[index].destination(msg_hdr.msg_controllen as _),
            packet: &self.bytes[index * self.mtu..][..*msg_len as usize],
        })
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("mtu", &self.mtu).finish_non_exhaustive()
    }
}
