//! One way of waiting, for every queue between threads.

use std::hint::spin_loop;

use anyhow::Result;
use lapwing_bench::{CAPACITY, End, PIECE, Sample, Trial, pair, run_side};

/// The producer of a queue.
pub(crate) trait Push: Send {
    /// Returns whether there was room.
    fn try_push(&mut self, piece: &[u8]) -> bool;
}

/// The consumer of a queue.
pub(crate) trait Pop: Send {
    /// Returns the length of the piece, if there was one.
    fn try_pop(&mut self, sink: &mut [u8]) -> Option<usize>;
}

struct Duplex<P, C>(P, C);

impl<P: Push, C: Pop> End for Duplex<P, C> {
    #[inline(always)]
    fn send(&mut self, piece: &[u8]) -> Result<()> {
        while !self.0.try_push(piece) {
            spin_loop();
        }
        Ok(())
    }

    #[inline(always)]
    fn recv(&mut self, sink: &mut [u8]) -> Result<usize> {
        loop {
            if let Some(len) = self.1.try_pop(sink) {
                return Ok(len);
            }
            spin_loop();
        }
    }
}

/// Runs `trial` on a queue in each direction.
pub(crate) fn run<P: Push, C: Pop>(
    trial: Trial,
    queue: impl Fn() -> Result<(P, C)>,
) -> Result<Sample> {
    let ((to_b, from_a), (to_a, from_b)) = (queue()?, queue()?);
    let mut ends = [Duplex(to_b, from_b), Duplex(to_a, from_a)];
    // The first touch of each page is no part of the test.
    let mut piece = vec![0; trial.size.min(PIECE)];
    for (from, to) in [(0, 1), (1, 0)] {
        for _ in 0..CAPACITY / piece.len() {
            ends[from].send(&piece)?;
            ends[to].recv(&mut piece)?;
        }
    }
    pair::threads(ends, |worker, end| run_side(worker, trial, end))
}
