//! What an SCB is being used for.

use core::ops::DerefMut;

use super::access::Mark;
use super::peer::Outbound;
use super::{Endpoint, Task};
use crate::Error;
use crate::bat::{Atomic, Key, Remote};
use crate::link::{Label, Link};
use crate::port::Buffer;
use crate::scb::Scb;

pub(super) struct Job<B> {
    pub(super) endpoint: Endpoint,
    pub(super) task: Task,
    /// `None` if nobody wants the completion.
    pub(super) context: Option<u64>,
    pub(super) tag: u16,
    pub(super) len: u32,
    /// The bytes sent so far, or received for a get.
    pub(super) offset: u32,
    /// The lane's count of frames before and after its own.
    pub(super) frames: (u64, u64),
    pub(super) mark: Mark,
    pub(super) remote: Remote,
    pub(super) atomic: Option<Atomic>,
    /// It goes by the lane's device, and not by frames.
    pub(super) is_direct: bool,
    /// A device may yet carry it out, or use its buffer. So nothing here may look at that.
    pub(super) is_exposed: bool,
    /// What it waits for in quarantine.
    pub(super) fence: u32,
    pub(super) result: Result<(), Error>,
    pub(super) value: u64,
    pub(super) buffer: Option<B>,
    /// How to write to the buffer, if it is to be filled.
    pub(super) writable: Option<fn(&mut B) -> &mut [u8]>,
}

impl<B> Default for Job<B> {
    #[cfg_attr(small, inline(never))]
    fn default() -> Self {
        Self {
            endpoint: Endpoint { lane: 0, generation: 0 },
            task: Task::Send,
            context: None,
            tag: 0,
            len: 0,
            offset: 0,
            frames: (0, 0),
            mark: Mark::default(),
            remote: Key::fixed(0).at(0),
            atomic: None,
            is_direct: false,
            is_exposed: false,
            fence: 0,
            result: Ok(()),
            value: 0,
            buffer: None,
            writable: None,
        }
    }
}

impl<B> Job<B> {
    /// Lets it fill its buffer.
    pub(super) fn allow_writes(&mut self)
    where
        B: DerefMut<Target = [u8]>,
    {
        self.writable = Some(B::deref_mut);
    }

    /// That buffer.
    pub(super) fn room(&mut self) -> Option<&mut [u8]> {
        self.buffer.as_mut().zip(self.writable).map(|(buffer, writable)| writable(buffer))
    }

    pub(super) fn is_access(&self) -> bool {
        matches!(self.task, Task::Put | Task::Get | Task::Atomic)
    }
}

impl<B: Buffer> Job<B> {
    /// Sends a frame of `head` and up to `most` of the bytes that are left, from the buffer or else
    /// from `payload`.
    pub(super) fn send_frame(
        &mut self,
        (link, outbound): (&mut impl Link, &mut Outbound<'_>),
        label: Label,
        head: &[u8],
        payload: &[u8],
        most: usize,
    ) -> Result<(), Error> {
        let (start, len) = (self.offset as usize, ((self.len - self.offset) as usize).min(most));
        let body = self.buffer.as_deref().unwrap_or(payload).get(start..start + len);
        let mut frame = (head, body.ok_or(Error::OutOfRange)?);
        let sent = link.send(self.endpoint.lane(), label, &mut frame);
        match sent {
            Ok(()) => self.offset += len as u32,
            Err(_) => _ = outbound.want_room(head.len() + len),
        }
        sent
    }
}

/// A job for each SCB of the pool. As the first is apart, finding one cannot fail.
pub(super) struct Jobs<'a, B> {
    first: &'a mut Job<B>,
    rest: &'a mut [Job<B>],
}

impl<'a, B> Jobs<'a, B> {
    pub(super) fn new(jobs: &'a mut [Job<B>]) -> Option<Self> {
        jobs.split_first_mut().map(|(first, rest)| Self { first, rest })
    }

    #[cfg_attr(small, inline(never))]
    pub(super) fn of(&mut self, scb: &Scb<'_>) -> &mut Job<B> {
        debug_assert!(scb.index() <= self.rest.len(), "the SCB is of another pool");
        self.rest.get_mut(scb.index().wrapping_sub(1)).unwrap_or(self.first)
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut Job<B>> {
        core::iter::once(&mut *self.first).chain(&mut *self.rest)
    }

    /// Gives up the buffers that a device has, as it will not stop.
    pub(super) fn leak_exposed(&mut self) {
        let exposed = self.iter_mut().filter(|job| job.is_exposed);
        exposed.for_each(|job| core::mem::forget(job.buffer.take()));
    }
}

impl<B> Drop for Jobs<'_, B> {
    fn drop(&mut self) {
        // The storage never drops what is in it, and the jobs own the caller's buffers.
        self.iter_mut().for_each(|job| job.buffer = None);
    }
}
