//! The peers that queue values of one type.
//!
//! They get their best case: a slot is exactly one piece, is aligned, has no header, and is copied
//! with a length that the compiler knows.

use anyhow::{Result, bail};
use heapless::spsc;
use lapwing_bench::{CAPACITY, PIECE, Sample, Trial};

use crate::spin::{self, Pop, Push};

#[derive(Clone, Copy)]
pub(crate) enum Queue {
    Rtrb,
    Heapless,
}

#[repr(align(64))]
struct Line;

/// `N` bytes with the alignment of `A`.
struct Slot<A, const N: usize>([A; 0], [u8; N]);

impl<A, const N: usize> Slot<A, N> {
    #[inline(always)]
    fn new(piece: &[u8]) -> Self {
        Self([], *piece.first_chunk().expect("a piece fills a slot"))
    }
}

// Each looks before it pushes or pops, so that a slot is copied once and not through the stack.
impl<A: Send, const N: usize> Push for rtrb::Producer<Slot<A, N>> {
    #[inline(always)]
    fn try_push(&mut self, piece: &[u8]) -> bool {
        !self.is_full() && self.push(Slot::new(piece)).is_ok()
    }
}

impl<A: Send, const N: usize> Pop for rtrb::Consumer<Slot<A, N>> {
    #[inline(always)]
    fn try_pop(&mut self, sink: &mut [u8]) -> Option<usize> {
        sink[..N].copy_from_slice(&self.peek().ok()?.1);
        self.pop().ok().map(|_| N)
    }
}

impl<A: Send, const N: usize> Push for spsc::Producer<'_, Slot<A, N>> {
    #[inline(always)]
    fn try_push(&mut self, piece: &[u8]) -> bool {
        self.ready() && self.enqueue(Slot::new(piece)).is_ok()
    }
}

impl<A: Send, const N: usize> Pop for spsc::Consumer<'_, Slot<A, N>> {
    #[inline(always)]
    fn try_pop(&mut self, sink: &mut [u8]) -> Option<usize> {
        sink[..N].copy_from_slice(&self.peek()?.1);
        self.dequeue().map(|_| N)
    }
}

pub(crate) fn run(queue: Queue, trial: Trial) -> Result<Sample> {
    match trial.size {
        8 => sized::<u64, 8, { CAPACITY / 8 }>(queue, trial),
        64 => sized::<Line, 64, { CAPACITY / 64 }>(queue, trial),
        1024 => sized::<Line, 1024, { CAPACITY / 1024 }>(queue, trial),
        4096 => sized::<Line, 4096, { CAPACITY / 4096 }>(queue, trial),
        size if size % PIECE == 0 => sized::<Line, PIECE, { CAPACITY / PIECE }>(queue, trial),
        size => bail!("no slot holds {size} bytes"),
    }
}

#[inline(never)] // Or the stack would have to hold a heapless queue of every size at once.
fn sized<A: Send + 'static, const N: usize, const SLOTS: usize>(
    queue: Queue,
    trial: Trial,
) -> Result<Sample> {
    match queue {
        Queue::Rtrb => spin::run(trial, || Ok(rtrb::RingBuffer::<Slot<A, N>>::new(SLOTS))),
        Queue::Heapless => spin::run(trial, || {
            Ok(Box::leak(Box::new(spsc::Queue::<Slot<A, N>, SLOTS>::new())).split())
        }),
    }
}
