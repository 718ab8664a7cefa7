//! The contenders that build quickly: `contend CONTENDER latency|stream SIZE COUNT`.

mod domain;
mod fragments;
mod limits;
mod pools;
mod queues;
mod rally;
mod ring;
mod slots;
mod socket;
mod spin;

use anyhow::{Result, bail};
use lapwing_bench::Job;
use rustix::net::{SocketFlags, SocketType};

fn main() -> Result<()> {
    let (contender, job) = Job::from_args()?;
    let sample = match contender.as_str() {
        "bare-ring" => ring::run(job),
        "fragments" => fragments::run(job),
        "alone" => rally::polling(job, 0),
        "among-idle" => rally::polling(job, domain::MAX_IDLE),
        "sleeping" => rally::sleeping(job),
        "pool" => pools::pool(job),

        "rtrb-slots" => slots::run(slots::Queue::Rtrb, job),
        "rtrb-bytes" => queues::rtrb(job),
        "heapless" => slots::run(slots::Queue::Heapless, job),
        "bbqueue" => queues::bbqueue(job),
        "slab" => pools::slab(job),
        "stream-blocking" => socket::run(job, SocketType::STREAM, SocketFlags::empty()),
        "stream-polling" => socket::run(job, SocketType::STREAM, SocketFlags::NONBLOCK),
        "datagram-blocking" => socket::run(job, SocketType::DGRAM, SocketFlags::empty()),
        "datagram-polling" => socket::run(job, SocketType::DGRAM, SocketFlags::NONBLOCK),

        "line" => limits::line(job),
        "memcpy" => limits::memcpy(job),
        _ => bail!("there is no contender called {contender}"),
    }?;
    println!("{sample}");
    Ok(())
}
