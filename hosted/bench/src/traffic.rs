//! Messages that are copied in from private memory, copied out whole, and checked.

use anyhow::{Result, ensure};
use lapwing::channel::Side;
use memmap2::MmapMut;

use crate::pair::Worker;
use crate::{PIECE, Sample, Test, Trial};

/// Message `n` starts `n % PATTERNS` lines into an array of counting words.
const PATTERNS: usize = 251;
const LINE: usize = 64;

/// One side's end of a connection, with calls that wait.
pub trait End {
    /// The most that is sent at once.
    fn piece(&self) -> usize {
        PIECE
    }

    /// Sends all of `piece`.
    fn send(&mut self, piece: &[u8]) -> Result<()>;

    /// Fills the start of `sink`, which is the rest of a message, and says how much of it.
    fn recv(&mut self, sink: &mut [u8]) -> Result<usize>;
}

/// The sequence of messages, which both sides know.
#[derive(Clone, Copy)]
pub struct Traffic {
    source: &'static [u8],
    size: usize,
    start: usize,
}

impl Traffic {
    /// The first message of `size` bytes, and a buffer to receive in. Both start on a page.
    pub fn new(size: usize) -> Result<(Self, &'static mut [u8])> {
        let pages = |len| MmapMut::map_anon(len).map(|map| &mut Box::leak(Box::new(map))[..]);
        let source = pages(size + PATTERNS * LINE)?;
        let sink = pages(size)?;
        for (word, n) in source.as_chunks_mut().0.iter_mut().zip(0_u64..) {
            *word = n.to_le_bytes();
        }
        sink.fill(0);
        Ok((Self { source, size, start: 0 }, sink))
    }

    /// Takes the next message.
    #[inline(always)]
    pub fn message(&mut self) -> &'static [u8] {
        let message = &self.source[self.start..][..self.size];
        self.start = if self.start == (PATTERNS - 1) * LINE { 0 } else { self.start + LINE };
        message
    }
}

/// Compares the first and the last word.
#[inline(always)]
pub fn check(received: &[u8], expected: &[u8]) -> Result<()> {
    let ends = |bytes: &[u8]| (bytes.first_chunk::<8>().copied(), bytes.last_chunk::<8>().copied());
    ensure!(ends(received) == ends(expected), "a message arrived damaged");
    Ok(())
}

/// Runs one side of `trial`.
pub fn run_side(worker: &Worker, trial: Trial, mut end: impl End) -> Result<Sample> {
    let (mut traffic, sink) = Traffic::new(trial.size)?;
    let end = &mut end;
    let traffic = &mut traffic;
    worker.time(trial, |count| match (trial.test, worker.side) {
        (Test::Stream, Side::A) => repeat(traffic, count, |message| send(end, message)),
        (Test::Stream, Side::B) => repeat(traffic, count, |message| receive(end, message, sink)),
        (Test::Latency, Side::A) => repeat(traffic, count, |message| {
            send(end, message)?;
            receive(end, message, sink)
        }),
        (Test::Latency, Side::B) => repeat(traffic, count, |message| {
            receive(end, message, sink)?;
            send(end, message)
        }),
    })
}

/// Runs `step` on `count` messages. Each loop is a function of its own, to have all the registers.
#[inline(never)]
fn repeat(
    traffic: &mut Traffic,
    count: u64,
    mut step: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut local = *traffic;
    for _ in 0..count {
        step(local.message())?;
    }
    *traffic = local;
    Ok(())
}

#[inline(always)]
fn send(end: &mut impl End, message: &[u8]) -> Result<()> {
    for piece in message.chunks(end.piece()) {
        end.send(piece)?;
    }
    Ok(())
}

#[inline(always)]
fn receive(end: &mut impl End, expected: &[u8], sink: &mut [u8]) -> Result<()> {
    let mut filled = 0;
    while filled < sink.len() {
        filled += end.recv(&mut sink[filled..])?;
    }
    check(sink, expected)
}
