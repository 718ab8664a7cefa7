//! An operation: one send, receive, access, flush or piece of work that has not finished.
//!
//! Each operation has an SCB, which stands for it in whichever queue it waits in. The operation
//! owns the caller's buffer, if it was given one. This module knows nothing of links or queues.

use core::ops::{DerefMut, Range};
use core::ptr::NonNull;

use super::event::{Completion, Endpoint, Task};
use super::quota::Direction;
use crate::Error;
use crate::bat::{Atomic, Remote};
use crate::flush::Mark;
use crate::port::Buffer;

/// What an operation does, and how far it has come.
pub(super) enum Op<B> {
    Send {
        tag: u16,
        data: Outgoing<B>,
        route: Route,
        /// The numbers of its frames within the epoch, once it has begun.
        frames: Range<u64>,
    },
    /// A buffer that has been lent for a message.
    Recv {
        tag: u16,
        data: Incoming<B>,
    },
    /// A message of several frames that `recv` is joining in the SCB.
    Reassemble,
    Put {
        to: Remote,
        data: Outgoing<B>,
        route: Route,
    },
    Get {
        from: Remote,
        data: Incoming<B>,
        route: Route,
    },
    Atomic {
        at: Remote,
        atomic: Atomic,
        route: Route,
        old_value: u64,
    },
    Flush {
        accesses: Mark,
        /// How many frames of the epoch come before it, once it has left the send queue.
        frames_before: u64,
    },
    Work,
}

impl<B> Op<B> {
    /// Returns a send that has not begun.
    pub(super) fn send(tag: u16, data: Outgoing<B>, route: Route) -> Self {
        Self::Send { tag, data, route, frames: 0..0 }
    }

    pub(super) fn is_access(&self) -> bool {
        matches!(self, Self::Put { .. } | Self::Get { .. } | Self::Atomic { .. })
    }

    pub(super) fn direction(&self) -> Direction {
        match self {
            Self::Recv { .. } | Self::Reassemble => Direction::Receive,
            _ => Direction::Send,
        }
    }

    fn take_buffer(&mut self) -> Option<B> {
        match self {
            Self::Send { data, .. } | Self::Put { data, .. } => data.buffer.take(),
            Self::Recv { data, .. } | Self::Get { data, .. } => data.buffer.take(),
            _ => None,
        }
    }
}

/// How the bytes of a message or an access travel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Route {
    /// The polls of both sides copy them through the link.
    #[default]
    Frames,
    /// The lane's device moves them.
    Dma,
}

/// The bytes of a send or put, and how many of them have gone.
pub(super) struct Outgoing<B> {
    /// The caller's buffer. Without one, the bytes have been copied to the operation's SCB.
    buffer: Option<B>,
    len: u32,
    sent: u32,
}

impl<B> Outgoing<B> {
    pub(super) fn new(buffer: Option<B>, len: u32) -> Self {
        Self { buffer, len, sent: 0 }
    }

    pub(super) fn len(&self) -> u32 {
        self.len
    }

    pub(super) fn sent(&self) -> u32 {
        self.sent
    }

    pub(super) fn advance(&mut self, len: usize) {
        self.sent += len as u32;
    }

    pub(super) fn is_done(&self) -> bool {
        self.sent == self.len
    }
}

impl<B: Buffer> Outgoing<B> {
    /// Returns the bytes that have not gone.
    pub(super) fn rest<'b>(&'b self, scb_payload: &'b [u8]) -> &'b [u8] {
        let bytes = self.buffer.as_deref().unwrap_or(scb_payload);
        bytes.get(self.sent as usize..self.len as usize).unwrap_or_default()
    }

    /// Returns the address of the caller's buffer, for a device to read.
    pub(super) fn memory(&self) -> Option<NonNull<[u8]>> {
        self.buffer.as_deref().map(NonNull::from)
    }
}

