//! What a link can do with a device that reads and writes memory by itself.

use core::ptr::NonNull;

use super::{Label, Place};
use crate::bat::{Atomic, Entry, Key, Remote};
use crate::{Error, Refusal};

/// How many accesses a lane may have under way.
pub(crate) const MAX_ACCESSES: usize = 8;

/// An access for a device to carry out.
#[derive(Clone, Copy)]
pub(crate) enum Transfer<'a> {
    /// A put of bytes that the link copies: at most a frame.
    Copy(&'a [u8]),
    Put(NonNull<[u8]>),
    Get(NonNull<[u8]>),
    Atomic(Atomic),
}

/// The defaults are those of a link without a device.
///
/// Memory that is given to a call here is the device's until that call's result has come, or else
/// until a fence that began later has passed. The caller keeps it valid, and does not look at it.
/// Each call gives [`Error::Unmapped`] for what the device cannot do.
pub(crate) trait Offload {
    /// Lets the compiler drop the code for devices.
    const HAS_DEVICE: bool = false;

    /// How many entries of the domain's BAT it can mirror.
    fn regions(&self) -> usize {
        usize::MAX
    }

    /// The device's address for `memory`.
    fn translate(&self, _memory: NonNull<[u8]>) -> Option<u64> {
        None
    }

    /// Mirrors a slot of the domain's BAT. A cleared one is out of use once a fence has passed.
    fn publish(&mut self, _index: usize, _slot: Option<(Key, Entry, NonNull<[u8]>)>) {}

    /// How many puts and atomics the device has ever applied through that slot, wrapping.
    fn writes(&self, _index: usize) -> u32 {
        0
    }

    /// Whether any such count has changed since the last call.
    fn take_writes(&mut self) -> bool {
        false
    }

    /// Sets whether such a change should wake this side.
    fn watch_writes(&mut self, _watch: bool) {}

    /// Whether the lane has a device.
    fn is_direct(&self, _lane: usize) -> bool {
        false
    }

    /// Begins an access, behind the frames that have been sent.
    fn post(&mut self, _lane: usize, _: Remote, _: Transfer<'_>) -> Result<(), Error> {
        Err(Error::Unmapped)
    }

    /// The result of the lane's oldest access in this epoch, once it has ended.
    fn finished(&mut self, _lane: usize) -> Option<Result<u64, Refusal>> {
        None
    }

    /// Sends a frame of `head` and then a key, by which the peer can get from `memory`. The key is
    /// withdrawn when the frame is confirmed.
    fn offer(
        &mut self,
        _lane: usize,
        _: Label,
        _head: &[u8],
        _memory: NonNull<[u8]>,
    ) -> Result<(), Error> {
        Err(Error::Unmapped)
    }

    /// Withdraws the keys of all the lane's offers.
    fn withdraw(&mut self, _lane: usize) {}

    /// Begins to get what the lane's next frame offers.
    fn fetch(&mut self, _lane: usize, _from: Remote, _into: NonNull<[u8]>) -> Result<(), Error> {
        Err(Error::Unmapped)
    }

    /// Whether that has ended, in the epoch in which it began.
    fn has_fetched(&self, _lane: usize) -> bool {
        false
    }

    /// Gets from the `len` bytes that the lane's next frame offers at `from`, to the link's own
    /// memory. Says [`Error::WouldBlock`] until the place holds a frame's worth.
    fn stage(&mut self, _lane: usize, _from: Remote, _len: usize) -> Result<Place, Error> {
        Err(Error::Unmapped)
    }

    /// Holds the doorbell back while `is_open`.
    fn batch(&mut self, _is_open: bool) {}

    /// Begins a fence, when the last has passed. It passes once the device has finished with all
    /// that was posted, cleared or withdrawn before it.
    fn begin_fence(&mut self) {}

    fn has_passed_fence(&mut self) -> bool {
        true
    }

    /// Closes the lanes and stops the device for good. Returns whether it has stopped.
    fn shut(&mut self) -> bool {
        true
    }
}
