//! The peer of `lapwing send` and of `lapwing recv`; `docs/formats.md` has their messages.
//!
//! Each call is one transfer on a [paused](Domain::pause) endpoint. Whether it succeeds or fails,
//! the next call waits for the next peer.

use core::fmt;

use crc::{CRC_32_ISO_HDLC, Crc};
use lapwing::Error;
use lapwing::domain::{Domain, Endpoint};
use lapwing::link::Link;

use crate::wait;

const SIZE: u16 = 1;
const DATA: u16 = 2;
const END: u16 = 3;
const STORED: u16 = 4;
const ABORT: u16 = 5;

/// The longest payload of an `ABORT`.
const MAX_REASON: usize = 1024;

static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);

/// The summary of a received file.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    len: u64,
    crc: u32,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes, CRC-32 {:08x}", self.len, self.crc)
    }
}

/// Why a transfer has failed.
#[derive(Clone, Copy, Debug)]
pub enum Failure {
    /// The peer has closed, restarted or vanished.
    Link(Error),
    /// The peer has said that it failed.
    Aborted,
    /// The peer has sent a message that does not belong, or a total that is wrong.
    Protocol,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Link(error)
    }
}

/// Waits for a sender, and receives its file. `buffer` holds a [frame](Domain::max_frame).
pub fn receive(
    domain: &mut Domain<'_, impl Link>,
    from: Endpoint,
    buffer: &mut [u8],
) -> Result<Summary, Failure> {
    // An error before the first message is about the last sender.
    wait(domain, |domain| domain.peek(from).or(Err(Error::WouldBlock)))?;

    let mut len = 0_u64;
    let mut digest = CRC.digest();
    loop {
        match next(domain, from, buffer)? {
            (SIZE, _) => {}
            (DATA, bytes) => {
                len += bytes.len() as u64;
                digest.update(bytes);
            }
            (END, total) if total == len.to_le_bytes() => break,
            _ => return Err(refuse(domain, from)),
        }
    }

    wait(domain, |domain| domain.try_send(from, STORED, &[]))?;
    let mut flush = domain.flush(from)?;
    // The file is whole, even if the sender leaves without confirming this.
    let _ = wait(domain, |domain| domain.flushed(&mut flush));
    Ok(Summary { len, crc: digest.finalize() })
}

/// Waits for a receiver, and sends it `file`.
pub fn send(domain: &mut Domain<'_, impl Link>, to: Endpoint, file: &[u8]) -> Result<(), Failure> {
    let mut buffer = [0; MAX_REASON];
    wait(domain, |domain| {
        // The endpoint connects again only once all that the last receiver left has been taken.
        let _ = domain.recv(to, &mut buffer);
        domain.status(to).or(Err(Error::WouldBlock))
    })?;

    for piece in file.chunks(domain.max_frame(to)) {
        wait(domain, |domain| domain.try_send(to, DATA, piece))?;
    }
    wait(domain, |domain| domain.try_send(to, END, &(file.len() as u64).to_le_bytes()))?;

    if next(domain, to, &mut buffer)?.0 != STORED {
        return Err(refuse(domain, to));
    }
    domain.acknowledge(to);
    Ok(())
}

/// Waits for a message, and returns its tag and payload.
fn next<'b>(
    domain: &mut Domain<'_, impl Link>,
    from: Endpoint,
    buffer: &'b mut [u8],
) -> Result<(u16, &'b [u8]), Failure> {
    match wait(domain, |domain| domain.recv(from, buffer)) {
        Ok((ABORT, _)) => Err(Failure::Aborted),
        Ok((tag, len)) => Ok((tag, &buffer[..len])),
        Err(Error::BufferTooSmall { .. } | Error::TooBig { .. }) => Err(refuse(domain, from)),
        Err(error) => Err(error.into()),
    }
}

/// Ends the epoch of a peer that has broken the protocol, and so drops the rest of its messages.
fn refuse(domain: &mut Domain<'_, impl Link>, peer: Endpoint) -> Failure {
    domain.reset(peer).map_or_else(Failure::Link, |_| Failure::Protocol)
}
