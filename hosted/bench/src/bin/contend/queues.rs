//! The peers that queue bytes, and so take a length at run time.

use anyhow::Result;
use bbqueue::BBQueue;
use bbqueue::prod_cons::framed::{FramedConsumer, FramedProducer};
use bbqueue::traits::coordination::cas::AtomicCoord;
use bbqueue::traits::notifier::polling::Polling;
use bbqueue::traits::storage::BoxedSlice;
use lapwing_bench::{CAPACITY, PIECE, Sample, Trial};

use crate::spin::{self, Pop, Push};

impl Push for rtrb::Producer<u8> {
    #[inline(always)]
    fn try_push(&mut self, piece: &[u8]) -> bool {
        self.push_entire_slice(piece).is_ok()
    }
}

/// rtrb's queue of bytes. There is no header: the consumer is given the length.
impl Pop for rtrb::Consumer<u8> {
    #[inline(always)]
    fn try_pop(&mut self, sink: &mut [u8]) -> Option<usize> {
        let len = sink.len().min(PIECE);
        self.pop_entire_slice(&mut sink[..len]).ok().map(|()| len)
    }
}

pub(crate) fn rtrb(trial: Trial) -> Result<Sample> {
    spin::run(trial, || Ok(rtrb::RingBuffer::<u8>::new(CAPACITY)))
}

/// bbqueue's cheapest kind of queue: lock-free, with no waker and no reference count.
type Bip = &'static BBQueue<BoxedSlice, AtomicCoord, Polling>;

impl Push for FramedProducer<Bip> {
    #[inline(always)]
    fn try_push(&mut self, piece: &[u8]) -> bool {
        const { assert!(PIECE <= u16::MAX as usize) };
        let Ok(mut grant) = self.grant(piece.len() as u16) else { return false };
        grant.copy_from_slice(piece);
        grant.commit(piece.len() as u16);
        true
    }
}

impl Pop for FramedConsumer<Bip> {
    #[inline(always)]
    fn try_pop(&mut self, sink: &mut [u8]) -> Option<usize> {
        let grant = self.read().ok()?;
        let len = grant.len();
        sink[..len].copy_from_slice(&grant);
        grant.release();
        Some(len)
    }
}

pub(crate) fn bbqueue(trial: Trial) -> Result<Sample> {
    spin::run(trial, || {
        let queue: Bip = Box::leak(Box::new(BBQueue::new_with_storage(BoxedSlice::new(CAPACITY))));
        Ok((queue.framed_producer(), queue.framed_consumer()))
    })
}
