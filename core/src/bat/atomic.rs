//! Atomic operations on a word of registered memory.
#![allow(unsafe_code)]

use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;

use crate::Refusal;

/// An atomic operation on a `u32` or a `u64`, which is in its owner's byte order. Additions wrap.
///
/// ```
/// use lapwing::bat::Atomic;
///
/// assert_eq!(Atomic::fetch_add(1_u32).size(), 4);
/// assert_eq!(Atomic::compare_swap(0_u64, 7).size(), 8);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    pub(crate) update: Update,
    pub(crate) operand: u64,
    is_wide: bool,
}

/// What an [`Atomic`] does with its operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update {
    /// Adds the operand, and returns 0.
    Add,
    /// Adds the operand, and returns the old value.
    FetchAdd,
    /// Stores the operand, and returns the old value.
    Swap,
    /// Stores the operand if the word has the given value, and returns the old value.
    CompareSwap(u64),
}

#[cfg(feature = "cas")]
impl Update {
    /// Returns the update's number on the wire, from 0 to 3, and the value that it expects.
    pub(crate) fn encode(self) -> (u8, u64) {
        match self {
            Self::Add => (0, 0),
            Self::FetchAdd => (1, 0),
            Self::Swap => (2, 0),
            Self::CompareSwap(expected) => (3, expected),
        }
    }

    pub(crate) fn decode(code: u8, expected: u64) -> Option<Self> {
        let all = [Self::Add, Self::FetchAdd, Self::Swap, Self::CompareSwap(expected)];
        all.get(usize::from(code)).copied()
    }
}

/// The type of an atomic operation's word: `u32` or `u64`. This trait is sealed.
#[expect(private_bounds, reason = "the supertrait seals this one")]
pub trait Word: Into<u64> + Sealed {}

trait Sealed {}
impl Sealed for u32 {}
impl Word for u32 {}
impl Sealed for u64 {}
impl Word for u64 {}

impl Atomic {
    /// Adds `value` to the word.
    pub fn add(value: impl Word) -> Self {
        Self::of(Update::Add, value)
    }

    /// Adds `value` to the word, and returns its old value.
    pub fn fetch_add(value: impl Word) -> Self {
        Self::of(Update::FetchAdd, value)
    }

    /// Stores `value` in the word, and returns its old value.
    pub fn swap(value: impl Word) -> Self {
        Self::of(Update::Swap, value)
    }

    /// Stores `value` if the word equals `expected`, and returns its old value.
    pub fn compare_swap<W: Word>(expected: W, value: W) -> Self {
        Self::of(Update::CompareSwap(expected.into()), value)
    }

    /// Creates an operation on a word of `size` bytes, or returns `None` unless `size` is 4 or 8.
    /// A 4-byte word ignores the upper halves of the values.
    pub fn new(update: Update, operand: u64, size: usize) -> Option<Self> {
        matches!(size, 4 | 8).then_some(Self { update, operand, is_wide: size == 8 })
    }

    fn of<W: Word>(update: Update, operand: W) -> Self {
        Self { update, operand: operand.into(), is_wide: size_of::<W>() == 8 }
    }

    /// Returns the size in bytes of the operation's word.
    pub fn size(self) -> usize {
        if self.is_wide { 8 } else { 4 }
    }

    /// Returns whether this processor has atomic instructions for the operation's word.
    ///
    /// If it has not, a domain refuses the operation on memory that a device can also update, with
    /// [`Refusal::Rights`].
    pub fn is_native(self) -> bool {
        cfg!(target_has_atomic = "64") || (cfg!(target_has_atomic = "32") && !self.is_wide)
    }

    /// Applies the operation to `word`, as a domain or a fake device does, and returns its result.
    ///
    /// Unless it [is native](Self::is_native), it is a load and then a store.
    ///
    /// # Errors
    /// [`Refusal::Align`].
    ///
    /// # Safety
    /// `word` is valid for reads and writes of [`size`](Self::size) bytes, and no Rust reference
    /// points to them. Any access that races with this one is made outside the program, or is an
    /// atomic of the same size while this operation [is native](Self::is_native).
    pub unsafe fn apply(self, word: NonNull<u8>) -> Result<u64, Refusal> {
        if !word.addr().get().is_multiple_of(self.size()) {
            return Err(Refusal::Align);
        }
        macro_rules! apply {
            ($bits:literal, $int:ty, $atomic:ident) => {{
                let word = word.cast::<$int>();
                let operand = self.operand as $int;
                let new = |old: $int| match self.update {
                    Update::Add | Update::FetchAdd => Some(old.wrapping_add(operand)),
                    Update::Swap => Some(operand),
                    Update::CompareSwap(expected) => (old == expected as $int).then_some(operand),
                };
                // SAFETY: the word is aligned, and the caller vouches for the rest.
                unsafe {
                    cfg_select! {
                        target_has_atomic = $bits => {
                            let word = core::sync::atomic::$atomic::from_ptr(word.as_ptr());
                            word.try_update(SeqCst, SeqCst, new).unwrap_or_else(|old| old)
                        }
                        _ => {
                            let old = word.read_volatile();
                            new(old).into_iter().for_each(|new| word.write_volatile(new));
                            core::sync::atomic::fence(SeqCst);
                            old
                        }
                    }
                }
            }};
        }
        let old = if self.is_wide {
            apply!("64", u64, AtomicU64)
        } else {
            apply!("32", u32, AtomicU32).into()
        };
        Ok(if self.update == Update::Add { 0 } else { old })
    }
}

#[cfg(all(test, feature = "cas"))]
mod tests {
    use super::*;

    #[test]
    fn updates_keep_their_numbers() {
        let all = [Update::Add, Update::FetchAdd, Update::Swap, Update::CompareSwap(9)];
        assert_eq!(all.map(Update::encode), [(0, 0), (1, 0), (2, 0), (3, 9)]);
        assert_eq!([0, 1, 2, 3].map(|code| Update::decode(code, 9)), all.map(Some));
        assert_eq!(Update::decode(4, 9), None);
    }
}
