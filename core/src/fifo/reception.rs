//! The FIFO by which a device gives its driver packets.
//!
//! A [`Reception`] owns the head. It decodes each header from a private copy, and checks the
//! packet's length against the bytes that the device has announced.

use core::marker::PhantomData;

use super::base::{Base, RegisterMap};
use crate::port::{Area, Window, Words, check_range};
use crate::{ConfigError, Error, Violation};

const MAX_HEADER: usize = 64;

/// The header that each packet of a [`Reception`] FIFO starts with.
pub trait Header {
    /// The size of a header in bytes: from 1 to 64.
    const SIZE: usize;
    /// The alignment of packets in bytes: a multiple of 4.
    const UNIT: usize;
    /// The length of the longest packet, header included.
    const MAX_PACKET: usize;

    /// Decodes a private copy of [`SIZE`](Self::SIZE) bytes, which may hold anything.
    fn decode(bytes: &[u8]) -> Self;

    /// Returns the packet length that the header claims, itself included. The FIFO checks it.
    fn packet_len(&self) -> usize;
}

/// A FIFO of packets with headers `H`, which may wrap around its end; see [the module](super).
#[derive(Debug)]
pub struct Reception<H: Header, M: RegisterMap, W: Window = Words<'static>> {
    base: Base<M, W>,
    /// The offset of the next packet.
    head: u32,
    /// The bytes from `head` that are known to hold packets.
    waiting: u32,
    /// The bytes before `head` that have not been given back to the device.
    consumed: u32,
    header: PhantomData<fn() -> H>,
}

impl<H: Header, M: RegisterMap, W: Window> Reception<H, M, W> {
    /// Creates a FIFO in up to 1 GiB of `area`. No register is touched until it is
    /// [started](Self::start).
    ///
    /// # Errors
    /// The area does not hold the longest packet and one unit more, or is not whole cache lines.
    pub fn new(area: Area<W>, map: M) -> Result<Self, ConfigError> {
        const {
            assert!(0 < H::SIZE && H::SIZE <= MAX_HEADER && H::SIZE <= H::MAX_PACKET);
            assert!(
                0 < H::UNIT && H::UNIT % 4 == 0 && H::UNIT < 1 << 29 && H::MAX_PACKET < 1 << 29
            );
        }
        let base = Base::new(area, map, H::UNIT, H::MAX_PACKET.next_multiple_of(H::UNIT))?;
        Ok(Self { base, head: 0, waiting: 0, consumed: 0, header: PhantomData })
    }

    /// Stops the device, and starts it on an empty FIFO.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] until the device has stopped.
    pub fn start(&mut self) -> Result<(), Error> {
        self.head = 0;
        self.waiting = 0;
        self.consumed = 0;
        self.base.start()
    }

    /// Stops the device. Packets that have not been received are lost.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] until it has stopped.
    pub fn stop(&mut self) -> Result<(), Error> {
        self.base.stop()
    }

    /// Returns the FIFO's registers.
    pub fn map(&self) -> &M {
        self.base.map()
    }

    /// Returns the next packet. The tail is read only when all known packets have been received.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] if there is none, [`Error::NotConnected`] unless the FIFO has been
    /// started, or [`Error::Violation`].
    #[inline]
    pub fn recv_packet(&mut self) -> Result<Packet<'_, H, M, W>, Error> {
        self.base.check()?;
        if self.waiting == 0 {
            let room = self.base.size() - self.consumed - H::UNIT as u32;
            self.waiting = self.base.advance(self.head, H::UNIT, room)?;
        }
        if self.waiting == 0 {
            return Err(Error::WouldBlock);
        }
        let mut bytes = [0; MAX_HEADER];
        let bytes = bytes.get_mut(..H::SIZE).unwrap_or_default();
        self.read(0, bytes)?;
        let header = H::decode(bytes);
        let len = header.packet_len();
        if !(H::SIZE..=H::MAX_PACKET.min(self.waiting as usize)).contains(&len) {
            return Err(self.base.fault(Violation::Length));
        }
        Ok(Packet { fifo: self, header, len: len - H::SIZE, span: len.next_multiple_of(H::UNIT) })
    }

    /// Returns the space of all received packets to the device, with at most one register write.
    ///
    /// # Errors
    /// [`Error::NotConnected`] unless the FIFO has been started, or [`Error::Violation`].
    #[inline]
    pub fn ring(&mut self) -> Result<(), Error> {
        self.base.check()?;
        if self.consumed > 0 {
            self.base.map().ring(self.head)?;
            self.consumed = 0;
        }
        Ok(())
    }

    /// Copies from `offset` past the head, going on from the start if need be.
    #[inline]
    fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        let at = self.base.after(self.head, offset as u32);
        let before_end = buffer.len().min((self.base.size() - at) as usize);
        let (first, second) = buffer.split_at_mut(before_end);
        self.base.area().read(at as usize, first)?;
        Ok(self.base.area().read(0, second)?)
    }
}

impl<H: Header, M: RegisterMap, W: Window> Drop for Reception<H, M, W> {
    fn drop(&mut self) {
        // The area is the device's for good, so it does not matter when this takes effect.
        let _ = self.stop();
    }
}

/// A packet in a [`Reception`] FIFO. Dropping it consumes it.
#[derive(Debug)]
pub struct Packet<'a, H: Header, M: RegisterMap, W: Window = Words<'static>> {
    fifo: &'a mut Reception<H, M, W>,
    header: H,
    len: usize,
    /// The bytes of the FIFO that dropping it consumes.
    span: usize,
}

impl<H: Header, M: RegisterMap, W: Window> Packet<'_, H, M, W> {
    /// Returns the header, as it was when the packet was checked.
    pub fn header(&self) -> &H {
        &self.header
    }

    /// Returns the length of the payload.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether the payload is empty.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Fills `buffer` from `offset` of the payload.
    ///
    /// # Errors
    /// [`Error::OutOfRange`] if the payload ends first.
    #[inline]
    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        check_range(offset, buffer.len(), self.len)?;
        self.fifo.read(H::SIZE + offset, buffer)
    }

    /// Leaves the packet to be received again.
    pub fn leave(mut self) {
        self.span = 0;
    }
}

impl<H: Header, M: RegisterMap, W: Window> Drop for Packet<'_, H, M, W> {
    #[inline]
    fn drop(&mut self) {
        let fifo = &mut *self.fifo;
        let span = self.span as u32;
        fifo.head = fifo.base.after(fifo.head, span);
        fifo.waiting -= span;
        fifo.consumed += span;
    }
}
