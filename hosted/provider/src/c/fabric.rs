//! The fabric, which only opens domains and event queues.

use std::ffi::c_int;
use std::sync::Arc;

use super::convert::{given, status, unsupported};
use super::object::{Object, closing};
use super::parent::{ApiVersion, Fabric};
use super::{domain, event};
use crate::abi::*;
use crate::error::Errno;

static FID: fi_ops = closing(close);
static OPS: fi_ops_fabric = fi_ops_fabric {
    size: size_of::<fi_ops_fabric>(),
    domain: domain::open,
    passive_ep: unsupported,
    eq_open: event::open,
    wait_open: unsupported,
    trywait: unsupported,
};

pub(super) unsafe extern "C" fn open(attr: *mut fi_fabric_attr, out: Out, context: Any) -> c_int {
    status(|| {
        let fid = fid { fclass: FI_CLASS_FABRIC, context, ops: &FID };
        let api_version = given(attr)?.api_version;
        let head = fid_fabric { fid, ops: &OPS, api_version };
        Fabric::open(out, || Ok(Object { head, state: Arc::new(ApiVersion(api_version)) }))
    })
}

unsafe extern "C" fn close(fid: Fid) -> c_int {
    status(|| {
        Errno::BUSY
            .unless(Arc::strong_count(Fabric::state(fid)) == 1)
            .map(|()| drop(Fabric::free(fid)))
    })
}
