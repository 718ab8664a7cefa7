//! Event queues. Nothing here is asynchronous, so one holds only what the program writes to it.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::convert::{array, check_wait, count, describe, given, limit, place, status};
use super::object::{Object, closing};
use super::parent::{ApiVersion, Fabric};
use crate::abi::*;
use crate::error::{Errno, check_no_panic};

/// How often a blocking read checks for a panic, after which no write can end it.
const PANIC_CHECK: Duration = Duration::from_millis(100);

pub(super) type Events = Object<fid_eq, Arc<State>>;

pub(super) struct State {
    events: Mutex<VecDeque<(u32, Vec<u8>)>>,
    written: Condvar,
    _fabric: Arc<ApiVersion>,
}

pub(super) static FID: fi_ops = closing(close);
static OPS: fi_ops_eq =
    fi_ops_eq { size: size_of::<fi_ops_eq>(), read, readerr, write, sread, strerror: describe };

pub(super) unsafe extern "C" fn open(
    fabric: Fid,
    attr: *mut fi_eq_attr,
    out: Out,
    context: Any,
) -> c_int {
    let make = || {
        check_wait(given(attr)?.wait_obj)?;
        let state = State {
            events: Mutex::default(),
            written: Condvar::new(),
            _fabric: Fabric::state(fabric).clone(),
        };
        Ok(Object {
            head: fid_eq { fid: fid { fclass: FI_CLASS_EQ, context, ops: &FID }, ops: &OPS },
            state: Arc::new(state),
        })
    };
    status(|| Events::open(out, make))
}

unsafe extern "C" fn close(fid: Fid) -> c_int {
    status(|| {
        Errno::BUSY
            .unless(Arc::strong_count(Events::state(fid)) == 1)
            .map(|()| drop(Events::free(fid)))
    })
}

unsafe extern "C" fn write(fid: Fid, event: u32, buffer: Any, len: usize, _: u64) -> isize {
    count(|| {
        let state = Events::state(fid);
        let bytes = array(buffer.cast::<u8>(), len)?;
        state.events.lock().or(Err(Errno::OTHER))?.push_back((event, bytes.into()));
        state.written.notify_all();
        Ok(len)
    })
}

unsafe extern "C" fn read(fid: Fid, event: *mut u32, buffer: Any, len: usize, flags: u64) -> isize {
    sread(fid, event, buffer, len, 0, flags)
}

unsafe extern "C" fn sread(
    fid: Fid,
    event: *mut u32,
    buffer: Any,
    len: usize,
    timeout: c_int,
    flags: u64,
) -> isize {
    count(|| {
        let state = Events::state(fid);
        let start = Instant::now();
        let limit = limit(timeout).unwrap_or(Duration::MAX);
        let mut events = state.events.lock().or(Err(Errno::OTHER))?;
        while events.is_empty()
            && let Some(left) = limit.checked_sub(start.elapsed())
        {
            check_no_panic()?;
            let waited = state.written.wait_timeout(events, left.min(PANIC_CHECK));
            events = waited.or(Err(Errno::OTHER))?.0;
        }
        let (kind, bytes) = events.front().ok_or(Errno::AGAIN)?;
        Errno::TOOSMALL.unless(bytes.len() <= len && !buffer.is_null())?;
        *place(event)? = *kind;
        buffer.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len());
        let len = bytes.len();
        events.pop_front_if(|_| flags & FI_PEEK == 0);
        Ok(len)
    })
}

extern "C" fn readerr(_: Fid, _: Any, _: u64) -> isize {
    count(|| Err(Errno::AGAIN))
}
