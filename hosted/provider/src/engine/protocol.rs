//! The provider's messages, each of which is one of Lapwing's. `docs/formats.md` describes them.

pub(crate) const VERSION: u32 = 1;
const MAGIC: u32 = u32::from_le_bytes(*b"LWFI");

pub(crate) const MAX_MESSAGE: usize = u32::MAX as usize;
/// The longest message that is sent before its receive is known.
pub(super) const MAX_EAGER: usize = 16 << 10;
/// What each side may spend before it has had the other's `Hello`.
pub(crate) const MIN_CREDIT: u32 = 64 << 10;

pub(super) const HEADER: usize = 16;
/// What follows the header of a `Long`.
pub(super) const OFFER: usize = 8;

// The Lapwing tag is a kind and two flags.
const HELLO: u16 = 0;
const EAGER: u16 = 1;
const LONG: u16 = 2;
const PULL: u16 = 3;
/// The bytes that a `Pull` asked for, with no header.
pub(super) const BODY: u16 = 4;
const CREDIT: u16 = 5;
const WROTE: u16 = 6;
const TAGGED: u16 = 0x10;
const DATA: u16 = 0x20;

/// The credit that a message takes, with `len` bytes of payload, until it has been matched.
#[inline(always)]
pub(super) fn cost(len: usize) -> u32 {
    len as u32 + 128
}

/// What the program sends beside the payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    pub(crate) tag: Option<u64>,
    pub(crate) data: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Header {
    /// The first message of a connection, with the credit beyond [`MIN_CREDIT`].
    Hello(u32),
    /// The payload follows.
    Eager(Envelope),
    /// An [`Offer`] follows, and the payload waits for a `Pull`.
    Long(Envelope),
    Pull(Offer),
    Credit(u32),
    /// A write has taken effect, and the program is to hear of it.
    Wrote {
        data: u64,
        len: u32,
    },
}

/// A long message, or as much of it as is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Offer {
    pub(super) id: u32,
    pub(super) len: u32,
}

impl Offer {
    pub(super) fn encode(self) -> [u8; OFFER] {
        (u64::from(self.id) | u64::from(self.len) << 32).to_le_bytes()
    }

    pub(super) fn decode(bytes: [u8; OFFER]) -> Self {
        let word = u64::from_le_bytes(bytes);
        Self { id: word as u32, len: (word >> 32) as u32 }
    }
}

impl Header {
    const GREETING: u64 = MAGIC as u64 | (VERSION as u64) << 32;

    #[inline(always)]
    pub(super) fn encode(self) -> (u16, [u8; HEADER]) {
        let seal = |kind: u16, Envelope { tag, data }: Envelope| {
            let flags = tag.map_or(0, |_| TAGGED) | data.map_or(0, |_| DATA);
            (kind | flags, tag.unwrap_or(0), data.unwrap_or(0))
        };
        let (tag, first, second) = match self {
            Self::Hello(credit) => (HELLO, Self::GREETING, credit.into()),
            Self::Eager(envelope) => seal(EAGER, envelope),
            Self::Long(envelope) => seal(LONG, envelope),
            Self::Pull(Offer { id, len }) => (PULL, id.into(), len.into()),
            Self::Credit(credit) => (CREDIT, 0, credit.into()),
            Self::Wrote { data, len } => (WROTE, data, len.into()),
        };
        (tag, (u128::from(first) | u128::from(second) << 64).to_le_bytes())
    }

    #[inline(always)]
    pub(super) fn decode(tag: u16, bytes: [u8; HEADER]) -> Option<Self> {
        let words = u128::from_le_bytes(bytes);
        let (first, second) = (words as u64, (words >> 64) as u64);
        let envelope = Envelope {
            tag: (tag & TAGGED != 0).then_some(first),
            data: (tag & DATA != 0).then_some(second),
        };
        let count = u32::try_from(second).ok();
        Some(match tag & !(TAGGED | DATA) {
            EAGER => Self::Eager(envelope),
            LONG => Self::Long(envelope),
            HELLO if first == Self::GREETING => Self::Hello(count?),
            PULL => Self::Pull(Offer { id: first.try_into().ok()?, len: count? }),
            CREDIT => Self::Credit(count?),
            WROTE => Self::Wrote { data: first, len: count? },
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_keeps_its_bytes() {
        let both = Envelope { tag: Some(0x0102), data: Some(3) };
        let samples = [
            (Header::Hello(0x100), 0, *b"LWFI\x01\0\0\0\0\x01\0\0\0\0\0\0"),
            (Header::Eager(Envelope { tag: None, data: None }), 1, [0; 16]),
            (Header::Long(both), 0x32, *b"\x02\x01\0\0\0\0\0\0\x03\0\0\0\0\0\0\0"),
            (Header::Pull(Offer { id: 1, len: 2 }), 3, *b"\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0"),
            (Header::Credit(7), 5, *b"\0\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0"),
            (Header::Wrote { data: 1, len: 2 }, 6, *b"\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0"),
        ];
        for (header, tag, bytes) in samples {
            assert_eq!((header.encode(), Header::decode(tag, bytes)), ((tag, bytes), Some(header)));
        }
        assert_eq!(Offer { id: 1, len: 2 }.encode(), [1, 0, 0, 0, 2, 0, 0, 0]);
        assert_eq!(Header::decode(0, *b"LWFI\x02\0\0\0\0\0\0\0\0\0\0\0"), None);
    }
}
