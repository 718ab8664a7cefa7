//! The use of a pool that is both timed and counted.

use std::hint::black_box;

use lapwing::scb::{Config, Pool, Storage};
use lapwing::{ConfigError, Error};

/// A pool with 64 immediate bytes in each SCB. This succeeds once.
pub fn scb_pool() -> Result<Pool<'static>, ConfigError> {
    const CONFIG: Config = Config::new(16).with_immediate(64);
    static STORAGE: Storage<{ CONFIG.scbs() }, { CONFIG.arena_size() }> = Storage::new();
    STORAGE.take(CONFIG)
}

/// Allocates an SCB, writes `value` to it, and releases it. No step can be optimised away.
#[inline(always)]
pub fn cycle_scb(pool: &mut Pool<'_>, value: &[u8; 64]) -> Result<(), Error> {
    let mut scb = black_box(&mut *pool).alloc(value.len())?;
    let payload = &mut scb[..];
    payload.copy_from_slice(value);
    black_box(payload.as_ptr());
    black_box(pool).release(scb);
    Ok(())
}
