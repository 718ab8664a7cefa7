//! The wire, pool and settings that the lanes of a reliable link share.
//!
//! Every packet passes through here, which adds the CRC to those sent and checks it on arrival.

use super::config::Config;
use super::format::{self, CRC, GREETING, HEADER, Header, TRAILER};
use crate::port::Wire;
use crate::scb::Pool;

/// The resources that a link lends to each lane in turn.
#[derive(Debug)]
pub(super) struct SharedWire<'a, X> {
    pub(super) wire: X,
    pub(super) pool: Pool<'a>,
    pub(super) config: Config,
    pub(super) mtu: u16,
    /// How many packets each lane may hold in each direction.
    pub(super) share: u8,
    /// A poll is running, and will send for all lanes when it ends.
    pub(super) is_polling: bool,
    /// How many packets the wire has taken, wrapping.
    pub(super) packets: u32,
    /// A hash of the times of all polls, which differs between two sides that are otherwise alike.
    pub(super) entropy: u32,
}

impl<X: Wire> SharedWire<'_, X> {
    /// The time between two checks that a peer still exists, if the link makes any.
    pub(super) fn peer_check_interval(&self) -> Option<u32> {
        self.config.peer_check_interval.filter(|_| self.wire.returns_undeliverable())
    }

    /// Sends `packet`, which has room for the header and the trailer around its body.
    pub(super) fn send(&mut self, peer: u16, header: &Header, packet: &mut [u8]) -> Option<()> {
        let sealed = header.seal(packet, packet.len().checked_sub(TRAILER)?)?;
        let mut len = sealed.len();
        if let Some(crc) = self.wire.checksum(sealed) {
            *packet.get_mut(len..)?.first_chunk_mut()? = crc.to_le_bytes();
            len += CRC;
        }
        self.wire.send(peer, packet.get(..len)?);
        self.packets = self.packets.wrapping_add(1);
        Some(())
    }

    /// Sends a packet without frames.
    pub(super) fn send_bare(&mut self, peer: u16, header: &Header) -> Option<()> {
        let mut packet = [0; HEADER + GREETING + TRAILER];
        if header.flags.contains(format::Flags::CONNECTED) {
            return self.send(peer, header, packet.get_mut(GREETING..)?);
        }
        *packet.get_mut(HEADER..)?.first_chunk_mut()? = format::greeting(self.mtu);
        self.send(peer, header, &mut packet)
    }

    /// Decodes a packet from the wire. Returns its header and body, unless it is damaged.
    pub(super) fn open<'b>(&self, packet: &'b [u8]) -> Option<(Header, &'b [u8])> {
        let (checked, crc) = packet.split_last_chunk::<CRC>()?;
        match self.wire.checksum(checked) {
            Some(expected) => {
                Header::open(checked).filter(|_| expected == u32::from_le_bytes(*crc))
            }
            None => Header::open(packet),
        }
    }
}
