//! Byte copies over memory that allows only whole, aligned words.
//!
//! `load` and `store` take a byte offset and move a word in native byte order. The caller has
//! checked the range, so they fail only if it did so wrongly, and then nothing panics.

use super::{OutOfRange, copy_prefix};

/// Fills `buffer` from `offset`, loading each word once.
#[inline]
pub(super) fn read(
    offset: usize,
    buffer: &mut [u8],
    load: impl Fn(usize) -> Result<u32, OutOfRange>,
) -> Result<(), OutOfRange> {
    let part = |at: usize, to: &mut [u8]| {
        if !to.is_empty() {
            let word = load(at & !3)?.to_ne_bytes();
            copy_prefix(to, word.get(at & 3..).unwrap_or_default());
        }
        Ok(())
    };
    let (head, rest) = buffer.split_at_mut(head_len(offset, buffer.len()));
    let (words, tail) = rest.as_chunks_mut::<4>();
    let mut at = offset + head.len();
    part(offset, head)?;
    for word in words {
        *word = load(at)?.to_ne_bytes();
        at += 4;
    }
    part(at, tail)
}

/// Writes `bytes` at `offset`, keeping the other bytes of the first and last word.
#[inline]
pub(super) fn write(
    offset: usize,
    bytes: &[u8],
    load: impl Fn(usize) -> Result<u32, OutOfRange>,
    store: impl Fn(usize, u32) -> Result<(), OutOfRange>,
) -> Result<(), OutOfRange> {
    let part = |at: usize, from: &[u8]| {
        if from.is_empty() {
            return Ok(());
        }
        let mut word = load(at & !3)?.to_ne_bytes();
        copy_prefix(word.get_mut(at & 3..).unwrap_or_default(), from);
        store(at & !3, u32::from_ne_bytes(word))
    };
    let (head, rest) = bytes.split_at(head_len(offset, bytes.len()));
    let (words, tail) = rest.as_chunks::<4>();
    let mut at = offset + head.len();
    part(offset, head)?;
    for word in words {
        store(at, u32::from_ne_bytes(*word))?;
        at += 4;
    }
    part(at, tail)
}

/// How many of `len` bytes at `offset` come before the first word boundary.
#[inline]
fn head_len(offset: usize, len: usize) -> usize {
    (offset.wrapping_neg() & 3).min(len)
}
