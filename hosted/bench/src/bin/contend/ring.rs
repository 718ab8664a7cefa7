//! Lapwing's bare ring, between threads.

use anyhow::Result;
use lapwing::port::Memory;
use lapwing::ring::{Consume, Consumer, Produce, Producer};
use lapwing_bench::{Sample, Trial, bare_ring};

use crate::spin::{self, Pop, Push};

// Both ends are honest, so the only error is "would block". Any other would barrier the time limit.
impl Push for Producer<Memory> {
    #[inline(always)]
    fn try_push(&mut self, piece: &[u8]) -> bool {
        self.send(0, piece).is_ok()
    }
}

impl Pop for Consumer<Memory> {
    #[inline(always)]
    fn try_pop(&mut self, sink: &mut [u8]) -> Option<usize> {
        self.recv(sink).ok().map(|(_, len)| len)
    }
}

pub(crate) fn run(trial: Trial) -> Result<Sample> {
    spin::run(trial, bare_ring)
}
