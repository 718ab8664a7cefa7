//! The messages, each of which follows from its number.
//!
//! Message `n` has the tag `n`, and its byte `i` is `(n + i) % 251`. Its length is `n % 101`, or
//! `1000 + n % 1049` if `n % 64` is 63. Nearly all of those take two or three frames.

/// The length of the longest message.
pub const MAX_LEN: usize = 2048;

fn bytes(number: u16) -> impl ExactSizeIterator<Item = u8> {
    let n = usize::from(number);
    let len = if n % 64 == 63 { 1000 + n % 1049 } else { n % 101 };
    (n..n + len).map(|sum| (sum % 251) as u8)
}

/// Writes message `number` to the start of `buffer`.
pub fn write(number: u16, buffer: &mut [u8; MAX_LEN]) -> &[u8] {
    let bytes = bytes(number);
    let payload = &mut buffer[..bytes.len()];
    payload.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
    payload
}

/// Panics unless `tag` and `payload` are those of message `number`.
#[track_caller]
pub fn check(number: u16, tag: u16, payload: &[u8]) {
    assert_eq!(tag, number, "a message is out of sequence");
    assert!(payload.iter().copied().eq(bytes(number)), "message {number} is corrupt");
}
