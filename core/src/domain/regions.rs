//! Memory that peers may put to and get from.
#![allow(unsafe_code)]

use core::ops::DerefMut;
use core::ptr::{self, NonNull};

use super::engine::Engine;
use super::{Counter, Domain};
use crate::bat::{Access, Atomic, Bat, Entry, Key, Remote};
use crate::link::Link;
use crate::port::{Buffer, Loan, check_range, copy};
use crate::{Error, Refusal, Returned};

/// The most that goes through the stack at once, to or from memory that a device may be using.
const CHUNK: usize = 256;

/// What the domain knows of an entry of its BAT.
pub(super) struct Region<'a, B> {
    /// It is reached only through the address in the entry.
    buffer: Loan<B>,
    /// With the device's count of writes as last added to it.
    counter: Option<(&'a Counter, u32)>,
    /// The fence that its deregistration waits for.
    fence: Option<u32>,
}

pub(super) struct Regions<'a, B> {
    bat: Bat<'a>,
    /// By the index of their key.
    table: &'a mut [Option<Region<'a, B>>],
    /// How many there are, and how many have a counter.
    pub(super) len: usize,
    counted: usize,
}

/// A checked range of a region.
pub(super) struct Span<'r> {
    start: NonNull<u8>,
    len: usize,
    /// A device may use it at any time, so no reference may point into it.
    is_mapped: bool,
    counter: Option<&'r Counter>,
}

impl Span<'_> {
    /// Has `read` write the first `len` bytes, giving it each piece and the offset of that.
    pub(super) fn fill(
        &mut self,
        len: usize,
        mut read: impl FnMut(usize, &mut [u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        check_range(0, len, self.len)?;
        if !self.is_mapped {
            // SAFETY: the span borrows the regions exclusively, and they own these bytes.
            return read(0, unsafe { NonNull::slice_from_raw_parts(self.start, len).as_mut() });
        }
        (0..len).step_by(CHUNK).try_for_each(|at| {
            let mut chunk = [0; CHUNK];
            let chunk = chunk.get_mut(..CHUNK.min(len - at)).unwrap_or_default();
            // SAFETY: the chunk ends within the span.
            read(at, chunk).map(|()| unsafe { copy::write(self.start.add(at).as_ptr(), chunk) })
        })
    }

    /// Gives `write` up to `most` of the first bytes, and returns how many that was.
    pub(super) fn lend(
        &self,
        most: usize,
        write: impl FnOnce(&[u8]) -> Result<(), Error>,
    ) -> Result<usize, Error> {
        let (len, mut chunk) = (self.len.min(most), [0; CHUNK]);
        let bytes = if self.is_mapped {
            let chunk = chunk.get_mut(..CHUNK.min(len)).unwrap_or_default();
            // SAFETY: the chunk is no longer than the span.
            unsafe { copy::read(self.start.as_ptr(), chunk) };
            chunk
        } else {
            // SAFETY: the span borrows the regions, and they own these bytes.
            unsafe { NonNull::slice_from_raw_parts(self.start, len).as_ref() }
        };
        write(bytes).map(|()| bytes.len())
    }

    /// Counts a write that has ended.
    pub(super) fn count(&self) {
        self.counter.inspect(|counter| counter.add(1, 0));
    }
}

impl<'a, B> Regions<'a, B> {
    pub(super) fn new(bat: Bat<'a>, table: &'a mut [Option<Region<'a, B>>]) -> Self {
        Self { bat, table, len: 0, counted: 0 }
    }

    /// Checks a peer's access.
    pub(super) fn resolve(
        &mut self,
        remote: Remote,
        len: usize,
        rights: Access,
    ) -> Result<Span<'_>, Refusal> {
        self.span(remote.key, self.bat.get(remote.key)?, remote.address, len, rights)
    }

    pub(super) fn apply(&mut self, remote: Remote, atomic: Atomic) -> Result<u64, Refusal> {
        let span = self.resolve(remote, atomic.size(), Access::ATOMIC)?;
        if span.is_mapped && !atomic.is_native() {
            return Err(Refusal::Rights);
        }
        // SAFETY: the word is within a region, which only a device can touch meanwhile.
        unsafe { atomic.apply(span.start) }.inspect(|_| span.count())
    }

    /// Checks this side's own access, which needs no rights and is by offset.
    fn own(&mut self, key: Key, offset: usize, len: usize) -> Result<Span<'_>, Refusal> {
        let entry = Entry { access: Access::empty(), ..self.bat.get(key)? };
        self.span(key, entry, offset as u64, len, entry.access)
    }

    fn span(
        &mut self,
        key: Key,
        entry: Entry,
        address: u64,
        len: usize,
        rights: Access,
    ) -> Result<Span<'_>, Refusal> {
        let address = entry.address + entry.check(address, len as u64, rights)?;
        let start = NonNull::new(ptr::with_exposed_provenance_mut(address as usize));
        let counter = self.region(key)?.counter.map(|(counter, _)| counter);
        Ok(Span {
            start: start.ok_or(Refusal::Range)?,
            len,
            is_mapped: entry.device.is_some(),
            counter,
        })
    }

    fn region(&mut self, key: Key) -> Result<&mut Region<'a, B>, Refusal> {
        self.table.get_mut(key.index()).and_then(Option::as_mut).ok_or(Refusal::Key)
    }

    /// Gives up the buffers, for a device that will not stop.
    pub(super) fn leak(&mut self) {
        self.table.iter_mut().for_each(|region| core::mem::forget(region.take()));
    }
}

