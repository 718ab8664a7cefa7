//! The messages, each of which follows from its number.

/// The length of the longest message.
pub const MAX_LEN: usize = 64;

/// The length of message `number`.
pub fn len(number: u32) -> usize {
    4 + number as usize % (MAX_LEN - 3)
}

/// The bytes of message `number`: that number, and then a pattern that starts from it.
pub fn bytes(number: u32) -> impl Iterator<Item = u8> {
    let pattern = (number..).map(|sum| (sum % 251) as u8);
    number.to_le_bytes().into_iter().chain(pattern).take(len(number))
}
