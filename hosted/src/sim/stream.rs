//! A simulated serial line, made of the packets of a simulated network.

use std::convert::Infallible;

use lapwing::port::Wire;

use super::network::{Network, SimWire};

impl Network {
    /// The end that `node` has of a serial line to `peer`.
    ///
    /// Each write is delayed, lost or damaged as one packet. Taking the end again restarts the
    /// node, as with [`wire`](Self::wire).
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
        Ok(self.wire.read_bytes(buffer))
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
