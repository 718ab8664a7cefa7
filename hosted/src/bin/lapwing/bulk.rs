//! Long messages on a NIC, which the device copies from one node's DMA memory to the other's.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

use lapwing::domain::{Completion, Domain, Endpoint, Task};
use lapwing::port::StableDeref;
use lapwing_hosted::fake::{DmaBuffer, NicPort};
use lapwing_hosted::{Error, HostedLink, Node};

/// How many messages may be under way.
const BUFFERS: usize = 4;

/// The start of a DMA buffer. A domain sends all of what it is given, and a message may be shorter.
pub(crate) struct Part {
    buffer: DmaBuffer,
    len: usize,
}

impl From<DmaBuffer> for Part {
    fn from(buffer: DmaBuffer) -> Self {
        Self { len: buffer.len(), buffer }
    }
}

impl Deref for Part {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

impl DerefMut for Part {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.len]
    }
}

// SAFETY: the buffer's bytes stay put, and the length is fixed for the life of a part.
unsafe impl StableDeref for Part {}

/// The buffers that a node's long messages pass through. A call that times out can be repeated.
pub(crate) struct Bulk {
    spare: Vec<DmaBuffer>,
    size: usize,
    is_lent: bool,
}

impl Bulk {
    /// Buffers for messages of up to `size` bytes.
    pub(crate) fn new(port: &NicPort, size: usize) -> Result<Self, Error> {
        // SAFETY: only the NIC and its links use the board.
        let alloc = |_| unsafe { port.alloc(size) };
        let spare = (0..BUFFERS).map(alloc).collect::<Result<_, _>>()?;
        Ok(Self { spare, size, is_lent: false })
    }

    /// The longest message.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// Sends a message, as [`Node::send`] does.
    pub(crate) fn send(
        &mut self,
        node: &mut Node<'_, impl HostedLink, Part>,
        endpoint: Endpoint,
        tag: u16,
        payload: &[u8],
    ) -> Result<(), Error> {
        if payload.len() <= node.get_mut().max_frame(endpoint) {
            return node.send(endpoint, tag, payload);
        }
        let mut part = Part { buffer: self.take(node)?, len: payload.len() };
        part.copy_from_slice(payload);
        node.get_mut().send_buffer(endpoint, tag, part, 0)?;
        // Only a poll advertises it to the peer, and the caller may not be back soon.
        node.poll(Domain::hold);
        Ok(())
    }

    /// Receives a message, as [`Node::recv`] does.
    pub(crate) fn recv(
        &mut self,
        node: &mut Node<'_, impl HostedLink, Part>,
        endpoint: Endpoint,
        buffer: &mut [u8],
    ) -> Result<(u16, usize), Error> {
        if !self.is_lent {
            if buffer.len() <= node.get_mut().max_frame(endpoint) {
                return node.recv(endpoint, buffer);
            }
            let part = Part { buffer: self.take(node)?, len: buffer.len().min(self.size) };
            node.get_mut().lend(endpoint, part, 0)?;
            self.is_lent = true;
        }
        loop {
            let done = node.completion()?;
            let Completion { task, tag, len, result, .. } = done;
            if let (Task::Receive, Ok(()), Some(part)) = (task, result, &done.buffer) {
                buffer[..len].copy_from_slice(&part[..len]);
            }
            self.give_back(done)?;
            if task == Task::Receive {
                return Ok((tag, len));
            }
        }
    }

    /// Takes back the buffer of a message, and returns how that ended.
    pub(crate) fn give_back(&mut self, done: Completion<Part>) -> Result<(), Error> {
        self.is_lent &= done.task != Task::Receive;
        self.spare.extend(done.buffer.map(|part| part.buffer));
        Ok(done.result?)
    }

    fn take(&mut self, node: &mut Node<'_, impl HostedLink, Part>) -> Result<DmaBuffer, Error> {
        loop {
            match self.spare.pop() {
                Some(buffer) => return Ok(buffer),
                None => self.give_back(node.completion()?)?,
            }
        }
    }
}
