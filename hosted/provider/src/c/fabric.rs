//! The fabric, which only opens domains and event queues.

use std::ffi::c_int;
use std::sync::Arc;

use super::object::{Object, closing};
use super::{domain, event, given, status, unsupported};
use crate::abi::*;
use crate::error::Errno;

/// Each object that it has opened holds a clone.
pub(super) type Fabric = Object<fid_fabric, Arc<ApiVersion>>;
pub(super) struct ApiVersion(pub(super) u32);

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
        let (fid, api_version) =
            (fid { fclass: FI_CLASS_FABRIC, context, ops: &FID }, given(attr)?.api_version);
        let head = fid_fabric { fid, ops: &OPS, api_version };
        Fabric::open(out, || Ok(Object { head, own: Arc::new(ApiVersion(api_version)) }))
    })
}

unsafe extern "C" fn close(fid: Fid) -> c_int {
    status(|| {
        Errno::BUSY
            .unless(Arc::strong_count(Fabric::own(fid)) == 1)
            .map(|()| drop(Fabric::free(fid)))
    })
}
