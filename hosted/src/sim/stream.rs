//! A simulated line of bytes.

use std::convert::Infallible;

use lapwing::port::Wire;

use super::{Network, SimWire};

impl Network {
    /// Like [`wire`](Self::wire), for a line of bytes to `peer`. Each write fares as one packet
    /// does.
    pub fn stream(&self, node: u16, peer: u16) -> SimStream {
        SimStream { wire: self.wire(node, 0), peer }
    }
}

/// One end of a line of bytes on a [`Network`], for a [`Serial`](lapwing::port::Serial) wire. A
/// read when it is not ready gives no bytes.
#[derive(Debug)]
pub struct SimStream {
    wire: SimWire,
    peer: u16,
}

impl embedded_io::ErrorType for SimStream {
    type Error = Infallible;
}

impl embedded_io::ReadReady for SimStream {
    fn read_ready(&mut self) -> Result<bool, Infallible> {
        Ok(!self.wire.is_empty())
    }
}

impl embedded_io::Read for SimStream {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        let mut state = self.wire.network.0.borrow_mut();
        let inbox = &mut state.node(self.wire.node).inbox;
        let Some((_, bytes)) = inbox.front_mut() else { return Ok(0) };
        let len = bytes.len().min(buffer.len());
        buffer[..len].copy_from_slice(bytes.drain(..len).as_slice());
        inbox.pop_front_if(|(_, bytes)| bytes.is_empty());
        Ok(len)
    }
}

impl embedded_io::WriteReady for SimStream {
    fn write_ready(&mut self) -> Result<bool, Infallible> {
        Ok(self.wire.is_ready())
    }
}

impl embedded_io::Write for SimStream {
    fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        self.wire.send(self.peer, bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
