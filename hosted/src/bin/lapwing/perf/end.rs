//! The layers that can be measured, behind the few calls that the tests need.

use lapwing::domain::Endpoint;
use lapwing::port::Doorbell;
use lapwing_hosted::{Channel, Error, Node};

/// One process's end of a connection.
pub(super) trait End {
    fn send(&mut self, tag: u16, payload: &[u8]) -> Result<(), Error>;

    /// Returns the tag and the length.
    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize), Error>;

    fn peer_is_gone(&mut self) -> bool;
}

impl End for Channel {
    #[inline(always)]
    fn send(&mut self, tag: u16, payload: &[u8]) -> Result<(), Error> {
        self.send(tag.into(), payload)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize), Error> {
        self.recv_into(buffer).map(|(tag, len)| (tag as u16, len))
    }

    fn peer_is_gone(&mut self) -> bool {
        Channel::peer_is_gone(self).unwrap_or(false)
    }
}

impl End for (Node<'static>, Endpoint) {
    #[inline(always)]
    fn send(&mut self, tag: u16, payload: &[u8]) -> Result<(), Error> {
        self.0.send(self.1, tag, payload)
    }

    #[inline(always)]
    fn recv(&mut self, buffer: &mut [u8]) -> Result<(u16, usize), Error> {
        self.0.recv(self.1, buffer)
    }

    fn peer_is_gone(&mut self) -> bool {
        self.0
            .get_mut()
            .link()
            .channels()
            .iter()
            .any(|channel| channel.doorbell().peer_is_gone() == Some(true))
    }
}
