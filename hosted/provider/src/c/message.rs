//! The calls for messages, with tags and without. No memory needs a descriptor.

use std::ptr::null_mut;

use super::transfer::{INVALID, call, data_if, one};
use crate::abi::*;
use crate::engine::{Mode, Pattern};
use crate::protocol::Envelope;

pub(super) static UNTAGGED: fi_ops_msg = fi_ops_msg {
    size: size_of::<fi_ops_msg>(),
    recv,
    recvv,
    recvmsg,
    send,
    sendv,
    sendmsg,
    inject,
    senddata,
    injectdata,
};

pub(super) static TAGGED: fi_ops_tagged = fi_ops_tagged {
    size: size_of::<fi_ops_tagged>(),
    recv: trecv,
    recvv: trecvv,
    recvmsg: trecvmsg,
    send: tsend,
    sendv: tsendv,
    sendmsg: tsendmsg,
    inject: tinject,
    senddata: tsenddata,
    injectdata: tinjectdata,
};

// As functions, these two would share one copy of the code that `catch_unwind` runs, in which no
// argument is a constant.

macro_rules! transmit {
    ($fid:expr, $parts:expr, $to:expr, $envelope:expr, $mode:expr, $context:expr) => {{
        let (tag, data) = $envelope;
        call(
            $fid,
            $parts,
            $mode,
            $context,
            #[inline(always)]
            |domain, call, memory| domain.send(call, $to, Envelope { tag, data }, memory),
        )
    }};
}

macro_rules! receive {
    ($fid:expr, $parts:expr, $source:expr, $tags:expr, $mode:expr, $context:expr) => {{
        let (tag, ignore) = $tags;
        call(
            $fid,
            $parts,
            $mode,
            $context,
            #[inline(always)]
            |domain, call, memory| {
                domain.receive(call, Pattern { source: $source, tag, ignore }, memory)
            },
        )
    }};
}

unsafe extern "C" fn recv(
    fid: Fid,
    buffer: Any,
    len: usize,
    _: Any,
    from: u64,
    context: Any,
) -> isize {
    receive!(fid, (&one(buffer, len), 1), from, (None, 0), Mode::Default, context)
}

unsafe extern "C" fn recvv(
    fid: Fid,
    parts: Iov,
    _: Any,
    len: usize,
    from: u64,
    context: Any,
) -> isize {
    receive!(fid, (parts, len), from, (None, 0), Mode::Default, context)
}

unsafe extern "C" fn recvmsg(fid: Fid, message: *const fi_msg, flags: u64) -> isize {
    let Some(m) = message.as_ref() else { return INVALID };
    receive!(fid, (m.msg_iov, m.iov_count), m.addr, (None, 0), Mode::Flags(flags), m.context)
}

unsafe extern "C" fn send(
    fid: Fid,
    buffer: Any,
    len: usize,
    _: Any,
    to: u64,
    context: Any,
) -> isize {
    transmit!(fid, (&one(buffer, len), 1), to, (None, None), Mode::Default, context)
}

unsafe extern "C" fn sendv(
    fid: Fid,
    parts: Iov,
    _: Any,
    len: usize,
    to: u64,
    context: Any,
) -> isize {
    transmit!(fid, (parts, len), to, (None, None), Mode::Default, context)
}

unsafe extern "C" fn sendmsg(fid: Fid, message: *const fi_msg, flags: u64) -> isize {
    let Some(m) = message.as_ref() else { return INVALID };
    let envelope = (None, data_if(flags, m.data));
    transmit!(fid, (m.msg_iov, m.iov_count), m.addr, envelope, Mode::Flags(flags), m.context)
}

unsafe extern "C" fn inject(fid: Fid, buffer: Any, len: usize, to: u64) -> isize {
    transmit!(fid, (&one(buffer, len), 1), to, (None, None), Mode::Inject, null_mut())
}

unsafe extern "C" fn senddata(
    fid: Fid,
    buffer: Any,
    len: usize,
    _: Any,
    data: u64,
    to: u64,
    context: Any,
) -> isize {
    transmit!(fid, (&one(buffer, len), 1), to, (None, Some(data)), Mode::Default, context)
}

unsafe extern "C" fn injectdata(fid: Fid, buffer: Any, len: usize, data: u64, to: u64) -> isize {
    transmit!(fid, (&one(buffer, len), 1), to, (None, Some(data)), Mode::Inject, null_mut())
}

unsafe extern "C" fn trecv(
    fid: Fid,
    buffer: Any,
    len: usize,
    _: Any,
    from: u64,
    tag: u64,
    ignore: u64,
    context: Any,
) -> isize {
    receive!(fid, (&one(buffer, len), 1), from, (Some(tag), ignore), Mode::Default, context)
}

unsafe extern "C" fn trecvv(
    fid: Fid,
    parts: Iov,
    _: Any,
    len: usize,
    from: u64,
    tag: u64,
    ignore: u64,
    context: Any,
) -> isize {
    receive!(fid, (parts, len), from, (Some(tag), ignore), Mode::Default, context)
}

unsafe extern "C" fn trecvmsg(fid: Fid, message: *const fi_msg_tagged, flags: u64) -> isize {
    let Some(m) = message.as_ref() else { return INVALID };
    // These calls have no use for a buffer, and may leave junk there.
    let len = if flags & (FI_PEEK | FI_DISCARD) == 0 { m.iov_count } else { 0 };
    receive!(fid, (m.msg_iov, len), m.addr, (Some(m.tag), m.ignore), Mode::Flags(flags), m.context)
}

unsafe extern "C" fn tsend(
    fid: Fid,
    buffer: Any,
    len: usize,
    _: Any,
    to: u64,
    tag: u64,
    context: Any,
) -> isize {
    transmit!(fid, (&one(buffer, len), 1), to, (Some(tag), None), Mode::Default, context)
}

unsafe extern "C" fn tsendv(
    fid: Fid,
    parts: Iov,
    _: Any,
    len: usize,
    to: u64,
    tag: u64,
    context: Any,
) -> isize {
    transmit!(fid, (parts, len), to, (Some(tag), None), Mode::Default, context)
}

unsafe extern "C" fn tsendmsg(fid: Fid, message: *const fi_msg_tagged, flags: u64) -> isize {
    let Some(m) = message.as_ref() else { return INVALID };
    let envelope = (Some(m.tag), data_if(flags, m.data));
    transmit!(fid, (m.msg_iov, m.iov_count), m.addr, envelope, Mode::Flags(flags), m.context)
}

unsafe extern "C" fn tinject(fid: Fid, buffer: Any, len: usize, to: u64, tag: u64) -> isize {
    transmit!(fid, (&one(buffer, len), 1), to, (Some(tag), None), Mode::Inject, null_mut())
}

unsafe extern "C" fn tsenddata(
    fid: Fid,
    buffer: Any,
    len: usize,
    _: Any,
    data: u64,
    to: u64,
    tag: u64,
    context: Any,
) -> isize {
    transmit!(fid, (&one(buffer, len), 1), to, (Some(tag), Some(data)), Mode::Default, context)
}

unsafe extern "C" fn tinjectdata(
    fid: Fid,
    buffer: Any,
    len: usize,
    data: u64,
    to: u64,
    tag: u64,
) -> isize {
    transmit!(fid, (&one(buffer, len), 1), to, (Some(tag), Some(data)), Mode::Inject, null_mut())
}
