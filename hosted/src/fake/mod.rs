//! Devices that exist only in a [`Mapping`](crate::Mapping), to test drivers and programs on.

mod exchange;

pub use exchange::{FakeExchange, Fault};
