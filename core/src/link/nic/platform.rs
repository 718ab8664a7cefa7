//! What a platform supplies to the NIC driver.
#![allow(unsafe_code)]

use super::address::Address;
use super::budget::Budget;
use crate::port::{Dma, Registers};

/// Register and DMA access for the NIC driver.
///
/// # Safety
/// A link frees memory on the word of these methods. So the registers are those of the device that
/// the addresses are for, clones reach the same device and budget, and a device that is said to be
/// gone does none of the work that it was given.
pub unsafe trait Platform: Registers + Dma {
    /// Returns the process's budget of contexts, made from [what the device
    /// reports](super::Geometry::read).
    fn budget(&self) -> &Budget;

    /// Waits briefly for the device, while a link is closing.
    ///
    /// `pauses` counts the calls so far. Returns false when the link should wait no longer, which
    /// must happen for some count.
    fn pause(&self, pauses: u32) -> bool {
        core::hint::spin_loop();
        pauses < 100_000
    }

    /// Returns whether the device is known to have stopped for good, as an unplugged one has.
    fn device_is_gone(&self) -> bool {
        false
    }

    /// Returns whether the process at `address` has ended, if that is known.
    fn peer_is_gone(&self, _address: Address) -> Option<bool> {
        None
    }

    /// Returns whether this platform is the copy that a forked process has inherited. Dropping its
    /// link then leaves the original running.
    fn is_forked_copy(&self) -> bool {
        false
    }
}

// SAFETY: it gives the answers of `P`.
unsafe impl<P: Platform> Platform for &P {
    fn budget(&self) -> &Budget {
        P::budget(self)
    }

    fn pause(&self, pauses: u32) -> bool {
        P::pause(self, pauses)
    }

    fn device_is_gone(&self) -> bool {
        P::device_is_gone(self)
    }

    fn peer_is_gone(&self, address: Address) -> Option<bool> {
        P::peer_is_gone(self, address)
    }

    fn is_forked_copy(&self) -> bool {
        P::is_forked_copy(self)
    }
}
