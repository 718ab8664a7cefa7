//! The program's buffers, as checked spans that the safe code can copy to and from.
//!
//! A [`Memory`] owns no bytes. The promise made to [`Memory::new`] keeps them valid.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use lapwing::Error;
use lapwing::port::StableDeref;

use crate::error::{Errno, Result};

pub(crate) const IOV_LIMIT: usize = 4;

/// The result of copying a part of a message.
pub(super) type Copied = std::result::Result<(), Error>;

/// Bytes that the program has lent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: libfabric lets a provider use a buffer from any thread.
unsafe impl Send for Span {}

impl Span {
    const NONE: Self = Self { start: NonNull::dangling(), len: 0 };

    #[inline(always)]
    fn new(part: &libc::iovec) -> Result<Self> {
        let len = part.iov_len;
        let start = NonNull::new(part.iov_base.cast()).or((len == 0).then(NonNull::dangling));
        let start = start.filter(|_| isize::try_from(len).is_ok()).ok_or(Errno::INVAL)?;
        Ok(Self { start, len })
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        // SAFETY: the promise of `Memory::new`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the same. Registering also comes here, perhaps with constant data, but only takes
        // the address.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

/// The buffer of one operation or region, in one or several parts.
#[derive(Clone, Debug)]
pub(crate) struct Memory {
    /// With several parts, it has their length and must not be followed.
    whole: Span,
    parts: Option<Box<[Span; IOV_LIMIT]>>,
}

impl Memory {
    pub(super) const NONE: Self = Self { whole: Span::NONE, parts: None };

    /// Checks the parts of a buffer.
    ///
    /// # Safety
    /// The parts stay valid until the operation completes, or the region or endpoint is closed.
    /// They are writable if it writes them, and nothing else uses a byte that it is writing.
    #[inline(always)]
    pub(crate) unsafe fn new(parts: &[libc::iovec]) -> Result<Self> {
        match parts {
            [] => Ok(Self::NONE),
            [part] => Ok(Self { whole: Span::new(part)?, parts: None }),
            _ => Self::of_several(parts),
        }
    }

    fn of_several(parts: &[libc::iovec]) -> Result<Self> {
        Errno::INVAL.unless(parts.len() <= IOV_LIMIT)?;
        let mut spans = [Span::NONE; IOV_LIMIT];
        let mut len = 0_usize;
        for (span, part) in spans.iter_mut().zip(parts) {
            *span = Span::new(part)?;
            len = len.saturating_add(part.iov_len);
        }
        Ok(Self { whole: Span { len, ..spans[0] }, parts: Some(Box::new(spans)) })
    }

    fn parts(&self) -> &[Span] {
        self.parts.as_deref().map_or(std::slice::from_ref(&self.whole), |parts| parts)
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.whole.len
    }

    #[inline(always)]
    pub(super) fn address(&self) -> usize {
        self.whole.start.as_ptr().expose_provenance()
    }

    /// The bytes, if they are in one part.
    #[inline(always)]
    pub(super) fn as_slice(&self) -> Option<&[u8]> {
        self.parts.is_none().then(|| self.whole.bytes())
    }

    #[inline(always)]
    pub(super) fn as_mut_slice(&mut self) -> Option<&mut [u8]> {
        self.parts.is_none().then(|| self.whole.bytes_mut())
    }

    /// Returns `head`, followed by a copy of the bytes.
    pub(super) fn gather(&self, head: &[u8]) -> Result<Bytes> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(head.len() + self.len()).or(Err(Errno::NOMEM))?;
        copy.extend_from_slice(head);
        self.parts().iter().for_each(|part| copy.extend_from_slice(part.bytes()));
        Ok(Bytes::Owned(copy))
    }

    /// The memory itself if it is in one part, or else a copy.
    pub(super) fn lend(&self) -> Result<Bytes> {
        if self.parts.is_none() { Ok(Bytes::Lent(self.whole)) } else { self.gather(&[]) }
    }

    /// Has `read` fill as much as there is of the `len` bytes from `offset`. It gets each piece,
    /// and how many bytes came before that.
    #[inline(always)]
    pub(super) fn fill(
        &self,
        offset: usize,
        len: usize,
        mut read: impl FnMut(usize, &mut [u8]) -> Copied,
    ) -> Copied {
        match self.parts {
            None if offset + len <= self.len() => {
                read(0, &mut { self.whole }.bytes_mut()[offset..offset + len])
            }
            _ => self.fill_parts(offset, len, &mut read),
        }
    }

    #[cold]
    fn fill_parts(
        &self,
        mut offset: usize,
        len: usize,
        read: &mut dyn FnMut(usize, &mut [u8]) -> Copied,
    ) -> Copied {
        let mut done = 0;
        for mut part in self.parts().iter().copied() {
            let skipped = offset.min(part.len);
            let count = (part.len - skipped).min(len - done);
            read(done, &mut part.bytes_mut()[skipped..skipped + count])?;
            offset -= skipped;
            done += count;
        }
        Ok(())
    }

    /// Copies in as much of `bytes` as fits.
    pub(super) fn scatter(&self, bytes: &[u8]) {
        let _ = self.fill(0, bytes.len(), |at, piece| {
            piece.copy_from_slice(&bytes[at..at + piece.len()]);
            Ok(())
        });
    }

    /// Splits off the first `len` bytes, if there are that many and they are in one part.
    pub(super) fn take_front(&mut self, len: usize) -> Option<Self> {
        let start = self.whole.start;
        let rest = self.as_slice()?.len().checked_sub(len)?;
        // SAFETY: that is at most the end of the span.
        self.whole = Span { start: unsafe { start.add(len) }, len: rest };
        Some(Self { whole: Span { start, len }, parts: None })
    }
}

/// The large buffers of the Lapwing domain.
#[derive(Debug)]
pub(super) enum Bytes {
    Lent(Span),
    Owned(Vec<u8>),
}

impl Bytes {
    pub(super) fn truncate(&mut self, len: usize) {
        match self {
            Self::Lent(span) => span.len = span.len.min(len),
            Self::Owned(bytes) => bytes.truncate(len),
        }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Lent(span) => span.bytes(),
            Self::Owned(bytes) => bytes,
        }
    }
}

impl DerefMut for Bytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Lent(span) => span.bytes_mut(),
            Self::Owned(bytes) => bytes,
        }
    }
}

// SAFETY: neither kind of bytes moves with the value.
unsafe impl StableDeref for Bytes {}
