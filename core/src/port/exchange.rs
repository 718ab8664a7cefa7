//! A device that swaps datagrams between nodes.

/// The size in bytes of a datagram, its header included.
pub const DATAGRAM_SIZE: usize = 128;

/// A device on which each post is an exchange: it gives one datagram and gets one back.
///
/// A post that is bound to a node matches that node's post that is bound to this one, or else its
/// wildcard. There is at most one post for each [`Target`] at a time. The device loses nothing, and
/// reports the exchanges with one node in the order in which they happened.
pub trait Exchange {
    /// Posts `datagram` to `target`.
    ///
    /// # Errors
    /// The post was not made, and will not complete.
    fn post(&mut self, target: Target, datagram: &[u8; DATAGRAM_SIZE]) -> Result<(), PostError>;

    /// Cancels the post for `target`. It still completes: as cancelled, unless it had been matched.
    fn cancel(&mut self, target: Target);

    /// Takes the oldest completion. If its post was matched, fills `incoming` with the reply.
    fn complete(&mut self, incoming: &mut [u8; DATAGRAM_SIZE]) -> Option<Posted>;

    /// Asks for an interrupt with the next completion. Returns whether none is waiting, so that the
    /// caller may sleep. A device without interrupts returns false.
    fn arm(&mut self) -> bool {
        false
    }
}

/// The destination of a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Any node whose post is bound to this one.
    Wildcard,
    /// The node with this number.
    Node(u16),
}

/// The completion of a posted datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Posted {
    /// The destination that the datagram was posted to.
    pub target: Target,
    /// The node that the datagram was exchanged with, or the error.
    pub result: Result<u16, PostError>,
}

/// The error from posting a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PostError {
    /// The device is out of resources. The same post may work later.
    Resource,
    /// The device failed.
    Io,
    /// The post was cancelled.
    Cancelled,
}
