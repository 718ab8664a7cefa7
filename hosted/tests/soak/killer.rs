//! The test's own process, which starts the sides, kills them, and waits for them to recover.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::{Pid, Signal, test_kill_process_group};
use tempfile::TempDir;

use crate::ledger::{self, Ledger, Stage, Word};
use crate::{LIMIT, LINK};

/// The standard error of the sides. It stays empty unless one has found something wrong.
const LOG: &str = "log";

/// A child that does not outlive a test which fails.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub(crate) struct Killer {
    test: &'static str,
    sides: [Option<Process>; 2],
    ends: Option<[OwnedFd; 2]>,
    ledgers: [Ledger; 2],
    folder: TempDir,
    /// How many kills have found their victim at each [`Stage`].
    kills: [u64; 4],
    slowest: Duration,
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

/// Sleeps for under 2 to the power of `bits` microseconds, and as often briefly as for long.
fn dawdle(rng: &mut Rng, bits: u32) {
    let bits = rng.u32(4..=bits);
    sleep(Duration::from_micros(rng.u64(..1 << bits)));
}

impl Killer {
    /// `test` is the caller's name.
    pub(crate) fn new(test: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let ledgers = [0, 1].map(|side| Ledger::open(folder.path(), side));
        ledgers.iter().for_each(|ledger| ledger.set(Word::Parent, std::process::id()));
        let (sides, kills, slowest) = Default::default();
        Self { test, sides, ends: None, ledgers, folder, kills, slowest }
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Gives each side a descriptor, as its standard input.
    pub(crate) fn with_ends(self, ends: [OwnedFd; 2]) -> Self {
        Self { ends: Some(ends), ..self }
    }

    pub(crate) fn with_ports(self, ports: [u16; 2]) -> Self {
        (0..2).for_each(|side| self.ledgers[side].set(Word::Port, ports[side].into()));
        self
    }

    pub(crate) fn run(mut self) {
        let goal = setting("LAPWING_KILLS").unwrap_or(12);
        let seed = setting("LAPWING_SEED").unwrap_or_else(|| lapwing_hosted::incarnation().into());
        println!("{}: LAPWING_SEED={seed}", self.test);
        let (mut rng, start) = (Rng::with_seed(seed), Instant::now());
        let mut victim = rng.usize(..2);
        (0..2).for_each(|side| self.start(side));
        while self.kills.iter().sum::<u64>() < goal {
            match rng.u8(..8) {
                0 => dawdle(&mut rng, 12),
                1..=3 => {
                    let stage = rng.u32(Stage::Opening as u32..=Stage::Connecting as u32);
                    self.wait("a start", |ledgers| ledgers[victim].get(Word::Stage) >= stage);
                    dawdle(&mut rng, 9);
                }
                _ => {
                    self.wait_for_traffic();
                    dawdle(&mut rng, 14);
                }
            }
            // The same side mostly goes again, so that the other lives through many epochs.
            victim ^= usize::from(rng.u8(..8) == 0);
            let victims = &[victim, 1 - victim][..1 + usize::from(rng.u8(..16) == 0)];
            victims.iter().for_each(|&side| self.kill(side));
            // A survivor looks for a dead peer every 100 ms. It mostly meets the successor first.
            sleep(Duration::from_millis(if rng.u8(..32) == 0 { 220 } else { 0 }));
            for &side in victims {
                dawdle(&mut rng, 11);
                self.start(side);
            }
        }
        self.wait_for_traffic();
        self.report(start.elapsed());
        (0..2).for_each(|side| self.kill(side));
        for entry in fs::read_dir(self.folder()).unwrap() {
            let name = entry.unwrap().file_name();
            assert!([LINK, LOG, ledger::FILE].iter().any(|&ours| name == ours), "{name:?} is left");
        }
        self.folder.close().unwrap();
    }

    fn start(&mut self, side: usize) {
        self.ledgers[side].set(Word::Stage, Stage::Loading as u32);
        self.ledgers[side].count(Word::Life);
        let end = self.ends.as_ref().map(|ends| ends[side].try_clone().unwrap());
        let log = File::options().create(true).append(true).open(self.folder().join(LOG));
        let child = Command::new(std::env::current_exe().unwrap())
            .args([self.test, "--exact", "--nocapture"])
            .env(ledger::SIDE, side.to_string())
            .env("TMPDIR", self.folder())
            .current_dir(self.folder())
            .process_group(0)
            .stdin(end.map_or_else(Stdio::null, Stdio::from))
            .stdout(Stdio::null())
            .stderr(log.unwrap())
            .spawn();
        self.sides[side] = Some(Process(child.unwrap()));
    }

    fn kill(&mut self, side: usize) {
        let Process(child) = &mut self.sides[side].take().unwrap();
        let status = child.kill().and_then(|()| child.wait()).unwrap();
        let log = self.log();
        let is_clean = status.signal() == Some(Signal::KILL.as_raw()) && log.is_empty();
        assert!(is_clean, "side {side}, {status}:\n{log}");
        assert!(test_kill_process_group(Pid::from_child(child)).is_err(), "a process is left");
        self.kills[self.ledgers[side].get(Word::Stage) as usize] += 1;
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder().join(LOG)).unwrap()
    }

    /// Waits until the two that are running have each finished a flush and a get with the other.
    fn wait_for_traffic(&mut self) {
        let lives = self.sum(Word::Life);
        self.wait("traffic", |ledgers| ledgers.iter().all(|side| side.get(Word::Flowed) == lives));
    }

    fn wait(&mut self, what: &str, is_done: impl Fn(&[Ledger; 2]) -> bool) {
        let start = Instant::now();
        while !is_done(&self.ledgers) {
            for Process(child) in self.sides.iter_mut().flatten() {
                if let Some(status) = child.try_wait().unwrap() {
                    panic!("a side has ended, {status}:\n{}", self.log());
                }
            }
            let stages = self.ledgers.each_ref().map(|ledger| ledger.get(Word::Stage));
            assert!(start.elapsed() < LIMIT, "timed out waiting for {what}, at stages {stages:?}");
            sleep(Duration::from_micros(50) + start.elapsed() / 16);
        }
        self.slowest = self.slowest.max(start.elapsed());
    }

    fn sum(&self, word: Word) -> u32 {
        self.ledgers.iter().map(|ledger| ledger.get(word)).sum()
    }

    fn report(&self, time: Duration) {
        let Self { test, kills: [loading, opening, connecting, connected], slowest, .. } = self;
        let [epochs, messages, gets, audits] =
            [Word::Epochs, Word::Messages, Word::Gets, Word::Audits].map(|word| self.sum(word));
        println!(
            "{test}: {} kills ({loading} loading, {opening} opening, {connecting} connecting, \
             {connected} connected) in {time:.1?}; the two sides had {epochs} epochs, {messages} \
             messages, {gets} gets and {audits} audits; the longest wait was {slowest:.0?}",
            self.kills.iter().sum::<u64>(),
        );
    }
}
