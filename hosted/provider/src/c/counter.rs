//! The calls for counters.

use std::ffi::c_int;

use super::convert::{check_wait, given, limit, status};
use super::object::{Member, Object, closing};
use super::parent;
use crate::abi::*;
use crate::engine::Counts;
use crate::error::Errno;

pub(super) type Counter = Object<fid_cntr, Member>;

pub(super) static FID: fi_ops = closing(close);
static OPS: fi_ops_cntr =
    fi_ops_cntr { size: size_of::<fi_ops_cntr>(), read, readerr, add, set, wait, adderr, seterr };

pub(super) unsafe extern "C" fn open(
    domain: Fid,
    attr: *mut fi_cntr_attr,
    out: Out,
    context: Any,
) -> c_int {
    let make = || {
        let attr = given(attr)?;
        check_wait(attr.wait_obj)?;
        Errno::NOSYS.unless(attr.events == FI_CNTR_EVENTS_COMP)?;
        Errno::BADFLAGS.unless(attr.flags == 0)?;
        let state =
            parent::join(domain, |domain| Ok(domain.objects().counters.insert(Counts::default())))?;
        Ok(Object {
            head: fid_cntr { fid: fid { fclass: FI_CLASS_CNTR, context, ops: &FID }, ops: &OPS },
            state,
        })
    };
    status(|| Counter::open(out, make))
}

unsafe extern "C" fn close(fid: Fid) -> c_int {
    status(|| {
        Counter::state(fid).leave(|domain, &id| domain.close_counter(id))?;
        Counter::free(fid);
        Ok(())
    })
}

/// Reads a counter, which cannot fail. After a panic it shows errors, so that a wait ends.
unsafe fn read_counts(fid: Fid) -> Counts {
    let state = Counter::state(fid);
    let mut counts = Counts { succeeded: 0, failed: u64::MAX };
    status(|| {
        state.domain.poll(|domain| {
            counts = *domain.counter(state.id);
            // A program may spin on this.
            Err(Errno::AGAIN)
        })
    });
    counts
}

unsafe extern "C" fn read(fid: Fid) -> u64 {
    read_counts(fid).succeeded
}

unsafe extern "C" fn readerr(fid: Fid) -> u64 {
    read_counts(fid).failed
}

unsafe fn change(fid: Fid, change: impl FnOnce(&mut Counts)) -> c_int {
    let state = Counter::state(fid);
    status(|| {
        change(state.domain.lock()?.counter(state.id));
        Ok(())
    })
}

unsafe extern "C" fn add(fid: Fid, value: u64) -> c_int {
    change(fid, |counts| counts.succeeded = counts.succeeded.wrapping_add(value))
}

unsafe extern "C" fn adderr(fid: Fid, value: u64) -> c_int {
    change(fid, |counts| counts.failed = counts.failed.wrapping_add(value))
}

unsafe extern "C" fn set(fid: Fid, value: u64) -> c_int {
    change(fid, |counts| counts.succeeded = value)
}

unsafe extern "C" fn seterr(fid: Fid, value: u64) -> c_int {
    change(fid, |counts| counts.failed = value)
}

unsafe extern "C" fn wait(fid: Fid, threshold: u64, timeout: c_int) -> c_int {
    status(|| {
        let state = Counter::state(fid);
        let failed = state.domain.lock()?.counter(state.id).failed;
        let waited = state.domain.wait(limit(timeout), |domain| match domain.counter(state.id) {
            counts if counts.succeeded >= threshold => Ok(()),
            counts if counts.failed != failed => Err(Errno::AVAIL),
            _ => Err(Errno::AGAIN),
        });
        waited.map_err(Errno::into_timeout)
    })
}
