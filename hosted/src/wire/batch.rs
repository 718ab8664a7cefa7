//! Several datagrams in one system call. A lone one takes the plain call, which is quicker.
#![allow(unsafe_code)]

use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{fmt, io, ptr};

use socket2::{SockAddr, SockAddrStorage};

pub(super) const SIZE: usize = 32;

/// The buffers of a batch, and the headers that point the kernel at them.
pub(super) struct Batch {
    bytes: Vec<u8>,
    mtu: usize,
    names: [libc::sockaddr_storage; SIZE],
    parts: [libc::iovec; SIZE],
    headers: [libc::mmsghdr; SIZE],
}

// SAFETY: the pointers are set before each system call, and nothing else follows them.
unsafe impl Send for Batch {}

impl Batch {
    pub(super) fn new(mtu: usize) -> Box<Self> {
        // SAFETY: these C structs are integers and pointers, for which zero is valid.
        let (names, parts, headers) = unsafe { std::mem::zeroed() };
        Box::new(Self { bytes: vec![0; SIZE * mtu], mtu, names, parts, headers })
    }

    /// Points the first `count` headers at their buffers and names.
    fn aim(&mut self, count: usize) -> *mut libc::mmsghdr {
        let buffers =
            self.bytes.chunks_exact_mut(self.mtu).zip(&mut self.parts).zip(&mut self.names);
        for (header, ((buffer, part), name)) in self.headers[..count].iter_mut().zip(buffers) {
            part.iov_base = buffer.as_mut_ptr().cast();
            let header = &mut header.msg_hdr;
            (header.msg_iov, header.msg_iovlen, header.msg_name) =
                (part, 1, ptr::from_mut(name).cast());
        }
        self.headers.as_mut_ptr()
    }

    /// Makes `packet`, of at most the MTU, the datagram at `index`.
    pub(super) fn set(&mut self, index: usize, to: &SockAddr, packet: &[u8]) {
        self.bytes[index * self.mtu..][..self.mtu][..packet.len()].copy_from_slice(packet);
        // SAFETY: the storage of an address is this C struct.
        self.names[index] = unsafe { *to.clone().as_storage().view_as() };
        (self.parts[index].iov_len, self.headers[index].msg_hdr.msg_namelen) =
            (packet.len(), to.len());
    }

    /// Sends some of the datagrams from `first` up to `end`, and returns how many.
    pub(super) fn send(
        &mut self,
        socket: BorrowedFd<'_>,
        first: usize,
        end: usize,
    ) -> io::Result<usize> {
        if end == 1 {
            let (len, name_len) = (self.parts[0].iov_len, self.headers[0].msg_hdr.msg_namelen);
            let (bytes, name) = (self.bytes.as_ptr().cast(), self.names.as_ptr().cast());
            // SAFETY: the first buffer and name have the lengths that `set` gave.
            let sent = unsafe { libc::sendto(socket.as_raw_fd(), bytes, len, 0, name, name_len) };
            return checked(sent).map(|_| 1);
        }
        let (headers, count) = (self.aim(end), (end - first) as _);
        // SAFETY: the headers point at live buffers and names, with the lengths that `set` gave.
        let sent = unsafe { libc::sendmmsg(socket.as_raw_fd(), headers.add(first), count, 0) };
        checked(sent)
    }

    /// Receives up to `most` of the datagrams that have come, and returns how many.
    pub(super) fn recv(&mut self, socket: BorrowedFd<'_>, most: usize) -> io::Result<usize> {
        for (header, part) in self.headers[..most].iter_mut().zip(&mut self.parts) {
            (header.msg_hdr.msg_namelen, part.iov_len) =
                (size_of::<libc::sockaddr_storage>() as _, self.mtu);
        }
        if most == 1 {
            let (bytes, name) = (self.bytes.as_mut_ptr().cast(), self.names.as_mut_ptr().cast());
            let (fd, header) = (socket.as_raw_fd(), &mut self.headers[0]);
            let name_len = &raw mut header.msg_hdr.msg_namelen;
            // SAFETY: the first buffer and name have those lengths. The flag asks for the real one.
            let len = checked(unsafe {
                libc::recvfrom(fd, bytes, self.mtu, libc::MSG_TRUNC, name, name_len)
            })?;
            header.msg_len = len.min(self.mtu) as _;
            header.msg_hdr.msg_flags = if len > self.mtu { libc::MSG_TRUNC } else { 0 };
            return Ok(1);
        }
        let headers = self.aim(most);
        // SAFETY: the headers point at live buffers and names of those lengths.
        let count =
            unsafe { libc::recvmmsg(socket.as_raw_fd(), headers, most as _, 0, ptr::null_mut()) };
        checked(count)
    }

    /// The datagram that was received at `index`, and its sender; unless it was over the MTU.
    pub(super) fn get(&self, index: usize) -> Option<(SocketAddr, &[u8])> {
        let libc::mmsghdr { msg_hdr, msg_len } = &self.headers[index];
        let mut storage = SockAddrStorage::zeroed();
        // SAFETY: the storage is this C struct, and the kernel has filled it to that length.
        let from = unsafe {
            *storage.view_as() = self.names[index];
            SockAddr::new(storage, msg_hdr.msg_namelen)
        };
        let packet = &self.bytes[index * self.mtu..][..*msg_len as usize];
        from.as_socket().zip((msg_hdr.msg_flags & libc::MSG_TRUNC == 0).then_some(packet))
    }
}

fn checked(result: impl TryInto<usize>) -> io::Result<usize> {
    result.try_into().map_err(|_| io::Error::last_os_error())
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("mtu", &self.mtu).finish_non_exhaustive()
    }
}
