//! A fixed pool of send control blocks (SCBs), which hold messages until they can leave.
//!
//! One owner allocates, from a private list and without atomic read-modify-write. An [`Scb`] is an
//! owned handle: dropping it, on any core or in any interrupt, returns it without a lock. The pool
//! lives within one cache-coherent program.
//!
//! A payload lies in one of three places:
//!
//! | [`Placement`] | Holds | Comes from |
//! |---|---|---|
//! | `Tiny` | Up to 8 bytes, in the SCB's [`Slot`] | [`Pool::alloc_tiny`] |
//! | `Immediate` | What fits the area that each SCB has | [`Pool::alloc`], [`Pool::attach`] |
//! | `Bounce` | Anything larger, in a shared buffer | [`Pool::alloc`], [`Pool::attach`] |
//!
//! Immediate areas and bounce buffers lie in an arena that holds nothing else, so a device can be
//! given the arena without being able to corrupt the pool.
//!
//! # Example
//!
//! ```
//! use lapwing::Error;
//! use lapwing::scb::{Config, Placement, Storage};
//!
//! const CONFIG: Config = Config::new(8).with_immediate(64).with_buffers(1, 1500);
//! static STORAGE: Storage<{ CONFIG.scbs() }, { CONFIG.arena_size() }> = Storage::new();
//! let mut pool = STORAGE.take(CONFIG)?;
//!
//! let mut large = pool.alloc(1000)?;
//! large.fill(0xAA);
//! assert_eq!(large.placement(), Placement::Bounce);
//! assert_eq!(pool.alloc(1000).err(), Some(Error::WouldBlock));
//!
//! // A completion interrupt would do this.
//! std::thread::spawn(move || drop(large)).join().unwrap();
//! assert!(pool.alloc(1000).is_ok());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod config;
mod handle;
mod pool;
mod queue;
mod returns;
mod storage;
#[cfg(test)]
mod tests;

pub use config::Config;
pub use handle::{Placement, Scb, Slot};
pub use pool::Pool;
pub use queue::Queue;
pub use returns::Anchor;
pub use storage::Storage;

static_assertions::assert_impl_all!(Pool<'static>: Send);
static_assertions::assert_impl_all!(Scb<'static>: Send, Sync);
static_assertions::assert_impl_all!(Queue<'static>: Send, Sync);
static_assertions::assert_not_impl_any!(Scb<'static>: Clone);
