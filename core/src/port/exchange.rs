//! A device that swaps datagrams between nodes.

/// The bytes of a datagram, its header included.
pub const DATAGRAM_SIZE: usize = 128;

/// A device on which each post is an exchange: it gives one datagram and gets one back.
///
/// A post that is bound to a node meets that node's post that is bound to this one, or else its
/// wildcard. There is at most one post for each [`Target`] at a time. The device loses nothing, and
/// reports the exchanges with one node in the order in which they happened.
pub trait Exchange {
    /// Offers `datagram` to `target`.
    ///
    /// # Errors
    /// The post was not made, and will not complete.
    fn post(&mut self, target: Target, datagram: &[u8; DATAGRAM_SIZE]) -> Result<(), PostError>;

    /// Withdraws the post for `target`. It still completes: as cancelled, unless it had been met.
    fn cancel(&mut self, target: Target);

    /// Takes the oldest completion. If its post was met, fills `incoming` with the other datagram.
    fn complete(&mut self, incoming: &mut [u8; DATAGRAM_SIZE]) -> Option<Posted>;

    /// Asks for an interrupt with the next completion. Returns whether none is waiting, so that the
    /// caller may sleep. A device without interrupts returns false.
    fn arm(&mut self) -> bool {
        false
    }
}

/// Whom a post is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// Any node whose post is bound to this one.
    Wildcard,
    /// One node.
    Node(u16),
}

/// A post that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Posted {
    /// Whom it was for.
    pub target: Target,
    /// The node that met it.
    pub result: Result<u16, PostError>,
}

/// Why a post met nobody.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PostError {
    /// The device is short of something. The same post may work later.
    Resource,
    /// The device failed.
    Io,
    /// The post was withdrawn.
    Cancelled,
}
