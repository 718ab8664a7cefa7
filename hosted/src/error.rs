//! What can go wrong on a host.

use std::io;

use lapwing::ConfigError;
use lapwing::channel::Side;

/// Why a mapping or a blocking call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The channel or domain refused the call, for a reason that waiting does not cure.
    #[error(transparent)]
    Channel(#[from] lapwing::Error),
    /// The time limit passed. Nothing was sent or received.
    #[error("timed out")]
    TimedOut,
    /// The peer's process ended without closing the channel. That lasts until a new peer starts or
    /// this side resets.
    #[error("the peer process died")]
    PeerDied,
    /// Another handle, in this process or another, has that side of the region.
    #[error("side {0:?} of the region is in use")]
    SideTaken(Side),
    /// Another handle, in this process or another, has that node of a fake device, or that share of
    /// it.
    #[error("node {0} of the device is in use")]
    NodeTaken(u16),
    /// The board of a fake device already has one.
    #[error("a device is running there already")]
    DeviceTaken,
    /// No fake device of that kind is there, as yet.
    #[error("no device is running there")]
    NoDevice,
    /// The file holds something other than the channel or board asked for. It was not changed.
    #[error("the file holds something other than a Lapwing region")]
    NotARegion,
    /// The layout is invalid, or does not fit the mapping.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A system call failed, or a range cannot be mapped.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// An error for a range or a file that cannot be mapped.
pub(crate) fn invalid(message: impl Into<String>) -> Error {
    io::Error::new(io::ErrorKind::InvalidInput, message.into()).into()
}
