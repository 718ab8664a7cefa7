//! What an SCB is being used for.

use core::ops::DerefMut;

use super::access::Mark;
use super::{Endpoint, Task};
use crate::Error;
use crate::bat::{Key, Remote};
use crate::link::{Atomic, Label, Link};
use crate::port::Buffer;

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

impl<B> Job<B> {
    pub(super) fn new(endpoint: Endpoint, task: Task, context: Option<u64>) -> Self {
        Self {
            endpoint,
            task,
            context,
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

    /// Makes it a job whose buffer is to be filled.
    pub(super) fn writable(self) -> Self
    where
        B: DerefMut<Target = [u8]>,
    {
        Self { writable: Some(B::deref_mut), ..self }
    }

    /// That buffer.
    pub(super) fn room(&mut self) -> Option<&mut [u8]> {
        self.buffer.as_mut().zip(self.writable).map(|(buffer, writable)| writable(buffer))
    }

    pub(super) fn is_access(&self) -> bool {
        matches!(self.task, Task::Put | Task::Get | Task::Atomic)
    }

    /// Which of its lane's two accounts it is charged to. They are apart so that two sides whose
    /// queues are full can still receive.
    pub(super) fn account(&self) -> usize {
        usize::from(self.task == Task::Receive)
    }
}

impl<B: Buffer> Job<B> {
    /// Sends a frame of `head` and up to `most` of the bytes that are left, from the buffer or else
    /// from `payload`. An error comes with the length that found no room.
    pub(super) fn send_frame(
        &mut self,
        link: &mut impl Link,
        label: Label,
        head: &[u8],
        payload: &[u8],
        most: usize,
    ) -> Result<(), (Error, usize)> {
        let len = ((self.len - self.offset) as usize).min(most);
        let rest = self.buffer.as_deref().unwrap_or(payload).get(self.offset as usize..);
        let body = rest.and_then(|rest| rest.get(..len)).ok_or((Error::OutOfRange, 0))?;
        let sent = link.send(self.endpoint.lane(), label, &mut (head, body));
        sent.map(|()| self.offset += len as u32).map_err(|error| (error, head.len() + len))
    }
}
