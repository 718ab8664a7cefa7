//! The program that the samples were recorded from, and their replay against one side of it.
//!
//! B registers memory and sends the key. A then takes the steps of a script, each when the last has
//! ended. The clock stands still, so no timer has a say.

use std::ops::DerefMut;
use std::task::Waker;
use std::time::Duration;

use lapwing::bat::{Access, Atomic, Key, Remote};
use lapwing::channel::Side;
use lapwing::domain::{Config, Domain, Endpoint, Event, Storage};
use lapwing::link::Link;
use lapwing::port::Buffer;
use lapwing::{Cause, Error, Refusal};

use crate::tape::{Record, Turn};

/// What lies between the live side and the recorded one.
pub(crate) trait Medium {
    /// Does what the recorded side did.
    fn feed(&mut self, record: &Record);
    /// Lets a device between the two do its work.
    fn settle(&mut self) {}
    /// What the recorded side would have found since the last call.
    fn drain(&mut self) -> Vec<Record>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// A message of this length, which is also its tag.
    Send(usize),
    /// This many bytes at [`DATA`].
    Put(usize),
    Get(usize),
    /// On the word at that address, with the value that it returns.
    Apply(u64, Atomic, u64),
    /// An access that is wrong in this way.
    Refused(Refusal),
    /// Time passes, so a sign of life goes.
    Idle,
    Reset,
    Close,
}

const REGION: usize = 0x400;
const DATA: u64 = 0x120;
const KEY_TAG: u16 = 0x4B59;
/// Every turn ends with nothing left to do, well within this many.
const POLLS: usize = 8;

/// A payload that is short to write down.
fn bytes(len: usize) -> Vec<u8> {
    (0..len).map(|at| if at < 4 { b'0' + at as u8 } else { b'a' + (at / 50) as u8 }).collect()
}

/// What a side's handler is told.
#[derive(Debug, PartialEq)]
enum Heard {
    Message(u16, Vec<u8>),
    Reset(Cause),
    End(Error),
}

struct Talker<'a, L: Link, B> {
    side: Side,
    domain: Option<Domain<'a, L, B>>,
    endpoint: Endpoint,
    alloc: &'a dyn Fn(usize) -> B,
    script: &'a [Step],
    /// The steps that have begun, and whether the last has yet to complete.
    begun: usize,
    is_waiting: bool,
    now: Duration,
    key: Option<Key>,
    heard: Vec<Heard>,
    partial: Vec<u8>,
}

/// Has `link` take the place of `side` in the conversation that `tape` has of `script`.
///
/// `key` is the one that B generated in the recording. A live B would generate a random one.
pub(crate) fn replay<B: Buffer + DerefMut>(
    tape: &[Turn],
    script: &[Step],
    key: Key,
    side: Side,
    (mut medium, link): (impl Medium, impl Link),
    alloc: impl Fn(usize) -> B,
) {
    let storage = Storage::new();
    let mut live = Talker::new(&storage, link, side, script, key, &alloc);
    for turn in tape {
        if turn.side == side {
            medium.settle();
            live.take_turn();
            medium.settle();
            assert_eq!(medium.drain(), turn.sent, "{side:?}'s turn at line {}", turn.line);
        } else {
            turn.arrived().for_each(|record| medium.feed(record));
        }
    }
    live.finish();
}

impl<'a, L: Link, B: Buffer + DerefMut> Talker<'a, L, B> {
    fn new(
        storage: &'a Storage<B>,
        link: L,
        side: Side,
        script: &'a [Step],
        key: Key,
        alloc: &'a dyn Fn(usize) -> B,
    ) -> Self {
        let config = Config::DEFAULT.with_liveness(Duration::from_secs(60));
        let mut domain = storage.take(link, config).unwrap();
        let endpoint = domain.create(0).unwrap();
        if side == Side::B {
            domain.register_at(Key::fixed(0), alloc(8), Access::READ).unwrap();
            let rights = Access::READ | Access::WRITE | Access::ATOMIC;
            domain.register_at(key, alloc(REGION), rights).unwrap();
            domain.send(endpoint, KEY_TAG, &key.to_bits().to_le_bytes()).unwrap();
        }
        let (domain, (begun, is_waiting, now, key, heard, partial)) =
            (Some(domain), Default::default());
        Self { side, domain, endpoint, alloc, script, begun, is_waiting, now, key, heard, partial }
    }

