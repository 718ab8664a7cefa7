//! Rendezvous: a long message that the receiver's device fetches from the sender's buffer.
//!
//! The sender's one frame advertises its buffer. The receiver consumes that frame only when it has
//! all the bytes. So the frame's confirmation is the message's, and nothing is sent back.

use crate::Error;
use crate::bat::Key;
use crate::bytes::Reader;
use crate::domain::format::{self, RENDEZVOUS_SIZE, kind};
use crate::domain::op::{Op, Operation, Outgoing};
use crate::link::{DmaEngine, Frame, Label, Link};
use crate::port::Buffer;

/// Sends the frame that advertises the buffer of a message.
pub(in crate::domain) fn advertise<B: Buffer>(
    dma: &mut dyn DmaEngine,
    lane: usize,
    tag: u16,
    data: &Outgoing<B>,
) -> Result<(), Error> {
    let label = Label { kind: kind::RENDEZVOUS, tag };
    dma.advertise(lane, label, &data.len().to_le_bytes(), data.memory().ok_or(Error::Unmapped)?)
}

/// A message that a peer has advertised.
#[derive(Clone, Copy, Debug)]
pub(in crate::domain) struct Advert {
    pub tag: u16,
    pub total: u32,
    pub key: Key,
}

impl Advert {
    pub(in crate::domain) fn read(
        link: &impl Link,
        lane: usize,
        frame: &Frame,
    ) -> Result<Self, Error> {
        let bytes: [u8; RENDEZVOUS_SIZE] = format::read_exactly(link, lane, frame)?;
        let mut bytes = Reader::new(&bytes);
        Ok(Self { tag: frame.label().tag, total: bytes.u32(), key: Key::from_bits(bytes.u64()) })
    }

    /// Has the device fetch the whole message into a lent buffer, and succeeds once it has.
    ///
    /// Fails with [`Error::WouldBlock`] until then, or with [`Error::Unmapped`] if the buffer is too
    /// short or the device cannot reach it.
    pub(in crate::domain) fn fetch_into<B>(
        &self,
        dma: &mut dyn DmaEngine,
        lane: usize,
        operation: &mut Operation<B>,
    ) -> Result<(), Error> {
        if !operation.is_with_device() {
            let Op::Recv { tag, data } = operation.op() else { return Err(Error::Unmapped) };
            *tag = self.tag;
            data.set_len(self.total);
            dma.fetch(lane, self.key.at(0), data.rest().ok_or(Error::Unmapped)?.into())?;
        }
        let has_fetched = dma.has_fetched(lane);
        operation.set_with_device(!has_fetched);
        if has_fetched { Ok(()) } else { Err(Error::WouldBlock) }
    }

    /// Has the device fetch the bytes from `offset` on into the link's staging memory. Returns a
    /// frame with the first of them, once they are there.
    pub(in crate::domain) fn stage(
        &self,
        dma: &mut dyn DmaEngine,
        lane: usize,
        offset: u32,
    ) -> Result<Frame, Error> {
        dma.stage(lane, self.key.at(offset.into()), (self.total - offset) as usize)
    }
}
