//! The calls for reads and writes.

use std::ptr::null_mut;

use super::convert::array;
use super::transfer::{INVALID, call, data_if, one};
use crate::abi::*;
use crate::engine::{Mode, Target};

pub(super) static OPS: fi_ops_rma = fi_ops_rma {
    size: size_of::<fi_ops_rma>(),
    read,
    readv,
    readmsg,
    write,
    writev,
    writemsg,
    inject,
    writedata,
    injectdata,
};

unsafe fn get(fid: Fid, parts: (Iov, usize), from: Target, mode: Mode, context: Any) -> isize {
    call(fid, parts, mode, context, |domain, call, memory| domain.read(call, from, memory))
}

unsafe fn put(
    fid: Fid,
    parts: (Iov, usize),
    to: Target,
    data: Option<u64>,
    mode: Mode,
    context: Any,
) -> isize {
    call(fid, parts, mode, context, |domain, call, memory| domain.write(call, to, data, memory))
}

/// Checks a message and its one remote range, which must be as long as its own memory.
unsafe fn open<'a>(message: *const fi_msg_rma) -> Option<(&'a fi_msg_rma, Target)> {
    let m = message.as_ref()?;
    let [range] = array(m.rma_iov, m.rma_iov_count).ok()? else { return None };
    let mut parts = array(m.msg_iov, m.iov_count).ok()?.iter();
    let len = parts.try_fold(0, |len: usize, part| len.checked_add(part.iov_len))?;
    (len == range.len).then_some((m, Target { peer: m.addr, key: range.key, offset: range.addr }))
}

unsafe extern "C" fn read(
    fid: Fid,
    buffer: Any,
    len: usize,
    _: Any,
    peer: u64,
    offset: u64,
    key: u64,
    context: Any,
) -> isize {
    get(fid, (&one(buffer, len), 1), Target { peer, key, offset }, Mode::Default, context)
}

unsafe extern "C" fn readv(
    fid: Fid,
    parts: Iov,
    _: Any,
    len: usize,
    peer: u64,
    offset: u64,
    key: u64,
    context: Any,
) -> isize {
    get(fid, (parts, len), Target { peer, key, offset }, Mode::Default, context)
}

unsafe extern "C" fn readmsg(fid: Fid, message: *const fi_msg_rma, flags: u64) -> isize {
    let Some((m, from)) = open(message) else { return INVALID };
    get(fid, (m.msg_iov, m.iov_count), from, Mode::Flags(flags), m.context)
}

unsafe extern "C" fn write(
    fid: Fid,
    buffer: Any,
    len: usize,
    _: Any,
    peer: u64,
    offset: u64,
    key: u64,
    context: Any,
) -> isize {
    put(fid, (&one(buffer, len), 1), Target { peer, key, offset }, None, Mode::Default, context)
}

unsafe extern "C" fn writev(
    fid: Fid,
    parts: Iov,
    _: Any,
    len: usize,
    peer: u64,
    offset: u64,
    key: u64,
    context: Any,
) -> isize {
    put(fid, (parts, len), Target { peer, key, offset }, None, Mode::Default, context)
}

unsafe extern "C" fn writemsg(fid: Fid, message: *const fi_msg_rma, flags: u64) -> isize {
    let Some((m, to)) = open(message) else { return INVALID };
    put(fid, (m.msg_iov, m.iov_count), to, data_if(flags, m.data), Mode::Flags(flags), m.context)
}

unsafe extern "C" fn inject(
    fid: Fid,
    buffer: Any,
    len: usize,
    peer: u64,
    offset: u64,
    key: u64,
) -> isize {
    put(fid, (&one(buffer, len), 1), Target { peer, key, offset }, None, Mode::Inject, null_mut())
}

unsafe extern "C" fn writedata(
    fid: Fid,
    buffer: Any,
    len: usize,
    _: Any,
    data: u64,
    peer: u64,
    offset: u64,
    key: u64,
    context: Any,
) -> isize {
    put(
        fid,
        (&one(buffer, len), 1),
        Target { peer, key, offset },
        Some(data),
        Mode::Default,
        context,
    )
}

unsafe extern "C" fn injectdata(
    fid: Fid,
    buffer: Any,
    len: usize,
    data: u64,
    peer: u64,
    offset: u64,
    key: u64,
) -> isize {
    put(
        fid,
        (&one(buffer, len), 1),
        Target { peer, key, offset },
        Some(data),
        Mode::Inject,
        null_mut(),
    )
}