impl<B> Drop for Regions<'_, B> {
    fn drop(&mut self) {
        // The storage never drops what is in it.
        self.table.fill_with(|| None);
    }
}

impl<'a, L: Link, B: Buffer> Domain<'a, L, B> {
    /// Lets every peer that learns the key use `buffer` as `access` allows. The domain owns it
    /// until it is [deregistered](Self::deregister); see [the module](super#one-sided-access).
    ///
    /// # Errors
    /// [`Error::Exhausted`] if the storage has no room for another region. The buffer comes back.
    pub fn register(&mut self, buffer: B, access: Access) -> Result<Key, Returned<B>>
    where
        B: DerefMut,
    {
        self.add_region(buffer, access, Bat::insert)
    }

    /// Like [`register`](Self::register), under a key of the caller's choice.
    ///
    /// A peer needs no message to learn a [fixed](Key::fixed) key, and cannot tell if it has come
    /// to name other memory. With a key from a [`Bat`] of the caller's, one region has the same key
    /// in several domains.
    ///
    /// # Errors
    /// [`Error::InUse`]; [`Error::OutOfRange`] unless the key's [index](Key::index) is below the
    /// storage's number of regions; or [`Error::Unmapped`] if the key [says](Key::is_mapped) that
    /// the link's device reaches the buffer, and it does not. The buffer comes back.
    pub fn register_at(&mut self, key: Key, buffer: B, access: Access) -> Result<Key, Returned<B>>
    where
        B: DerefMut,
    {
        self.add_region(buffer, access, |bat, entry| match entry.device {
            // Only the key can tell a peer to ask this side's poll instead.
            None if L::HAS_DEVICE && key.is_mapped() => Err(Error::Unmapped),
            _ => bat.insert_at(key, entry),
        })
    }