/// The buffer of a receive or get, and how much of it has been filled.
pub(super) struct Incoming<B> {
    buffer: Option<B>,
    /// The buffer's `deref_mut`. A domain's `B` need not be writable unless it receives into one.
    as_mut: fn(&mut B) -> &mut [u8],
    /// The length of the get, or of the message once that is known.
    len: u32,
    filled: u32,
}

impl<B> Incoming<B> {
    pub(super) fn new(buffer: B, len: u32) -> Self
    where
        B: DerefMut<Target = [u8]>,
    {
        Self { buffer: Some(buffer), as_mut: B::deref_mut, len, filled: 0 }
    }

    pub(super) fn len(&self) -> u32 {
        self.len
    }

    pub(super) fn set_len(&mut self, len: u32) {
        self.len = len;
    }

    pub(super) fn filled(&self) -> u32 {
        self.filled
    }

    /// Returns the part that is still to be filled, or `None` if the buffer is too short.
    pub(super) fn rest(&mut self) -> Option<&mut [u8]> {
        (self.as_mut)(self.buffer.as_mut()?).get_mut(self.filled as usize..self.len as usize)
    }

    pub(super) fn advance(&mut self, len: usize) {
        self.filled += len as u32;
    }

    pub(super) fn is_done(&self) -> bool {
        self.filled == self.len
    }
}

/// An [`Op`], with what every kind of operation has.
pub(super) struct Operation<B> {
    op: Op<B>,
    endpoint: Endpoint,
    result: Result<(), Error>,
    /// A device may yet carry it out or use its buffer, so nothing may look at the buffer.
    is_with_device: bool,
    /// The DMA fence that it waits for, once it has finished.
    fence: u32,
}

impl<B> Default for Operation<B> {
    fn default() -> Self {
        Self::new(Endpoint::FIRST, Op::Work)
    }
}

impl<B> Operation<B> {
    #[inline]
    pub(super) fn new(endpoint: Endpoint, op: Op<B>) -> Self {
        Self { op, endpoint, result: Ok(()), is_with_device: false, fence: 0 }
    }

    #[inline]
    pub(super) fn op(&mut self) -> &mut Op<B> {
        &mut self.op
    }

    #[inline]
    pub(super) fn endpoint(&self) -> Endpoint {
        self.endpoint
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.result.is_ok()
    }

    pub(super) fn set_result(&mut self, result: Result<(), Error>) {
        self.result = result;
    }

    pub(super) fn is_with_device(&self) -> bool {
        self.is_with_device
    }

    pub(super) fn set_with_device(&mut self, is_with_device: bool) {
        self.is_with_device = is_with_device;
    }

    pub(super) fn fence(&self) -> u32 {
        self.fence
    }

    pub(super) fn set_fence(&mut self, fence: u32) {
        self.fence = fence;
    }

    /// Drops the buffer, or leaks it if a device that has not stopped may still use it.
    pub(super) fn dispose_of_buffer(&mut self, has_device_stopped: bool) {
        let buffer = self.op.take_buffer();
        if self.is_with_device && !has_device_stopped {
            core::mem::forget(buffer);
        }
    }

    /// Describes the finished operation, and hands its buffer back.
    pub(super) fn take_completion(&mut self, context: u64) -> Completion<B> {
        let (task, len) = match &self.op {
            Op::Send { data, .. } => (Task::Send, data.len),
            Op::Recv { data, .. } => (Task::Receive, data.len),
            Op::Reassemble => (Task::Receive, 0),
            Op::Put { data, .. } => (Task::Put, data.len),
            Op::Get { data, .. } => (Task::Get, data.len),
            Op::Atomic { atomic, .. } => (Task::Atomic, atomic.size() as u32),
            Op::Flush { .. } => (Task::Flush, 0),
            Op::Work => (Task::Work, 0),
        };
        Completion {
            endpoint: self.endpoint,
            task,
            context,
            tag: if let Op::Send { tag, .. } | Op::Recv { tag, .. } = self.op { tag } else { 0 },
            len: len as usize,
            result: self.result,
            value: if let Op::Atomic { old_value, .. } = self.op { old_value } else { 0 },
            buffer: self.op.take_buffer(),
        }
    }
}
