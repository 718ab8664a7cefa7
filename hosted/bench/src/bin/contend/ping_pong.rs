//! A ping-pong between two processes, whose domains reply from the handler of `poll`.

use std::time::Duration;

use anyhow::{Result, ensure};
use lapwing::channel::Side;
use lapwing::domain::{Endpoint, Event};
use lapwing_bench::pair::{self, Worker};
use lapwing_bench::{Sample, Test, Traffic, Trial, check};
use lapwing_hosted::WaitSet;

use crate::domain::{Lanes, ShmDomain};

/// Runs with both sides polling without rest, among `idle` other connected endpoints.
pub(crate) fn polling(trial: Trial, idle: usize) -> Result<Sample> {
    let lanes = Lanes::new(idle)?;
    pair::processes(|worker| {
        let (domain, endpoint) = lanes.connect(worker.side, false)?;
        run(worker, trial, domain, endpoint, |_| {})
    })
}

/// Runs with both sides going to sleep after each poll, with no spinning.
pub(crate) fn sleeping(trial: Trial) -> Result<Sample> {
    let lanes = Lanes::new(0)?;
    pair::processes(|worker| {
        let (domain, endpoint) = lanes.connect(worker.side, true)?;
        let mut set = WaitSet::new();
        set.add(domain.link());
        // Like the socket beside it, it sets no timer.
        run(worker, trial, domain, endpoint, |domain| set.wait(None, |waker| domain.arm(waker)))
    })
}

/// Calls `rest` between polls. Those get a constant for the time, as no clock is read in a loop.
fn run(
    worker: &Worker,
    trial: Trial,
    mut domain: ShmDomain,
    endpoint: Endpoint,
    mut rest: impl FnMut(&mut ShmDomain),
) -> Result<Sample> {
    ensure!(trial.test == Test::Latency, "a ping-pong has no stream");
    let (mut outbound, sink) = Traffic::new(trial.size)?;
    let mut inbound = outbound;
    worker.time(trial, |count| {
        let mut to_send = count;
        let mut to_receive = count;
        if worker.side == Side::A {
            domain.try_send(endpoint, 0, outbound.message())?;
            to_send -= 1;
        }
        let mut reply = |domain: &mut ShmDomain| -> Result<()> {
            domain.read(0, sink)?;
            check(sink, inbound.message())?;
            if to_send > 0 {
                domain.try_send(endpoint, 0, outbound.message())?;
                to_send -= 1;
            }
            Ok(())
        };
        loop {
            let mut failure = None;
            domain.poll(Duration::ZERO, |domain, event| match event {
                // It begins the next round.
                Event::Message(_) if to_receive == 0 => domain.defer(),
                Event::Message(_) => match reply(domain) {
                    Ok(()) => to_receive -= 1,
                    Err(error) => failure = Some(error),
                },
                Event::Disconnected { error, .. } => failure = Some(error.into()),
                _ => {}
            });
            match failure {
                Some(error) => return Err(error),
                None if to_receive == 0 => return Ok(()),
                None => rest(&mut domain),
            }
        }
    })
}
