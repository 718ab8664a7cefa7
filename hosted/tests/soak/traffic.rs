//! Messages that check themselves, and the receiver's check of their order.

use fastrand::Rng;
use lapwing::bat::Key;

use crate::ledger::{Ledger, Word};

/// The longest message or access: over two of the pieces in which a NIC fetches a long message.
pub(crate) const LONGEST: usize = 40_000;

/// Names the thing with that `number` in a stream. It seeds its bytes, and is its context.
pub(crate) fn name(stream: u32, number: u32) -> u64 {
    u64::from(stream) << 32 | u64::from(number)
}

/// Fills in a message or put, and returns a tag. Both depend on the length, so that is checked too.
pub(crate) fn fill(name: u64, bytes: &mut [u8]) -> u16 {
    let mut rng = Rng::with_seed(name ^ (bytes.len() as u64) << 48);
    rng.fill(bytes);
    rng.u16(..)
}

/// Checks what [`fill`] has made, and returns the tag that it should have.
pub(crate) fn check(name: u64, bytes: &[u8]) -> u16 {
    let mut expected = vec![0; bytes.len()];
    let tag = fill(name, &mut expected);
    if bytes != expected {
        let at = bytes.iter().zip(&expected).take_while(|(got, due)| got == due).count();
        panic!("wrong byte at {at} of {} in {name:#x}", bytes.len());
    }
    tag
}

/// The first message of a stream.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hello {
    pub(crate) stream: u32,
    /// The sender's life, and the receiver's latest when the sender connected.
    pub(crate) from: u32,
    pub(crate) to: u32,
    pub(crate) key: Key,
}

impl Hello {
    pub(crate) fn encode(self) -> [[u8; 8]; 4] {
        let Self { stream, from, to, key } = self;
        [stream.into(), from.into(), to.into(), key.to_bits()].map(u64::to_le_bytes)
    }

    fn decode(bytes: &[u8]) -> Self {
        let (&[stream, from, to, key], []) = bytes.as_chunks() else {
            panic!("an epoch begins with {} bytes that are no hello", bytes.len());
        };
        let [stream, from, to] = [stream, from, to].map(|word| u64::from_le_bytes(word) as u32);
        Self { stream, from, to, key: Key::from_bits(u64::from_le_bytes(key)) }
    }
}

/// What has come in one epoch.
#[derive(Default)]
pub(crate) struct Inbox {
    pub(crate) hello: Option<Hello>,
    count: u32,
    /// How much of the next message.
    pub(crate) filled: usize,
}

impl Inbox {
    /// Checks that a whole message is the next. The ledger has it before the link can confirm it.
    pub(crate) fn accept(&mut self, ledger: &Ledger, tag: u16, bytes: &[u8]) {
        let Hello { stream, to, .. } = *self.hello.get_or_insert_with(|| Hello::decode(bytes));
        if self.count == 0 {
            assert!(stream > ledger.get(Word::Heard), "stream {stream} has come again, or late");
            assert!(stream <= ledger.peer(Word::Epochs), "stream {stream} was never sent");
            assert_eq!(to, ledger.get(Word::Life), "stream {stream} was for another life");
            ledger.set(Word::Heard, stream);
        } else {
            assert_eq!(tag, check(name(stream, self.count), bytes), "wrong tag");
        }
        self.count += 1;
        self.filled = 0;
        ledger.take(stream, self.count);
        ledger.count(Word::Messages);
    }
}
