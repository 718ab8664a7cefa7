//! What the sides have done, in a file beside the link, where a kill cannot take it away.

use std::path::Path;

use lapwing::port::Window;
use lapwing_hosted::{Mapping, Range};
use rustix::process::{Signal, getppid, set_parent_process_death_signal};

pub(crate) const FILE: &str = "ledger";
/// Holds the side of a child.
pub(crate) const SIDE: &str = "LAPWING_TEST_SIDE";
/// Only the latest streams are ever asked about, so their places are used again.
const STREAMS: usize = 1024;
const WORDS: usize = Word::Taken as usize + STREAMS;

/// The words that each side has.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    /// The test's process, and the side's UDP port.
    Parent,
    Port,
    /// How many times it has been started.
    Life,
    /// The [`Stage`] of this life.
    Stage,
    /// The sum of the two lives in the last epoch in which it finished a flush and a get.
    Flowed,
    /// Its epochs, in all lives. What it sends in each is a stream, which has that number.
    Epochs,
    /// The last stream that it has had a message of.
    Heard,
    /// The messages and gets that it has checked, and the audits that it has compared.
    Messages,
    Gets,
    Audits,
    /// The first of the counts of messages that the peer has taken, by stream.
    Taken,
}

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Loading,
    Opening,
    Connecting,
    Connected,
}

/// The ledger, as one side sees it.
pub(crate) struct Ledger {
    mapping: Mapping,
    pub(crate) side: usize,
}

impl Ledger {
    pub(crate) fn open(folder: &Path, side: usize) -> Self {
        let mapping = Mapping::open(folder.join(FILE), Range::new(0, 2 * 4 * WORDS)).unwrap();
        Self { mapping, side }
    }

    /// That of this process, if it is a side. It will then not outlive the test.
    pub(crate) fn of_child() -> Option<Self> {
        let side = std::env::var(SIDE).ok()?.parse().unwrap();
        set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
        let ledger = Self::open(Path::new("."), side);
        let parent = getppid().map(|parent| parent.as_raw_pid() as u32);
        assert_eq!(parent, Some(ledger.get(Word::Parent)), "the test has gone");
        ledger.set(Word::Stage, Stage::Opening as u32);
        Some(ledger)
    }

    pub(crate) fn get(&self, word: Word) -> u32 {
        self.mapping.load_acquire(offset(self.side, word, 0)).unwrap()
    }

    pub(crate) fn peer(&self, word: Word) -> u32 {
        self.mapping.load_acquire(offset(1 - self.side, word, 0)).unwrap()
    }

    pub(crate) fn set(&self, word: Word, value: u32) {
        self.mapping.store_release(offset(self.side, word, 0), value).unwrap();
    }

    pub(crate) fn count(&self, word: Word) -> u32 {
        self.set(word, self.get(word) + 1);
        self.get(word)
    }

    /// Starts this side's next stream, and returns its number.
    pub(crate) fn begin_stream(&self) -> u32 {
        let stream = self.count(Word::Epochs);
        self.mapping.store_release(offset(self.side, Word::Taken, stream), 0).unwrap();
        stream
    }

    /// Notes how many messages of the peer's `stream` this side has.
    pub(crate) fn take(&self, stream: u32, count: u32) {
        self.mapping.store_release(offset(1 - self.side, Word::Taken, stream), count).unwrap();
    }

    /// Checks a report that the peer has `count` messages of this side's `stream`.
    pub(crate) fn confirm(&self, stream: u32, count: u64) {
        let taken = self.mapping.load_acquire(offset(self.side, Word::Taken, stream)).unwrap();
        assert!(count <= taken.into(), "stream {stream}: {count} confirmed, but {taken} arrived");
    }
}

fn offset(side: usize, word: Word, stream: u32) -> usize {
    4 * (side * WORDS + word as usize + stream as usize % STREAMS)
}
