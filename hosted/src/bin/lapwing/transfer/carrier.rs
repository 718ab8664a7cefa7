//! What a transfer needs to know of each kind of link.

use std::io;

use lapwing::link::Shm;
use lapwing_hosted::fake::NicLink;
use lapwing_hosted::wire::{SerialWire, Udp, WireLink};
use lapwing_hosted::{Futex, HostedLink, Mapping};

/// A link that the two threads of a transfer can share.
pub(super) trait Carrier: HostedLink + Send + 'static {
    /// It loses packets, and cannot tell a dead peer from a silent one.
    const IS_WIRE: bool = false;

    /// What may explain a peer that seems absent.
    fn last_error(&self) -> Option<&io::Error> {
        None
    }
}

impl Carrier for Shm<Mapping, Futex> {}

impl Carrier for NicLink {}

impl Carrier for WireLink<'static, Udp> {
    const IS_WIRE: bool = true;

    fn last_error(&self) -> Option<&io::Error> {
        self.wire().last_error()
    }
}

impl Carrier for WireLink<'static, SerialWire> {
    const IS_WIRE: bool = true;
}
