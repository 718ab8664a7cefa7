//! The registers of the NIC, as one node sees them. `docs/nic.md` describes how they work together.

pub use super::fifo_map::FifoMap;
pub use super::register_layout::{
    ACTIVITY, Context, Events, Fault, Fifo, IDENTITY, Identity, MAGIC,
};
