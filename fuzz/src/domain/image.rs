//! What a region holds, as far as that can be known.

use lapwing::bat::Update;

#[derive(Clone, Copy)]
pub enum Effect {
    Put(&'static [u8]),
    Get,
    Atomic { update: Update, operand: u64, size: usize },
}

#[derive(Clone)]
pub struct Image {
    bytes: Vec<u8>,
    /// The bits that an access which failed, or has not ended, may have changed.
    unknown: Vec<u8>,
}

impl Image {
    pub fn new(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), unknown: vec![0; bytes.len()] }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The word at `at`, or 0 if there is none.
    pub fn word(&self, at: usize, size: usize) -> u64 {
        let bytes = self.bytes.get(at..).and_then(|rest| rest.get(..size)).unwrap_or_default();
        bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    /// Checks bytes that were found at `at`, which makes them known.
    pub fn observe(&mut self, at: usize, found: &[u8]) {
        let known = self.bytes[at..].iter().zip(&self.unknown[at..]).zip(found);
        let wrong =
            known.fold(0, |wrong, ((byte, unknown), found)| wrong | (byte ^ found) & !unknown);
        assert_eq!(wrong, 0, "a region differs from the model");
        self.write(at, found, true);
    }

    /// Unless `is_sure`, the effect may have been had in whole, in part or not at all.
    pub fn apply(&mut self, at: usize, effect: Effect, is_sure: bool) {
        match effect {
            Effect::Put(bytes) => self.write(at, bytes, is_sure),
            Effect::Get => {}
            Effect::Atomic { size, .. } if self.unknown[at..at + size] != [0; 8][..size] => {
                self.unknown[at..at + size].fill(!0);
            }
            Effect::Atomic { update, operand, size } => {
                let old = self.word(at, size);
                let new = match update {
                    Update::Add | Update::FetchAdd => old.wrapping_add(operand),
                    Update::CompareSwap(expected) if expected != old => old,
                    _ => operand,
                };
                self.write(at, &new.to_le_bytes()[..size], is_sure);
            }
        }
    }

    fn write(&mut self, at: usize, new: &[u8], is_sure: bool) {
        let (bytes, unknown) =
            (&mut self.bytes[at..][..new.len()], &mut self.unknown[at..][..new.len()]);
        if is_sure {
            bytes.copy_from_slice(new);
            unknown.fill(0);
        } else {
            unknown
                .iter_mut()
                .zip(bytes)
                .zip(new)
                .for_each(|((unknown, old), new)| *unknown |= *old ^ new);
        }
    }
}