    fn take_turn(&mut self) {
        self.poll();
        let is_connected = self.domain.as_mut().is_some_and(|it| it.status(self.endpoint).is_ok());
        if let (Some(key), Some(&step)) = (self.key, self.script.get(self.begun))
            && is_connected
            && !self.is_waiting
        {
            self.is_waiting = self.begin(step, key).unwrap();
            self.begun += 1;
            self.poll();
        }
        // This sets the words that ask for a doorbell or an interrupt.
        let _ = self.domain.as_mut().map(|domain| domain.arm(Waker::noop()));
    }

    /// Returns whether the step has a completion.
    fn begin(&mut self, step: Step, key: Key) -> Result<bool, Error> {
        let (domain, to, alloc) = (self.domain.as_mut().unwrap(), self.endpoint, self.alloc);
        let filled = |len| {
            let mut buffer = alloc(len);
            buffer.copy_from_slice(&bytes(len));
            buffer
        };
        match step {
            Step::Send(len) => domain.send_buffer(to, len as u16, filled(len), 0)?,
            Step::Put(len) => domain.put_buffer(to, key.at(DATA), filled(len), 0)?,
            Step::Get(len) => domain.get(to, key.at(DATA), alloc(len), 0)?,
            Step::Apply(at, atomic, _) => domain.atomic(to, key.at(at), atomic, 0)?,
            Step::Refused(why) => domain.atomic(to, wrong(why, key), Atomic::add(1_u32), 0)?,
            Step::Idle => self.now += Duration::from_millis(100),
            Step::Reset => _ = domain.reset(to)?,
            Step::Close => self.domain = None,
        }
        Ok(!matches!(step, Step::Idle | Step::Reset | Step::Close))
    }

    fn poll(&mut self) {
        let Some(domain) = &mut self.domain else { return };
        let mut handler = |domain: &mut Domain<L, B>, event| match event {
            Event::Message(message) => {
                self.partial.resize(message.offset + message.len, 0);
                domain.read(0, &mut self.partial[message.offset..]).unwrap();
                let whole = message.is_last().then(|| std::mem::take(&mut self.partial));
                self.heard.extend(whole.map(|bytes| Heard::Message(message.tag, bytes)));
            }
            Event::Disconnected { error: Error::Reset(reset), .. } => {
                self.heard.push(Heard::Reset(reset.cause))
            }
            Event::Disconnected { error, .. } => self.heard.push(Heard::End(error)),
            _ => {}
        };
        (0..POLLS).for_each(|_| _ = domain.poll(self.now, &mut handler));
        if let Some(Heard::Message(KEY_TAG, key)) = self.heard.first() {
            self.key = Some(Key::from_bits(u64::from_le_bytes(key[..].try_into().unwrap())));
        }
        let Some(done) = domain.completion() else { return };
        self.is_waiting = false;
        match (self.script[self.begun - 1], done.result) {
            (Step::Refused(why), result) => assert_eq!(result, Err(Error::Refused(why))),
            (step, Err(error)) => panic!("{step:?}: {error}"),
            (Step::Get(len), _) => assert_eq!(*done.buffer.unwrap(), bytes(len)),
            (Step::Apply(.., value), _) => assert_eq!(done.value, value),
            _ => {}
        }
    }

    /// Checks that A has ended every step, or that B has heard of each.
    fn finish(self) {
        if self.side == Side::A {
            return assert_eq!((self.begun, self.is_waiting), (self.script.len(), false));
        }
        let expected = self.script.iter().filter_map(|&step| match step {
            Step::Send(len) => Some(Heard::Message(len as u16, bytes(len))),
            Step::Reset => Some(Heard::Reset(Cause::Peer)),
            Step::Close => Some(Heard::End(Error::Closed)),
            _ => None,
        });
        assert_eq!(self.heard, expected.collect::<Vec<_>>());
    }
}

fn wrong(why: Refusal, key: Key) -> Remote {
    match why {
        Refusal::Key => Key::fixed(3).at(0),
        Refusal::Range => key.at(REGION as u64),
        Refusal::Rights => Key::fixed(0).at(0),
        _ => key.at(2),
    }
}
