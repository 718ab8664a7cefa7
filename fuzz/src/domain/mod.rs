//! Domains of two lanes each that follow a script, and the model that checks them.

mod access;
mod buffers;
mod cluster;
mod image;
mod model;
mod node;
mod parts;
mod regions;
mod script;
mod traffic;
mod victim;

pub use buffers::{Buffers, Bytes};
pub use cluster::{Cluster, Sleep};
pub use script::{AccessSpec, Call, Incident, Limits, Operation, RegionSpec, Step};
pub use traffic::Capacity;
pub use victim::Victim;

pub type Domain<'a, L> = lapwing::domain::Domain<'a, L, Bytes>;
/// Enough for any [`Limits`].
pub type Storage =
    lapwing::domain::Storage<Bytes, 2, { Limits::POOL.scbs() }, { Limits::POOL.arena_size() }>;
