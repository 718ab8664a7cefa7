//! Domains of two lanes each that follow a script, and the model that checks them.

mod access;
mod buffers;
mod cluster;
mod image;
mod model;
mod node;
mod regions;
mod script;
mod victim;

pub use buffers::{Buffers, Bytes};
pub use cluster::{Cluster, Sleep};
pub use script::{Aim, Call, Limits, Operation, Plan, Step, Upset};
pub use victim::Victim;

pub type Domain<'a, L> = lapwing::domain::Domain<'a, L, Bytes>;
/// Enough for any [`Limits`].
pub type Storage =
    lapwing::domain::Storage<Bytes, 2, { Limits::POOL.scbs() }, { Limits::POOL.arena_size() }>;
