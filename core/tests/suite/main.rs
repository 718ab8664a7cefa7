//! Tests of the core through its public interface.

mod channel;
mod port;
mod restart;
mod ring;
#[cfg(feature = "cas")]
mod scb;
mod snapshot;
mod support;
mod wake;
