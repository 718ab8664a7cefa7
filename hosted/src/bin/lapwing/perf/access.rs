//! The put and get tests: a few local buffers take turns with one region of the peer.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lapwing::bat::{Access, Key};
use lapwing::port::Window;
use lapwing_hosted::Mapping;
use memmap2::MmapMut;

use super::end::OneSided;
use super::trial::{Kind, Trial};

/// The most operations that are under way, and the most memory that several of them take.
const DEPTH: usize = 4;
const WORKING_SET: usize = 256 << 20;
/// The pattern of a region. That of a local buffer is its index.
const REGION: usize = DEPTH;

/// The key of a region that both processes map.
pub(super) const MAPPED: Key = Key::fixed(0);

/// How many operations of `size` bytes are under way, each with a buffer of its own.
pub(super) fn depth(size: usize) -> usize {
    (WORKING_SET / size.max(1)).clamp(1, DEPTH)
}

/// Runs one side of a trial. Only the leader's time means anything.
pub(super) fn run(end: &mut impl OneSided, trial: Trial, leads: bool) -> Result<Duration> {
    if leads { lead(end, trial) } else { expose(end, trial.size).map(|()| Duration::ZERO) }
}

fn lead<E: OneSided>(end: &mut E, trial: Trial) -> Result<Duration> {
    let buffers: Result<Vec<_>, _> =
        (0..depth(trial.size)).map(|_| end.alloc(trial.size)).collect();
    let buffers = buffers?;
    let mut key = [0; 8];
    end.recv(&mut key)?;
    let key = Key::from_bits(u64::from_le_bytes(key));
    // Each page is touched before the clock starts, and before it holds what will be checked.
    let mut buffers = repeat(end, Trial { count: buffers.len() as u64, ..trial }, key, buffers)?;
    buffers.iter_mut().enumerate().for_each(|(seed, buffer)| fill(buffer, seed));
    let last = ((trial.count - 1) % buffers.len() as u64) as usize;
    buffers.truncate(trial.count.try_into().unwrap_or(usize::MAX));

    let start = Instant::now();
    let buffers = repeat(end, trial, key, buffers)?;
    let time = start.elapsed();

    let is_put = trial.kind == Kind::Put;
    end.send(if is_put { last } else { REGION } as u16, &[])?;
    let is_whole = is_put || buffers.iter().all(|buffer| holds(buffer, REGION));
    ensure!(end.recv(&mut [])?.0 == 1 && is_whole, "the data arrived damaged");
    Ok(time)
}

/// Keeps all of `buffers` under way until the trial, which has work for each, is done.
#[inline(never)]
fn repeat<E: OneSided>(
    end: &mut E,
    trial: Trial,
    key: Key,
    mut buffers: Vec<E::Buffer>,
) -> Result<Vec<E::Buffer>> {
    let begin = |end: &mut E, buffer: E::Buffer| {
        let (domain, endpoint) = end.parts();
        let begun = match trial.kind {
            Kind::Put => domain.put_buffer(endpoint, key.at(0), buffer, 0),
            _ => domain.get(endpoint, key.at(0), buffer, 0),
        };
        begun.map_err(lapwing::Error::from)
    };
    let mut begun = buffers.len() as u64;
    buffers.drain(..).try_for_each(|buffer| begin(end, buffer))?;
    for _ in 0..trial.count {
        let done = end.completion()?;
        done.result?;
        match done.buffer {
            Some(buffer) if begun < trial.count => begin(end, buffer).map(|()| begun += 1)?,
            buffer => buffers.extend(buffer),
        }
    }
    Ok(buffers)
}

/// Registers a region until the leader names the pattern that it should hold, and says if it does.
fn expose(end: &mut impl OneSided, size: usize) -> Result<()> {
    let mut region = end.alloc(size)?;
    fill(&mut region, REGION);
    let key = end.parts().0.register(region, Access::READ | Access::WRITE);
    let key = key.map_err(lapwing::Error::from)?;
    end.send(0, &key.to_bits().to_le_bytes())?;
    let (seed, _) = end.recv(&mut [])?;
    let is_whole = holds(&end.deregister(key)?, seed.into());
    Ok(end.send(is_whole.into(), &[])?)
}

/// Does what [`expose`] does, for a `region` that the leader maps too.
pub(super) fn share(end: &mut impl OneSided, size: usize, region: &Mapping) -> Result<()> {
    let mut bytes = vec![0; size];
    fill(&mut bytes, REGION);
    region.write(0, &bytes)?;
    end.send(0, &MAPPED.to_bits().to_le_bytes())?;
    let (seed, _) = end.recv(&mut [])?;
    region.read(0, &mut bytes)?;
    Ok(end.send(holds(&bytes, seed.into()).into(), &[])?)
}

/// Times this core at the copies of `trial`, between as many buffers.
pub(super) fn memcpy(trial: Trial) -> Result<Duration> {
    let alloc = |seed: usize| -> Result<MmapMut> {
        let mut buffer = MmapMut::map_anon(trial.size.max(1))?;
        fill(&mut buffer, seed);
        Ok(buffer)
    };
    let mut region = alloc(REGION)?;
    let mut buffers = (0..depth(trial.size)).map(alloc).collect::<Result<Vec<_>>>()?;
    let mut copy = |count: u64| {
        let start = Instant::now();
        for (turn, _) in (0..buffers.len()).cycle().zip(0..count) {
            let local = &mut buffers[turn][..trial.size];
            let region = &mut region[..trial.size];
            let (to, from) =
                if trial.kind == Kind::Put { (region, local) } else { (local, region) };
            black_box(to).copy_from_slice(black_box(from));
        }
        start.elapsed()
    };
    copy(depth(trial.size) as u64);
    Ok(copy(trial.count))
}

/// Words that differ from place to place, and even in their first byte from seed to seed.
fn pattern(seed: usize) -> impl Iterator<Item = [u8; 8]> {
    (0_u64..).map(move |place| (place << 8 | (seed as u64 + 1)).to_le_bytes())
}

fn fill(bytes: &mut [u8], seed: usize) {
    let (words, rest) = bytes.as_chunks_mut();
    let mut pattern = pattern(seed);
    words.iter_mut().zip(&mut pattern).for_each(|(word, value)| *word = value);
    rest.iter_mut().zip(pattern.flatten()).for_each(|(byte, value)| *byte = value);
}

fn holds(bytes: &[u8], seed: usize) -> bool {
    let (words, rest) = bytes.as_chunks();
    let mut pattern = pattern(seed);
    words.iter().zip(&mut pattern).all(|(word, value)| *word == value)
        && rest.iter().zip(pattern.flatten()).all(|(byte, value)| *byte == value)
}
