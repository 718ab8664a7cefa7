//! `lapwing perf`, which measures a link between two processes. `docs/performance.md` has the method.
//!
//! The leader makes a [`Plan`], starts its peer, and runs trials with it. The peer does what each
//! trial's first message says, and prints nothing.

mod access;
mod args;
mod bare;
mod end;
mod ends;
mod line;
mod measure;
mod plan;
mod process;
mod report;
mod rig;
mod setup;
mod traffic;
mod trial;
mod udp;

pub(crate) use args::Args;
pub(crate) use process::ChildArgs;
pub(crate) use setup::serve;

use self::plan::Plan;

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    setup::lead(&Plan::new(args)?)
}