    fn add_region(
        &mut self,
        buffer: B,
        access: Access,
        insert: impl FnOnce(&mut Bat<'a>, Entry) -> Result<Key, Error>,
    ) -> Result<Key, Returned<B>>
    where
        B: DerefMut,
    {
        let (buffer, memory) = Loan::new(buffer);
        let address = memory.cast::<u8>().expose_provenance().get() as u64;
        let entry =
            Entry::new(address, self.engine.link.translate(memory), memory.len() as u64, access);
        let key = match insert(&mut self.engine.regions.bat, entry) {
            Ok(key) => key,
            Err(error) => return Err(Returned { error, value: buffer.end() }),
        };
        if let Some(slot) = self.engine.regions.table.get_mut(key.index()) {
            *slot = Some(Region { buffer, counter: None, fence: None });
            self.engine.regions.len += 1;
            self.engine.link.publish(key.index(), entry.device.map(|_| (key, entry, memory)));
        }
        Ok(key)
    }

    /// Withdraws `key` at once, so that a put or get which is under way fails, perhaps halfway.
    /// Returns the buffer as soon as no device can be using it.
    ///
    /// # Errors
    /// [`Error::WouldBlock`] until then: poll, and call again. [`Error::Refused`] if there is no
    /// such key.
    pub fn deregister(&mut self, key: Key) -> Result<B, Error> {
        if self.engine.regions.bat.revoke(key)?.device.is_some() {
            let fence = *self.engine.regions.region(key)?.fence.get_or_insert_with(|| {
                self.engine.link.publish(key.index(), None);
                self.engine.books.ask_for_fence()
            });
            self.settle();
            self.engine.books.fences.check(fence)?;
        }
        self.engine.set_counter(key, None)?;
        self.engine.regions.bat.remove(key)?;
        self.engine.regions.len -= 1;
        let region = self.engine.regions.table.get_mut(key.index()).and_then(Option::take);
        Ok(region.ok_or(Refusal::Key)?.buffer.end())
    }

    /// Fills `buffer` from `offset` of a region of this domain.
    ///
    /// # Errors
    /// [`Error::Refused`] for a wrong key or range.
    pub fn read_region(&mut self, key: Key, offset: usize, buffer: &mut [u8]) -> Result<(), Error> {
        let span = self.engine.regions.own(key, offset, buffer.len())?;
        // SAFETY: the span is as long as `buffer`, and no reference points into a region.
        unsafe { copy::read(span.start.as_ptr(), buffer) };
        Ok(())
    }

    /// Copies `bytes` to `offset` of a region of this domain.
    ///
    /// # Errors
    /// [`Error::Refused`] for a wrong key or range.
    pub fn write_region(&mut self, key: Key, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        let span = self.engine.regions.own(key, offset, bytes.len())?;
        // SAFETY: the span is as long as `bytes`, and no reference points into a region.
        unsafe { copy::write(span.start.as_ptr(), bytes) };
        Ok(())
    }

    /// Counts in `counter`, as a success, each later put and atomic operation that peers complete
    /// on a region. It replaces any other counter. A poll after a device has written to any region
    /// then takes a step for each.
    ///
    /// # Errors
    /// [`Error::Refused`] if there is no such key.
    pub fn bind_region(&mut self, key: Key, counter: &'a Counter) -> Result<(), Error> {
        self.engine.regions.bat.get(key)?;
        self.engine.set_counter(key, Some(counter))
    }
}

impl<'a, L: Link, B> Engine<'a, L, B> {
    fn set_counter(&mut self, key: Key, counter: Option<&'a Counter>) -> Result<(), Error> {
        let writes = self.link.writes(key.index());
        let new = counter.map(|counter| (counter, writes));
        if let Some((old, seen)) = core::mem::replace(&mut self.regions.region(key)?.counter, new) {
            old.add(writes.wrapping_sub(seen) as usize, 0);
            self.regions.counted -= 1;
        }
        self.regions.counted += usize::from(counter.is_some());
        self.link.watch_writes(self.regions.counted > 0);
        self.books.changed = true;
        Ok(())
    }

    /// Adds what the device has written to the regions' counters.
    #[inline]
    pub(super) fn count_writes(&mut self) {
        if self.regions.counted > 0 && self.link.take_writes() {
            for (index, region) in self.regions.table.iter_mut().enumerate() {
                if let Some(Region { counter: Some((counter, seen)), .. }) = region {
                    let writes = self.link.writes(index);
                    counter.add(writes.wrapping_sub(core::mem::replace(seen, writes)) as usize, 0);
                }
            }
            self.books.changed = true;
        }
    }
}
