//! The bytes of the memory and of each cache. Every range here is within the memory.

use std::ops::Range;

use fastrand::Rng;

use super::hazard::Hazard;

/// The smallest line that `Cached` accepts.
const MIN_LINE: usize = 8;

pub(super) struct State {
    memory: Vec<u8>,
    /// Each side's cache, or `None` if it has none.
    caches: Vec<Option<DataCache>>,
    rng: Rng,
    activity: f64,
    hazards: Vec<Hazard>,
}

/// A cache with a place for each line of the memory, at the same offset.
struct DataCache {
    line_size: usize,
    bytes: Vec<u8>,
    lines: Vec<Line>,
}

#[derive(Clone, Copy, Default)]
struct Line {
    is_present: bool,
    is_dirty: bool,
    // Eviction changes neither of these, so that hazards do not depend on luck.
    /// This side has written it since it last cleaned or invalidated it.
    needs_clean: bool,
    /// Another side has written it since this one last invalidated it.
    other_writer: Option<usize>,
}

impl DataCache {
    /// The numbers of the lines that `range` touches.
    fn span(&self, range: &Range<usize>) -> Range<usize> {
        if range.is_empty() {
            return 0..0;
        }
        range.start / self.line_size..range.end.div_ceil(self.line_size)
    }

    fn extent(&self, index: usize) -> Range<usize> {
        index * self.line_size..(index + 1) * self.line_size
    }

    fn fetch(&mut self, index: usize, memory: &[u8]) {
        if !std::mem::replace(&mut self.lines[index].is_present, true) {
            let extent = self.extent(index);
            self.bytes[extent.clone()].copy_from_slice(&memory[extent]);
        }
    }

    fn write_back(&mut self, index: usize, memory: &mut [u8]) {
        if std::mem::take(&mut self.lines[index].is_dirty) {
            memory[self.extent(index)].copy_from_slice(&self.bytes[self.extent(index)]);
        }
    }

    fn evict(&mut self, index: usize, memory: &mut [u8]) {
        self.write_back(index, memory);
        self.lines[index].is_present = false;
    }

    /// Any line, but as often as not one that `range` touches or the next, where it matters most.
    fn pick(&self, range: &Range<usize>, rng: &mut Rng) -> usize {
        let near = self.span(range);
        if rng.bool() {
            rng.usize(near.start..=near.end) % self.lines.len()
        } else {
            rng.usize(..self.lines.len())
        }
    }
}

impl State {
    pub(super) fn new(seed: u64, size: usize) -> Self {
        let memory = vec![0; size];
        let rng = Rng::with_seed(seed);
        Self { memory, caches: Vec::new(), rng, activity: 0.1, hazards: Vec::new() }
    }

    pub(super) fn size(&self) -> usize {
        self.memory.len()
    }

    pub(super) fn set_activity(&mut self, chance: f64) {
        self.activity = chance;
    }

    pub(super) fn take_hazards(&mut self) -> Vec<Hazard> {
        std::mem::take(&mut self.hazards)
    }

    pub(super) fn add_side(&mut self, line_size: Option<usize>) -> usize {
        let size = self.size();
        self.caches.push(line_size.map(|line_size| {
            let is_valid = line_size.is_power_of_two() && line_size >= MIN_LINE;
            assert!(is_valid && size.is_multiple_of(line_size), "{size} B in lines of {line_size}");
            let lines = vec![Line::default(); size / line_size];
            DataCache { line_size, bytes: vec![0; size], lines }
        }));
        self.caches.len() - 1
    }

    pub(super) fn line_size(&self, side: usize) -> usize {
        self.caches[side].as_ref().map_or(MIN_LINE, |cache| cache.line_size)
    }

    pub(super) fn read(&mut self, side: usize, range: Range<usize>, buffer: &mut [u8]) {
        self.evict_and_prefetch(&range);
        let Some(cache) = &mut self.caches[side] else {
            return buffer.copy_from_slice(&self.memory[range]);
        };
        cache.span(&range).for_each(|index| cache.fetch(index, &self.memory));
        buffer.copy_from_slice(&cache.bytes[range]);
    }

    pub(super) fn write(&mut self, side: usize, range: Range<usize>, bytes: &[u8]) {
        self.evict_and_prefetch(&range);
        self.note_writer(side, &range);
        let Some(cache) = &mut self.caches[side] else {
            return self.memory[range].copy_from_slice(bytes);
        };
        for index in cache.span(&range) {
            cache.fetch(index, &self.memory);
            cache.lines[index].is_dirty = true;
        }
        cache.bytes[range].copy_from_slice(bytes);
    }

    pub(super) fn clean(&mut self, side: usize, range: Range<usize>) {
        self.evict_and_prefetch(&range);
        let Some(cache) = &mut self.caches[side] else { return };
        for index in cache.span(&range) {
            cache.write_back(index, &mut self.memory);
            cache.lines[index].needs_clean = false;
        }
    }

    pub(super) fn invalidate(&mut self, side: usize, range: Range<usize>) {
        self.evict_and_prefetch(&range);
        let Some(cache) = &mut self.caches[side] else { return };
        for index in cache.span(&range) {
            if std::mem::take(&mut cache.lines[index]).needs_clean {
                let line = cache.extent(index);
                report(&mut self.hazards, Hazard::DirtyInvalidated { line, side });
            }
        }
    }

    pub(super) fn evict_all(&mut self, side: usize) {
        if let Some(cache) = &mut self.caches[side] {
            (0..cache.lines.len()).for_each(|index| cache.evict(index, &mut self.memory));
        }
    }

    /// Lets each cache act by itself, just before an access to `range`.
    fn evict_and_prefetch(&mut self, range: &Range<usize>) {
        for cache in self.caches.iter_mut().flatten().filter(|cache| !cache.lines.is_empty()) {
            if self.rng.f64() < self.activity {
                cache.evict(cache.pick(range, &mut self.rng), &mut self.memory);
            }
            if self.rng.f64() < self.activity {
                cache.fetch(cache.pick(range, &mut self.rng), &self.memory);
            }
        }
    }

    /// Records a write in the lines of every cache, and reports those that now have two writers.
    fn note_writer(&mut self, writer: usize, range: &Range<usize>) {
        for (side, cache) in self.caches.iter_mut().enumerate() {
            let Some(cache) = cache else { continue };
            for index in cache.span(range) {
                let line = &mut cache.lines[index];
                if side == writer {
                    line.needs_clean = true;
                } else {
                    line.other_writer = Some(writer);
                }
                if let (true, Some(other)) = (line.needs_clean, line.other_writer) {
                    let line = cache.extent(index);
                    report(&mut self.hazards, Hazard::TwoWriters { line, sides: [side, other] });
                }
            }
        }
    }
}

fn report(hazards: &mut Vec<Hazard>, hazard: Hazard) {
    if !hazards.contains(&hazard) {
        hazards.push(hazard);
    }
}
