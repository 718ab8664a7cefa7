//! DMA: buffers that a device may still touch, and long messages that a device fetches.
//!
//! All of this is dead code on a link without a DMA engine, and is left out of such a program.

mod quarantine;
pub(super) mod rendezvous;

pub(super) use quarantine::{Quarantine, Quarantined};
