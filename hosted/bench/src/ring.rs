//! A bare ring in private memory.
#![allow(unsafe_code)]

use anyhow::Result;
use lapwing::port::Memory;
use lapwing::ring::{Consumer, Layout, Producer};
use memmap2::MmapMut;

use crate::CAPACITY;

/// Both ends of a ring of [`CAPACITY`] bytes, which is never freed.
pub fn bare_ring() -> Result<(Producer<Memory>, Consumer<Memory>)> {
    const LAYOUT: Layout = Layout::new(CAPACITY as u32);
    let pages = Box::leak(Box::new(MmapMut::map_anon(LAYOUT.region_size())?));
    let base = pages.as_mut_ptr().cast();
    // SAFETY: the pages are aligned, zeroed and never unmapped, and only the ring's ends use them.
    let window = || unsafe { Memory::new(base, LAYOUT.region_size()) };
    Ok((Producer::new(window(), LAYOUT)?, Consumer::new(window(), LAYOUT)?))
}
