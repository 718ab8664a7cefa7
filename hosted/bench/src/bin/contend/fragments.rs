//! A stream that Lapwing cuts up itself, from `send_buffer` to `lend`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use lapwing::channel::Side;
use lapwing::domain::{Completion, Domain};
use lapwing::port::Buffer;
use lapwing_bench::pair::{self, Worker};
use lapwing_bench::{CAPACITY, Sample, Test, Traffic, Trial, check};

use crate::domain::{Lanes, ShmDomain};

pub(crate) fn run(trial: Trial) -> Result<Sample> {
    ensure!(trial.test == Test::Stream, "this contender only streams");
    let lanes = Lanes::new(0)?;
    pair::processes(|worker| match worker.side {
        Side::A => send(worker, trial, &lanes),
        Side::B => receive(worker, trial, &lanes),
    })
}

fn send(worker: &Worker, trial: Trial, lanes: &Lanes) -> Result<Sample> {
    let (mut domain, endpoint) = lanes.connect::<&[u8]>(worker.side, false)?;
    let (mut traffic, _) = Traffic::new(trial.size)?;
    // Enough are under way to keep the ring full.
    let depth = (CAPACITY / trial.size).clamp(4, 256) as u64;
    worker.time(trial, |count| {
        let mut begun = 0;
        for done in 0..count {
            while begun < count.min(done + depth) {
                let queued = domain.send_buffer(endpoint, 0, traffic.message(), 0);
                queued?;
                begun += 1;
            }
            completion(&mut domain).result?;
        }
        Ok(())
    })
}

fn receive(worker: &Worker, trial: Trial, lanes: &Lanes) -> Result<Sample> {
    let (mut domain, endpoint) = lanes.connect::<&mut [u8]>(worker.side, false)?;
    let (mut traffic, mut sink) = Traffic::new(trial.size)?;
    // One buffer, as every other contender has, so a message must wait for it.
    domain.pause(endpoint)?;
    worker.time(trial, |count| {
        for _ in 0..count {
            domain.lend(endpoint, std::mem::take(&mut sink), 0)?;
            let done = completion(&mut domain);
            done.result?;
            sink = done.buffer.context("the buffer did not come back")?;
            check(sink, traffic.message())?;
        }
        // The sender's last completion waits for this.
        domain.acknowledge(endpoint);
        Ok(())
    })
}

fn completion<B: Buffer>(domain: &mut ShmDomain<B>) -> Completion<B> {
    loop {
        if let Some(done) = domain.completion() {
            return done;
        }
        domain.poll(Duration::ZERO, Domain::hold);
    }
}
