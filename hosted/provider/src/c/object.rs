//! The objects that the program holds: libfabric's struct, with the provider's own part behind it.

use std::ffi::c_int;
use std::sync::Arc;

use super::convert::{place, unsupported};
use crate::abi::*;
use crate::engine::{Domain, Shared};
use crate::error::{Errno, Result};

/// A libfabric object, followed by the provider's state for it.
#[repr(C)]
pub(super) struct Object<Head, State> {
    pub(super) head: Head,
    pub(super) state: State,
}

impl<Head, State> Object<Head, State> {
    /// Gives the program the object that `make` returns.
    pub(super) unsafe fn open(out: Out, make: impl FnOnce() -> Result<Self>) -> Result {
        let out = place(out)?;
        make().map(|object| *out = Box::into_raw(Box::new(object)).cast())
    }

    #[inline(always)]
    pub(super) unsafe fn state<'a>(fid: Fid) -> &'a State {
        &(*fid.cast::<Self>()).state
    }

    pub(super) unsafe fn free(fid: Fid) -> State {
        Box::from_raw(fid.cast::<Self>()).state
    }
}

/// The state of an object that belongs to a domain. The domain cannot close while there is one.
pub(super) struct Member<Id = usize> {
    pub(super) domain: Arc<Shared>,
    pub(super) id: Id,
}

impl<Id> Member<Id> {
    /// Takes the object out of its domain with `remove`. A forked child leaves the domain alone.
    pub(super) fn leave(&self, remove: impl FnOnce(&mut Domain, &Id) -> Result) -> Result {
        if self.domain.is_inherited() {
            return Ok(());
        }
        remove(&mut *self.domain.lock()?, &self.id)
    }

    /// The id of another object, which must be of the same domain.
    pub(super) fn sibling<Other: Copy>(&self, other: &Member<Other>) -> Result<Other> {
        Errno::DOMAIN.unless(Arc::ptr_eq(&self.domain, &other.domain)).map(|()| other.id)
    }
}

/// Whether `fid` has this table, and so is this provider's, of that class.
pub(super) unsafe fn is(fid: Fid, ops: &'static fi_ops) -> bool {
    !fid.is_null() && std::ptr::eq((&raw const (*fid).ops).cast::<*const fi_ops>().read(), ops)
}

/// The calls of an object that can only be closed.
pub(super) const fn closing(close: unsafe extern "C" fn(Fid) -> c_int) -> fi_ops {
    extern "C" fn bind(_: Fid, _: Fid, _: u64) -> c_int {
        unsupported() as c_int
    }
    extern "C" fn control(_: Fid, _: c_int, _: Any) -> c_int {
        unsupported() as c_int
    }
    fi_ops { size: size_of::<fi_ops>(), close, bind, control, ops_open: unsupported }
}
