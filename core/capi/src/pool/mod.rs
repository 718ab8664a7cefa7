//! The pool of SCBs.

pub mod loans;
mod wake;

use core::ffi::c_void;
use core::task::{Context, Poll};

use lapwing::scb::{Anchor, Config, Pool, Slot};

use self::loans::{Loan, Loans, lapwing_scb};
use crate::argument::{self, Out, versioned};
use crate::handle::{self, Kind, Unopened};
use crate::port::Callback;
use crate::status::*;
use crate::storage::{LAPWING_WORDS_POOL, LAPWING_WORDS_POOL_SCB, payloads, room, words};

/// A fixed pool of send control blocks (SCBs), which hold messages until they can leave. One owner
/// allocates, and any core or interrupt releases, within one cache-coherent program.
#[derive(Debug)]
pub struct lapwing_pool;

impl Kind for lapwing_pool {
    const TAG: usize = 0x4C57_9001;
    type Value = Pool<'static>;
    type Shared = Shared;
}

/// The state that a release uses, as it cannot wait for the owner's call to end.
pub(crate) struct Shared {
    loans: Loans,
    wake: &'static Callback,
}

/// The sizes of a pool. Payloads start on a multiple of 64, and their sizes are rounded up to one.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct lapwing_pool_config {
    /// Set this to `sizeof(lapwing_pool_config)`.
    pub size: usize,
    /// How many SCBs there are, from 1 to 65,535.
    pub scbs: u32,
    /// The bytes that each SCB has of its own.
    pub immediate: u32,
    /// How many bounce buffers there are for longer payloads, at most one for each SCB.
    pub buffers: u32,
    /// The bytes of each bounce buffer, up to 1 GiB.
    pub buffer_size: u32,
    /// The argument of `wake`.
    pub context: *mut c_void,
    /// Wakes the owner after `lapwing_pool_arm`. A release calls it, so it runs wherever that does.
    /// It may be NULL if the owner never sleeps.
    pub wake: Option<unsafe extern "C" fn(context: *mut c_void)>,
}

versioned!(lapwing_pool_config, wake);

/// The alignment of payloads.
const ALIGN: usize = 64;

/// The sizes of a pool, on its own or in a domain.
pub(crate) const fn sizes(scbs: u32, immediate: u32, buffers: u32, buffer_size: u32) -> Config {
    Config::new(scbs as usize)
        .with_immediate(immediate as usize)
        .with_buffers(buffers as usize, buffer_size as usize)
        .with_page(ALIGN)
}

const _: () = {
    let fixed = Unopened::<lapwing_pool>::ROOM + room::<Callback>(1) + room::<Anchor>(1);
    assert!(fixed + ALIGN <= words(LAPWING_WORDS_POOL, 1));
    assert!(room::<Slot>(1) + room::<Loan>(1) <= words(LAPWING_WORDS_POOL_SCB, 1));
};

const fn storage_size(sizes: &Config) -> usize {
    words(LAPWING_WORDS_POOL, 1)
        .saturating_add(words(LAPWING_WORDS_POOL_SCB, sizes.scbs()))
        .saturating_add(payloads(sizes))
}

/// Builds a pool in `LAPWING_POOL_STORAGE_SIZE` bytes of storage, which hold its payloads too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_pool_init(
    storage: *mut c_void,
    size: usize,
    config: *const lapwing_pool_config,
    pool: *mut *mut lapwing_pool,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers and storage.
        let ((mut storage, pool), config) =
            unsafe { (handle::begin(storage, size, pool)?, argument::read(config)?) };
        let sizes = sizes(config.scbs, config.immediate, config.buffers, config.buffer_size);
        storage.require(storage_size(&sizes))?;
        let unopened = Unopened::new(&mut storage)?;
        // SAFETY: and those for callbacks.
        let wake = storage.place()?.write(unsafe { Callback::new(config.wake, config.context) });
        let anchor = storage.place()?.write(Anchor::new());
        let loans = Loans(storage.table(sizes.scbs())?);
        let slots = storage.table(sizes.scbs())?;
        let arena = storage.table(sizes.arena_size())?;
        pool.set(unopened.open(Pool::new(anchor, slots, arena, sizes)?, Shared { loans, wake }));
        Ok(())
    })
}

/// Closes the pool, and gives the storage back.
///
/// Returns `LAPWING_ERR_IN_USE` while an SCB is out, or a release that calls `wake` still uses the
/// storage. No further wake comes when that has ended, so try again later.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_pool_close(pool: *mut lapwing_pool) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let pool = unsafe { handle::open(pool) }?;
        pool.close(|owner| if owner.is_idle() { Ok(()) } else { Err(LAPWING_ERR_IN_USE) })
    })
}

/// Takes an SCB with a payload of `len` bytes, which hold what an earlier one left there.
///
/// Returns `LAPWING_ERR_WOULD_BLOCK` until enough has been released, or `LAPWING_ERR_TOO_BIG`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_pool_alloc(
    pool: *mut lapwing_pool,
    len: usize,
    scb: *mut lapwing_scb,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let (pool, scb) = unsafe { (handle::open(pool)?, Out::new(scb)?) };
        pool.with(|owner| {
            scb.set(pool.shared.loans.lend(owner.alloc(len)?)?);
            Ok(())
        })
    })
}

/// Sets the address and length of an SCB's payload, which is the caller's until the release. Any
/// core or interrupt may call this, during any other call.
///
/// Returns `LAPWING_ERR_STALE` if the SCB has been released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_pool_payload(
    pool: *mut lapwing_pool,
    scb: lapwing_scb,
    data: *mut *mut c_void,
    len: *mut usize,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let (pool, data, len) = unsafe { (handle::open(pool)?, Out::new(data)?, Out::new(len)?) };
        let (start, size) = pool.shared.loans.payload(scb)?;
        data.set(start.cast());
        len.set(size);
        Ok(())
    })
}

/// Returns an SCB to its pool. Any core or interrupt may call this, during any other call.
///
/// Returns `LAPWING_ERR_STALE` if it has been released already. An SCB of another pool may be taken
/// for one of this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_pool_release(
    pool: *mut lapwing_pool,
    scb: lapwing_scb,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let pool = unsafe { handle::open(pool) }?;
        pool.shared.loans.take_back(scb).map(drop)
    })
}

/// Sets how many SCBs, and how many bounce buffers, are free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_pool_available(
    pool: *mut lapwing_pool,
    scbs: *mut usize,
    buffers: *mut usize,
) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let (pool, scbs, buffers) =
            unsafe { (handle::open(pool)?, Out::new(scbs)?, Out::new(buffers)?) };
        pool.with(|owner| {
            scbs.set(owner.available());
            buffers.set(owner.available_buffers());
            Ok(())
        })
    })
}

/// Asks for one call of `wake` at the next release, unless `len` bytes can be allocated now.
///
/// Returns `LAPWING_OK` if the caller may sleep until then, `LAPWING_READY`, or
/// `LAPWING_ERR_TOO_BIG`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lapwing_pool_arm(pool: *mut lapwing_pool, len: usize) -> lapwing_status {
    call(|| {
        // SAFETY: the caller keeps the header's rules for pointers.
        let pool = unsafe { handle::open(pool) }?;
        let waker = wake::waker(pool.shared.wake);
        pool.with(|owner| {
            let readiness = owner.poll_available(&mut Context::from_waker(&waker), len)?;
            Ok(armed(readiness == Poll::Pending)?)
        })
    })
}
