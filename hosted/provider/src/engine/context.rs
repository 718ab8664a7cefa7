//! What the transmit and receive sides borrow for the length of a call.

use super::completion::Reporter;
use super::connection::Connections;
use super::transport::Core;

/// An endpoint's Lapwing domain, its connections, and the destination of its completions.
pub(super) struct Context<'a> {
    pub(super) core: &'a mut Core,
    pub(super) connections: &'a mut Connections,
    pub(super) reporter: Reporter<'a>,
}
