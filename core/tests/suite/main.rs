//! Tests of the core through its public interface.

mod arbiter;
mod channel;
#[cfg(feature = "cas")]
mod flush;
mod port;
mod restart;
mod ring;
#[cfg(feature = "cas")]
mod scb;
mod snapshot;
mod support;
mod wake;
