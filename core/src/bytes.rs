//! Little-endian fields in a private array, with no path to a panic.

/// Takes fields from the front of some bytes. One that is not all there reads as zeros, so a caller
/// checks the length first.
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> [u8; N] {
        let (field, rest) = self.0.split_first_chunk().unwrap_or((&[0; N], &[]));
        self.0 = rest;
        *field
    }

    #[inline]
    pub(crate) fn u16(&mut self) -> u16 {
        u16::from_le_bytes(self.array())
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> u32 {
        u32::from_le_bytes(self.array())
    }

    #[inline]
    pub(crate) fn u64(&mut self) -> u64 {
        u64::from_le_bytes(self.array())
    }
}

/// Adds fields to `N` bytes of zeros.
pub(crate) struct Writer<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Writer<N> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self { bytes: [0; N], len: 0 }
    }

    #[inline]
    pub(crate) fn bytes<const M: usize>(mut self, field: &[u8; M]) -> Self {
        let room = self.bytes.get_mut(self.len..).and_then(<[u8]>::first_chunk_mut);
        debug_assert!(room.is_some(), "the fields exceed the array");
        room.into_iter().for_each(|room| *room = *field);
        self.len += M;
        self
    }

    #[inline]
    pub(crate) fn u16(self, field: u16) -> Self {
        self.bytes(&field.to_le_bytes())
    }

    #[inline]
    pub(crate) fn u32(self, field: u32) -> Self {
        self.bytes(&field.to_le_bytes())
    }

    #[inline]
    pub(crate) fn u64(self, field: u64) -> Self {
        self.bytes(&field.to_le_bytes())
    }

    #[inline]
    pub(crate) fn finish(self) -> [u8; N] {
        self.bytes
    }
}
