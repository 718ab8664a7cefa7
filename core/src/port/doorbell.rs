//! The interface by which one side wakes the other.

use crate::Fault;

/// A signal that wakes the peer, such as an interrupt, a mailbox register or a futex.
///
/// A ring means only "look again", so rings may be merged or spurious. The two halves of a channel
/// may ring at the same time.
pub trait Doorbell {
    /// Wakes the peer, and must not block.
    ///
    /// It is called after [`Window::fence`](super::Window::fence), which on normal memory does not
    /// order a write to a device. [`Mmio`](super::Mmio) has the barrier for that; a bare write
    /// needs `dsb` or `fence w, o` first.
    fn ring(&self);

    /// Returns whether the peer has stopped, if that is known. A domain asks ten times a second.
    fn peer_is_gone(&self) -> Option<bool> {
        None
    }

    /// Called when the handshake finds a new peer, before that peer can connect. A platform that
    /// watches peers starts here, so that it misses none that stops straight away.
    #[inline(always)]
    fn on_new_peer(&self) {}

    /// Returns any fault of what backs the shared memory, such as a file that has been removed. A
    /// domain asks ten times a second.
    #[inline(always)]
    fn fault(&self) -> Option<Fault> {
        None
    }

    /// Returns whether this doorbell is the copy that a forked process has inherited. Dropping its
    /// channel then leaves the original open.
    #[inline(always)]
    fn is_forked_copy(&self) -> bool {
        false
    }

    /// Returns what an operating system can sleep on until the peer rings: on Linux, a
    /// `lapwing_hosted::WakeSource`. Without one, a host polls the channel at intervals.
    fn wake_source(&self) -> Option<&dyn core::any::Any> {
        None
    }
}

impl<F: Fn()> Doorbell for F {
    #[inline]
    fn ring(&self) {
        self();
    }
}

/// The doorbell for a peer that polls.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoDoorbell;

impl Doorbell for NoDoorbell {
    #[inline]
    fn ring(&self) {}
}
